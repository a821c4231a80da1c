# Dependencies, failures and emits.

a-single-stage-gives-its-output:
  machine: |
    flow: f
    stages: { a: { job: { script: ./same.js, input: [1, { two: 2 }] } } }
  files: &scripts
    same.js: return input
    fail.js: throw new Error("boom")
    talk.js: emit("x", 1); emit("y", 2); emit("y", 2); if (input) throw new Error("boom"); return "said"
    spin.js: for (;;) {}
    peek.js: return env.get("HOME")
    name.js: return job.name
  expect: { output: [1, { two: 2 }] }
two-stages-give-no-output-unless-one-is-written:
  machine: |
    flow: f
    stages: { a: { job: ./name.js }, b: { job: ./name.js } }
  files: *scripts
  expect: { output: null }
written-order-is-irrelevant:
  machine: |
    flow: f
    stages:
      c: { job: { script: ./same.js, input: "${stages['a'].output}${stages.b.output}" } }
      b: { job: ./name.js }
      a: { job: ./name.js }
    output: ${stages.c.output}
  files: *scripts
  expect: { output: ab }
the-parts-of-a-stage:
  machine: |
    flow: f
    stages:
      good: { job: ./talk.js }
      idle: { when: "${false}", job: ./talk.js }
      bad: { job: { script: ./talk.js, input: true } }
    output:
      - ${stages.good}
      - ${stages.idle}
      - ${Object.keys(stages.bad).sort()}
      - ${stages.bad.error.startsWith("boom")}
      - ${stages.bad.emitted}
  files: *scripts
  expect:
    output:
      - { output: said, failed: false, skipped: false, emitted: [1, 2, 2] }
      - { failed: false, skipped: true, emitted: [] }
      - [emitted, error, failed, skipped]
      - true
      - [1, 2, 2]
only-four-values-do-not-hold:
  machine: |
    flow: f
    stages:
      a: { when: "${0}", job: ./same.js }
      b: { when: "${''}", job: ./same.js }
      c: { when: "${input.missing}", job: ./same.js }
      d: { when: "${[]}", job: ./same.js }
      e: { when: "${input}", job: ./same.js }
      f: { when: "${'false'}", job: ./same.js }
    output: ${[stages.a, stages.b, stages.c, stages.d, stages.e, stages.f].map((s) => s.skipped)}
  files: *scripts
  expect: { output: [true, true, true, false, false, false] }
a-skip-spreads-unless-when-reads-it:
  machine: |
    flow: f
    stages:
      a: { when: "${false}", job: ./name.js }
      b: { follows: a, job: ./name.js }
      c: { when: "${!stages.a.output}", job: ./name.js }
      d: { when: "${stages.b.skipped}", follows: b, job: ./name.js }
    output: ["${stages.b.skipped}", "${stages.c.skipped}", "${stages.d.output}"]
  files: *scripts
  expect: { output: [true, true, d], says: a was skipped }
a-failure-skips-only-data-dependents:
  machine: |
    flow: f
    stages:
      a: { job: ./fail.js }
      follower: { follows: a, job: ./name.js }
      reader: { job: { script: ./name.js, input: "${false && stages.a.emitted}" } }
      watcher: { job: { script: ./same.js, input: "${stages.a.failed}" } }
      handler: { when: "${stages.a.error}", job: { script: ./name.js, input: "${stages.a.output}" } }
    output: ${[stages.follower.skipped, stages.reader.skipped, stages.watcher.output, stages.handler.output]}
  files: *scripts
  expect: { output: [true, true, true, handler] }
an-unhandled-failure-ends-the-flow-at-once:
  machine: |
    flow: f
    stages: { a: { job: ./fail.js }, slow: { job: ./spin.js } }
  files: *scripts
  expect: { ends: error, says: "a: boom at line 1" }
a-read-in-a-job-input-handles-nothing:
  machine: |
    flow: f
    stages:
      a: { job: ./fail.js }
      b: { job: { script: ./same.js, input: "${stages.a.failed && 'b-ran'}" } }
  files: *scripts
  expect: { ends: error, says: "a: boom", never: b-ran }
a-skipped-handler-handles-nothing:
  machine: |
    flow: f
    stages:
      a: { job: ./fail.js }
      b: { when: "${stages.a.error === 'another'}", job: ./same.js }
  files: *scripts
  expect: { ends: error, says: "a: boom" }
one-handler-of-several-is-enough:
  machine: |
    flow: f
    stages:
      a: { job: ./fail.js }
      b: { when: "${!stages.a.failed}", job: ./same.js }
      c: { when: "${stages.a.failed}", job: ./name.js }
    output: ${stages.c.output}
  files: *scripts
  expect: { output: c }
the-output-can-handle-a-denial:
  machine: |
    flow: f
    stages: { a: { job: ./peek.js } }
    output: ${stages.a.failed}
  files: *scripts
  expect: { output: true }
a-job-that-times-out-is-an-error:
  machine: |
    flow: f
    stages: { a: { job: { script: ./spin.js, timeout: "${20 + 'ms'}" } } }
  files: *scripts
  expect: { ends: error, says: "a: " }
a-bare-script-that-times-out-is-a-timeout:
  script: for (;;) {}
  timeout: 20ms
  expect: { ends: timeout }
the-deadline-of-a-run-is-a-timeout:
  machine: |
    flow: f
    limits: { timeout: "${input.ms}ms" }
    stages: { a: { job: ./spin.js } }
  files: *scripts
  input: { ms: 30 }
  expect: { ends: timeout, says: 30ms }
a-timeout-must-be-a-duration:
  machine: |
    flow: f
    stages: { a: { job: { script: ./same.js, timeout: "${5}" } } }
    output: ${stages.a.failed}
  files: *scripts
  expect: { ends: error, says: [stages.a.job.timeout, not a duration] }
