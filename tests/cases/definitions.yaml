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
  given: [n.yaml]
  expect: { output: 16 }
a-bare-script-gets-no-file-but-code-by-requiring-it:
  script: |
    const tries = [
      () => require("./a.json"), () => require("./a"), () => require("./B.YAML"),
      () => require("./.env"), () => require("./id_key"), () => require("./lib.js"),
    ]
    return tries.map((it) => { try { return it() } catch (error) { log(error.stack); return error.code } })
  files:
    a.json: '"quince"'
    B.YAML: "quince: ["
    .env: quince
    id_key: quince
    lib.js: module.exports = require("./a.json")
  expect:
    output: [not_found, not_found, not_found, not_found, not_found, not_found]
    never: quince
a-given-file-can-be-required-by-a-computed-path:
  script: return ["DATA.JSON", "lib.js"].map((name) => require(`./in/${name}`))
  files: { in/DATA.JSON: '{"a": 1}', in/lib.js: 'module.exports = require("../two")', two.js: module.exports = 2 }
  given: [in/DATA.JSON, "@DIR@/in/lib.js"]
  expect: { output: [{ a: 1 }, 2] }
booleans-are-those-of-yaml-1-2:
  machine: |
    flow: f
    stages:
      a: { job: { script: ./a.js, files: [./b.yaml], input: [True, FALSE, NULL, "True", tRUE] } }
    output: ${stages.a.output}
  files: { a.js: 'return [input, require("./b.yaml")]', b.yaml: "True: False" }
  expect: { output: [[true, false, null, "True", tRUE], { "True": false }] }
a-bare-script-cannot-require-through-a-link-that-leaves:
  script: return require("./out.js")
  links: { out.js: ../out.js }
  expect: { ends: error, says: out.js }
