a-stack-starts-with-the-name-and-message:
  script: |
    class Late extends Error {
      constructor() { super("late"); this.name = "Late"; Error.captureStackTrace(this, Late) }
    }
    function make() {
      const plain = {}
      Error.captureStackTrace(plain)
      return [new RangeError("far"), new Error(), new Late(), structuredClone(new TypeError("copy")), plain]
    }
    return make().map(({ stack }) => stack.split(" (")[0].split("\n"))
  expect:
    output:
      - ["RangeError: far", "    at make"]
      - [Error, "    at make"]
      - ["Late: late", "    at make"]
      - ["TypeError: copy", "    at make"]
      - [Error, "    at make"]
a-stack-that-a-message-quotes-is-not-the-errors-place:
  script: |
    const inner = new Error("inner")
    throw new Error(`outer: ${inner.stack}`)
  expect: { ends: error, says: [at line 2] }
nor-is-it-after-a-capture:
  script: |
    const inner = new Error("inner")
    const outer = new Error(`outer: ${inner.stack}`)
    Error.captureStackTrace(outer)
    throw outer
  expect: { ends: error, says: [at line 3] }
