// `require` and `import`. A file is an ES module if it compiles only as one, and else CommonJS.
// QuickJS links and evaluates ES modules (glue/modules.c). All else that one imports, which is
// CommonJS, data, a plugin or a built-in module, reaches it through a synthetic module.
const { answerRequest, attempt, compile, compileModule, evaluateModule, fail, findPlugin } = corbie
const { namespaceOf, outcomeOf, request, statusOf, syntheticModule } = corbie
const { apply } = Reflect
const { Function, Object, Set, SyntaxError, TypeError } = globalThis
const { create, defineProperty, freeze, hasOwn, keys } = Object
const { then } = Promise.prototype
const quote = JSON.stringify

const STATUS = { evaluating: 3, waiting: 4, evaluated: 5 } // Of JSModuleStatus.
const EXPORTS_SHOWN_MAX = 20
const PACKAGE_FRAMES_MAX = 64 // The most that QuickJS records.
const FILE_NAMES = ["module", "exports", "require"]
const PATH = /^\.{0,2}\/|^\.\.?$/
// A UMD library detects its loader like this. As in Node, it is strict only if it says "use strict".
const UMD = /\btypeof[ (]+(module|exports|define)\b/
// Tested only on a file that does not compile as a function's body.
const MODULE_SYNTAX = /(?:^|[;})/])[ \t]*(?:import\b(?!\s*[(.])|export\b)/m

const builtins = (corbie.builtins ??= create(null))

// What a specifier can mean is a unit. Each has a `name`, and
//   an ES module: `source`, `handle`, `requests`, `exported`, `isAsync`, and later `imports`;
//   CommonJS: `body`, and `module` once it has started;
//   data, a plugin or a built-in module: `module`.
const files = create(null)
const provided = create(null)

const ready = (name, exports) => ({ name, module: { exports }, isDone: true })

function asModule(source, path, names, values, mayReturn) {
  const [handle, requests, exported, isAsync, returns] = compileModule(source, path, names, values, mayReturn)
  return { name: path, source, handle, requests, exported, isAsync, returns }
}

function compileFile(source, path, isImported, isPackage) {
  if (!/\.m[jt]s$/i.test(path)) {
    try {
      const body = compile(source, path, FILE_NAMES, false, isPackage || UMD.test(source))
      return { name: path, body }
    } catch (error) {
      const onlyAwaits = isImported && /\bawait\b/.test(source) && !/\bexports\b/.test(source)
      if (!(error instanceof SyntaxError && (onlyAwaits || MODULE_SYNTAX.test(source)))) throw error
    }
  }
  return asModule(source, path, ["require"], [requireFrom(path)], false)
}

function findProvided(name) {
  const plugin = !name.startsWith("node:") && !hasOwn(builtins, name) && findPlugin(name)
  if (plugin) return (provided[name] ??= ready(name, plugin))
  const key = [name, `node:${name}`].find((key) => hasOwn(builtins, key))
  return key && (provided[key] ??= ready(key, builtins[key]()))
}

// `verb` is how the script asked, for the error.
function find(from, name, verb) {
  const isPath = PATH.test(name)
  const known = !isPath && (provided[name] ?? findProvided(name))
  if (known) return known
  const path = request(["resolve", from, name, verb])
  if (!files[path]) {
    const [isCode, contents] = request(["load", path])
    files[path] = isCode
      ? compileFile(contents, path, verb !== "require", !isPath)
      : { ...ready(path, contents), isData: true }
    files[path].isPackage = !isPath
    // An error deep in a package is reported at the script's call, so the trace must reach that.
    if (!isPath) Reflect.set(Error, "stackTraceLimit", PACKAGE_FRAMES_MAX)
  }
  return files[path]
}

// CommonJS

const NEEDS_RUNNING = Symbol()
let isOnlyChecking = false

function exportsOf(unit) {
  if (!unit.module) {
    if (isOnlyChecking) throw NEEDS_RUNNING
    const module = (unit.module = { exports: {} })
    // Not try...catch, which would lose the place where a string was thrown.
    const thrown = attempt(() => {
      apply(unit.body, module.exports, [module, module.exports, requireFrom(unit.name)])
    })
    if (thrown) {
      unit.module = undefined
      corbie.rethrow(thrown)
    }
    unit.isDone = true
  }
  return unit.module.exports
}

function forward(to, from, name) {
  defineProperty(to, name, { get: () => from[name], enumerable: true })
}

function requireModule(unit) {
  if (unit.required) return unit.required
  link(unit)
  const isUnfinished = (each) => each.handle && statusOf(each.handle) !== STATUS.evaluated
  for (const each of graphOf(unit, isUnfinished)) {
    const status = statusOf(each.handle)
    const instead = "use import, or await import(...)"
    if (status === STATUS.evaluating) {
      fail("bad_input", `require: ${quote(each.name)} is an ES module that is still loading; ${instead}`)
    } else if (each.isAsync || status === STATUS.waiting) {
      fail("bad_input", `require: ${quote(each.name)} has an await at its top level; ${instead}`)
    }
  }
  apply(then, evaluateModule(unit.handle), [undefined, () => {}])
  outcomeOf(unit.handle)
  const namespace = namespaceOf(unit.handle)
  if (!("default" in namespace) || "__esModule" in namespace) return (unit.required = namespace)
  // Code that was compiled to CommonJS reads `default` only if it sees this mark.
  unit.required = defineProperty(create(null), "__esModule", { value: true })
  for (const name of keys(namespace)) forward(unit.required, namespace, name)
  return freeze(unit.required)
}

function requireIn(from, name) {
  if (typeof name !== "string") fail("bad_input", "require: the name must be text")
  const unit = find(from, name, "require")
  return unit.handle ? requireModule(unit) : exportsOf(unit)
}

const requireFrom = (from) => (name) => requireIn(from, name)

// Importing what is not an ES module

function finishedExportsOf(unit) {
  const exports = exportsOf(unit)
  if (!unit.isDone) {
    fail("bad_input", `import: ${quote(unit.name)} is a CommonJS file that is still loading; use import in it too`)
  }
  return exports
}

// A package that was an ES module before it was bundled says so. For all else Node's rule holds.
function defaultOf(unit, exports) {
  return unit.isPackage && exports?.__esModule && "default" in exports ? exports.default : exports
}

const namesIn = (exports) =>
  Object(exports) === exports ? keys(exports).filter((name) => name !== "default") : []

function filledNamespace(unit) {
  const exports = finishedExportsOf(unit)
  const namespace = (unit.namespace ??= create(null))
  if (!hasOwn(namespace, "default")) {
    for (const name of [...namesIn(exports), "default"].sort()) {
      forward(namespace, name === "default" ? { default: defaultOf(unit, exports) } : exports, name)
    }
    freeze(defineProperty(namespace, Symbol.toStringTag, { value: "Module" }))
  }
  return namespace
}

const hasExport = (exports, name) =>
  Object(exports) === exports && (hasOwn(exports, name) || (name in exports && !(name in Function.prototype)))

// CommonJS has exports only once it has run, so this declares those that the importer asks for.
function synthesize(importer, specifier, unit, names) {
  const exported = [...new Set(names)].filter((name) => name !== "*")
  function checkedExports() {
    const exports = finishedExportsOf(unit)
    const missing = exported.find((name) => name !== "default" && !hasExport(exports, name))
    if (missing !== undefined) throw missingExport(importer, specifier, missing, namesIn(exports))
    return exports
  }
  if (unit.isDone) checkedExports()
  return syntheticModule(specifier, exported, (unit.namespace ??= create(null)), () => {
    const exports = checkedExports()
    if (names.includes("*")) filledNamespace(unit)
    return exported.map((name) => (name === "default" ? defaultOf(unit, exports) : exports[name]))
  })
}

// ES modules

// An import statement runs no code, so its error is given a stack trace here.
function placed(error, importer, specifier) {
  const literal = specifier.replace(/[^\w/]/g, "\\$&")
  const found = new RegExp(`\\b(from|import)\\s*["']${literal}["']`).exec(importer.source)
  const lines = importer.source.slice(0, found?.index ?? 0).split("\n")
  error.stack = `    at ${importer.name}:${lines.length}:${corbie.utf8(lines.at(-1)).length + 1}\n`
  return error
}

function missingExport(importer, specifier, name, known) {
  const hint = name.slice(0, 4).toLowerCase()
  const isNear = (other) => other.toLowerCase().includes(hint)
  const shown = [...known].sort((a, b) => isNear(b) - isNear(a)).slice(0, EXPORTS_SHOWN_MAX)
  const more = known.length > shown.length ? ` and ${known.length - shown.length} more` : ""
  const list = known.length ? `it exports ${shown.join(", ")}${more}` : "it exports no names"
  const missing = name === "default" ? "no default export" : `no export named ${quote(name)}`
  const isTyped = /\.[cm]?ts$/i.test(importer.name) && importer.exported.includes(name)
  const types = isTyped ? " (to pass a type on, write export type)" : ""
  const error = new SyntaxError(`import: ${quote(specifier)} has ${missing}${types}; ${list}`)
  return placed(error, importer, specifier)
}

function findImport(from, specifier, attributes, verb) {
  const unit = find(from, specifier, verb)
  for (const key of keys(attributes ?? {})) {
    if (key === "type" && unit.isData && ["json", "yaml"].includes(attributes.type)) continue
    const given = `${key}: ${quote(attributes[key])}`
    throw new TypeError(`import: ${quote(specifier)} cannot be imported with { ${given} }; leave that out`)
  }
  return unit
}

// `root` and all that it imports, as far as `follows` accepts them. Not recursive, for long chains.
function graphOf(root, follows, importsOf = (unit) => unit.imports) {
  const units = new Set(follows(root) ? [root] : [])
  for (const unit of units) for (const next of importsOf(unit)) if (follows(next)) units.add(next)
  return units
}

function findImports(unit) {
  return (unit.imports ??= unit.requests.map(([specifier, attributes]) => {
    try {
      return findImport(unit.name, specifier, attributes, "import")
    } catch (error) {
      throw error instanceof SyntaxError ? error : placed(error, unit, specifier)
    }
  }))
}

// With those of `export *`.
function exportedBy(root) {
  const starred = (unit) => (unit.handle ? unit.imports.filter((_, i) => unit.requests[i][3]) : [])
  const names = new Set(root.exported)
  for (const unit of graphOf(root, () => true, starred)) {
    for (const name of unit.exported ?? namesIn(finishedExportsOf(unit))) {
      if (name !== "default") names.add(name)
    }
  }
  return names
}

// Compiles the ES modules that `root` needs, and answers their requests.
function link(root) {
  const units = graphOf(root, (unit) => unit.handle && !unit.isLinked, findImports)
  for (const unit of units) {
    unit.requests.forEach(([specifier, , names, isStarred], i) => {
      const target = unit.imports[i]
      for (const name of target.handle ? names : []) {
        if (name === "*" || (target.allExported ??= exportedBy(target)).has(name)) continue
        throw missingExport(unit, specifier, name, [...target.allExported])
      }
      if (isStarred && !target.handle) names = [...names, ...namesIn(finishedExportsOf(target))]
      answerRequest(unit.handle, i, target.handle ?? synthesize(unit, specifier, target, names))
    })
  }
  for (const unit of units) unit.isLinked = true
}

function evaluate(unit, giveResult) {
  link(unit)
  return apply(then, evaluateModule(unit.handle), [giveResult])
}

corbie.importLater = (from, specifier, attributes, { resolve, reject }) => {
  try {
    if (corbie.mainPath === undefined) throw new TypeError("only a script can import")
    // Code that `eval` made has no file of its own.
    const unit = findImport(files[from] ? from : corbie.mainPath, specifier, attributes, "import()")
    resolve(unit.handle ? evaluate(unit, () => namespaceOf(unit.handle)) : filledNamespace(unit))
  } catch (error) {
    reject(error)
  }
}

const metas = create(null)

// The job's files are not on a disk, so their directory stands at the root.
corbie.importMeta = (path) => {
  const url = new URL(`file:///${encodeURI(path).replace(/[?#]/g, encodeURIComponent)}`).href
  return (metas[path] ??= {
    __proto__: null,
    dirname: `/${path}`.replace(/(?<=.)\/[^/]*$|(?<=^\/)[^/]*$/, ""),
    filename: `/${path}`,
    main: path === corbie.mainPath,
    resolve: (specifier) => (PATH.test(specifier) ? new URL(specifier, url).href : specifier),
    url,
  })
}

builtins["node:module"] = () => ({
  createRequire: (url) => requireFrom(decodeURIComponent(`${url}`.replace(/^(file:\/\/)?\//, ""))),
})

// The job's own script

corbie.mainPath = corbie.mainSource = undefined // Set as the job starts.

let scriptModule
let isProgram = false // It has asked whether it is `require.main`, so its exports are for others.

// Only a script that is written as CommonJS has `module`: a UMD library in one must not see it.
function moduleOfScript() {
  const source = corbie.mainSource
  if (scriptModule || UMD.test(source) || !/\b(module\.exports|require\.main)\b/.test(source)) {
    return scriptModule
  }
  const initial = {}
  corbie.exportedOutput = (input) => {
    const { exports } = scriptModule
    if (!isProgram && (exports !== initial || keys(initial).length)) return outputOf(exports, input)
  }
  return (scriptModule = { exports: initial })
}

defineProperty(corbie.pluginFinder, "module", {
  get: moduleOfScript,
  set(value) {
    defineProperty(this, "module", { value, writable: true, enumerable: true, configurable: true })
  },
})

const scriptRequire = defineProperty((name) => requireIn(corbie.mainPath, name), "main", {
  get() {
    isProgram = true
    return moduleOfScript()
  },
})

const outputOf = (exported, input) => (typeof exported === "function" ? exported(input) : exported)

// For a script that gave `error` when it was compiled as a function's body.
function compileScript(error, source, path, names, values) {
  if (!(error instanceof SyntaxError && MODULE_SYNTAX.test(source))) throw error
  const unit = asModule(source, path, names, values, true)
  const { exported, returns } = unit
  const hasDefault = exported.includes("default")
  if (returns && hasDefault) {
    throw new SyntaxError("the script has both export default and a return at its top level; keep one")
  }
  if (exported.length && !returns && !hasDefault) {
    const instead = `write export default ${exported.includes("main") ? "main" : "VALUE"}, or return a value`
    throw new SyntaxError(`the script exports ${exported[0]} but gives no output; ${instead}`)
  }
  return unit
}

// A promise of the script's output. The first of `values` is its input.
function runScript(error, source, path, names, values) {
  const unit = (files[path] = compileScript(error, source, path, names, values))
  const { handle, returns } = unit
  const [input] = values
  return evaluate(unit, () => {
    const output = returns ? outcomeOf(handle) : outputOf(namespaceOf(handle).default, input)
    return output === undefined && !unit.exported.length ? corbie.exportedOutput?.(input) : output
  })
}

// Throws what the script would get from its import statements, or from a `require` of one of
// `required`, which are names with their lines. No file is run.
function checkImports(source, path, names, required) {
  isOnlyChecking = true
  corbie.mainPath = path
  for (const [name, line] of required) {
    try {
      findProvided(name) ?? request(["resolve", path, name, "require"])
    } catch (error) {
      error.stack = `    at ${path}:${line}:1\n`
      throw error
    }
  }
  try {
    compile(source, path, names, true)
  } catch (error) {
    try {
      link((files[path] = compileScript(error, source, path, names, [])))
    } catch (error) {
      if (error !== NEEDS_RUNNING) throw error
    }
  }
}

corbie.modules = { checkImports, compileFile, compileScript, runScript, scriptRequire }
