// Buffer and node:buffer. A Buffer is a Uint8Array, so it crosses the wire as bytes.
// Arguments are checked and coerced as Node does it, and errors have Node's `code`.
const { compareBytes, findBytes, isAscii } = corbie
const { checkInteger, checkType, coded, outOfRange, refuseMembers, wrongType } = corbie.node
const { encodingOf, encodings, findEncoding } = corbie.node
const { Array, ArrayBuffer, RangeError, SharedArrayBuffer, TypeError, Uint8Array } = globalThis
const { assign, defineProperties, defineProperty, setPrototypeOf } = Object
const { max, min, trunc } = Math
const { fill, set } = Uint8Array.prototype

const LENGTH_MAX = 2 ** 31 - 1
const STRING_LENGTH_MAX = 2 ** 30 - 1
const BYTES = "an instance of Buffer or Uint8Array"

// Makes the instances. `Buffer` itself has other arguments, and works without `new`.
class Bytes extends Uint8Array {}

function Buffer(value, encodingOrOffset, length) {
  if (typeof value !== "number") return from(value, encodingOrOffset, length)
  if (typeof encodingOrOffset === "string") throw wrongType("string", "of type string", value)
  return alloc(value)
}

Buffer.prototype = Bytes.prototype
Buffer.prototype.constructor = Buffer
setPrototypeOf(Buffer, Uint8Array)
defineProperty(Buffer, Symbol.species, { value: Bytes, configurable: true })

const isArrayBuffer = (value) => value instanceof ArrayBuffer || value instanceof SharedArrayBuffer
const isBinary = (value) => ArrayBuffer.isView(value) || isArrayBuffer(value)

// A Buffer on the same memory as a view or an ArrayBuffer.
const viewOf = (value) =>
  isArrayBuffer(value) ? new Bytes(value) : new Bytes(value.buffer, value.byteOffset, value.byteLength)

const part = (bytes, start, end) =>
  start === 0 && end === bytes.length
    ? bytes
    : new Bytes(bytes.buffer, bytes.byteOffset + start, max(end - start, 0))

function checkBytes(name, value) {
  if (value instanceof Uint8Array) return value
  throw wrongType(name, BYTES, value)
}

function outOfBounds(name) {
  const message = name
    ? `"${name}" is outside of buffer bounds`
    : "Attempt to access memory outside buffer bounds"
  return coded(RangeError, "ERR_BUFFER_OUT_OF_BOUNDS", message)
}

const fromText = (text, encoding) =>
  viewOf(encodingOf((typeof encoding === "string" && encoding) || "utf8").encode(text))

function fromArrayBuffer(memory, offset, length) {
  offset = +offset || 0
  const room = memory.byteLength - offset
  if (room < 0) throw outOfBounds("offset")
  length = length === undefined ? room : max(+length || 0, 0)
  if (length > room) throw outOfBounds("length")
  return new Bytes(memory, offset, length)
}

function fromList(list) {
  const bytes = new Bytes(list.length > 0 ? list.length : 0)
  if (bytes.length) set.call(bytes, list)
  return bytes
}

function from(value, encodingOrOffset, length) {
  if (typeof value === "string") return fromText(value, encodingOrOffset)
  if (typeof value === "object" && value !== null && !corbie.secretNames.has(value)) {
    if (isArrayBuffer(value)) return fromArrayBuffer(value, encodingOrOffset, length)
    const inner = value.valueOf?.()
    if (inner && inner !== value && (typeof inner === "string" || typeof inner === "object")) {
      return from(inner, encodingOrOffset, length)
    }
    if (value.length !== undefined || isArrayBuffer(value.buffer)) {
      return typeof value.length === "number" ? fromList(value) : new Bytes()
    }
    if (value.type === "Buffer" && Array.isArray(value.data)) return fromList(value.data)
    const text = value[Symbol.toPrimitive]?.("string")
    if (typeof text === "string") return fromText(text, encodingOrOffset)
  }
  throw wrongType("first", "a string, a Buffer, an ArrayBuffer or a list of bytes", value)
}

function alloc(size, filling, encoding) {
  if (!(checkType("size", size, "number") >= 0 && size <= LENGTH_MAX)) {
    throw outOfRange("size", `>= 0 && <= ${LENGTH_MAX}`, size)
  }
  const bytes = new Bytes(size)
  return filling === undefined || !bytes.length ? bytes : bytes.fill(filling, 0, bytes.length, encoding)
}

const allocUnsafe = (size) => alloc(size)

