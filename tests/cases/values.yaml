collections-and-errors-keep-their-contents:
  script: |
    const byKind = Map.groupBy([1, 2, 3], (n) => (n % 2 ? "odd" : "even"))
    try { crypto.hash() } catch ({ code }) {
      return { byKind, unique: new Set("aab"), error: new TypeError(code), unset: undefined }
    }
  expect:
    output:
      byKind: { odd: [1, 3], even: [2] }
      unique: [a, b]
      error: { name: TypeError, message: bad_input }

a-division-by-zero-fails-the-job:
  script: 'return { shares: [0.5, 1 / 0] }'
  expect: { ends: error, says: ["shares[1] is Infinity"] }

an-undefined-option-is-absent:
  script: |
    const blob = blobs.make({ kept: null, unset: undefined }, { type: undefined, other: undefined })
    return [blob.type, blobs.read(blob)]
  expect: { output: [application/json, '{"kept":null}'] }

an-expression-follows-the-same-rules:
  machine: |
    flow: values
    stages:
      a: { job: ./a.js }
    output: "${({ unique: new Set(stages.a.output), unset: stages.a.output[9] })}"
  files: { a.js: "return [1, 1, 2]" }
  expect: { output: { unique: [1, 2] } }
