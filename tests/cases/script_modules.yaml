every-form-of-import-and-export:
  script: |
    import first, { a, b as renamed, "odd name" as odd } from "./forms.js"
    import * as all from "./again.js"
    import "./effect.js"
    return [first(), a, renamed, odd, Object.keys(all), all.inner.a, globalThis.effect]
  files:
    forms.js: |
      export const a = 1, { b } = { b: 2 }
      const c = 3
      export { c as "odd name" }
      export default function () { return 0 }
    again.js: |
      export * from "./forms.js"
      export * as inner from "./forms.js"
      export { default as first } from "./forms.js"
    effect.js: globalThis.effect = true
  expect: { output: [0, 1, 2, 3, [a, b, first, inner, odd name], 1, true] }

bindings-are-live-and-cycles-work:
  script: |
    import { count, step } from "./counter.js"
    import { isEven } from "./even.js"
    step(); step()
    return [count, isEven(10), isEven(7)]
  files:
    counter.js: export let count = 0; export function step() { count++ }
    even.js: import { isOdd } from "./odd.js"; export const isEven = (n) => !n || isOdd(n - 1)
    odd.js: import { isEven } from "./even.js"; export const isOdd = (n) => !!n && isEven(n - 1)
  expect: { output: [2, true, false] }

files-run-in-the-order-of-their-imports:
  script: |
    seen.push("main")
    import "./first.mjs"
    import "./common.cjs"
    import "./slow.js"
    import "./last.js"
    return seen
  files:
    first.mjs: globalThis.seen = ["first"]
    common.cjs: seen.push("common")
    slow.js: await new Promise((resolve) => setTimeout(resolve, 5)); seen.push("slow")
    last.js: seen.push("last"); export {}
  expect: { output: [first, common, last, slow, main] }

a-module-has-a-scripts-names-and-its-imports-do-not:
  script: |
    import { sees } from "./lib.js"
    const log = "mine"
    var input = input + 1
    emit("a", 1)
    if (input) return Promise.resolve([input, job.attempt, log, typeof progress, sees])
    return "never"
  input: 1
  files:
    lib.js: export const sees = [typeof input, typeof emit, typeof require, typeof fs, typeof module]
  expect: { output: [2, 1, mine, function, [undefined, undefined, function, object, undefined]] }

the-default-export-is-a-value:
  script: "export default await Promise.resolve({ n: input })"
  input: 3
  expect: { output: { n: 3 } }

the-default-export-is-a-function-of-the-input:
  script: |
    export const factor = 2
    export default async (n) => { await new Promise((resolve) => setTimeout(resolve, 1)); return n * factor }
  input: 21
  expect: { output: 42 }

a-script-may-assign-module-exports:
  script: module.exports = async (n) => n + 1
  input: 1
  expect: { output: 2 }

a-script-may-import-and-assign-module-exports:
  script: |
    import { parse } from "yaml"
    module.exports = parse("3")
  expect: { output: 3 }

typescript-in-a-js-file-is-told-to-rename-it:
  script: "const a: number = 1"
  expect: { ends: error, says: "this is TypeScript, so end the file's name in .ts" }

a-script-is-require-main:
  script: |
    function main() { log("ran " + "once") }
    if (require.main === module) main()
    module.exports = { main }
  expect: { output: null, says: ran once }

a-umd-library-inside-a-script-sees-no-module:
  script: |
    if (typeof module === "object") module.exports = 1
    else globalThis.library = 2
    return library
  expect: { output: 2 }

named-exports-alone-are-no-output:
  script: export function main(n) { return n }
  expect: { ends: error, says: write export default main }

a-script-has-one-output:
  script: |
    if (input) return 1
    export default 2
  expect: { ends: error, says: both export default and a return }

an-imported-module-cannot-return:
  script: import "./lib.js"
  files: { lib.js: "export const a = 1\nreturn a" }
  expect: { ends: error, says: [line 2, in lib.js] }

commonjs-and-es-modules-load-each-other:
  script: |
    import whole, { twice } from "./common.js"
    import * as names from "./common.js"
    import { twice as again } from "./starred.js"
    return [twice(2), whole.fromModule, Object.keys(names), again === twice, require("./module.js").a]
  files:
    common.js: |
      const { a, default: b } = require("./module.js")
      module.exports = { twice: (n) => 2 * n, fromModule: a + b }
    module.js: export const a = 1; export default 2
    starred.js: export * from "./common.js"
  expect: { output: [4, 3, [default, fromModule, twice], true, 1] }

