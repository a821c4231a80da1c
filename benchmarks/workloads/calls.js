// Recursive calls and integer arithmetic.
const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2))
const ackermann = (m, n) =>
  m === 0 ? n + 1 : n === 0 ? ackermann(m - 1, 1) : ackermann(m - 1, ackermann(m, n - 1))
let sum = fib(28)
for (let i = 0; i < 60; i++) sum += ackermann(2, 40)
return sum
