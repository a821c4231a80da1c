// URL and URLSearchParams. The host parses URLs.
const { asData, request } = corbie
const { TextDecoder } = globalThis

const toText = (value) => `${value}`.toWellFormed()

const encodeField = (text) =>
  encodeURIComponent(text).replace(/%20|[!'()~]/g, (found) =>
    found === "%20" ? "+" : `%${found.charCodeAt(0).toString(16).toUpperCase()}`,
  )

function decodeField(field) {
  return field.replaceAll("+", " ").replace(/(?:%[0-9a-f]{2})+/gi, (escapes) => {
    try {
      return decodeURIComponent(escapes)
    } catch {
      const bytes = Uint8Array.fromHex(escapes.replaceAll("%", ""))
      return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes)
    }
  })
}

function parseQuery(query) {
  const fields = query.replace(/^\?/, "").split("&").filter(Boolean)
  return fields.map((field) => {
    const [name, ...rest] = field.split("=")
    return [decodeField(name), decodeField(rest.join("="))]
  })
}

function toPair(item) {
  const pair = typeof item === "object" ? [...item] : []
  if (pair.length !== 2) throw new TypeError("each item of a query is a [name, value] pair")
  return pair.map(toText)
}

// Sets a URLSearchParams' pairs from its URL, and the callback for when they change.
let follow

class URLSearchParams {
  #pairs
  #onChange

  static {
    follow = (params, query, onChange) => {
      params.#pairs = parseQuery(query)
      params.#onChange = onChange
    }
  }

  constructor(from = "") {
    if (typeof from !== "object" || from === null) this.#pairs = parseQuery(toText(from))
    else this.#pairs = Array.from(from[Symbol.iterator] ? from : Object.entries(from), toPair)
  }

  #matcher(name, value) {
    name = toText(name)
    if (value !== undefined) value = toText(value)
    return (pair) => pair[0] === name && (value === undefined || pair[1] === value)
  }

  get size() {
    return this.#pairs.length
  }

  append(name, value) {
    this.#pairs.push([toText(name), toText(value)])
    this.#onChange?.()
  }

  delete(name, value) {
    const matches = this.#matcher(name, value)
    this.#pairs = this.#pairs.filter((pair) => !matches(pair))
    this.#onChange?.()
  }

  get(name) {
    return this.#pairs.find(this.#matcher(name))?.[1] ?? null
  }

  getAll(name) {
    return this.#pairs.filter(this.#matcher(name)).map((pair) => pair[1])
  }

  has(name, value) {
    return this.#pairs.some(this.#matcher(name, value))
  }

  set(name, value) {
    const matches = this.#matcher(name)
    const first = this.#pairs.find(matches)
    if (!first) return this.append(name, value)
    first[1] = toText(value)
    this.#pairs = this.#pairs.filter((pair) => pair === first || !matches(pair))
    this.#onChange?.()
  }

  sort() {
    this.#pairs.sort(([a], [b]) => (a > b) - (a < b))
    this.#onChange?.()
  }

  forEach(visit, self) {
    for (const [name, value] of this) visit.call(self, value, name, this)
  }

  *entries() {
    for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]]
  }

  *keys() {
    for (const [name] of this) yield name
  }

  *values() {
    for (const [, value] of this) yield value
  }

  [Symbol.iterator]() {
    return this.entries()
  }

  toString() {
    return this.#pairs.map((pair) => pair.map(encodeField).join("=")).join("&")
  }
}

const parse = (url, base) => request(["url", `${url}`, base === undefined ? null : `${base}`])

function invalid(url) {
  const error = new TypeError(`Invalid URL: ${JSON.stringify(`${url}`.slice(0, 200))}`)
  throw Object.assign(error, { code: "ERR_INVALID_URL" })
}

class URL {
  #parts
  #params
  #isQueryStale = false // So that many changes to `searchParams` cost one parse.

  static {
    const names = "href protocol username password host hostname port pathname search hash origin"
    for (const name of names.split(" ")) {
      function get() {
        return this.#current()[name]
      }
      function set(value) {
        const { href } = this.#current()
        const parts = name === "href" ? parse(value) : request(["url_set", href, name, `${value}`])
        this.#parts = parts ?? invalid(value)
        if (this.#params && (name === "href" || name === "search")) this.#link()
      }
      const access = name === "origin" ? { get } : { get, set }
      Object.defineProperty(this.prototype, name, { ...access, configurable: true })
    }
  }

  static canParse(url, base) {
    return parse(url, base) !== null
  }

  static parse(url, base) {
    return URL.canParse(url, base) ? new URL(url, base) : null
  }

  constructor(url, base) {
    this.#parts = parse(url, base) ?? invalid(url)
  }

  #current() {
    if (this.#isQueryStale) {
      this.#parts = request(["url_set", this.#parts.href, "search", `${this.#params}`])
      this.#isQueryStale = false
    }
    return this.#parts
  }

  #link() {
    follow(this.#params, this.#parts.search, () => (this.#isQueryStale = true))
  }

  get searchParams() {
    if (!this.#params) {
      this.#params = new URLSearchParams()
      this.#link()
    }
    return this.#params
  }

  toString() {
    return this.href
  }

  toJSON() {
    return this.href
  }
}

for (const { name, prototype } of [URL, URLSearchParams]) {
  Object.defineProperties(prototype, {
    [asData]: { value: prototype.toString },
    [Symbol.toStringTag]: { value: name, configurable: true },
  })
}

corbie.addGlobals({ URL, URLSearchParams })
