// crypto.getRandomValues and crypto.subtle, which has digests and HMAC.
const { secretNames } = corbie
const { Buffer, binary, isBlob, refuseMembers, viewOf, wrongType } = corbie.node
const { CIPHER, areEqual, contentsOf, digest, fillRandom, hmac, members } = corbie.node.crypto
const { DOMException, TypeError, Uint8Array } = globalThis

const RANDOM_VALUES_BYTES_MAX = 65536 // The standard's limit.

// For each hash function: the plugin's name, the bits of its block, and the name of its HMAC in a JWK.
const HASHES = {
  __proto__: null,
  "SHA-1": { algorithm: "sha1", blockBits: 512, alg: "HS1" },
  "SHA-256": { algorithm: "sha256", blockBits: 512, alg: "HS256" },
  "SHA-384": { algorithm: "sha384", blockBits: 1024, alg: "HS384" },
  "SHA-512": { algorithm: "sha512", blockBits: 1024, alg: "HS512" },
}

function refuse(name, message) {
  throw new DOMException(message, name)
}

function getRandomValues(array) {
  if (!/^(Big)?(Int|Uint)\d/.test(ArrayBuffer.isView(array) && array[Symbol.toStringTag])) {
    refuse("TypeMismatchError", "getRandomValues takes a typed array of integers, such as a Uint8Array")
  }
  if (array.byteLength > RANDOM_VALUES_BYTES_MAX) {
    refuse("QuotaExceededError", "getRandomValues: the array exceeded 65,536 bytes; use randomBytes")
  }
  fillRandom(viewOf(array))
  return array
}

// An algorithm is its name or { name }, in any case.
function nameAmong(names, caller, algorithm, advice = "") {
  const name = typeof algorithm === "string" ? algorithm : algorithm?.name
  if (name === undefined) throw new TypeError(`subtle.${caller}: the algorithm needs a name`)
  const known = `${name}`.toUpperCase()
  if (names.includes(known)) return known
  const message = `the algorithm "${name}" is not supported, only ${names.join(", ")}${advice}`
  refuse("NotSupportedError", `subtle.${caller}: ${message}`)
}

const hashName = (caller, algorithm) =>
  nameAmong(Object.keys(HASHES), caller, algorithm, "; crypto.createHash has more")

const checkHmac = (caller, algorithm) => nameAmong(["HMAC"], caller, algorithm)

function hashOfHmac(caller, algorithm) {
  checkHmac(caller, algorithm)
  if (algorithm.hash !== undefined) return hashName(caller, algorithm.hash)
  throw new TypeError(`subtle.${caller}: write { name: "HMAC", hash: "SHA-256" }`)
}

function dataOf(data) {
  if (typeof data !== "string") return isBlob(data) ? data : contentsOf(binary("data", data))
  throw wrongType("data", "bytes, such as new TextEncoder().encode(text)", data)
}

const PRIVATE = Symbol()
let stateOf

