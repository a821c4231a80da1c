const totals = new Map()
let rows = 0

for (const row of blobs.items(input.table)) {
  rows += 1
  for (const column of [input.group, input.sum]) {
    if (!(column in row)) throw new Error(`no column "${column}" among ${Object.keys(row)}`)
  }
  const amount = Number(row[input.sum].trim() || NaN)
  if (!Number.isFinite(amount)) {
    throw new Error(`row ${rows}: "${row[input.sum]}" is not a number such as 1234.50`)
  }
  const group = row[input.group].trim()
  totals.set(group, (totals.get(group) ?? 0) + amount)
  if (rows % 10000 === 0) progress(rows)
}

return [...totals]
  .map(([group, total]) => [group, Number(total.toPrecision(12))])
  .sort((a, b) => b[1] - a[1])
