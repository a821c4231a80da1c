// `log` and `console`.
const { NESTING_MAX, request, secretNames } = corbie
const { Array, ArrayBuffer, Date, Error, Map, Object, RegExp, Set, String } = globalThis
const { stringify } = JSON

// The host truncates lines to much less, but has to mask secrets in them first.
const LINE_CHARACTERS_MAX = 2 ** 21

// The method by which one of the prelude's objects gives what a line shows of it.
const asLogged = (corbie.asLogged = Symbol("as logged"))
// Why each error of fetch came about, which its message, being Node's, does not say.
const reasons = (corbie.reasons = new WeakMap())
const reasonFor = (corbie.reasonFor = (error) => (reasons.has(error) ? `: ${reasons.get(error)}` : ""))

// The text for a value that JSON cannot express.
function label(value) {
  if (secretNames.has(value)) return `[secret ${secretNames.get(value).join(" ")}]`
  if (typeof value === "function") return `[function ${value.name || "anonymous"}]`
  if (typeof value === "symbol" || value instanceof Error || value instanceof RegExp) {
    return String(value) + reasonFor(value)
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
    if (name === undefined && value?.[asLogged]) value = value[asLogged]()
    else if (name === undefined && typeof value?.toJSON === "function") value = value.toJSON()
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

function writeLine(level, values) {
  request(["log", values.map(show).join(" ").slice(0, LINE_CHARACTERS_MAX), level])
}

corbie.log = (...values) => writeLine(null, values)

const FORMATS = {
  s: show,
  d: (value) => (typeof value === "bigint" ? value : Number(value)),
  i: (value) => (typeof value === "bigint" ? value : parseInt(value)),
  f: parseFloat,
  j: toJson,
  o: show,
  O: show,
  c: () => "",
}

// `values`, with those that the first one's `%s`, `%d` and so on stand for put in their places.
function formatted(values) {
  if (typeof values[0] !== "string" || values.length < 2) return values
  const rest = values.slice(1)
  const fill = (whole, letter) => (letter === "%" ? "%" : rest.length ? FORMATS[letter](rest.shift()) : whole)
  return [values[0].replace(/%([sdifjoOc%])/g, fill), ...rest]
}

const at = (level) => (...values) => writeLine(level, formatted(values))
const [plain, warn] = [at(null), at("warn")]
const counts = new Map()
const starts = new Map()

function timeLog(name = "default", ...values) {
  if (starts.has(name)) writeLine(null, [`${name}: ${Date.now() - starts.get(name)}ms`, ...values])
  else writeLine("warn", [`there is no timer ${name}`])
}

const console = {
  ...{ log: plain, dir: plain, group: plain, groupCollapsed: plain, table: plain, groupEnd() {} },
  ...{ debug: at("debug"), trace: at("debug"), info: at("info"), warn, error: at("error") },
  assert: (holds, ...values) => void (holds || warn("Assertion failed", ...formatted(values))),
  count: (name = "default") => writeLine(null, [`${name}:`, counts.set(name, (counts.get(name) ?? 0) + 1).get(name)]),
  countReset: (name = "default") => void counts.delete(name),
  time: (name = "default") => void starts.set(name, Date.now()),
  timeLog,
  timeEnd(name = "default") {
    timeLog(name)
    starts.delete(name)
  },
}

corbie.addGlobals({ console })