prefixes-pile-up-through-children:
  machine: |
    flow: f
    stages:
      outer: { job: { machine: { flow: g, stages: { inner: { job: ./fail.js } } } } }
  files: *scripts
  expect: { ends: error, says: "outer: inner: boom" }
a-denial-rises-unchanged:
  machine: |
    flow: f
    stages:
      outer: { job: { machine: { flow: g, stages: { inner: { job: ./peek.js } } } } }
  files: *scripts
  expect: { ends: denied, refused: "env:HOME", layer: the job "inner" in the definition of "g" }
a-child-that-passes-its-deadline-is-an-error:
  machine: |
    flow: f
    stages:
      outer:
        job:
          timeout: 30ms
          machine: { flow: g, limits: { timeout: 1h }, stages: { inner: { job: ./spin.js } } }
  files: *scripts
  expect: { ends: error, says: "outer: the run exceeded its time limit of 30ms" }
only-the-named-stage-emits-to-the-parent:
  machine: |
    flow: f
    stages:
      loud:
        job: { machine: { flow: g, emit: a, stages: { a: { job: ./talk.js }, b: { job: ./talk.js } } } }
      quiet: { job: { machine: { flow: g, stages: { a: { job: ./talk.js } } } } }
    output: ["${stages.loud.emitted}", "${stages.quiet.emitted}"]
  files: *scripts
  expect: { output: [[1, 2, 2], []] }
a-failed-stage-keeps-the-output-it-gave:
  machine: |
    flow: f
    stages:
      a: { job: { machine: { statechart: c, states: { bad: { end: failed, output: half } } } } }
    output: ["${stages.a.failed}", "${stages.a.output}"]
  expect: { output: [true, half] }
every-attempt-emits:
  machine: |
    flow: f
    stages: { a: { job: { script: ./talk.js, input: true, restart: { limit: 1, delay: 1ms } } } }
    output: ["${stages.a.failed}", "${stages.a.emitted}"]
  files: *scripts
  expect: { output: [true, [1, 2, 2, 1, 2, 2]], says: a@2 }
a-restart-after-success-is-a-new-job:
  machine: |
    flow: f
    stages: { a: { job: { script: ./name.js, restart: { after: always, limit: 2, delay: 1ms } } } }
  files: *scripts
  expect: { output: a#3 }
a-job-past-the-job-limit-fails:
  machine: |
    flow: f
    limits: { jobs: 1 }
    stages: { a: { job: ./name.js }, b: { job: { script: ./name.js, restart: {} } } }
    output: ["${stages.a.output}", "${stages.b.error.includes('limits.jobs')}"]
  files: *scripts
  expect: { output: [a, true] }
only-the-top-run-sets-the-depth:
  machine: |
    flow: f
    limits: { depth: 1 }
    stages:
      a:
        job:
          machine:
            flow: g
            limits: { depth: 9 }
            stages: { b: { job: { machine: { flow: h, stages: { c: { job: ./name.js } } } } } }
  files: *scripts
  expect: { ends: error, says: ["a: b: ", limits.depth] }
a-script-can-come-in-a-blob:
  machine: |
    flow: f
    stages:
      write: { job: ./write.js }
      run: { job: { script: "${stages.write.output}", input: 20 } }
    output: ${stages.run.output}
  files: { write.js: 'return Uint8Array.from("return input + 1", (c) => c.charCodeAt(0))' }
  expect: { output: 21 }
text-is-not-a-script:
  machine: |
    flow: f
    stages: { a: { job: { script: "${input.code}" } } }
  input: { code: return 1 }
  expect: { ends: error, says: [stages.a.job.script, must give a blob] }
a-blob-of-items-takes-the-options-of-a-table:
  machine: |
    flow: f
    stages:
      rows:
        each: { blob: "${input.table}", skip: 1, separator: "|" }
        job: { script: ./price.js, input: "${item}" }
    output: ${stages.rows.output.map((row) => row.output)}
  files: { price.js: return input.price, t.csv: "Prices\nitem|price\ntea|2\n" }
  input_files: { table: t.csv }
  expect: { output: ["2"] }
a-script-from-a-blob-requires-its-jobs-files:
  machine: |
    flow: f
    stages:
      run: { job: { script: "${input.code}", files: [./lib/a.js] } }
  files: { code.js: 'return require("./lib/a.js").n', lib/a.js: exports.n = 4 }
  input_files: { code: code.js }
  expect: { output: 4 }
a-when-that-reads-failed-or-error-is-evaluated-after-a-skip:
  machine: |
    flow: f
    stages:
      compile: { job: ./throw.js }
      upload: { follows: compile, job: ./name.js }
      page: { when: "${stages.compile.failed || stages.upload.failed}", job: ./name.js }
      mail: { when: "${stages.upload.error ?? stages.compile.error}", job: ./name.js }
      undo: { when: "${stages.upload.failed}", job: ./name.js }
    output: ["${stages.page.output}", "${stages.mail.output}", "${stages.undo.skipped}"]
  files: { throw.js: throw new Error("no"), name.js: return job.name }
  expect: { output: [page, mail, true] }
a-when-holds-by-the-rule-of-javascript:
  machine: |
    flow: f
    stages:
      nan: { when: "${Number('x')}", job: ./name.js }
      zero: { when: "${0n}", job: ./name.js }
      infinity: { when: "${1 / 0}", job: ./name.js }
      method: { when: "${'x'.trim}", job: ./name.js }
      object: { when: "${{ toJSON: () => false }}", job: ./name.js }
    output: ${[stages.nan, stages.zero, stages.infinity, stages.method, stages.object].map((s) => s.skipped)}
  files: { name.js: return job.name }
  expect: { output: [true, true, false, false, false] }
