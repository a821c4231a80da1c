// Headers. A value is text, or a handle to a secret.
const { request, secretNames } = corbie
const { Map, TypeError } = globalThis
const { stringify } = JSON

const isToken = (text) => /^[-!#$%&'*+.^_`|~0-9A-Za-z]+$/.test(text)

function keyOf(name) {
  if (isToken((name = `${name}`))) return name.toLowerCase()
  throw new TypeError(`${stringify(name.slice(0, 60))} is not a valid header name`)
}

function valueOf(name, value) {
  if (secretNames.has(value)) return value
  value = `${value}`.replace(/^[\t\n\r ]+|(?<![\t\n\r ])[\t\n\r ]+$/g, "")
  if (/[\0\n\r]/.test(value)) throw new TypeError(`the header ${name} holds a line break or a NUL`)
  if (/[^\0-\xff]/.test(value)) {
    throw new TypeError(`the header ${name} holds a character outside Latin-1; use encodeURIComponent`)
  }
  return value
}

function join(key, values) {
  const joint = key === "cookie" ? "; " : ", "
  if (values.length === 1) return values[0]
  if (!values.some((value) => secretNames.has(value))) return values.join(joint)
  return request(["call", "secrets", "text", ...values.flatMap((value) => [joint, value]).slice(1)])
}

let received, asSent, copyOf

class Headers {
  #fields = new Map() // By the name in lower case: the name as first written, and the values.
  #sorted
  #isFrozen = false

  static {
    // Read-only headers, from pairs that need no checking.
    received = (pairs) => {
      const headers = new Headers()
      for (const [name, value] of pairs) headers.#add(name.toLowerCase(), name, value)
      headers.#isFrozen = true
      return headers
    }
    asSent = (headers) =>
      new Map(Array.from(headers.#fields, ([key, { name, values }]) => [name, join(key, values)]))
    copyOf = (headers) => (headers.#isFrozen ? headers : new Headers(headers))
  }

  constructor(from) {
    if (from === undefined) return
    if (Object(from) !== from || secretNames.has(from)) {
      throw new TypeError("headers must be an object, or a list of [name, value] pairs")
    }
    if (#fields in from) {
      for (const [key, { name, values }] of from.#fields) {
        this.#fields.set(key, { name, values: [...values] })
      }
      return
    }
    for (const item of from[Symbol.iterator] ? from : Object.entries(from)) {
      const pair = typeof item === "object" && item?.[Symbol.iterator] ? [...item] : []
      if (pair.length !== 2) throw new TypeError("each header must be a [name, value] pair")
      this.append(...pair)
    }
  }

  #add(key, name, value) {
    if (!this.#fields.has(key)) this.#fields.set(key, { name, values: [] })
    this.#fields.get(key).values.push(value)
  }

  #change(name, args = 2) {
    if (args < 2) throw new TypeError(`the header ${name} needs a value`)
    if (this.#isFrozen) {
      throw new TypeError("these headers are immutable; copy them with new Headers(headers)")
    }
    this.#sorted = undefined
    return keyOf(name)
  }

  append(name, value) {
    this.#add(this.#change(name, arguments.length), `${name}`, valueOf(name, value))
  }

  set(name, value) {
    const key = this.#change(name, arguments.length)
    this.#fields.set(key, { name: `${name}`, values: [valueOf(name, value)] })
  }

  delete(name) { this.#fields.delete(this.#change(name)) }
  has(name) { return this.#fields.has(keyOf(name)) }
  getSetCookie() { return [...(this.#fields.get("set-cookie")?.values ?? [])] }

  get(name) {
    const key = keyOf(name)
    return this.#fields.has(key) ? join(key, this.#fields.get(key).values) : null
  }

  #pairs() {
    return (this.#sorted ??= [...this.#fields.keys()].sort().flatMap((key) => {
      const { values } = this.#fields.get(key)
      return (key === "set-cookie" ? values : [join(key, values)]).map((value) => [key, value])
    }))
  }

  forEach(visit, self) { for (const [name, value] of this) visit.call(self, value, name, this) }
  *entries() { for (let i = 0; i < this.#pairs().length; i++) yield [...this.#pairs()[i]] }
  *keys() { for (const [name] of this) yield name }
  *values() { for (const [, value] of this) yield value }
  [Symbol.iterator]() { return this.entries() }
  [corbie.asLogged]() { return Object.fromEntries(Array.from(this.keys(), (key) => [key, this.get(key)])) }
}

corbie.addScriptClasses({ Headers })
corbie.headers = { Headers, asSent, copyOf, isToken, received }