assign(Buffer, {
  poolSize: 8192,
  from,
  alloc,
  allocUnsafe,
  allocUnsafeSlow: allocUnsafe,
  of: (...bytes) => fromList(bytes),
  isBuffer: (value) => value instanceof Buffer,
  isEncoding: (name) => typeof name === "string" && findEncoding(name) !== undefined,
  compare: (a, b) => compareBytes(checkBytes("buf1", a), checkBytes("buf2", b)),

  concat(list, length) {
    if (!Array.isArray(list)) throw wrongType("list", "an instance of Array", list)
    if (!list.length) return new Bytes()
    if (length !== undefined) checkInteger("length", length, 0, LENGTH_MAX)
    let total = 0
    for (let i = 0; i < list.length; i++) {
      total += (list[i] instanceof Uint8Array ? list[i] : checkBytes(`list[${i}]`, list[i])).length
    }
    const joined = new Bytes(length ?? total)
    let at = 0
    for (const bytes of list) {
      const count = min(bytes.length, joined.length - at)
      joined.set(part(bytes, 0, count), at)
      at += count
    }
    return joined
  },

  byteLength(value, name) {
    if (isBinary(value)) return value.byteLength
    if (typeof value !== "string") throw wrongType("string", "a string or bytes", value)
    const { encode } = (name && findEncoding(name)) || encodings.utf8
    // Like Node, assume that base64 and hex are well formed.
    if (encode === encodings.hex.encode) return value.length >>> 1
    if (encode !== encodings.base64.encode) return encode(value).length
    let { length } = value
    if (value[length - 1] === "=") length--
    if (length > 1 && value[length - 1] === "=") length--
    return trunc((length * 3) / 4)
  },

  copyBytesFrom(view, offset = 0, length) {
    if (!ArrayBuffer.isView(view) || !view.subarray) throw wrongType("view", "a TypedArray", view)
    if (!view.length) return new Bytes()
    if (checkInteger("offset", offset) >= view.length) return new Bytes()
    const end = length === undefined ? view.length : offset + checkInteger("length", length)
    return new Bytes(viewOf(view.subarray(offset, end)))
  },
})

function search(bytes, value, offset, name, step) {
  if (typeof offset === "string") [offset, name] = [undefined, offset]
  offset = +offset
  offset = offset !== offset ? (step > 0 ? 0 : bytes.length) : trunc(offset)
  let sought = value
  if (typeof value === "number") sought = Uint8Array.of(value)
  else if (typeof value === "string") sought = encodingOf(name).encode(value)
  else if (!(value instanceof Uint8Array)) throw wrongType("value", "a number, string or Buffer", value)

  // In UTF-16 a match starts at an even offset, and a last odd byte does not count.
  const unit = name && typeof value !== "number" && findEncoding(name) === encodings.utf16le ? 2 : 1
  const whole = (count) => count - (count % unit)
  const length = whole(bytes.length)
  if (offset < 0) offset += length
  if (!sought.length) return min(max(offset, 0), length)
  if (sought.length < unit) return -1
  offset = step > 0 ? max(offset, 0) : min(offset, length - sought.length)
  if (offset < 0 || offset + sought.length > length) return -1
  return findBytes(bytes, part(sought, 0, whole(sought.length)), whole(offset), step * unit)
}

function swap(bytes, size) {
  if (bytes.length % size) {
    const message = `Buffer size must be a multiple of ${size * 8}-bits`
    throw coded(RangeError, "ERR_INVALID_BUFFER_SIZE", message)
  }
  for (let start = 0; start < bytes.length; start += size) {
    for (let low = start, high = start + size - 1; low < high; low++, high--) {
      const byte = bytes[low]
      bytes[low] = bytes[high]
      bytes[high] = byte
    }
  }
  return bytes
}

function toString(encoding, start, end) {
  const { length } = this
  start = min(max(trunc(start) || 0, 0), length)
  end = end === undefined ? length : min(trunc(end) || 0, length)
  return end > start ? encodingOf(encoding).decode(part(this, start, end)) : ""
}

function wholeOffset(name, value, most = Infinity) {
  const number = +value
  value = Number.isSafeInteger(trunc(number)) ? Math.floor(number) : 0
  if (value < 0 || value > most) {
    throw outOfRange(name, most < Infinity ? `>= 0 && <= ${most}` : ">= 0", value)
  }
  return value
}

