// Closures, generators and destructuring.
function* range(count) {
  for (let i = 0; i < count; i++) yield i
}
function* pairs(items) {
  let last = 0
  for (const item of items) {
    yield [last, item]
    last = item
  }
}
const compose =
  (...steps) =>
  (value) =>
    steps.reduce((result, step) => step(result), value)
const adder = (amount) => (value) => value + amount

let sum = 0
for (const [a, b] of pairs(range(40000))) {
  sum = compose(adder(a), adder(b), (value) => value % 65521)(sum)
}
return sum
