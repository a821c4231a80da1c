// Many short-lived trees beside one that lives long.
const grow = (depth) =>
  depth ? { left: grow(depth - 1), right: grow(depth - 1) } : { left: null, right: null }
const count = (tree) => (tree.left ? 1 + count(tree.left) + count(tree.right) : 1)
const kept = grow(15)
let sum = 0
for (let round = 0; round < 60; round++) sum += count(grow(10))
for (let i = 0; i < 60000; i++) sum += [i, [i + 1], { i }].length
return sum + count(kept)
