// What Node's modules share here: their errors, and the refusal of members that are missing.
const { numberOf } = corbie
const { RangeError, TypeError } = globalThis
const { assign, defineProperty, entries } = Object

const coded = (Type, code, message) => assign(new Type(message), { code })

const isBlob = (value) => numberOf(value) !== undefined && value[Symbol.toStringTag] === "Blob"

function described(value) {
  if (corbie.secretNames.has(value)) return "a handle to a secret, which cannot be read"
  if (isBlob(value)) return 'a blob; get its bytes with blobs.read(blob, { as: "bytes" })'
  if (value === undefined || value === null) return `${value}`
  if (typeof value === "object") return `an instance of ${value.constructor?.name ?? "Object"}`
  return `type ${typeof value} (${corbie.show(value).slice(0, 28)})`
}

function wrongType(name, wanted, value) {
  const message = `The "${name}" argument must be ${wanted}. Received ${described(value)}`
  return coded(TypeError, "ERR_INVALID_ARG_TYPE", message)
}

function outOfRange(name, wanted, value) {
  const message = `The value of "${name}" is out of range. It must be ${wanted}. Received ${value}`
  return coded(RangeError, "ERR_OUT_OF_RANGE", message)
}

function checkType(name, value, type) {
  if (typeof value !== type) throw wrongType(name, `of type ${type}`, value)
  return value
}

function checkInteger(name, value, min = 0, max = Number.MAX_SAFE_INTEGER) {
  checkType(name, value, "number")
  if (!Number.isInteger(value)) throw outOfRange(name, "an integer", value)
  if (value < min || value > max) throw outOfRange(name, `>= ${min} && <= ${max}`, value)
  return value
}

const unsupported = (what, advice) =>
  new TypeError(`${what} is not supported${advice ? `; ${advice}` : ""}`)

function checkOptions(caller, options, ...known) {
  if (options === undefined || options === null) return
  checkType("options", options, "object")
  for (const [name, value] of entries(options)) {
    if (value !== undefined && !known.includes(name)) {
      throw unsupported(`${caller}: the option ${name}`)
    }
  }
}

// Gives `holder` members that throw: a function when it is called, so that a library may still
// import it, and a value when it is read. Both maps go from names, joined by spaces, to advice.
function refuseMembers(holder, title, functions, values = {}) {
  for (const [table, isFunction] of [[functions, true], [values, false]]) {
    for (const [names, advice] of entries(table)) {
      for (const name of names.split(/\s+/)) {
        const refuse = function () { throw unsupported(`${title}.${name}`, advice) }
        // A getter even for a function, so that hints.js never suggests it.
        defineProperty(holder, name, { get: isFunction ? () => refuse : refuse, configurable: true })
      }
    }
  }
  return holder
}

corbie.node = {
  checkInteger, checkOptions, checkType, coded, isBlob, outOfRange, refuseMembers, unsupported,
  wrongType,
}
