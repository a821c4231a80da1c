// fetch, Request and Response. The host's half is the call `http.send`.
const { asLogged, secretNames, startCall, utf8 } = corbie
const { piecesOf } = corbie.blob
const { Body, addBody, bodyFrom, gathered, toSend } = corbie.body
const { AbortController, AbortSignal, checkSignal, onAbort } = corbie.events
const { Headers, asSent, copyOf, isToken, received } = corbie.headers
const { Error, Object, Promise, RangeError, TypeError, URL, Uint8Array } = globalThis
const { stringify } = JSON

const REDIRECTS = [301, 302, 303, 307, 308]
const WITHOUT_BODY = [101, 103, 204, 205, 304]

// The values of each option that is a word, with the default first. As in Node, there is no cache,
// cookie store or origin, so only `redirect` and `cache` change a request.
const WORDS = {
  cache: ["default", "no-store", "reload", "no-cache", "force-cache"],
  credentials: ["same-origin", "omit", "include"],
  duplex: ["half"],
  integrity: [""],
  mode: ["cors", "no-cors", "same-origin"],
  priority: ["auto", "high", "low"],
  redirect: ["follow", "manual", "error"],
  referrer: ["about:client", ""],
  referrerPolicy: [
    "", "no-referrer", "no-referrer-when-downgrade", "origin", "origin-when-cross-origin",
    "same-origin", "strict-origin", "strict-origin-when-cross-origin", "unsafe-url",
  ],
}
const OPTIONS = ["method", "headers", "body", "signal", "keepalive", ...Object.keys(WORDS)]
const IN_THE_URL = "add it to the URL with URLSearchParams"
const AS_JSON = "use body: JSON.stringify(value), with the header Content-Type: application/json"
const NO_AGENT = "leave it out; http.request has the option trust, for other certificates"
const INSTEAD = {
  __proto__: null,
  agent: NO_AGENT,
  data: AS_JSON,
  dispatcher: NO_AGENT,
  integrity: "compare the body's crypto.hash yourself",
  json: AS_JSON,
  params: IN_THE_URL,
  query: IN_THE_URL,
  referrer: "send the header Referer",
  timeout: "use signal: AbortSignal.timeout(ms)",
}

const quote = (text) => stringify(`${text}`.slice(0, 100))

function checkOptions(options, known, owner) {
  if (typeof options !== "object") throw new TypeError(`the options of ${owner} must be an object`)
  for (const name of Object.keys(options)) {
    if (known.includes(name) || options[name] === undefined || options[name] === null) continue
    const instead = (known === OPTIONS && INSTEAD[name]) || `it takes ${known.join(", ")}`
    throw new TypeError(`${owner} has no option ${quote(name)}; ${instead}`)
  }
}

function checkedWord(name, value) {
  if (WORDS[name].includes((value = `${value}`))) return value
  const instead = INSTEAD[name] ?? `use one of ${WORDS[name].map(quote).join(", ")}`
  throw new TypeError(`fetch does not support ${name}: ${quote(value)}; ${instead}`)
}

function checkedMethod(method) {
  if (!isToken(method) || /^(connect|trace|track)$/i.test(method)) {
    throw new TypeError(`fetch cannot use the method ${quote(method)}`)
  }
  return /^(delete|get|head|options|post|put)$/i.test(method) ? method.toUpperCase() : method
}

function parsedUrl(text) {
  try {
    return new URL(text)
  } catch (cause) {
    cause.code = "ERR_INVALID_URL"
    throw new TypeError(`Failed to parse URL from ${text.slice(0, 200)}`, { cause })
  }
}

function checkedUrl(input) {
  if (secretNames.has(input)) return input
  const { href, username, password } = parsedUrl(`${input}`)
  if (!username && !password) return href
  throw new TypeError("a URL cannot hold a user or a password; send an Authorization header")
}

