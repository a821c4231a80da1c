// Reshaping rows of data, as most jobs do: map, filter, spread and grouping.
const rows = Array.from({ length: 8000 }, (_, id) => ({
  id,
  region: ["north", "south", "east", "west"][id % 4],
  amount: `${(id * 37) % 1000}.25`,
  tags: id % 3 ? ["new"] : ["new", "sale"],
}))
let sum = 0
for (let round = 0; round < 4; round++) {
  const groups = rows
    .map((row) => ({ ...row, amount: parseFloat(row.amount) }))
    .filter(({ amount, tags }) => amount > round * 50 || tags.includes("sale"))
    .reduce((found, row) => {
      ;(found[row.region] ??= []).push(row)
      return found
    }, {})
  for (const [region, members] of Object.entries(groups)) {
    const lines = members.map((row) => Object.values(row).join(";") + row.amount.toFixed(1))
    sum += region.length + lines.join("\n").length + members.flatMap((row) => row.tags).length
  }
}
return sum
