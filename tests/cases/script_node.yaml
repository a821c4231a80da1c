a-buffer-is-bytes-to-a-plugin:
  script: |
    const part = Buffer.from("a tidé!").subarray(2, -1)
    fs.write("a", { bytes: part })
    const read = fs.read("a", { as: "bytes" })
    return [fs.read("a"), crypto.encode(part), Buffer.from(read).equals(part), part instanceof Uint8Array]
  allow: ["fs.read:a", "fs.write:a"]
  expect: { output: [tidé, dGlkw6k=, true, true] }
a-buffer-in-json-and-back:
  script: |
    const text = JSON.stringify({ body: Buffer.from("hi") })
    return [text, `${Buffer.from(JSON.parse(text).body)}`, structuredClone(Buffer.from("hi")).constructor.name]
  expect: { output: ['{"body":{"type":"Buffer","data":[104,105]}}', hi, Uint8Array] }
a-buffer-in-a-result-is-a-blob:
  machine: |
    flow: f
    stages:
      a: { job: { script: ./a.js } }
      b: { job: { script: ./b.js, input: "${stages.a.output}" } }
    output: ${stages.b.output}
  files:
    a.js: 'return { body: Buffer.from("68692121", "hex").subarray(0, 2) }'
    b.js: return [input.body.size, blobs.read(input.body)]
  expect: { output: [2, hi] }
buffer-as-libraries-use-it:
  script: |
    const copy = {}
    for (const name in Buffer) copy[name] = Buffer[name]
    const kept = [Buffer.from("ab").map((byte) => byte + 1), Buffer.from("ab").filter(Boolean), new Buffer("ab"), Buffer(2)]
    return [copy.from("61", "hex").toString(), kept.every(Buffer.isBuffer), Buffer.isBuffer(new Uint8Array()),
      require("buffer").Buffer === Buffer, typeof process]
  expect: { output: [a, true, false, true, undefined] }
bytes-that-track-a-resized-buffer:
  script: |
    const memory = new ArrayBuffer(8, { maxByteLength: 8 })
    const bytes = new Uint8Array(memory).fill(97)
    memory.resize(2)
    return Buffer.from("aa").equals(bytes)
  expect: { output: true }
text-longer-than-one-request:
  script: |
    const text = "a" + "é".repeat(3e6)
    return Buffer.from(text).toString() === text
  expect: { output: true }
a-handle-and-a-blob-are-not-bytes:
  script: |
    const why = (work) => { try { work() } catch (error) { return error.message.split("Received ")[1] } }
    const key = secrets.get("K")
    return [why(() => Buffer.from(key)), why(() => crypto.createHash("md5").update(key)), why(() => Buffer.from(blobs.make("a")))]
  secrets: { K: plum-plum-plum }
  allow: ["secret:K@*"]
  expect:
    output:
      - a handle to a secret, which cannot be read
      - a handle to a secret, which cannot be read
      - 'a blob; get its bytes with blobs.read(blob, { as: "bytes" })'
crypto-is-one-object-with-both-forms-of-hash:
  script: |
    return [require("crypto") === crypto, require("node:crypto") === crypto, crypto.hash("md5", "abc"),
      crypto.hash("abc", { algorithm: "md5" }), crypto.hash("md5") === crypto.hash`md5`]
  expect: { output: [true, true, 900150983cd24fb0d6963f7d28e17f72, 900150983cd24fb0d6963f7d28e17f72, true] }
a-hash-keeps-what-it-was-given:
  script: |
    const bytes = Buffer.from("a")
    const hash = crypto.createHash("md5").update(bytes)
    bytes[0] = 0
    const copy = hash.copy().update(blobs.make("bc"))
    const digests = [hash.digest("hex"), copy.digest("hex"), crypto.createHash("md5").update(blobs.make("a")).digest("hex")]
    try { hash.digest() } catch (error) { return [...digests.map((text) => text.slice(0, 6)), error.code] }
  expect: { output: [0cc175, "900150", 0cc175, ERR_CRYPTO_HASH_FINALIZED] }
