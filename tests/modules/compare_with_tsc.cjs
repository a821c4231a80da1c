// Compares erased files with the output of TypeScript's transpileModule. See compare_with_tsc.py.
// Reads a line of JSON for each file, { path, source, erased }, and prints each difference.
const { createInterface } = require("node:readline")
const { runInNewContext } = require("node:vm")

const [acorn, ts] = ["acorn", "typescript"].map((name) => require(`${process.argv[2]}/${name}`))

const compilerOptions = { target: "esnext", module: "preserve", isolatedModules: true, moduleDetection: "force" }
const parse = (code) =>
  acorn.parse(code, { ecmaVersion: "latest", sourceType: "module", allowReturnOutsideFunction: true })

// Both may export a name that was only declared with `declare`, which acorn would refuse.
acorn.Parser.prototype.checkLocalExport = () => {}

const isEmpty = (node) =>
  node?.type === "EmptyStatement" ||
  (node?.type === "ExportNamedDeclaration" && !node.declaration && !node.specifiers.length)

// The two write an enum's members differently, so an enum is compared by the object that it makes.
function enumObject(node, code) {
  const fill = node.type === "CallExpression" && node.arguments[0]?.type.match(/Logical|Assignment/) && node.callee
  if (fill?.type !== "FunctionExpression" || fill.params.length !== 1) return
  if (!/^\{(\s|\/\/.*|\/\*[^]*?\*\/)*[\w$]+\[/.test(code.slice(fill.body.start, fill.body.end))) return
  const object = {}
  try {
    runInNewContext(`(${code.slice(fill.start, fill.end)})(object)`, { object, [plain(fill.params[0].name)]: object })
    return Object.entries(object)
  } catch {} // It refers to something outside itself, so its code is compared.
}

// Both number the names that they make up.
const plain = (name) => name.replace(/(_\d+)+$/, "")

function normalise(code) {
  return JSON.stringify(parse(code), function (key, value) {
    if (["start", "end", "shorthand"].includes(key) || (key === "raw" && this.type === "Literal")) return
    if (typeof value === "bigint") return `${value}n`
    if (key === "name" && typeof value === "string") return plain(value)
    if (Array.isArray(value)) return value.filter((node) => !isEmpty(node))
    // tsc writes (a?.b)?.c as a?.b?.c, which means the same.
    if (key === "object" && this.optional && value.type === "ChainExpression") return value.expression
    const entries = value?.type && enumObject(value, code)
    return entries ? { entries, target: value.arguments } : value
  }, 1).replace(/^ +/gm, "")
}

function difference({ path, source, erased }) {
  const theirs = normalise(ts.transpileModule(source, { compilerOptions, fileName: path }).outputText).split("\n")
  const ours = normalise(erased).split("\n")
  const at = theirs.findIndex((line, index) => line !== ours[index])
  const near = (lines) => lines.slice(Math.max(0, at - 12), at + 12).join(" ")
  if (at >= 0) return `\n  tsc:    ${near(theirs)}\n  Corbie: ${near(ours)}`
}

async function main() {
  let same = 0, different = 0
  for await (const line of createInterface({ input: process.stdin })) {
    const file = JSON.parse(line)
    let found
    try {
      found = difference(file)
    } catch (error) {
      found = error.message
    }
    if (found) console.log(`${file.path}: ${found}`)
    found ? different++ : same++
  }
  console.log(`${same} same as TypeScript ${ts.version}, ${different} different`)
  process.exitCode = different ? 1 : 0
}

main()