assign(Buffer.prototype, {
  toString,
  toLocaleString: toString,
  toJSON() { return { type: "Buffer", data: Array.from(this) } },
  equals(other) { return compareBytes(this, checkBytes("otherBuffer", other)) === 0 },
  slice(start, end) { return this.subarray(start, end) },
  indexOf(value, offset, encoding) { return search(this, value, offset, encoding, 1) },
  lastIndexOf(value, offset, encoding) { return search(this, value, offset, encoding, -1) },
  includes(value, offset, encoding) { return search(this, value, offset, encoding, 1) !== -1 },
  swap16() { return swap(this, 2) },
  swap32() { return swap(this, 4) },
  swap64() { return swap(this, 8) },

  inspect() {
    const shown = this.toString("hex", 0, 50).replace(/..(?!$)/g, "$& ")
    const more = this.length - 50
    return `<Buffer ${shown}${more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : ""}>`
  },

  compare(target, targetStart = 0, targetEnd, sourceStart = 0, sourceEnd = this.length) {
    checkBytes("target", target)
    if (targetEnd === undefined) targetEnd = target.length
    checkInteger("targetStart", targetStart)
    checkInteger("targetEnd", targetEnd, 0, target.length)
    checkInteger("sourceStart", sourceStart)
    checkInteger("sourceEnd", sourceEnd, 0, this.length)
    return compareBytes(this.subarray(sourceStart, sourceEnd), target.subarray(targetStart, targetEnd))
  },

  copy(target, targetStart, sourceStart, sourceEnd = this.length) {
    checkBytes("target", target)
    targetStart = wholeOffset("targetStart", targetStart)
    sourceStart = wholeOffset("sourceStart", sourceStart, this.length)
    sourceEnd = min(wholeOffset("sourceEnd", sourceEnd), this.length)
    const count = max(min(sourceEnd - sourceStart, target.length - targetStart), 0)
    if (count) target.set(part(this, sourceStart, sourceStart + count), targetStart)
    return count
  },

  fill(value, offset, end, name) {
    const isText = typeof value === "string"
    if (isText && (offset === undefined || typeof offset === "string")) {
      ;[offset, end, name] = [0, undefined, offset]
    } else if (isText && typeof end === "string") [end, name] = [undefined, end]
    if (isText) checkType("encoding", name ?? "", "string")
    const pattern = isText ? fromText(value, name) : ArrayBuffer.isView(value) && viewOf(value)

    if (offset === undefined) [offset, end] = [0, this.length]
    checkInteger("offset", offset)
    end = end === undefined ? this.length : checkInteger("end", end, 0, this.length)
    if (offset >= end) return this
    if (!pattern || value === "") return fill.call(this, +value, offset, end)
    if (!pattern.length) {
      throw coded(TypeError, "ERR_INVALID_ARG_VALUE", "The argument 'value' is invalid: it has no bytes")
    }
    this.set(part(pattern, 0, min(pattern.length, end - offset)), offset)
    for (let done = pattern.length; offset + done < end; done *= 2) {
      this.copyWithin(offset + done, offset, min(offset + done, end - done))
    }
    return this
  },

  write(text, offset, length, name) {
    if (offset === undefined) [offset, length, name] = [0]
    else if (typeof offset === "string" && length === undefined) [offset, name] = [0, offset]
    else if (typeof length === "string") [length, name] = [undefined, length]
    let room = this.length - checkInteger("offset", offset, 0, this.length)
    if (length !== undefined) room = min(room, checkInteger("length", length, 0, this.length))
    const encoding = encodingOf(name || "utf8")
    const bytes = encoding.encode(checkType("string", text, "string"))
    let count = min(bytes.length, room)
    // Only whole characters are written.
    if (encoding === encodings.utf8) while ((bytes[count] & 0xc0) === 0x80) count--
    if (encoding === encodings.utf16le) count -= count % 2
    this.set(part(bytes, 0, count), offset)
    return count
  },
})

// Node's own short cuts, which some libraries call.
for (const name of ["ascii", "base64", "base64url", "hex", "latin1", "ucs2", "utf8"]) {
  Buffer.prototype[`${name}Slice`] = function (start, end) { return this.toString(name, start, end) }
  Buffer.prototype[`${name}Write`] = function (text, offset = 0, length = Infinity) {
    return this.write(text, offset, min(length, this.length), name)
  }
}

defineProperties(Buffer.prototype, {
  parent: { get() { return this.buffer }, configurable: true },
  offset: { get() { return this.byteOffset }, configurable: true },
})

function binary(name, value) {
  if (isBinary(value)) return viewOf(value)
  throw wrongType(name, "an instance of ArrayBuffer, Buffer, TypedArray or DataView", value)
}

const module = {
  Buffer,
  SlowBuffer: allocUnsafe,
  atob,
  btoa,
  constants: { MAX_LENGTH: LENGTH_MAX, MAX_STRING_LENGTH: STRING_LENGTH_MAX },
  kMaxLength: LENGTH_MAX,
  kStringMaxLength: STRING_LENGTH_MAX,
  INSPECT_MAX_BYTES: 50,
  isAscii: (input) => isAscii(binary("input", input)),
  isUtf8: (input) => encodings.utf8.decode(binary("input", input), true) !== null,
}
refuseMembers(module, "buffer", {
  transcode: "write Buffer.from(source.toString(from), to)",
  "Blob File resolveObjectURL": "use the blobs plugin",
})

assign(corbie.node, { Buffer, binary, isBinary, outOfBounds, viewOf })
corbie.addScriptGlobals({ Buffer })
corbie.builtins["node:buffer"] = () => module
