// Matching and rewriting the lines of a web server's log.
const lines = Array.from(
  { length: 2000 },
  (_, i) =>
    `10.0.${i % 256}.${(i * 7) % 256} user${i}@example.org [2031-04-${10 + (i % 19)}] ` +
    `"${i % 3 ? "GET" : "POST"} /items/${i}?page=${i % 9}" ${i % 11 ? 200 : 404} ${i * 13}`,
)
const text = lines.join("\n")
let sum = 0
for (let round = 0; round < 3; round++) {
  for (const line of lines) {
    const found = /^(\S+) (\S+) \[(.*?)\] "(GET|POST) ([^"]+)" (\d{3}) (\d+)$/.exec(line)
    sum += Number(found[6]) + found[5].length
  }
  sum += text.match(/[\w.]+@\w+\.(?:org|com)/g).length
  sum += text.replace(/(\d{4})-(\d\d)-(\d\d)/g, "$3/$2/$1").split(/\s+/).length
}
return sum
