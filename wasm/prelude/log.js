// `log` and `console`.
const { NESTING_MAX, request, secretNames } = corbie
const { Array, ArrayBuffer, Date, Error, Map, Object, RegExp, Set, String } = globalThis
const { stringify } = JSON

// The host truncates lines to much less, but has to mask secrets in them first.
const LINE_CHARACTERS_MAX = 2 ** 21

// The text for a value that JSON cannot express.
function label(value) {
  if (secretNames.has(value)) return `[secret ${secretNames.get(value).join(" ")}]`
  if (typeof value === "function") return `[function ${value.name || "anonymous"}]`
  if (typeof value === "symbol" || value instanceof Error || value instanceof RegExp) {
    return String(value)
  }
  if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
    return `[${value.byteLength} bytes]`
  }
  if (value instanceof Date) return isNaN(value) ? "Invalid Date" : corbie.dateText(value)
  if (value?.[corbie.asData]) return value[corbie.asData]()
  if (corbie.numberOf(value) !== undefined && value.toJSON) return "[document or iterator]"
}

// Like JSON.stringify, but it never fails, and it stops at the length of a line.
function toJson(root) {
  const outer = []
  let text = ""
  function write(value) {
    const name = typeof value === "string" ? value : label(value)
    if (name === undefined && typeof value?.toJSON === "function") value = value.toJSON()
    if (name !== undefined) text += stringify(name)
    else if (typeof value === "number") text += String(value) // JSON would hide NaN as null.
    else if (typeof value !== "object" || value === null) text += stringify(value ?? null)
    else if (outer.includes(value)) text += '"[cycle]"'
    else if (outer.length === NESTING_MAX) text += '"[too deep]"'
    else writeParts(value)
  }
  function writeParts(value) {
    const isList = Array.isArray(value) || value instanceof Set || value instanceof Map
    let separator = ""
    outer.push(value)
    text += isList ? "[" : "{"
    for (const part of isList ? value : Object.keys(value)) {
      if (text.length > LINE_CHARACTERS_MAX) break
      text += isList ? separator : `${separator}${stringify(part)}:`
      write(isList ? part : value[part])
      separator = ","
    }
    text += isList ? "]" : "}"
    outer.pop()
  }
  write(root)
  return text
}

const show = (corbie.show = (value) =>
  typeof value === "object" || typeof value === "function"
    ? (label(value) ?? toJson(value))
    : String(value))

const log = (corbie.log = (...values) => {
  request(["log", values.map(show).join(" ").slice(0, LINE_CHARACTERS_MAX)])
})

const assert = (holds, ...values) => void (holds || log("Assertion failed", ...values))

const console = { assert, groupEnd() {} }
for (const name of "debug dir error group info log table trace warn".split(" ")) console[name] = log

corbie.addGlobals({ console })
