// The start of every generated program.
const { getOwnPropertyDescriptor, getPrototypeOf, ownKeys } = Reflect, { is } = Object
const { stringify } = JSON, slowly = (_, value) => value

// Tells apart all that a wrong fast path could confuse: -0, holes, key order, attributes.
function show(value, depth = 2) {
  if (typeof value === "string") return stringify(value.replaceAll(long, "<long>"), slowly)
  if (typeof value === "function") return `function ${value.name}/${value.length}`
  if (Object(value) !== value) return is(value, -0) ? "-0" : `${typeof value} ${String(value)}`
  if (value instanceof Error) return `${value.name}: ${value.message} ${value.stack}`
  let text = Array.isArray(value) ? "[" : "{"
  if (depth) for (const key of ownKeys(value)) {
    const { value: item, get, writable, enumerable, configurable } = getOwnPropertyDescriptor(value, key)
    text += `${String(key)}:${+writable}${+enumerable}${+configurable}${get ? "get" : show(item, depth - 1)},`
  }
  return text
}

function checksum(block) {
  const bytes = block.buffer ? block : new TextEncoder().encode(stringify(block, slowly))
  let sum = bytes.length
  for (const word of new Int32Array(bytes.buffer, 0, sum >> 2)) sum = (sum * 31 + word) | 0
  return sum
}

// `see` notes a value in passing, so that the order of side effects is compared too.
let results = "", seen = ""
const see = (value) => ((seen += `${show(value, 1)};`), value)
const attempt = (f, a, b) => { try { return show(f(a, b)) } catch (error) { return `threw ${show(error)}` } }
const step = (f) => { results += `${attempt(f)} ${seen}`.replaceAll("\n", " ") + "\n"; seen = "" }

// What the steps work on.
const symbol = Symbol("s"), long = "tide ".repeat(103) // Appending it makes a rope.
const flattened = (rope) => (rope.indexOf("!"), rope)
const spy = (value) => ({ valueOf: () => see(value) })
class Base { get inherited() { return see(1) } set inherited(v) { see(v) } method() { return this } }
class Derived extends Base { a = 1; #b = 2; method() { return [super.method(), this.#b++] } }
let o = {}, p = { a: 1, b: 2 }, q = Object.create(p), u = [], v = [1, 2, 3], w = new Uint8Array(4)
let s = "", t = "abc", blocks = [], operation
