# Expressions and shapes, as a run sees them.

one-expression-keeps-its-type-and-text-is-text:
  machine: |
    flow: f
    stages: { a: { job: ./same.js } }
    output:
      - ${input.n}
      - ${input.gone}
      - "<${input.n}|${input.gone}|${input.word}|${input.map}|${true}>"
      - ${'${'}
      - { "${key}": "${input.long}" }
  files: &scripts { same.js: return input }
  input: { n: 1.5, word: å, map: { b: [1], a: null }, long: 9007199254740993 }
  expect:
    output: [1.5, null, '<1.5||å|{"a":null,"b":[1]}|true>', "${", { "${key}": 9007199254740993 }]
a-throw-fails-the-run-even-if-the-stage-has-a-handler:
  machine: |
    flow: f
    stages: { a: { job: { script: ./same.js, input: { x: "${input.no.such}" } } } }
    output: ${stages.a.failed}
  files: *scripts
  expect: { ends: error, says: [stages.a.job.input.x, "${input.no.such}", undefined] }
an-expression-cannot-change-what-another-sees:
  machine: |
    flow: f
    stages: { a: { job: ./same.js } }
    output: ["${input.list.sort()}", "${input.list.slice()}", "${input.list}"]
  files: *scripts
  input: { list: [2, 1] }
  expect: { output: [[1, 2], [2, 1], [2, 1]] }
values-are-read-by-name:
  machine: |
    flow: f
    stages: { a: { job: ./same.js } }
    output: ["${values.SHOP}", "${values['SHOP'] ? 1 : values.UNSET}"]
  files: *scripts
  values: { SHOP: north }
  expect: { output: [north, 1] }
an-unset-value-is-an-error-naming-it:
  machine: |
    flow: f
    stages: { a: { job: { script: ./same.js, input: "${values.SHOP}" } } }
  files: *scripts
  expect: { ends: error, says: [SHOP, --value] }
a-title-is-one-short-line:
  machine: |
    flow: f
    title: " for  ${input.who}\n${'x'.repeat(300)}y"
    stages: { a: { job: ./same.js } }
  files: *scripts
  input: { who: Ada }
  expect: { says: for Ada xxx, never: xy }
a-title-that-throws-fails-the-run:
  machine: |
    flow: f
    title: ${input.a.b}
    stages: { a: { job: ./same.js } }
  files: *scripts
  expect: { ends: error, says: "title: " }
a-mismatch-names-every-place:
  machine: |
    flow: f
    input: { city: string, days: "number?", tags: list }
    stages: { a: { job: ./same.js } }
  files: *scripts
  input: { city: 7, days: null, other: passes }
  expect: { ends: error, says: ["city: ", "days: ", "tags: "], never: "other: " }
defaults-complete-an-absent-input:
  machine: |
    flow: f
    input:
      type: object
      properties:
        size: { type: object, default: {}, properties: { width: { type: number, default: 3 } } }
    stages: { a: { job: { script: ./same.js, input: "${input}" } } }
  files: *scripts
  expect: { output: { size: { width: 3 } } }
a-child-checks-its-input:
  machine: |
    flow: f
    stages:
      a:
        job:
          input: { n: one }
          machine:
            flow: g
            input: { type: object, properties: { n: { type: number } } }
            stages: { b: { job: ./same.js } }
  files: *scripts
  expect: { ends: error, says: "a: the input does not fit: n: " }
an-allow-entry-takes-a-value:
  machine: |
    flow: f
    stages: { a: { job: { script: ./read.js, allow: ["fs.read:@DIR@/${input.who.toLowerCase()}/*"] } } }
  files: { read.js: 'return fs.read("@DIR@/ada/note")', ada/note: hello }
  input: { who: ADA }
  expect: { output: hello }
a-value-that-would-widen-an-entry-fails-only-its-job:
  machine: |
    flow: f
    stages:
      a: { job: { script: ./same.js, restart: {}, allow: ["env:${input.who}", "env:${input.ok}"] } }
      b: { job: { script: ./same.js, input: "${input.ok}" } }
    output: ["${stages.a.error.includes('env:${input.who}')}", "${stages.b.output}"]
  files: *scripts
  input: { who: "*", ok: fine }
  expect: { output: [true, fine] }