a-handle-is-an-hmac-key:
  script: |
    const handle = secrets.get("K")
    const key = await crypto.subtle.importKey("raw", handle, { name: "HMAC", hash: "SHA-384" }, true, ["sign"])
    const signed = Buffer.from(await crypto.subtle.sign("HMAC", key, Buffer.from("a"))).toString("hex")
    const wanted = crypto.hmac("a", { key: "plum-plum-" + "plum", algorithm: "sha384" })
    return [signed === wanted, crypto.createHmac("sha384", handle).update("a").digest("hex") === wanted,
      await crypto.subtle.exportKey("raw", key).catch((error) => error.name)]
  secrets: { K: plum-plum-plum }
  allow: ["secret:K@*"]
  expect: { output: [true, true, InvalidAccessError], used: ["secret:K@*"] }
a-handle-as-a-key-needs-every-destination:
  script: |
    const key = await crypto.subtle.importKey("raw", secrets.get("K"), { name: "HMAC", hash: "SHA-256" }, false, ["sign"])
    return crypto.subtle.sign("HMAC", key, Buffer.from("a")).catch(() => "caught")
  secrets: { K: plum-plum-plum }
  allow: ["secret:K@net:pay.test"]
  expect: { ends: denied, refused: "secret:K@*" }
subtle-signs-and-verifies: # The second test case of RFC 4231.
  script: |
    const { subtle } = crypto
    const algorithm = { name: "HMAC", hash: { name: "sha-256" } }
    const raw = await subtle.importKey("raw", Buffer.from("Jefe"), algorithm, true, ["sign"])
    const jwk = { ...(await subtle.exportKey("jwk", raw)), key_ops: undefined }
    const key = await subtle.importKey("jwk", jwk, algorithm, false, ["verify"])
    const data = Buffer.from("what do ya want for nothing?")
    const signature = await subtle.sign("HMAC", raw, data)
    const made = await subtle.generateKey(algorithm, false, ["verify"])
    return [Buffer.from(signature).toString("hex", 0, 8), made.algorithm.length,
      await subtle.verify("HMAC", key, signature, data), await subtle.verify("HMAC", made, signature, data),
      await subtle.verify("HMAC", key, signature.slice(0, 16), data), await subtle.verify("HMAC", key, new Uint8Array(), data),
      await subtle.sign("HMAC", key, data).catch((error) => error.name)]
  expect: { output: [5bdcc146bf60754e, 512, true, false, false, false, InvalidAccessError] }
random-values:
  script: |
    const words = new Uint32Array(6)
    crypto.getRandomValues(words.subarray(1, 5))
    const large = crypto.randomBytes(2 ** 20 + 16)
    const dice = new Set(Array.from({ length: 300 }, () => crypto.randomInt(-1, 3)))
    const later = await new Promise((resolve) => crypto.randomBytes(3, (error, bytes) => resolve([error, bytes.length])))
    return [Array.from(words, Boolean), large.subarray(-16).some(Boolean), crypto.randomBytes(0).length, [...dice].sort(),
      later, /^[0-9a-f-]{14}4[0-9a-f-]{21}$/.test(crypto.webcrypto.randomUUID())]
  expect: { output: [[false, true, true, true, true, false], true, 0, [-1, 0, 1, 2], [null, 3], true] }
timing-safe-equal:
  script: |
    const equal = (a, b) => crypto.timingSafeEqual(Buffer.from(a), Buffer.from(b))
    try { equal("a", "ab") } catch (error) { return [equal("ab", "ab"), equal("ab", "ac"), error.code] }
  expect: { output: [true, false, ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH] }
