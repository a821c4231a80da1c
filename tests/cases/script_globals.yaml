url-follows-the-standard:
  script: |
    const url = new URL("../b c?q=1#top", "HTTP://ann@Bücher.test:80/a/x/y")
    url.port = "none"
    return [url, url.origin, url.username, URL.canParse("/a"), JSON.stringify(new URL("http://0x7f.1"))]
  expect:
    output:
      - http://ann@xn--bcher-kva.test/a/b%20c?q=1#top
      - http://xn--bcher-kva.test
      - ann
      - false
      - '"http://127.0.0.1/"'

search-params-and-their-url-change-together:
  script: |
    const url = new URL("http://h/?b=1&a=%ff+x&b=2")
    const params = url.searchParams
    const before = [params.get("a"), params.getAll("b")]
    params.set("b", "é ~*")
    params.sort()
    const changed = url.href
    url.search = "z"
    return [before, changed, [...params], `${new URLSearchParams({ a: "&", n: 1 })}`]
  expect:
    output:
      - ["\uFFFD x", ["1", "2"]]
      - http://h/?a=%EF%BF%BD+x&b=%C3%A9+%7E*
      - [[z, ""]]
      - a=%26&n=1

text-is-encoded-and-decoded:
  script: |
    const bytes = new TextEncoder().encode("\ufeffé😀\ud800")
    const stream = new TextDecoder()
    const name = (f) => { try { f() } catch (e) { return e.name } }
    return [
      [...bytes].map((byte) => stream.decode(Uint8Array.of(byte), { stream: true })).join(""),
      new TextDecoder("latin1").decode(Uint8Array.of(0x80, 0xe9)),
      new TextDecoder("utf-16le").decode(Uint8Array.of(0xff, 0xfe, 0x41, 0)),
      new TextEncoder().encodeInto("a😀é", new Uint8Array(6)),
      name(() => new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.of(0xc3))),
      name(() => new TextDecoder("none")),
      atob(btoa("é")),
    ]
  expect:
    output: ["é😀\uFFFD", €é, A, { read: 3, written: 5 }, TypeError, RangeError, é]

structured-clone-keeps-kinds-and-cycles:
  script: |
    const a = { map: new Map([[1, new Set([2n])]]), at: new Date(5), bytes: Uint8Array.of(1) }
    a.self = a
    const b = structuredClone(a)
    a.bytes[0] = 9
    try { structuredClone({ f() {} }) } catch (e) {
      return [b.self === b, b.map.get(1).has(2n), b.at.getTime(), b.bytes[0], e.name]
    }
  expect:
    output: [true, true, 5, 1, DataCloneError]

locale-methods-know-us-english:
  script: |
    return [
      (-1234567.8915).toLocaleString(),
      (1.005).toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 }),
      new Date(Date.UTC(2031, 3, 9, 0, 5)).toLocaleString("en-US", { timeZone: "UTC" }),
      ["Zoe", "éva", "Adam", "eve", "adam"].sort((a, b) => a.localeCompare(b)),
      ["v10", "v9"].sort((a, b) => a.localeCompare(b, "en", { numeric: true })),
    ]
  expect:
    output: ["-1,234,567.892", "1.01", "4/9/2031, 12:05:00 AM", [adam, Adam, éva, eve, Zoe], [v9, v10]]

a-bundled-library-loads:
  machine: |
    flow: bundle
    stages:
      a: { job: { script: ./main.js, files: [./umd.js] } }
    output: ${stages.a.output}
  files:
    main.js: return require("./umd.js")(2)
    umd.js: |
      !function (root, make) {
        typeof exports === "object" && typeof module !== "undefined" ? module.exports = make() : root.twice = make()
      }(this, () => (n) => n * 2)
  expect: { output: 4 }
a-bare-script-requires-a-file-without-its-ending:
  script: return [require("./tax").rate, require("./lib").n]
  files: { tax.js: exports.rate = 2, lib/index.js: exports.n = 3 }
  expect: { output: [2, 3] }
