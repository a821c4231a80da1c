// The members that the crypto plugin's object has for node:crypto. Every hash, signature and random
// value is a call of the plugin, so it is checked, masked and recorded like any other.
const { request, secretNames } = corbie
const { Buffer, binary, encodingOf, isBinary, isBlob, viewOf } = corbie.node
const { checkInteger, checkOptions, checkType, coded, outOfRange } = corbie.node
const { refuseMembers, unsupported, wrongType } = corbie.node
const { Error, RangeError, TypeError, Uint8Array } = globalThis
const { setImmediate } = corbie.timers

// As in the plugin.
const HASHES = "md5 sha1 sha224 sha256 sha384 sha512 sha3-256 sha3-384 sha3-512".split(" ")
const RANDOM_BYTES_MAX = 2 ** 20

const call = (name, ...args) => request(["call", "crypto", name, ...args])

// The plugin's name for a hash function. Node also takes spellings such as SHA-256 and RSA-SHA256.
function hashNamed(caller, name) {
  const plain = checkType("algorithm", name, "string").toLowerCase().replace(/^(rsa-)?sha-?/, "sha")
  if (HASHES.includes(plain)) return plain
  throw unsupported(`${caller}: the algorithm "${name}"`, `use one of ${HASHES.join(", ")}`)
}

// A copy of the data as bytes, since the script may change its own. A blob stays a blob.
function contentsOf(data, encoding) {
  if (typeof data === "string") return encodingOf(encoding || "utf8").encode(data)
  if (isBinary(data)) return new Uint8Array(viewOf(data))
  if (isBlob(data)) return data
  throw wrongType("data", "a string or bytes", data)
}

function keyOf(caller, key, encoding) {
  if (secretNames.has(key)) return key
  if (typeof key === "string" || isBinary(key)) return contentsOf(key, encoding)
  throw wrongType("key", `a string, bytes or a handle to a secret in ${caller}`, key)
}

const inEncoding = (bytes, encoding) =>
  !encoding || encoding === "buffer" ? viewOf(bytes) : encodingOf(encoding).decode(bytes)

const digest = (data, algorithm) => call("hash", data, { algorithm, as: "bytes" })

// HMAC pads its key with zeros, so one zero stands for the empty key that the plugin refuses.
const hmac = (data, key, algorithm) =>
  call("hmac", data, { key: key.length === 0 ? new Uint8Array(1) : key, algorithm, as: "bytes" })

let finish, partsOf

// Gathers data for one call of the plugin.
class Updatable {
  #parts = []