require-refuses-a-module-that-awaits:
  script: return require("./a.js")
  files: { a.js: export * from "./b.js", b.js: export const b = await 1 }
  expect: { ends: error, says: ['"b.js" has an await at its top level', await import] }

require-refuses-a-cycle-with-a-module:
  script: import "./a.js"
  files: { a.js: import "./b.js", b.js: require("./a.js") }
  expect: { ends: error, says: '"a.js" is an ES module that is still loading' }

import-refuses-a-cycle-with-commonjs:
  script: return require("./a.js")
  files: { a.js: require("./b.js"); module.exports = 1, b.js: import a from "./a.js"; export default a }
  expect: { ends: error, says: '"a.js" is a CommonJS file that is still loading' }

import-as-a-function:
  script: |
    const [lib, common, plugin] = await Promise.all([import("./lib.js"), import("./common.js"), import("yaml")])
    const code = await import("./" + "nowhere.js").catch((error) => error.code)
    const failures = []
    for (const _ of [1, 2]) await import("./throws.js").catch((error) => failures.push(error.message))
    for (const _ of [1, 2]) await import("./unlinked.js").catch((error) => failures.push(error.name))
    return [lib.default, common.a, plugin.parse("3"), code, lib === await eval('import("./lib.js")'), failures]
  files:
    lib.js: export default await 1
    common.js: exports.a = 2
    throws.js: export {}; throw new Error("no")
    unlinked.js: import { a } from "./lib.js"
  expect: { output: [1, 2, 3, not_found, true, ["no", "no", SyntaxError, SyntaxError]] }

import-meta:
  script: |
    const { meta } = await import("./lib/a b.js")
    const { createRequire } = require("node:module")
    return [import.meta.url, import.meta.dirname, import.meta.main, meta.url, meta.dirname, meta.main,
      meta.resolve("../x.js"), createRequire(meta.url)("./a b.js").meta === meta]
  files: { lib/a b.js: export const meta = import.meta }
  expect:
    output: ["file:///main.js", /, true, "file:///lib/a%20b.js", /lib, false, "file:///x.js", true]

plugins-and-built-in-modules-are-imported-by-name:
  script: |
    import yaml, { parse } from "yaml"
    import { setTimeout as sleep } from "node:timers/promises"
    import * as timers from "timers/promises"
    return [parse("a"), yaml === globalThis.yaml, await sleep(1, "b"), timers.setTimeout === sleep]
  files: { vendor/yaml.js: throw new Error("the plugin wins") }
  expect: { output: [a, true, b, true] }

paths-as-people-write-them:
  script: |
    import a from "./a.js"
    import b from "./b"
    import c from "./c"
    import d from "./d.mjs"
    import e from "./e.cts"
    export default [a, b, c, d, e]
  files:
    a.ts: export default 1 as number
    b.ts: export default <number>2
    c/index.ts: export { default } from "./deep/three"
    c/deep/three.js: import { n } from "../.."; export default n
    index.js: export const n = 3
    d.mts: "const d: number = 4; export default d"
    e.cts: export = 5
  expect: { output: [1, 2, 3, 4, 5] }

data-is-imported-with-or-without-attributes:
  script: |
    import a from "./a.json" with { type: "json" }
    import b, { n } from "./a.json"
    import c from "./c.yaml"
    return [a, a === b, n, c, (await import("./a.json", { with: { type: "json" } })).default.n]
  files: { a.json: '{"n": 1}', c.yaml: "[2]" }
  given: [a.json, c.yaml]
  expect: { output: [{ n: 1 }, true, 1, [2], 1] }

an-import-does-not-fetch-data:
  script: |
    import key from "./key.json" with { type: "json" }
    return key
  files: { key.json: '"hunter2"' }
  expect: { ends: error, says: [--file, line 1], never: hunter2 }

an-unknown-attribute-is-refused:
  script: 'import text from "./a.js" with { type: "text" }'
  files: { a.js: export default 1 }
  expect: { ends: error, says: 'cannot be imported with { type: "text" }' }

a-missing-export-of-a-module-is-named:
  script: |
    log("star" + "ted")
    import { twise } from "./lib.js"
  files: { lib.js: "export const half = 1, twice = 2" }
  expect: { ends: error, says: ['no export named "twise"; it exports half, twice', line 2], never: started }

a-missing-default-export-is-named:
  script: import lib from "./lib.js"
  files: { lib.js: export const a = 1 }
  expect: { ends: error, says: has no default export }

a-missing-export-of-commonjs-is-named:
  script: import { toString } from "./lib.js"
  files: { lib.js: exports.a = 1 }
  expect: { ends: error, says: 'no export named "toString"; it exports a' }

