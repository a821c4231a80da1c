// Runs seeded, generated calls of Buffer, node:path and node:crypto, in Corbie and in Node alike.
// `input` is { kind, seed, count }. Gives [the call as text, its outcome] for each.
const path = require("node:path")
const nodeCrypto = require("node:crypto")
const { isAscii, isUtf8 } = require("node:buffer")

let state = input.seed * 7919 + 1
const below = (n) => ((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) >>> 8) % n
const pick = (...items) => items[below(items.length)]
const some = (most, make) => Array.from({ length: below(most + 1) }, make)
const rarely = (odd, usual) => (below(12) ? usual() : odd())

const ENCODINGS = "utf8 utf-8 UTF8 utf16le ucs2 latin1 binary ascii base64 base64url hex".split(" ")
const encoding = () => rarely(() => pick(undefined, "utf32"), () => pick(...ENCODINGS))
const byte = () => pick(below(256), 97 + below(2), 97 + below(2), 0, pick(0xc3, 0xe2, 0xed, 0xf0, 0x9f, 0x80))
const bytes = () => (below(5) ? some(14, byte) : [...Buffer.from(text())])
// Often a view in the middle of its memory.
const buffer = () => (below(2) ? Buffer.from(bytes()) : Buffer.from([1, 2, ...bytes(), 3]).subarray(2, -1))
const short = () => Buffer.from(some(2, () => pick(97, 98, 0)))
const ALPHABETS = [
  [..."ab"], [..."0123456789abcdefABCDEF"], [..."AZaz09+/-_= \n!"], [..."YWJj+/09"],
  ["a", "é", "€", "😀", "\ud83d", "\ude00", "\0", "\ufeff", "ÿ", "Ł"],
]
function text() {
  const alphabet = pick(...ALPHABETS)
  return some(10, () => pick(...alphabet)).join("")
}
const index = () => rarely(() => pick(undefined, NaN, 1.5, -0.5, null, 1e3), () => below(14) - 2)
const integer = () => pick(1, -1) * (2 ** pick(0, 7, 8, 15, 16, 23, 24, 31, 32, 39, 47, 48) - below(3))
const number = () => rarely(() => pick(NaN, 1.5, -1.5, "7", Infinity), () => pick(integer(), below(300)))
const big = () => pick(1n, -1n) * (2n ** pick(0n, 40n, 63n, 64n) - BigInt(below(3)))
// Leaves out some of the last arguments.
const upTo = (...args) => args.slice(0, below(args.length + 1))