  static {
    partsOf = (self) => {
      if (self.#parts) return self.#parts
      throw coded(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called")
    }
    finish = (self) => {
      const parts = partsOf(self)
      self.#parts = null
      if (parts.length === 1) return parts[0]
      return Buffer.concat(parts.map((part) => (isBlob(part) ? bytesOfBlob(part) : part)))
    }
  }

  update(data, encoding) {
    if (encoding === "hex" && typeof data === "string" && data.length % 2) {
      throw coded(TypeError, "ERR_INVALID_ARG_VALUE", "update: hex data must have an even length")
    }
    partsOf(this).push(contentsOf(data, encoding))
    return this
  }
}

const bytesOfBlob = (blob) => request(["call", "blobs", "read", blob, { as: "bytes" }])

refuseMembers(Updatable.prototype, "hash", {
  "write end pipe read on once setEncoding": "it is not a stream: use update(data)",
})

class Hash extends Updatable {
  #algorithm

  constructor(algorithm, options) {
    super()
    this.#algorithm = hashNamed("createHash", algorithm)
    checkOptions("createHash", options)
  }

  copy(options) {
    const copy = new Hash(this.#algorithm, options)
    for (const part of partsOf(this)) partsOf(copy).push(part)
    return copy
  }

  digest(encoding) { return inEncoding(digest(finish(this), this.#algorithm), encoding) }
}

class Hmac extends Updatable {
  #algorithm
  #key

  constructor(algorithm, key, options) {
    super()
    this.#algorithm = hashNamed("createHmac", algorithm)
    checkOptions("createHmac", options, "encoding")
    this.#key = keyOf("createHmac", key, options?.encoding)
  }

  digest(encoding) { return inEncoding(hmac(finish(this), this.#key, this.#algorithm), encoding) }
}

// The options of the plugin's `sign` and `verify`. Node's key may also be { key }.
function signing(caller, algorithm, key) {
  if (!secretNames.has(key) && !isBinary(key) && key?.key !== undefined) {
    checkOptions(caller, key, "key")
    key = key.key
  }
  return { key: keyOf(caller, key), algorithm: algorithm ? hashNamed(caller, algorithm) : null }
}

const sign = (algorithm, data, key) =>
  viewOf(call("sign", contentsOf(data), signing("sign", algorithm, key)))

const verify = (algorithm, data, key, signature) =>
  call("verify", contentsOf(data), {
    ...signing("verify", algorithm, key),
    signature: binary("signature", signature),
  })

class Signature extends Updatable {
  #algorithm

  constructor(caller, algorithm, options) {
    super()
    this.#algorithm = hashNamed(caller, algorithm)
    checkOptions(caller, options)
  }

  // Scripts often end the stream before they sign.
  write(data, encoding) { return Boolean(this.update(data, encoding)) }
  end(data, encoding) { return data === undefined ? this : this.update(data, encoding) }

  sign(key, encoding) { return inEncoding(sign(this.#algorithm, finish(this), key), encoding) }

  verify(key, signature, encoding) {
    return verify(this.#algorithm, finish(this), key, contentsOf(signature, encoding))
  }
}

function fillRandom(bytes) {
  for (let at = 0; at < bytes.length; at += RANDOM_BYTES_MAX) {
    bytes.set(call("random", Math.min(bytes.length - at, RANDOM_BYTES_MAX), { as: "bytes" }), at)
  }
  return bytes
}

// Returns the value, or passes it to the callback later if there is one.
function answer(value, callback) {
  if (callback === undefined) return value
  setImmediate(checkType("callback", callback, "function"), null, value)
}

const RANDOM_INT_RANGE = 2 ** 48

function randomInt(min, max, callback) {
  if (max === undefined || typeof max === "function") [min, max, callback] = [0, min, max]
  if (!Number.isSafeInteger(min)) throw wrongType("min", "a safe integer", min)
  if (!Number.isSafeInteger(max)) throw wrongType("max", "a safe integer", max)
  if (max <= min) throw outOfRange("max", `greater than the value of "min" (${min})`, max)
  const range = max - min
  if (range >= RANDOM_INT_RANGE) throw outOfRange("max - min", `< ${RANDOM_INT_RANGE}`, range)
  // Draw again past the last whole multiple of the range, or low values would be more likely.
  const limit = RANDOM_INT_RANGE - (RANDOM_INT_RANGE % range)
  for (;;) {
    const drawn = parseInt(call("random", 6), 16)
    if (drawn < limit) return answer(min + (drawn % range), callback)
  }
}

function randomFillSync(target, offset = 0, size) {
  const bytes = binary("buf", target)
  const unit = target.BYTES_PER_ELEMENT ?? 1
  const count = bytes.length / unit
  checkInteger("offset", offset, 0, count)
  const end = size === undefined ? count : offset + checkInteger("size", size, 0, count - offset)
  fillRandom(bytes.subarray(offset * unit, end * unit))
  return target
}

// Looks at every byte, wherever the first difference is.
function areEqual(a, b) {
  let difference = a.length ^ b.length
  for (let i = 0; i < a.length; i++) difference |= a[i] ^ b[i]
  return difference === 0
}

const members = {
  createHash: (algorithm, options) => new Hash(algorithm, options),
  createHmac: (algorithm, key, options) => new Hmac(algorithm, key, options),
  createSign: (algorithm, options) => new Signature("createSign", algorithm, options),
  createVerify: (algorithm, options) => new Signature("createVerify", algorithm, options),
  getHashes: () => [...HASHES],
  randomBytes: (size, callback) => answer(fillRandom(Buffer.alloc(size)), callback),
  randomFillSync,
  randomInt,

  randomFill(target, ...rest) {
    const callback = checkType("callback", rest.pop(), "function")
    answer(randomFillSync(target, ...rest), callback)
  },

  randomUUID(options) {
    checkOptions("randomUUID", options, "disableEntropyCache") // There is no cache.
    return call("uuid")
  },

  timingSafeEqual(a, b) {
    ;[a, b] = [binary("buf1", a), binary("buf2", b)]
    if (a.length === b.length) return areEqual(a, b)
    const message = "Input buffers must have the same byte length"
    throw coded(RangeError, "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH", message)
  },
}

// Three names are both the plugin's and Node's. The plugin's second argument is a map of options,
// and Node's is the data.
const NODE_FORMS = {
  hash: (algorithm, data, encoding = "hex") =>
    inEncoding(digest(contentsOf(data), hashNamed("hash", algorithm)), encoding),
  sign: (algorithm, data, key, callback) => answer(sign(algorithm, data, key), callback),
  verify: (algorithm, data, key, signature, callback) =>
    answer(verify(algorithm, data, key, signature), callback),
}

const isNodeForm = ([algorithm, data]) =>
  typeof (algorithm ?? "") === "string" && (typeof data === "string" || isBinary(data))

const CIPHER = "crypto.encrypt(data, { key }) and crypto.decrypt(data, { key }) use AES-GCM"
refuseMembers(members, "crypto", {
  "createCipheriv createDecipheriv getCiphers getCipherInfo": CIPHER,
  "createPrivateKey createPublicKey createSecretKey": "pass the key itself, as text or bytes",
  "generateKey generateKeySync": "use crypto.randomBytes(32)",
  [`checkPrime checkPrimeSync createDiffieHellman createDiffieHellmanGroup createECDH diffieHellman
    generateKeyPair generateKeyPairSync generatePrime generatePrimeSync getCurves getDiffieHellman
    getFips hkdf hkdfSync pbkdf2 pbkdf2Sync privateDecrypt privateEncrypt publicDecrypt publicEncrypt
    scrypt scryptSync secureHeapUsed setEngine setFips Certificate Cipheriv Decipheriv DiffieHellman
    DiffieHellmanGroup ECDH KeyObject X509Certificate`]: "",
  "Sign Verify": "use crypto.createSign or crypto.createVerify",
}, { constants: "" })
Object.assign(members, { Hash, Hmac })

for (const [name, nodeForm] of Object.entries(NODE_FORMS)) {
  const pluginForm = corbie.callerOf("crypto", name, false)
  members[name] = (...args) => (isNodeForm(args) ? nodeForm : pluginForm)(...args)
}

corbie.pluginMembers.crypto = members
corbie.node.crypto = { CIPHER, areEqual, contentsOf, digest, fillRandom, hmac, members }
corbie.builtins["node:crypto"] = () => corbie.findPlugin("crypto")
