// Blob, File and FormData.
// Their contents are a list of pieces. A piece is a Uint8Array that nothing else holds, or a range
// of one of Corbie's own blobs, `{ blob, from, length }`, which stays in the host until it is read.
const { WHOLE_BYTES_MAX, numberOf, request, secretNames, utf8 } = corbie
const { ReadableStream } = corbie.streams
const { ArrayBuffer, Date, TypeError, Uint8Array } = globalThis
const { random } = Math

const CHUNK_BYTES = 2 ** 20

const isHostBlob = (value) => numberOf(value) !== undefined && value[Symbol.toStringTag] === "Blob"
const isWhole = (piece) => piece.blob?.size === piece.length
const sizeOf = (pieces) => pieces.reduce((size, piece) => size + piece.length, 0)

function cut(piece, start, end) {
  if (!piece.blob) return piece.subarray(start, end)
  return { blob: piece.blob, from: piece.from + start, length: Math.min(end, piece.length) - start }
}

// May give the piece itself, which must not reach the script.
function peek(piece) {
  const { blob, from, length } = piece
  return blob ? request(["call", "blobs", "read", blob, { as: "bytes", from, length }]) : piece
}

const read = (piece) => (piece.blob ? peek(piece) : piece.slice())

function bytesOf(pieces) {
  const size = sizeOf(pieces)
  if (size > WHOLE_BYTES_MAX) {
    throw new RangeError(
      `the contents exceeded ${WHOLE_BYTES_MAX / 2 ** 20} MiB, the most that is held whole; ` +
        "use response.blob(), or read response.body or blob.stream() in chunks",
    )
  }
  if (pieces.length === 1) return read(pieces[0])
  const bytes = new Uint8Array(size)
  let at = 0
  for (const piece of pieces) {
    bytes.set(peek(piece), at)
    at += piece.length
  }
  return bytes
}

const decode = (bytes) => request(["decode", new Uint8Array(), bytes, "utf-8", false, true])[0]

function textOf(pieces) {
  const text = decode(pieces.length === 1 && !pieces[0].blob ? pieces[0] : bytesOf(pieces))
  return text[0] === "\ufeff" ? text.slice(1) : text
}

function* chunksOf(pieces) {
  for (const piece of pieces) {
    for (let at = 0; at < piece.length; at += CHUNK_BYTES) yield read(cut(piece, at, at + CHUNK_BYTES))
  }
}

// The pieces of bytes or of either kind of blob, and undefined for any other value.
function piecesOf(value) {
  if (value instanceof Blob) return piecesIn(value)
  if (isHostBlob(value)) return [{ blob: value, from: 0, length: value.size }]
  if (value instanceof ArrayBuffer) return [new Uint8Array(value).slice()]
  if (ArrayBuffer.isView(value)) {
    return [new Uint8Array(value.buffer, value.byteOffset, value.byteLength).slice()]
  }
}

// A piece as a plugin takes it.
const forHost = (piece) => (isWhole(piece) ? piece.blob : peek(piece))

let piecesIn, blobOf

class Blob {
  #pieces
  #size
  #type
  #hostBlob

  static {
    piecesIn = (blob) => blob.#pieces
    blobOf = (pieces, type) => {
      const blob = new Blob([], { type })
      blob.#pieces = pieces
      return blob
    }
  }

  constructor(parts = [], options) {
    if (typeof parts !== "object" || !parts?.[Symbol.iterator]) {
      throw new TypeError("a Blob is made of a list of parts; write new Blob([contents])")
    }
    const { type = "", endings } = options ?? {}
    const encode = (text) => utf8(endings === "native" ? text.replaceAll("\r\n", "\n") : text)
    this.#pieces = [...parts].flatMap((part) => piecesOf(part) ?? [encode(`${part}`)])
    this.#type = /[^ -~]/.test(type) ? "" : `${type}`.toLowerCase()
  }

