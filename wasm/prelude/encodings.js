// Node's encodings of bytes as text. Each has `encode(text)` and `decode(bytes)`.
const { isAscii, request, textToUnits, unitsToText, utf8, WHOLE_BYTES_MAX } = corbie
const { coded } = corbie.node
const { TypeError, Uint8Array } = globalThis
const { fromBase64, fromHex } = Uint8Array
const { toBase64, toHex } = Uint8Array.prototype

const NO_BYTES = new Uint8Array()
const PIECE_BYTES = WHOLE_BYTES_MAX / 16

// The text, or null if `isFatal` and the bytes are not valid. The host decodes, as for TextDecoder.
function fromUtf8(bytes, isFatal = false) {
  if (isAscii(bytes)) return unitsToText(bytes, false)
  let text = ""
  let pending = NO_BYTES
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    const piece = bytes.subarray(at, at + PIECE_BYTES)
    const isLast = at + PIECE_BYTES >= bytes.length
    const decoded = request(["decode", pending, piece, "utf-8", isFatal, isLast])
    if (!decoded) return null
    text += decoded[0]
    pending = decoded[1]
  }
  return text
}

// Node reads only the low byte of each character of base64 or hex.
const narrowed = (text) => unitsToText(textToUnits(text, false), false)

// As in Node: either alphabet is read, other characters are skipped, and "=" ends the text.
function base64Bytes(text) {
  try {
    return fromBase64(text)
  } catch {
    const [head] = narrowed(text).split("=", 1)
    const letters = head.replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z0-9+/]+/g, "")
    return fromBase64(letters.length % 4 === 1 ? letters.slice(0, -1) : letters)
  }
}

// As in Node: the first pair that is not hex ends the text.
function hexBytes(text) {
  try {
    return fromHex(text)
  } catch {
    const end = `${(text = narrowed(text))}.`.search(/[^0-9a-fA-F]/)
    return fromHex(text.slice(0, end - (end % 2)))
  }
}

const latin1Bytes = (text) => textToUnits(text, false)
const URL_SAFE = { alphabet: "base64url", omitPadding: true }

const encodings = {
  __proto__: null,
  utf8: { encode: utf8, decode: fromUtf8 },
  utf16le: { encode: (text) => textToUnits(text, true), decode: (bytes) => unitsToText(bytes, true) },
  latin1: { encode: latin1Bytes, decode: (bytes) => unitsToText(bytes, false) },
  ascii: {
    encode: latin1Bytes,
    decode: (bytes) => unitsToText(isAscii(bytes) ? bytes : bytes.map((byte) => byte & 127), false),
  },
  base64: { encode: base64Bytes, decode: (bytes) => toBase64.call(bytes) },
  base64url: { encode: base64Bytes, decode: (bytes) => toBase64.call(bytes, URL_SAFE) },
  hex: { encode: hexBytes, decode: (bytes) => toHex.call(bytes) },
}
encodings["utf-8"] = encodings.utf8
encodings["utf-16le"] = encodings.ucs2 = encodings["ucs-2"] = encodings.utf16le
encodings.binary = encodings.latin1

const findEncoding = (name) => encodings[name] ?? encodings[`${name}`.toLowerCase()]

function encodingOf(name = "utf8") {
  const encoding = findEncoding(name)
  if (encoding) return encoding
  const known = "utf8, utf16le, latin1, ascii, base64, base64url or hex"
  throw coded(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}; use ${known}`)
}

Object.assign(corbie.node, { encodingOf, encodings, findEncoding })
