results-are-in-item-order:
  machine: |
    flow: f
    stages: { a: { each: [x, "${1 + 1}", null], job: ./name.js } }
    output: ${stages.a.output}
  files: &scripts
    same.js: return input
    name.js: return job.name
    odd.js: if (input % 2) throw new Error("odd"); return input
    talk.js: emit("x", 1); emit("y", 2); if (input) throw new Error("boom"); return "said"
    peek.js: return env.get("HOME")
    count.js: return [...Array(input).keys()]
  expect:
    output: [{ item: x, output: a.0 }, { item: 2, output: a.1 }, { item: null, output: a.2 }]
no-items-give-an-empty-list:
  machine: |
    flow: f
    stages: { a: { each: "${[]}", job: ./name.js } }
    output: ${stages.a.output}
  files: *scripts
  expect: { output: [] }
a-lone-stage-with-each-gives-no-output:
  machine: |
    flow: f
    stages: { a: { each: [1], job: ./name.js } }
  files: *scripts
  expect: { output: null }
items-must-be-a-list:
  machine: |
    flow: f
    stages: { a: { each: "${input}", job: ./name.js } }
    output: ${stages.a.failed}
  files: *scripts
  expect: { ends: error, says: [stages.a.each, must be a list] }
failed-items-leave-the-stage-done:
  machine: |
    flow: f
    stages: { a: { each: [1, 2], job: { script: ./odd.js, input: "${item}" } } }
    output: ["${stages.a.failed}", "${stages.a.output.map(Object.keys).map((k) => k.sort())}"]
  files: *scripts
  expect: { output: [false, [[error, item], [item, output]]] }
an-item-failure-that-nothing-reads-fails-the-flow:
  machine: |
    flow: f
    stages: { a: { each: [2, 3], job: { script: ./odd.js, input: "${item}" } } }
  files: *scripts
  expect: { ends: error, says: "a item 1: odd" }
a-stage-that-follows-or-reads-only-emits-handles-no-failed-item:
  machine: |
    flow: f
    stages:
      a: { each: [1], job: { script: ./odd.js, input: "${item}" } }
      b: { follows: a, job: ./name.js }
      c: { follows: a, when: "${!stages.a.failed}", job: ./name.js }
      d: { job: { script: ./same.js, input: "${stages.a.emitted}" } }
  files: *scripts
  expect: { ends: error, says: "a item 0: odd" }
a-stage-that-reads-the-output-handles-failed-items:
  machine: |
    flow: f
    stages:
      a: { each: [1], job: { script: ./odd.js, input: "${item}" } }
      b: { when: "${stages.a.output.length}", job: ./name.js }
      c: { follows: a, when: "${false}", job: ./name.js }
    output: ${stages.b.output}
  files: *scripts
  expect: { output: b }
a-skipped-reader-does-not:
  machine: |
    flow: f
    stages:
      a: { each: [2, 1, 2], job: { script: ./odd.js, input: "${item}" } }
      b: { when: "${stages.a.output.length > 3}", job: ./name.js }
      c: { follows: a, job: ./name.js }
  files: *scripts
  expect: { ends: error, says: "a item 1: odd" }
a-denied-item-denies-the-run:
  machine: |
    flow: f
    stages: { a: { each: [1], job: ./peek.js } }
  files: *scripts
  expect: { ends: denied, refused: "env:HOME" }
more-items-than-the-window-and-a-batch-hold:
  machine: |
    flow: f
    stages:
      list: { job: { script: ./count.js, input: 300 } }
      a:
        each: ${stages.list.output}
        job: { script: ./same.js, input: "${stages.list.output[299 - item]}" }
    output: ${stages.a.output.filter((e) => e.item + e.output === 299).length}
  files: *scripts
  expect: { output: 300 }
an-expression-that-throws-names-its-item:
  machine: |
    flow: f
    stages: { a: { each: [{ n: 1 }, null], job: { script: ./same.js, input: "${item.n}" } } }
    output: ${stages.a.output}
  files: *scripts
  expect: { ends: error, says: [stages.a.job.input, "${item.n}", item 1] }
items-from-emits-outlast-a-failed-source:
  machine: |
    flow: f
    stages:
      source: { job: { script: ./talk.js, input: true } }
      a: { each: { emitted: source }, job: { script: ./same.js, input: "${item * 10}" } }
    output: ["${stages.source.failed}", "${stages.a.output}"]
  files: *scripts
  expect: { output: [true, [{ item: 1, output: 10 }, { item: 2, output: 20 }]] }
