const { totalsFinder } = require("./totals.js")

// As in a spreadsheet's pivot table, "Travel" and "travel " are the same name.
const keyOf = (text) => text.trim().normalize("NFKC").toLowerCase()

function columnNamed(name, row) {
  const names = Object.keys(row)
  const found = names.includes(name) ? name : names.find((other) => keyOf(other) === keyOf(name))
  if (found === undefined) throw new Error(`no column "${name}" among ${names}`)
  return found
}

const groups = new Map()
const isTotals = totalsFinder()
let columns
let rows = 0

for (const row of blobs.items(input.table)) {
  rows += 1
  columns ??= { group: columnNamed(input.group, row), sum: columnNamed(input.sum, row) }
  const amount = Number(row[columns.sum].trim() || NaN)
  if (!Number.isFinite(amount)) {
    throw new Error(`row ${rows}: "${row[columns.sum]}" is not a number such as 1234.50`)
  }
  const name = row[columns.group].trim()
  if (isTotals(row, rows, name, amount)) {
    log(`row ${rows} is a total, and is left out`)
    continue
  }
  const key = keyOf(name)
  if (!groups.has(key)) groups.set(key, { name: name.normalize(), total: 0 })
  groups.get(key).total += amount
  if (rows % 10000 === 0) progress(rows)
}

return [...groups.values()]
  .map(({ name, total }) => [name, Number(total.toPrecision(12))])
  .sort((a, b) => b[1] - a[1])
