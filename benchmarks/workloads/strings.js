// Building, splitting, searching and scanning text.
const words = "tide harbour lantern Gull mooring rope Salt anchor beacon".split(" ")
let sum = 0
for (let round = 0; round < 12; round++) {
  let text = ""
  for (let i = 0; i < 3000; i++) text += `${words[(i * 7 + round) % 9]}-${i}${i % 10 ? " " : "\n"}`
  for (const line of text.split("\n")) {
    const titled = line
      .trim()
      .split(" ")
      .map((word) => word.slice(0, 1).toUpperCase() + word.slice(1).toLowerCase())
      .join(", ")
    sum += titled.indexOf("Rope") + titled.replaceAll("-", "").padEnd(140).length
  }
  for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i)) % 1000003
}
return sum
