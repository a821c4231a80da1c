// Writing and reading JSON.
const orders = Array.from({ length: 2000 }, (_, id) => ({
  id,
  customer: { name: `Customer ${id}`, city: ["Oslo", "Zürich", "Lima"][id % 3] },
  paid: id % 2 === 0,
  note: id % 5 ? null : 'Leave at the "side" door',
  lines: [1, 2, 3].map((n) => ({ item: `sku-${id * n}`, count: n, price: (id % 90) + n / 4 })),
}))
let sum = 0
for (let round = 0; round < 5; round++) {
  const text = JSON.stringify(orders)
  sum += text.length + JSON.parse(text)[round].lines[2].price
}
return sum
