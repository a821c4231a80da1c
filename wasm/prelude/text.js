// TextEncoder and TextDecoder. The host has the tables of encodings.
const { request, utf8 } = corbie

class TextEncoder {
  get encoding() {
    return "utf-8"
  }

  encode(text = "") {
    return utf8(text)
  }

  encodeInto(text, target) {
    const bytes = utf8(`${text}`.slice(0, target.length + 1))
    let written = Math.min(bytes.length, target.length)
    while ((bytes[written] & 0xc0) === 0x80) written--
    let read = 0
    for (const byte of bytes.subarray(0, written)) {
      if ((byte & 0xc0) !== 0x80) read += byte >= 0xf0 ? 2 : 1
    }
    target.set(bytes.subarray(0, written))
    return { read, written }
  }
}

class TextDecoder {
  #encoding
  #fatal
  #ignoreBOM
  #pending = new Uint8Array()
  #isAtStart = true

  constructor(label = "utf-8", options) {
    this.#encoding = request(["encoding", `${label}`])
    if (!this.#encoding) throw new RangeError(`there is no encoding named "${label}"`)
    this.#fatal = Boolean(options?.fatal)
    this.#ignoreBOM = Boolean(options?.ignoreBOM)
  }

  get encoding() {
    return this.#encoding
  }

  get fatal() {
    return this.#fatal
  }

  get ignoreBOM() {
    return this.#ignoreBOM
  }

  decode(bytes = new Uint8Array(), options) {
    if (!(ArrayBuffer.isView(bytes) || bytes instanceof ArrayBuffer)) {
      throw new TypeError("decode takes bytes, such as a Uint8Array")
    }
    const isLast = !options?.stream
    const dropsMark = this.#isAtStart && !this.#ignoreBOM
    const decoded = request(["decode", this.#pending, bytes, this.#encoding, this.#fatal, isLast])
    this.#pending = decoded?.[1] ?? new Uint8Array()
    if (!decoded) throw new TypeError(`the bytes are not valid ${this.#encoding}`)
    const [text] = decoded
    this.#isAtStart = isLast || (this.#isAtStart && text === "")
    return dropsMark && text[0] === "\ufeff" ? text.slice(1) : text
  }
}

corbie.addGlobals({ TextDecoder, TextEncoder })