// The Body for `value`, or null. Its type goes into `headers`, unless they have one.
function bodyWith(headers, value) {
  if (value === undefined || value === null) return null
  const [body, type] = bodyFrom(value)
  if (type && !headers.has("content-type")) headers.set("content-type", type)
  return body
}

let stateOf

class Request {
  #state
  #ownSignal

  static {
    stateOf = (request) => request.#state
    addBody(this, (request) => request.#state.body)
    for (const name of ["url", "method", "headers", "keepalive", ...Object.keys(WORDS)]) {
      function get() { return this.#state[name] ?? WORDS[name][0] }
      Object.defineProperty(this.prototype, name, { get, configurable: true })
    }
  }

  constructor(input, options) {
    checkOptions((options ??= {}), OPTIONS, "fetch")
    const state = input instanceof Request
      ? { ...input.#state }
      : { url: checkedUrl(input), method: "GET", keepalive: false, body: null, signal: null }
    for (const name of Object.keys(WORDS)) {
      if (options[name] !== undefined) state[name] = checkedWord(name, options[name])
    }
    const { method, headers = state.headers, body, signal, keepalive } = options
    if (method !== undefined) state.method = checkedMethod(`${method}`)
    if (keepalive !== undefined) state.keepalive = !!keepalive
    if (signal !== undefined && (state.signal = signal) !== null) checkSignal(signal, "fetch")
    state.headers = new Headers(headers)
    if ((body ?? state.body) !== null && (state.method === "GET" || state.method === "HEAD")) {
      throw new TypeError("Request with GET/HEAD method cannot have body.")
    }
    state.body = bodyWith(state.headers, body) ?? (state.body && new Body(state.body.take()))
    this.#state = state
  }

  get destination() { return "" }
  [asLogged]() { return { method: this.method, url: this.url, headers: this.headers } }

  get signal() {
    const { signal } = this.#state
    return (this.#ownSignal ??= signal ? AbortSignal.any([signal]) : new AbortController().signal)
  }

  clone() {
    const { url, headers, body } = this.#state
    const copy = new Request(url)
    copy.#state = { ...this.#state, headers: copyOf(headers), body: body && body.clone() }
    return copy
  }
}

let responseWith

class Response {
  #state

  static {
    responseWith = (state) => {
      const response = new Response()
      Object.assign(response.#state, state)
      return response
    }
    addBody(this, (response) => response.#state.body)
    for (const name of ["type", "url", "redirected", "status", "statusText", "headers"]) {
      function get() { return this.#state[name] }
      Object.defineProperty(this.prototype, name, { get, configurable: true })
    }
  }

  constructor(value, options) {
    checkOptions((options ??= {}), ["status", "statusText", "headers"], "Response")
    const status = options.status === undefined ? 200 : Math.trunc(options.status)
    const statusText = options.statusText === undefined ? "" : `${options.statusText}`
    if (!(status >= 200 && status <= 599)) throw new RangeError("status must be from 200 to 599")
    if (/[^\t -~\x80-\xff]/.test(statusText)) throw new TypeError("statusText is not valid")
    const headers = new Headers(options.headers)
    const body = bodyWith(headers, value)
    if (body && WITHOUT_BODY.includes(status)) {
      throw new TypeError(`a response with the status ${status} cannot have a body`)
    }
    this.#state = { type: "default", url: "", redirected: false, status, statusText, headers, body }
  }

  static error() { return responseWith({ type: "error", status: 0, headers: received([]) }) }

  static json(data, options) {
    const text = stringify(data)
    if (text === undefined) throw new TypeError("the value cannot be written as JSON")
    const response = new Response(utf8(text), options)
    if (!response.headers.has("content-type")) response.headers.set("content-type", "application/json")
    return response
  }

  static redirect(url, status = 302) {
    const headers = received([["location", parsedUrl(`${url}`).href]])
    if (!REDIRECTS.includes(+status)) throw new RangeError(`${status} is not a redirect's status`)
    return responseWith({ status: +status, headers })
  }

  get ok() { return this.#state.status >= 200 && this.#state.status <= 299 }
  [asLogged]() { return { status: this.status, url: this.url, headers: this.headers } }

  clone() {
    const { headers, body } = this.#state
    return responseWith({ ...this.#state, headers: copyOf(headers), body: body && body.clone() })
  }
}

// What `http.send` would give, if it took a data: URL.
function fromDataUrl(href) {
  const url = href.replace(/#.*/s, "")
  const [, type, isBase64, data] = /^data: *([^,]*?)(; *base64)? *,(.*)/is.exec(url) ?? []
  try {
    const octets = data.replace(/%[0-9a-f]{2}/gi, (escape) => unescape(escape))
    const body = isBase64
      ? Uint8Array.fromBase64(octets)
      : Uint8Array.from(octets, (octet) => octet.charCodeAt(0))
    const named = type.startsWith(";") ? `text/plain${type}` : type
    const headers = [["content-type", named.includes("/") ? named : "text/plain;charset=US-ASCII"]]
    return { status: 200, statusText: "OK", headers, url, redirected: false, body }
  } catch {
    return { failure: { code: "bad_input", message: "the data: URL is not valid" } }
  }
}

function send({ url, method, headers, cache, redirect, signal }, source) {
  if (typeof url === "string" && !/^https?:/.test(url)) {
    if (url.startsWith("data:")) return fromDataUrl(url)
    const message = "the URL must start with http:// or https://; for a file, use fs.read"
    return { failure: { code: "bad_input", message } }
  }
  const add = (name, value) => headers.has(name) || headers.set(name, value)
  add("Accept", "*/*")
  if (cache === "no-cache") add("Cache-Control", "max-age=0")
  if (cache === "no-store" || cache === "reload") {
    add("Pragma", "no-cache")
    add("Cache-Control", "no-cache")
  }
  const redirects = redirect !== "manual" && redirect !== "error"
  const options = { method, headers: asSent(headers), body: source && toSend(source), redirects }
  return startCall("http", "send", [url, options], signal)
}

async function unlessAborted(promise, signal) {
  if (!signal) return promise
  const aborted = Promise.withResolvers()
  const forget = onAbort(signal, () => aborted.reject(signal.reason))
  return Promise.race([promise, aborted.promise]).finally(forget)
}

async function fetch(input, options) {
  const request = stateOf(new Request(input, options))
  const { method, redirect, signal } = request
  signal?.throwIfAborted()
  const place = new Error() // After a wait, only this stack trace leads to the script's line.
  function networkError(title, { code, message }) {
    const cause = Object.assign(new Error(message), { code })
    const error = new TypeError(title, { cause })
    for (const each of [error, cause]) corbie.moveTo(place, each)
    corbie.reasons.set(error, message)
    return error
  }

  let source = request.body?.take()
  if (source?.stream) source = await unlessAborted(gathered(source), signal)
  let sent
  try {
    sent = await send(request, source)
  } catch (error) {
    if (signal?.aborted || !error?.code) throw error
    throw networkError("fetch failed", error)
  }
  const { status, statusText, url, redirected, body, failure } = sent
  if (status === undefined) throw networkError("fetch failed", failure)
  if (redirect === "error" && REDIRECTS.includes(status)) {
    throw networkError("fetch failed", { code: "refused", message: "unexpected redirect" })
  }
  if (failure) source = { error: networkError("terminated", failure) }
  else if (body) source = { pieces: body instanceof Uint8Array ? [body] : piecesOf(body) }
  else source = sent
  const hasBody = method !== "HEAD" && !WITHOUT_BODY.includes(status)
  return responseWith({
    type: "basic", url, redirected, status, statusText, headers: received(sent.headers),
    body: hasBody ? new Body(source, signal) : null,
  })
}

corbie.isResponse = (value) => value instanceof Response
corbie.addScriptClasses({ Request, Response })
corbie.addScriptGlobals({ fetch })