class CryptoKey {
  #state
  static {
    stateOf = (key) => {
      if (Object(key) === key && #state in key) return key.#state
      throw wrongType("key", "a CryptoKey, from await crypto.subtle.importKey(...)", key)
    }
  }

  constructor(token, state) {
    if (token !== PRIVATE) throw new TypeError("Illegal constructor; use crypto.subtle.importKey")
    this.#state = state
  }

  get type() { return "secret" }
  get extractable() { return this.#state.extractable }
  get usages() { return [...this.#state.usages] }

  // A secret's length is not known, so its key has none.
  get algorithm() {
    const { hash, material } = this.#state
    return { name: "HMAC", hash: { name: hash }, ...(material.length && { length: material.length * 8 }) }
  }
}

// `material` is bytes or a handle to a secret.
function newKey(material, hash, extractable, usages) {
  if (typeof usages !== "object" || !usages?.[Symbol.iterator]) {
    throw wrongType("keyUsages", 'a list, such as ["sign", "verify"]', usages)
  }
  usages = [...new Set(usages)]
  if (!usages.length || usages.some((usage) => usage !== "sign" && usage !== "verify")) {
    refuse("SyntaxError", 'the usages of an HMAC key are "sign", "verify" or both')
  }
  if (material.length === 0) refuse("DataError", "the key is empty")
  return new CryptoKey(PRIVATE, { material, hash, extractable: Boolean(extractable), usages })
}

function hmacWith(usage, algorithm, key, data) {
  checkHmac(usage, algorithm)
  const { hash, material, usages } = stateOf(key)
  if (!usages.includes(usage)) refuse("InvalidAccessError", `the key's usages lack "${usage}"`)
  return hmac(dataOf(data), material, HASHES[hash].algorithm)
}

function checkFormat(caller, format) {
  if (format === "raw" || format === "jwk") return
  refuse("NotSupportedError", `subtle.${caller}: the format "${format}" is not supported, only raw, jwk`)
}

function materialOfJwk({ kty, k, alg, use, ext, key_ops }, hash, extractable, usages) {
  const wrong = Object.entries({
    kty: kty !== "oct",
    k: typeof k !== "string",
    alg: alg !== undefined && alg !== HASHES[hash].alg,
    use: use !== undefined && use !== "sig",
    ext: ext === false && extractable,
    key_ops: key_ops && [...usages].some((usage) => !key_ops.includes(usage)),
  }).find(([, isWrong]) => isWrong)
  if (wrong) refuse("DataError", `subtle.importKey: the JWK's "${wrong[0]}" does not fit this key`)
  return Buffer.from(k, "base64url")
}

const memoryOf = (bytes) => new Uint8Array(bytes).buffer

const subtle = {
  async digest(algorithm, data) {
    const hash = hashName("digest", algorithm)
    return memoryOf(digest(dataOf(data), HASHES[hash].algorithm))
  },

  async importKey(format, data, algorithm, extractable, usages) {
    const hash = hashOfHmac("importKey", algorithm)
    checkFormat("importKey", format)
    let material = data
    if (format === "jwk") material = materialOfJwk(data, hash, extractable, usages)
    else if (!secretNames.has(data)) material = dataOf(isBlob(data) ? binary("keyData", data) : data)
    if (algorithm.length !== undefined && algorithm.length !== material.length * 8) {
      refuse("DataError", "subtle.importKey: length is not that of the key; leave it out")
    }
    return newKey(material, hash, extractable, usages)
  },

  async generateKey(algorithm, extractable, usages) {
    const hash = hashOfHmac("generateKey", algorithm)
    const { length = HASHES[hash].blockBits } = algorithm
    if (!(length > 0) || length % 8) {
      refuse("OperationError", "subtle.generateKey: length must be a positive multiple of 8")
    }
    return newKey(fillRandom(new Uint8Array(length / 8)), hash, extractable, usages)
  },

  async exportKey(format, key) {
    checkFormat("exportKey", format)
    const { extractable, hash, material, usages } = stateOf(key)
    if (secretNames.has(material)) refuse("InvalidAccessError", "a secret cannot be exported")
    if (!extractable) refuse("InvalidAccessError", "the key is not extractable")
    if (format === "raw") return memoryOf(material)
    const k = viewOf(material).toString("base64url")
    return { key_ops: [...usages], ext: true, kty: "oct", k, alg: HASHES[hash].alg }
  },

  sign: async (algorithm, key, data) => memoryOf(hmacWith("sign", algorithm, key, data)),

  verify: async (algorithm, key, signature, data) =>
    areEqual(hmacWith("verify", algorithm, key, data), binary("signature", signature)),
}
refuseMembers(subtle, "crypto.subtle", {
  "encrypt decrypt": CIPHER,
  "deriveBits deriveKey unwrapKey wrapKey": "",
})

Object.defineProperty(CryptoKey.prototype, Symbol.toStringTag, { value: "CryptoKey" })
const webcrypto = { getRandomValues, randomUUID: members.randomUUID, subtle, CryptoKey }
Object.assign(members, { getRandomValues, subtle, webcrypto })
corbie.addScriptGlobals({ CryptoKey })
