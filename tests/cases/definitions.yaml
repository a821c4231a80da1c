an-included-file-resolves-its-own-paths:
  machine: "{ flow: f, stages: { include: ./parts/stages.yaml } }"
  files:
    parts/stages.yaml: "only: { job: { script: ./say.js, files: ./words.json } }"
    parts/say.js: return require("./words.json")
    parts/words.json: "\uFEFF{\r\n\t\"path\": \"a\\/b \\ud83d\\ude00\"\r\n}"
  expect: { output: { path: "a/b 😀" } }
braces-inside-an-expression-do-not-end-it:
  machine: |
    flow: f
    stages: { a: { job: ./a.js } }
    output:
      - ${'${'}kept}
      - ${`<${stages.a.output}>`.replace(/}/, ")")}!
      - |-
        ${ { n: 1 } // a map }
        }
  files: { a.js: 'return "}"' }
  expect: { output: ["${kept}", "<)>!", { n: 1 }] }
a-stage-name-may-hold-a-hyphen:
  machine: "{ flow: f, stages: { get-it: { job: ./a.js } } }"
  files: { a.js: return 7 }
  expect: { output: 7 }
defaults-complete-the-input:
  machine: |
    flow: f
    input: { type: object, properties: { days: { type: number, default: 3 } } }
    stages: { a: { job: { script: ./a.js, input: "${input}" } } }
  files: { a.js: return input }
  input: { city: Oslo }
  expect: { output: { city: Oslo, days: 3 } }
an-inline-child-may-come-from-an-include:
  machine: "{ flow: f, stages: { a: { job: { machine: { include: ./kid.yaml, output: new } } } } }"
  files: { kid.yaml: "{ flow: kid, stages: { k: { job: ./a.js } }, output: old }", a.js: "" }
  expect: { output: new }
a-duration-may-come-from-a-file-that-ends-its-line:
  machine: "{ flow: f, stages: { a: { job: { script: ./a.js, timeout: { include: ./limit.txt } } } } }"
  files: { a.js: return 1, limit.txt: "5s\r\n" }
  expect: { output: 1 }
a-bare-script-requires-its-neighbours:
  script: return require("./lib/a.js").n
  files: { lib/a.js: 'exports.n = require("../n.yaml")', n.yaml: "0x10" }
  expect: { output: 16 }
a-bare-script-cannot-require-through-a-link-that-leaves:
  script: return require("./out.js")
  links: { out.js: ../out.js }
  expect: { ends: error, says: out.js }
