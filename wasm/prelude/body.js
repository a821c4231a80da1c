// The body of a Request or a Response, and the methods that read it.
const { secretNames, utf8 } = corbie
const { FormData, blobOf, bytesOf, chunksOf, forHost, piecesOf, textOf } = corbie.blob
const { readMultipart, writeMultipart } = corbie.blob
const { ReadableStream, isDisturbed } = corbie.streams
const { Object, TypeError, URLSearchParams, Uint8Array } = globalThis
const { parse } = JSON

const isSecret = (piece) => secretNames.has(piece)

// `source` is one of:
//   { pieces }       as in blob.js, and handles to secrets
//   { text, json }   a response that holds a secret, which the host has masked
//   { error }        a response whose body did not arrive
//   { stream }       the script's own
// A stream of any of the first three is made only if the script asks for it.
class Body {
  #source
  #signal
  #stream
  #isTaken = false

  constructor(source, signal) {
    this.#source = source
    this.#signal = signal
    this.#stream = source.stream
  }

  get isUsed() { return this.#isTaken || (!!this.#stream && isDisturbed(this.#stream)) }

  get stream() {
    if (!this.#stream) {
      this.#stream = ReadableStream.from(this.#chunks(this.#source))
      if (this.#isTaken) this.#stream.getReader()
    }
    return this.#stream
  }

  *#chunks(source) {
    this.#signal?.throwIfAborted()
    for (const chunk of chunksOf(readable(source))) {
      yield chunk
      this.#signal?.throwIfAborted()
    }
  }

  #checkUnused() {
    if (this.isUsed || this.#stream?.locked) {
      throw new TypeError("Body is unusable: Body has already been read")
    }
  }

  clone() {
    this.#checkUnused()
    if (!this.#source.stream) return new Body(this.#source, this.#signal)
    const [own, stream] = this.#stream.tee()
    this.#source = { stream: (this.#stream = own) }
    return new Body({ stream })
  }

  // Uses the body up, and gives its source.
  take() {
    this.#checkUnused()
    const source = this.#source
    this.#isTaken = true
    this.#source = {}
    if (!source.stream) this.#stream?.getReader()
    this.#signal?.throwIfAborted()
    return source
  }
}

async function gathered({ stream }) {
  const pieces = []
  const reader = stream.getReader()
  for (let result; !(result = await reader.read()).done; ) {
    if (!(result.value instanceof Uint8Array)) {
      throw new TypeError("a body's stream must give Uint8Arrays; use TextEncoder for text")
    }
    pieces.push(...piecesOf(result.value))
  }
  return { pieces }
}

function sendable({ pieces, error }) {
  if (pieces) return pieces
  throw error ?? new TypeError("the body holds a secret; read it with text() or json(), which mask it")
}

function readable(source) {
  if (!sendable(source).some(isSecret)) return source.pieces
  throw new TypeError("the body holds a handle to a secret, which can be sent but not read")
}

// A Body, and the Content-Type that it brings, if any.
function bodyFrom(value) {
  const of = (pieces, type) => [new Body({ pieces }), type]
  const TEXT = "text/plain;charset=UTF-8"
  if (isSecret(value)) return of([value], TEXT)
  if (value instanceof FormData) return of(...writeMultipart(value))
  if (value instanceof URLSearchParams) {
    return of([utf8(value)], "application/x-www-form-urlencoded;charset=UTF-8")
  }
  const pieces = piecesOf(value)
  if (pieces) return of(pieces, value.type)
  if (value[Symbol.asyncIterator]) {
    const stream = value instanceof ReadableStream ? value : ReadableStream.from(encoded(value))
    if (stream.locked || isDisturbed(stream)) throw new TypeError("the stream has already been read")
    return [new Body({ stream })]
  }
  const text = `${value}`
  if (typeof value === "object" && /^\[object \w+\]/.test(text)) {
    const instead = value instanceof Promise ? "await it" : "use JSON.stringify(body)"
    throw new TypeError(`the body would be the text "${text.slice(0, 40)}"; ${instead}`)
  }
  return of([utf8(text)], TEXT)
}

async function* encoded(chunks) {
  for await (const chunk of chunks) yield typeof chunk === "string" ? utf8(chunk) : chunk
}

const textIn = (source) => source.text ?? textOf(readable(source))

function jsonIn(source) {
  try {
    return parse(textIn(source))
  } catch (error) {
    if ("json" in source) return source.json // A mask stands where a number did.
    throw error
  }
}

function formIn(source, type) {
  const boundary = /^multipart\/form-data\s*;.*?\bboundary=(?:"([^"]+)"|([^;\s]+))/i.exec(type)
  if (boundary) return readMultipart(bytesOf(readable(source)), boundary[1] ?? boundary[2])
  if (!/^application\/x-www-form-urlencoded\s*(;|$)/i.test(type)) {
    throw new TypeError("the Content-Type is not multipart/form-data or a URL-encoded form")
  }
  const form = new FormData()
  for (const [name, value] of new URLSearchParams(`&${textIn(source)}`)) form.append(name, value)
  return form
}

// Gives a class the members of a body. `bodyOf` gives an instance's Body, or null.
function addBody({ prototype }, bodyOf) {
  async function read(owner, convert) {
    const source = bodyOf(owner)?.take() ?? { pieces: [] }
    const place = new Error() // After a wait, only this stack trace leads to the script's line.
    const whole = source.stream ? await gathered(source) : source
    try {
      return convert(whole, () => owner.headers.get("content-type") ?? "")
    } catch (error) {
      if (error instanceof Error) corbie.moveTo(place, error)
      throw error
    }
  }
  const members = {
    get body() { return bodyOf(this)?.stream ?? null },
    get bodyUsed() { return bodyOf(this)?.isUsed ?? false },
    arrayBuffer() { return read(this, (source) => bytesOf(readable(source)).buffer) },
    bytes() { return read(this, (source) => bytesOf(readable(source))) },
    formData() { return read(this, (source, type) => formIn(source, type())) },
    json() { return read(this, jsonIn) },
    text() { return read(this, textIn) },
    blob() {
      return read(this, (source, type) => blobOf(readable(source), type().replace(/\s*;\s*/g, ";")))
    },
  }
  for (const [name, member] of Object.entries(Object.getOwnPropertyDescriptors(members))) {
    Object.defineProperty(prototype, name, { ...member, enumerable: false })
  }
}

const toSend = (source) => sendable(source).map((piece) => (isSecret(piece) ? piece : forHost(piece)))

corbie.body = { Body, addBody, bodyFrom, gathered, toSend }
