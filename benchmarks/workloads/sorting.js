// The built-in sort with and without a comparator, and a quicksort.
let seed = 7
const next = () => (seed = (seed * 16807) % 2147483647)
const numbers = Array.from({ length: 25000 }, () => next() % 1000000)

function quicksort(list, low, high) {
  if (low >= high) return list
  const pivot = list[(low + high) >> 1]
  let i = low
  let j = high
  while (i <= j) {
    while (list[i] < pivot) i++
    while (list[j] > pivot) j--
    if (i <= j) {
      const held = list[i]
      list[i++] = list[j]
      list[j--] = held
    }
  }
  quicksort(list, low, j)
  return quicksort(list, i, high)
}

const records = numbers.map((score, id) => ({ id, score }))
records.sort((a, b) => a.score - b.score || a.id - b.id)
const names = numbers.map((n) => `n${n}`).sort()
return records[99].id + names[99].length + quicksort([...numbers], 0, numbers.length - 1)[99]
