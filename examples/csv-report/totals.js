// "Total", "Grand total:", "Subtotal (EUR)", "food Total"
const LABEL = /(^|\s|sub-?)(totals?|totale|totaal|sum|summe|gesamt)\s*(:|\(.*\))?$/i

// Gives a function to call with each row in turn. It tells a row of totals or subtotals by its
// label and by its amount, which repeats the rows above.
exports.totalsFinder = () => {
  let sum = 0
  let subtotal = 0
  let counted = 0

  function isTotals(row, number, group, amount) {
    const addsUp = [sum, subtotal].some((above) => Math.abs(above - amount) < 0.011)
    if (group !== "" && !LABEL.test(group)) {
      return addsUp && counted > 1 && LABEL.test(Object.values(row)[0].trim())
    }
    const texts = Object.values(row).map((cell) => cell.trim()).filter((cell) => isNaN(cell))
    const isBare = texts.length < 2 && !/^\d/.test(texts[0] ?? "") // No date, and no description.
    const isLabelled = texts.some((text) => LABEL.test(text))
    if (!isLabelled) return isBare && addsUp && counted > 1
    if (!isBare) return addsUp && counted > 1
    if (group === "" || addsUp) return true
    throw new Error(`row ${number}: "${group}" is ${amount}, but the rows above add up to ${sum}`)
  }

  return (row, number, group, amount) => {
    if (isTotals(row, number, group, amount)) {
      subtotal = 0
      return true
    }
    sum += amount
    subtotal += amount
    counted += 1
    return false
  }
}
