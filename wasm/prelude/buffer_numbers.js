// Buffer's methods that read and write numbers, from readUInt8 to writeDoubleBE.
const { Buffer, checkInteger, checkType, outOfBounds, outOfRange } = corbie.node
const { prototype } = Buffer

// Throws unless `size` bytes lie at `offset`.
function checkPlace(bytes, offset, size) {
  if (typeof offset === "number" && offset >>> 0 === offset && offset + size <= bytes.length) return
  checkType("offset", offset, "number")
  if (Math.floor(offset) !== offset) throw outOfRange("offset", "an integer", offset)
  if (size > bytes.length) throw outOfBounds()
  throw outOfRange("offset", `>= 0 and <= ${bytes.length - size}`, offset)
}

function checkValue(value, least, most) {
  if (value < least || value > most) throw outOfRange("value", `>= ${least} and <= ${most}`, value)
}

const RANGES = [0, 1, 2, 3, 4, 5, 6].map((size) => 256 ** size)

function readInteger(bytes, offset, size, isSigned, isLittle) {
  checkPlace(bytes, offset, size)
  let value = 0
  for (let i = 0; i < size; i++) value = value * 256 + bytes[offset + (isLittle ? size - 1 - i : i)]
  return isSigned && value * 2 >= RANGES[size] ? value - RANGES[size] : value
}

function writeInteger(bytes, value, offset, size, isSigned, isLittle) {
  value = +value
  if (size === 1) checkType("offset", offset, "number")
  const least = isSigned ? -RANGES[size] / 2 : 0
  checkValue(value, least, least + RANGES[size] - 1)
  checkPlace(bytes, offset, size)
  value = Math.trunc(value)
  for (let i = 0; i < size; i++, value = Math.floor(value / 256)) {
    bytes[offset + (isLittle ? i : size - 1 - i)] = value
  }
  return offset + size
}

function define(name, read, write) {
  for (const alias of [name, name.replace("UInt", "Uint")]) {
    prototype[`read${alias}`] = read
    prototype[`write${alias}`] = write
  }
}

function defineInteger(name, size, isSigned, isLittle) {
  define(
    name,
    function (offset = 0) { return readInteger(this, offset, size, isSigned, isLittle) },
    function (value, offset = 0) { return writeInteger(this, value, offset, size, isSigned, isLittle) },
  )
}

function defineIntegerOfAnySize(name, isSigned, isLittle) {
  const checked = (size) => checkInteger("byteLength", size, 1, 6)
  define(
    name,
    function (offset, size) {
      if (offset === undefined) checkType("offset", offset, "number")
      return readInteger(this, offset, checked(size), isSigned, isLittle)
    },
    function (value, offset, size) {
      return writeInteger(this, value, offset, checked(size), isSigned, isLittle)
    },
  )
}

// Floats and BigInts are copied through this, which is quicker than a new DataView for each.
const view = new DataView(new ArrayBuffer(8))
const viewed = new Uint8Array(view.buffer)

function defineViewed(name, type, size, isLittle, convert) {
  const [get, set] = [view[`get${type}`].bind(view), view[`set${type}`].bind(view)]
  define(
    name,
    function (offset = 0) {
      checkPlace(this, offset, size)
      for (let i = 0; i < size; i++) viewed[i] = this[offset + i]
      return get(0, isLittle)
    },
    function (value, offset = 0) {
      value = convert(value)
      checkPlace(this, offset, size)
      set(0, size === 8 && type !== "Float64" ? checkType("value", value, "bigint") : value, isLittle)
      for (let i = 0; i < size; i++) this[offset + i] = viewed[i]
      return offset + size
    },
  )
}

const within = (least, most) => (value) => (checkValue(value, least, most), value)

defineInteger("UInt8", 1, false)
defineInteger("Int8", 1, true)
for (const [order, isLittle] of [["LE", true], ["BE", false]]) {
  for (const [type, isSigned] of [["UInt", false], ["Int", true]]) {
    defineInteger(`${type}16${order}`, 2, isSigned, isLittle)
    defineInteger(`${type}32${order}`, 4, isSigned, isLittle)
    defineIntegerOfAnySize(`${type}${order}`, isSigned, isLittle)
  }
  defineViewed(`Float${order}`, "Float32", 4, isLittle, (value) => +value)
  defineViewed(`Double${order}`, "Float64", 8, isLittle, (value) => +value)
  defineViewed(`BigUInt64${order}`, "BigUint64", 8, isLittle, within(0n, 2n ** 64n - 1n))
  defineViewed(`BigInt64${order}`, "BigInt64", 8, isLittle, within(-(2n ** 63n), 2n ** 63n - 1n))
}
