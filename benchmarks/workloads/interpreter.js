// Branches and nested arrays: an edit distance, and a small stack machine.
function distance(a, b) {
  const table = Array.from({ length: a.length + 1 }, (_, i) => [i])
  for (let j = 1; j <= b.length; j++) table[0][j] = j
  for (let i = 1; i <= a.length; i++) {
    for (let j = 1; j <= b.length; j++) {
      const swap = table[i - 1][j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1)
      table[i][j] = Math.min(table[i - 1][j] + 1, table[i][j - 1] + 1, swap)
    }
  }
  return table[a.length][b.length]
}

function execute(program, steps) {
  const stack = [1]
  for (let at = 0; at < steps; at++) {
    const { op, value } = program[at % program.length]
    switch (op) {
      case "push":
        stack.push(value)
        break
      case "add":
        stack.push(stack.pop() + stack.pop())
        break
      case "mix":
        stack.push(Math.imul(stack.pop(), 31) & 0xffff)
        break
    }
  }
  return stack[0]
}

const program = [{ op: "push", value: 5 }, { op: "add" }, { op: "mix" }]
return distance("harbour light ".repeat(22), "labour night ".repeat(22)) + execute(program, 150000)
