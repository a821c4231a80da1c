// For encode.c: the plain form of built-in objects, and the errors for values that have none.
const { errorWith } = corbie
const { Map, Set, String } = globalThis
const { apply } = Reflect
const { parse, stringify } = JSON
const { toString } = Object.prototype
const { forEach: forEachOfMap } = Map.prototype
const { forEach: forEachOfSet } = Set.prototype

const WHOLE = `${corbie.WHOLE_BYTES_MAX / 2 ** 20} MiB`
const REASONS = {
  __proto__: null,
  cycle: "is a cycle: it holds itself",
  date: "is an invalid Date",
  deep: `is nested deeper than ${corbie.NESTING_MAX} levels`,
  detached: "is a detached buffer",
  digits: "is an integer of more than 4,000 digits",
  function: "is a function, which is not plain data",
  handle: "is a handle to a secret, which cannot leave the job",
  infinity: "is Infinity, which JSON cannot hold",
  "-infinity": "is -Infinity, which JSON cannot hold",
  iterator: "is an iterator or an iterable; make it a list with [...items]",
  large: "is too large to hold whole; pass large contents as a blob",
  long: `is larger than ${WHOLE}; pass large contents as a blob, read with { as: "blob" }`,
  nan: "is NaN, which JSON cannot hold",
  object: "is a document or an iterator, which cannot leave the job",
  private: "has only private fields; give its class a toJSON method",
  promise: "is a promise; await it",
  regexp: "is a RegExp, which is not plain data; use its source",
  symbol: "is a symbol, which is not plain data",
}

function nameOfPart([kind, first, second], index) {
  if (kind === "call") return `${first}.${second}: argument ${index - 2}`
  if (kind === "invoke") return `${second}: argument ${index - 2}`
  if (kind === "emit") return "the emitted value"
  return kind === "done" ? "the result" : `${kind}: argument ${index}`
}

const quote = (text) => stringify(text.slice(0, 60))

function step(key) {
  if (typeof key === "number") return `[${key}]`
  return /^[a-z_$][\w$]{0,59}$/i.test(key) ? `.${key}` : `[${quote(key)}]`
}

// `reason` is a key of REASONS, or the end of the sentence itself.
corbie.refuse = (reason, [index, ...path], message) => {
  if (reason === "private" && corbie.isResponse(path.reduce((at, key) => at?.[key], message[index]))) {
    reason = "is a Response; use its status, or await its text() or json()"
  }
  const steps = reason === "large" ? [] : path.map(step)
  if (steps.length > 12) steps.splice(6, steps.length - 9, "…")
  const place = steps.length ? ` at ${steps.join("").replace(/^\./, "")}` : ""
  const text = `${nameOfPart(message, index)}${place} ${REASONS[reason] ?? reason}`
  const error = errorWith("bad_input", text)
  if (reason === "large") corbie.tooLarge = error
  throw error
}

const { toISOString } = Date.prototype
corbie.dateText = (date) => toISOString.call(date).replace(".000Z", "Z")

corbie.setItems = (set) => {
  const items = []
  apply(forEachOfSet, set, [(item) => (items[items.length] = item)])
  return items
}

const KEY_TYPES = new Set(["string", "number", "bigint", "boolean"])

// Gives key, value, key, value and so on, or the reason why the Map cannot be a map.
corbie.mapEntries = (map) => {
  const entries = []
  const names = new Set()
  let reason
  function add(value, key) {
    const type = typeof key
    if (!KEY_TYPES.has(type) || (type === "number" && key - key !== 0)) {
      const isShown = key === undefined || key === null || type === "number"
      const kind = isShown ? String(key) : type === "object" ? "an object" : `a ${type}`
      reason ??= `is a Map with a key that is ${kind}; use text keys, or a list of pairs: [...map]`
      return
    }
    const name = String(key).toWellFormed()
    if (names.has(name)) reason ??= `is a Map with two keys that both become ${quote(name)}`
    names.add(name)
    entries.push(name, value)
  }
  apply(forEachOfMap, map, [add])
  return reason ?? entries
}

corbie.errorFields = (error) => ({ name: error.name, message: error.message, ...error })

// The value of a JSON.rawJSON. An integer becomes a BigInt, so that it keeps every digit.
corbie.rawValue = ({ rawJSON }) => (/^-?\d+$/.test(rawJSON) ? BigInt(rawJSON) : parse(rawJSON))

corbie.notData = (value) => {
  const kind = apply(toString, value, []).slice("[object ".length, -1)
  return `is ${/^[aeiou]/i.test(kind) ? "an" : "a"} ${kind}, which is not plain data`
}
