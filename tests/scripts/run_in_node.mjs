// Usage: node run_in_node.mjs SCRIPT.js INPUT_JSON
// Runs a script with `input` set, and prints its result and its console's lines as JSON.
import { readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { format } from "node:util"

const [path, inputJson] = process.argv.slice(2)
const source = readFileSync(path, "utf8").replace(/^#!/, "//")
const IMPORT = /^import .*$/gm

const log = []
for (const level of ["debug", "log", "info", "warn", "error"]) {
  console[level] = (...values) => log.push(format(...values))
}
Object.assign(globalThis, { input: JSON.parse(inputJson), require: createRequire(import.meta.url), module: {} })

// Node allows no `return` beside `import`, so a script without exports becomes a function's body.
const asModule = /^export default /m.test(source)
  ? source
  : `${source.match(IMPORT)?.join("\n") ?? ""}\nexport default async () => {${source.replace(IMPORT, "")}\n}`
const { default: exported } = await import(`data:text/javascript,${encodeURIComponent(asModule)}`)
const output = (await (typeof exported === "function" ? exported(input) : exported)) ?? null

process.once("beforeExit", () => process.stdout.write(JSON.stringify({ output, log })))