const ORDERS = ["LE", "BE"]
const sized = () => pick("UInt", "Int", "Uint") + pick("8", `16${pick(...ORDERS)}`, `32${pick(...ORDERS)}`)
const unsized = () => pick("UInt", "Int") + pick(...ORDERS)
const float = () => pick("Float", "Double") + pick(...ORDERS)
const wide = () => pick("BigInt64", "BigUInt64") + pick(...ORDERS)
const search = () => pick("indexOf", "lastIndexOf", "includes")
const segment = () => pick("a", "b", "b.js", ".", "..", "", "", ".rc", "c.tar.gz", "d.", "...", "é")
const place = () => some(5, segment).join("/")
// Node's parse gives "/.." the extension ".", although its extname gives none.
const parsable = () => place().replace(/^\/\.\.\/*$/, "/")
const HASHES = ["md5", "sha1", "sha224", "SHA256", "sha-384", "RSA-SHA512", "sha3-256", "sha3-512"]
const digests = {
  hash: (name, parts, as) => parts.reduce((hash, part) => hash.update(...part), nodeCrypto.createHash(name)).digest(as),
  hmac: (name, key, data, as) => nodeCrypto.createHmac(name, key).update(data).digest(as),
}
const data = () => pick(text, buffer, () => new Uint16Array(bytes()))()
const output = () => pick(undefined, "hex", "base64", "base64url", "latin1")

// Each gives [the receiver, its method, ...arguments].
const KINDS = {
  buffer: [
    () => [Buffer, "from", text(), encoding()],
    () => [Buffer, "from", pick(some(5, number), buffer(), buffer().toJSON(), new Uint16Array([300]), 5, null, {})],
    () => [Buffer, "from", new Uint8Array(bytes()).buffer, ...upTo(below(12), index())],
    () => [Buffer, "alloc", below(12) - 1, ...upTo(pick(text(), below(300), short()), encoding())],
    () => [Buffer, "byteLength", text(), encoding()],
    () => [Buffer, "concat", some(3, buffer), ...upTo(below(30))],
    () => [Buffer, "compare", short(), short()],
    () => [Buffer, "copyBytesFrom", new Uint16Array(bytes()), ...upTo(below(8), below(8))],
    () => [{ isAscii, isUtf8 }, pick("isAscii", "isUtf8"), buffer()],
    () => [buffer(), "toString", encoding()],
    () => [buffer(), "toString", encoding(), ...upTo(index(), index())],
    () => [buffer(), pick("slice", "subarray"), ...upTo(index(), index())],
    () => [buffer(), pick("toJSON", "inspect", "swap16", "swap32", "swap64", "reverse")],
    () => [short(), "equals", short()],
    () => [buffer(), "compare", buffer(), ...upTo(index(), index(), index(), index())],
    () => [buffer(), "copy", buffer(), ...upTo(index(), index(), index())],
    () => [buffer(), "fill", pick(text(), number(), short()), ...upTo(index(), index(), encoding())],
    () => [buffer(), "fill", text(), ...upTo(below(5)), encoding()],
    () => [buffer(), "write", text(), ...upTo(index(), index()), ...upTo(encoding())],
    () => [buffer(), search(), pick(byte(), short(), `${short()}`), ...upTo(index())],
    () => [buffer(), search(), pick("a", "ab", "61", "YQ", "é"), ...upTo(index()), pick("utf8", "latin1", "hex", "base64")],
    () => [Buffer.from(text(), "utf16le"), search(), pick("a", "ab", "é"), ...upTo(index()), "utf16le"],
    () => [buffer(), `read${pick(sized, float, wide)()}`, ...upTo(index())],
    () => [buffer(), `read${unsized()}`, index(), below(8)],
    () => [buffer(), `write${sized()}`, number(), ...upTo(index())],
    () => [buffer(), `write${unsized()}`, number(), index(), below(8)],
    () => [buffer(), `write${float()}`, integer() / 7, ...upTo(index())],
    () => [buffer(), `write${wide()}`, big(), ...upTo(index())],
  ],
  path: [
    () => [path, pick("normalize", "dirname", "basename", "extname", "isAbsolute"), place()],
    () => [path, "parse", parsable()],
    () => [path, "join", ...some(3, place)],
    () => [path, "basename", `${place()}/${pick("a", "b.js", "c.tar.gz")}`, pick(".js", ".gz", "b.js", "")],
    () => [path, "resolve", place(), `/${place()}`, ...some(2, place)],
    () => [path, "relative", `/${place()}`, `/${place()}`],
    () => [path, "relative", `a/b/c/d/e/${place()}`, `a/b/c/d/e/${place()}`],
    () => [path, "format", path.parse(parsable())],
    () => [path, "format", { root: pick("/", ""), dir: pick("", "a"), name: segment(), ext: pick("", "js", ".js") }],
  ],
  crypto: [
    () => [digests, "hash", pick(...HASHES), some(3, () => pick([data()], [text(), "latin1"], ["00ff", "hex"])), output()],
    () => [digests, "hmac", pick(...HASHES), data(), data(), output()],
  ],
}

const shown = (value) =>
  JSON.stringify(value, function (key, item) {
    const own = this[key]
    if (own === undefined || typeof own === "bigint" || typeof own === "number") return `${own}`
    if (own instanceof ArrayBuffer) return `memory ${new Uint8Array(own)}`
    return ArrayBuffer.isView(own) ? `${own.constructor.name} ${Array.from(own)}` : item
  })

return Array.from({ length: input.count }, () => {
  const [receiver, method, ...args] = pick(...KINDS[input.kind])()
  const changeable = [receiver, ...args].filter(Buffer.isBuffer)
  const call = `${Buffer.isBuffer(receiver) ? shown(receiver) : ""}.${method}${shown(args)}`
  try {
    return [call, shown([receiver[method](...args), changeable])]
  } catch (error) {
    return [call, `${error.name} ${error.code}`]
  }
})