taking-emits-does-not-handle-the-source:
  machine: |
    flow: f
    stages:
      source: { job: { script: ./talk.js, input: true } }
      a: { each: { emitted: source }, job: ./same.js }
    output: ${stages.a.output}
  files: *scripts
  expect: { ends: error, says: "source: boom" }
a-skipped-source-skips-the-stage:
  machine: |
    flow: f
    stages:
      source: { when: "${false}", job: ./talk.js }
      a: { each: { emitted: source }, job: ./same.js }
    output: ${stages.a.skipped}
  files: *scripts
  expect: { output: true }
emits-wait-for-a-stage-that-also-reads-its-source:
  machine: |
    flow: f
    stages:
      source: { job: ./talk.js }
      a:
        each: { emitted: source }
        job: { script: ./same.js, input: "${stages.source.output} ${item}" }
    output: ${stages.a.output.map((e) => e.output)}
  files: *scripts
  expect: { output: [said 1, said 2] }
the-items-of-a-blob:
  machine: |
    flow: f
    stages:
      a: { each: { blob: "${input.rows}", serial: true }, job: { script: ./same.js, input: "${item.name}" } }
    output: ["${stages.a.output.map((e) => e.output)}", "${stages.a.emitted}"]
  files: { same.js: return input, rows.csv: "name,age\nAda,36\nBo,7\n" }
  input_files: { rows: "@DIR@/rows.csv" }
  expect: { output: [[Ada, Bo], []] }
a-reader-that-fails-names-no-line-of-its-own:
  machine: "{ flow: f, stages: { a: { each: { blob: '${input.rows}' }, job: ./same.js } } }"
  files: { same.js: return input, rows.jsonl: "1\n{\n" }
  input_files: { rows: "@DIR@/rows.jsonl" }
  expect: { ends: error, says: "a item 1: line 2", never: at line }
a-bad-row-is-one-failed-item:
  machine: |
    flow: f
    stages: { a: { each: { blob: "${input.rows}" }, job: { script: ./same.js, input: "${item.n * 2}" } } }
    output: ["${stages.a.failed}", "${stages.a.output.map((e) => e.output ?? [e.item, e.error.slice(0, 6)])}"]
  files: { same.js: return input, rows.jsonl: "{\"n\":1}\n{\n}\n{\"m\":0,\"n\":2}\n[\n" }
  input_files: { rows: "@DIR@/rows.jsonl" }
  expect: { output: [false, [2, [null, line 2], [null, line 3], 4, [null, line 5]]] }
an-error-that-spoils-the-blob-fails-the-stage:
  machine: |
    flow: f
    stages: { a: { each: { blob: "${input.rows}" }, job: ./same.js } }
    output: ${stages.a.failed}
  files: { same.js: return input, rows.json: "[1, 2 3]" }
  input_files: { rows: "@DIR@/rows.json" }
  expect: { output: true }
a-table-without-a-header:
  machine: |
    flow: f
    stages: { a: { each: { blob: "${input.rows}", header: false }, job: ./same.js } }
    output: ${stages.a.output.map((e) => e.item)}
  files: { same.js: return input, rows.csv: "Ada,36\nBo,7\n" }
  input_files: { rows: "@DIR@/rows.csv" }
  expect: { output: [[Ada, "36"], [Bo, "7"]] }
rows-in-later-pages-keep-their-values-and-order:
  machine: |
    flow: f
    limits: { jobs: 9 }
    stages:
      make: { job: ./make.js }
      a: { each: { blob: "${stages.make.output}" }, job: { script: ./kind.js, input: "${item}" } }
    output: ${stages.a.output.map((e) => e.output ?? "bad")}
  files:
    make.js: |
      const long = JSON.stringify({ n: 0, pad: "x".repeat(300000) })
      const lines = [long, '{"n":9007199254740993}', "{", '{"__proto__":1,"n":[1]}', long, '{"n":1e20}', long, "null", long]
      return blobs.make(lines.join("\n"), { type: "application/jsonl" })
    kind.js: |
      return input ? `${Object.keys(input)} ${typeof input.n} ${input.n}` : "null"
  expect:
    output:
      - &long n,pad number 0
      - n bigint 9007199254740993
      - bad
      - __proto__,n object 1
      - *long
      - n number 100000000000000000000
      - *long
      - "null"
      - *long
a-blob-without-items-fails-the-stage:
  machine: |
    flow: f
    stages: { a: { each: { blob: "${input.picture}" }, job: ./same.js } }
    output: ${stages.a.failed}
  files: { same.js: return input, picture.png: not really }
  input_files: { picture: "@DIR@/picture.png" }
  expect: { output: true }