  get size() { return (this.#size ??= sizeOf(this.#pieces)) }
  get type() { return this.#type }

  async arrayBuffer() { return bytesOf(this.#pieces).buffer }
  async bytes() { return bytesOf(this.#pieces) }
  async text() { return textOf(this.#pieces) }
  [corbie.asLogged]() { return { type: this.type, size: this.size } }
  stream() { return ReadableStream.from(chunksOf(this.#pieces)) }

  slice(start = 0, end = this.size, type = "") {
    const place = (index) => (index < 0 ? Math.max(this.size + index, 0) : index)
    ;[start, end] = [start, end].map((index) => place(Math.trunc(index) || 0))
    const pieces = []
    for (const piece of this.#pieces) {
      const from = Math.max(start, 0)
      if (from < Math.min(end, piece.length)) pieces.push(cut(piece, from, end))
      start -= piece.length
      end -= piece.length
    }
    return blobOf(pieces, type)
  }

  // In a result or a plugin's argument, it is one of Corbie's own blobs.
  toJSON() {
    if (this.#hostBlob) return this.#hostBlob
    const pieces = this.#pieces
    const contents = pieces.length === 1 ? forHost(pieces[0]) : bytesOf(pieces)
    return (this.#hostBlob = request(["call", "blobs", "make", contents, { type: this.#type || null }]))
  }
}

class File extends Blob {
  #name
  #lastModified

  constructor(parts, name, options) {
    if (arguments.length < 2) throw new TypeError("a File needs a list of parts and a name")
    super(parts, options)
    this.#name = `${name}`.toWellFormed()
    this.#lastModified = options?.lastModified === undefined ? Date.now() : +options.lastModified || 0
  }

  get name() { return this.#name }
  get lastModified() { return this.#lastModified }
}

function entryOf(args) {
  if (args.length < 2) throw new TypeError("a form's field needs a name and a value")
  const [name, value, fileName] = [`${args[0]}`.toWellFormed(), args[1], args[2]]
  if (value instanceof File && fileName === undefined) return [name, value]
  if (value instanceof Blob || isHostBlob(value)) {
    const { type, lastModified } = value
    return [name, new File([value], fileName ?? "blob", { type, lastModified })]
  }
  if (fileName !== undefined || value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
    throw new TypeError("a form's file must be a Blob; write new Blob([contents])")
  }
  return [name, secretNames.has(value) ? value : `${value}`.toWellFormed()]
}

class FormData {
  #entries = []

  constructor(form) {
    if (form !== undefined) throw new TypeError("FormData takes no argument; use append(name, value)")
  }

  #named(name) {
    name = `${name}`.toWellFormed()
    return (entry) => entry[0] === name
  }

  append(...args) { this.#entries.push(entryOf(args)) }
  get(name) { return this.#entries.find(this.#named(name))?.[1] ?? null }
  getAll(name) { return this.#entries.filter(this.#named(name)).map((entry) => entry[1]) }
  has(name) { return this.#entries.some(this.#named(name)) }

  delete(name) {
    const isNamed = this.#named(name)
    this.#entries = this.#entries.filter((entry) => !isNamed(entry))
  }

  set(...args) {
    const entry = entryOf(args)
    const first = this.#entries.findIndex(this.#named(entry[0]))
    this.delete(entry[0])
    this.#entries.splice(first < 0 ? Infinity : first, 0, entry)
  }

  forEach(visit, self) { for (const [name, value] of this) visit.call(self, value, name, this) }
  *entries() { for (let i = 0; i < this.#entries.length; i++) yield [...this.#entries[i]] }
  *keys() { for (const [name] of this) yield name }
  *values() { for (const [, value] of this) yield value }
  [Symbol.iterator]() { return this.entries() }
  [corbie.asLogged]() { return this.#entries }
}

// multipart/form-data

const withCrlf = (text) => text.replace(/\r\n?|\n/g, "\r\n")
const quoted = (name) => `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`

// The pieces, among which may be handles to secrets, and their Content-Type.
function writeMultipart(form) {
  const boundary = `----corbie${random().toString(36).slice(2)}${random().toString(36).slice(2)}`
  const pieces = [...form].flatMap(([name, value]) => {
    let head = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(withCrlf(name))}`
    if (value instanceof File) {
      head += `; filename=${quoted(value.name)}`
      head += `\r\nContent-Type: ${value.type || "application/octet-stream"}`
    }
    const contents = typeof value === "string" ? [utf8(withCrlf(value))] : piecesOf(value) ?? [value]
    return [utf8(`${head}\r\n\r\n`), ...contents, utf8("\r\n")]
  })
  return [[...pieces, utf8(`--${boundary}--\r\n`)], `multipart/form-data; boundary=${boundary}`]
}

// Where `text`, which is ASCII, next occurs in `bytes`.
function find(bytes, text, from) {
  const wanted = utf8(text)
  for (let at = from - 1; (at = bytes.indexOf(wanted[0], at + 1)) >= 0; ) {
    if (wanted.every((byte, i) => bytes[at + i] === byte)) return at
  }
  throw new TypeError("the body is not valid multipart/form-data")
}

function readMultipart(bytes, boundary) {
  const form = new FormData()
  let at = find(bytes, `--${boundary}`, 0) + boundary.length + 2
  while (decode(bytes.subarray(at, at + 2)) !== "--") {
    const start = find(bytes, "\r\n\r\n", at) + 4
    const end = find(bytes, `\r\n--${boundary}`, start)
    const head = decode(bytes.subarray(at, start))
    const [name, fileName] = ["name", "filename"].map((key) => {
      const pattern = `^content-disposition:.*?; *${key}=(?:"([^"]*)"|([^;\\s]+))`
      const found = new RegExp(pattern, "im").exec(head)
      return (found?.[1] ?? found?.[2])?.replace(/%(22|0D|0A)/g, (escape) => decodeURIComponent(escape))
    })
    if (name === undefined) throw new TypeError("a part of the multipart/form-data has no name")
    const contents = bytes.subarray(start, end)
    const type = /^content-type: *(.*)/im.exec(head)?.[1] ?? "text/plain"
    form.append(name, fileName === undefined ? decode(contents) : new File([contents], fileName, { type }))
    at = end + boundary.length + 4
  }
  return form
}

corbie.addScriptClasses({ Blob, File, FormData })
corbie.blob = {
  Blob, File, FormData, blobOf, bytesOf, chunksOf, forHost, piecesOf, readMultipart, textOf,
  writeMultipart,
}