a-missing-call-of-a-plugin-is-named:
  script: import { readFileSync } from "fs"
  expect: { ends: error, says: ['"fs" has no export named "readFileSync"; it exports read'] }

an-error-in-an-import-has-its-place:
  script: import "./lib.ts"
  files: { lib.ts: "export interface A {\n  a: 1\n}\nthrow 'text'" }
  expect: { ends: error, says: ["text at line 4", in lib.ts] }

a-syntax-error-in-a-module-has-its-place:
  script: |
    import { parse } from "yaml"
    const a = = 1
  expect: { ends: error, says: line 2 }

a-syntax-error-in-typescript-is-found-on-loading:
  script: import "./lib.ts"
  files: { lib.ts: "\nconst a: = 1" }
  expect: { ends: invalid, says: "lib.ts:2" }

packages-come-from-the-nearest-vendor-directory:
  machine: |
    flow: f
    stages: { a: { job: ./jobs/a.js }, b: { job: ./b.js } }
    output: ${[stages.a.output, stages.b.output]}
  files:
    b.js: return require("near").name
    jobs/a.js: |
      import { name } from "near"
      import far from "@scope/far"
      import sub from "near/sub"
      return [name, far, sub]
    jobs/vendor/near.js: exports.name = "near"
    vendor/near.js: exports.name = "top"
    vendor/near/sub.js: sloppy = require("peer"); module.exports = sloppy
    vendor/peer.js: module.exports = "peer"
    vendor/@scope/far.js: exports.__esModule = true; exports.default = "far"
  expect: { output: [[near, far, peer], top] }

an-unknown-package-says-how-to-get-it:
  script: import { z } from "zod"
  expect: { ends: error, says: [corbie vendor zod, line 1] }

a-module-of-nodes-is-not-to-be-vendored:
  script: import { spawn } from "child_process"
  expect: { ends: error, says: the exec plugin, never: corbie vendor }

a-definition-brings-what-is-imported-and-what-that-requires:
  machine: |
    flow: f
    stages: { a: { job: { script: ./a.ts, input: 20 } } }
    output: ${stages.a.output}
  files:
    a.ts: |
      import { twice, type Count } from "./lib/count.js"
      import type { Absent } from "./absent.ts"
      export default async (n: Count) => twice(n) + (await import("./lib/two.cjs")).default
    lib/count.ts: "export type Count = number\nexport const twice = (n: Count) => n * 2"
    lib/two.cjs: module.exports = 2 * require("./one.js")
    lib/one.js: module.exports = 1
  expect: { output: 42 }

a-jobs-own-require-still-needs-its-list:
  machine: "{ flow: f, stages: { a: { job: ./a.js } } }"
  files: { a.js: return require("./b.js"), b.js: exports.b = 1 }
  expect: { ends: error, says: "list it in files:" }

an-import-does-not-follow-a-link-to-data:
  script: import "./a.js"
  files: { .env: throw "hunter2" }
  links: { a.js: .env }
  expect: { ends: error, says: is not one of the job's files, never: hunter2 }

a-blob-may-be-typescript-and-import:
  machine: |
    flow: f
    stages:
      write: { job: ./write.js }
      run:
        each: ${stages.write.output}
        job: { script: "${item}", files: [./lib.ts], input: 2 }
    output: ${stages.run.output.map((each) => each.output)}
  files:
    lib.ts: export { twice } from "./twice"
    twice.ts: "export const twice = (n: number) => 2 * n"
    write.js: |
      return [
        ["text/plain", 'import { twice } from "./lib"; export default (n: number) => twice(n)'],
        ["text/plain", "class A {}; return new Set<A>([1, 1]).size"],
        ["text/typescript", "enum E { A, B }; return E.B"],
        ["text/javascript", "const a = 1, b = 2; return a<b>(0)"],
        ["text/plain", "return `<b>${input}</b>`"],
      ].map(([type, text]) => blobs.make(text, { type }))
  expect: { output: [4, 1, 1, true, <b>2</b>] }
dotenv-is-not-to-be-vendored:
  script: import "dotenv/config"
  expect: { ends: error, says: [env.get] }
node-fetch-is-not-to-be-vendored:
  script: const fetch = require("node-fetch")
  expect: { ends: error, says: [use the global fetch] }
a-package-is-not-imported-by-its-url:
  script: import { z } from "https://example.com/zod"
  expect: { ends: error, says: [corbie vendor NAME] }
a-script-has-no-exports-object:
  script: exports.handler = async () => 5
  expect: { ends: error, says: ["module.exports = (input)"] }
