// Counting with a Map and a plain object, and a breadth-first search with a Set.
const counts = new Map()
const byName = {}
for (let i = 0; i < 70000; i++) {
  const key = `key${(i * 7919) % 5003}`
  counts.set(key, (counts.get(key) ?? 0) + 1)
  byName[key] = (byName[key] ?? 0) + i
}
const seen = new Set([1])
for (const node of seen) {
  for (const near of [node * 2, node * 3 + 1, node + 17]) seen.add(near % 50021)
}
let sum = seen.size + Object.keys(byName).length
for (const [key, count] of counts) sum += key.length * count + (byName[key] % 7)
return sum