what-is-not-supported-is-named:
  script: |
    const path = require("node:path")
    const attempts = {
      whirlpool: () => crypto.createHash("whirlpool"),
      outputLength: () => crypto.createHash("sha256", { outputLength: 8 }),
      utf32: () => crypto.createHash("sha256").digest("utf32"),
      createCipheriv: () => crypto.createCipheriv("aes-256-gcm"),
      constants: () => crypto.constants,
      padding: () => crypto.sign("sha256", "a", { key: "k", padding: 6 }),
      MD5: () => crypto.subtle.digest("MD5", Buffer.from("a")),
      PBKDF2: () => crypto.subtle.importKey("raw", Buffer.from("a"), "PBKDF2", false, []),
      deriveKey: () => crypto.subtle.deriveKey(),
      integers: () => crypto.getRandomValues(new Float64Array(1)),
      transcode: () => require("node:buffer").transcode(),
      captureRejections: () => new (require("node:events"))({ captureRejections: true }),
      win32: () => path.win32,
      "path.join": () => path.resolve("a"),
      "two absolute paths": () => path.relative("/a", "b"),
      "fs.read": () => require("node:fs/promises"),
      "exec.run": () => require("child_process"),
      "http.get": () => require("node:http"),
      "compress.gzip": () => require("zlib"),
    }
    const silent = []
    for (const [word, attempt] of Object.entries(attempts)) {
      try { await attempt() } catch (error) { if (error.message.includes(word)) continue }
      silent.push(word)
    }
    return silent
  expect: { output: [] }
process-env-is-an-error-with-advice:
  script: return process.env.SHOP_ID
  expect: { ends: error, says: [env.get] }
an-emitter:
  script: |
    const EventEmitter = require("node:events")
    class Till extends EventEmitter {}
    const till = new Till(), seen = []
    const each = (n) => seen.push(`each ${n}`)
    till.on("sale", each).once("sale", (n) => seen.push(`once ${n}`)).prependListener("sale", () => till.off("sale", each))
    till.emit("sale", 1)
    till.emit("sale", 2)
    seen.push(till.listenerCount("sale"), till.removeAllListeners().emit("sale"), till.eventNames())
    try { till.emit("error", new Error("jammed")) } catch (error) { seen.push(error.message) }
    setTimeout(() => till.emit("open", 1, 2))
    seen.push(await EventEmitter.once(till, "open"))
    setTimeout(() => { till.emit("n", 3); till.emit("n", 4); till.emit("error", new Error("closed")) })
    try { for await (const [n] of EventEmitter.on(till, "n")) seen.push(n) } catch (error) { seen.push(error.message) }
    const signal = AbortSignal.timeout(1)
    setTimeout(() => {}, 20)
    return [...seen, await EventEmitter.once(till, "never", { signal }).catch((error) => error.name), till.eventNames()]
  expect: { output: [each 1, once 1, 1, false, [], jammed, [1, 2], 3, 4, closed, AbortError, []] }
modules-that-give-the-globals:
  script: |
    import { URL as Url } from "node:url"
    import { performance as clock } from "perf_hooks"
    import { inherits, promisify, TextEncoder as Encoder } from "util"
    const till = { rate: 2, price(n, done) { n < 0 ? done(new Error("negative")) : done(null, n * this.rate) } }
    till.later = promisify(till.price)
    function Child() {}
    inherits(Child, Error)
    return [
      Url === URL, clock === performance, Encoder === TextEncoder, new Child() instanceof Error,
      await promisify(setTimeout)(1, "slept"), await till.later(4), await till.later(-1).catch((error) => error.message),
    ]
  expect: { output: [true, true, true, true, slept, 8, negative] }
a-missing-part-of-util-says-what-to-use:
  script: return require("node:util").inspect({})
  expect: { ends: error, says: [util.inspect, JSON.stringify] }
an-invalid-url-has-nodes-code:
  script: try { new URL("nowhere") } catch (error) { return error.code }
  expect: { output: ERR_INVALID_URL }
