// The parts of `node:util`, `node:url` and `node:perf_hooks` that need no more than the globals.
const { builtins, pluginFinder } = corbie
const { checkType, refuseMembers } = corbie.node
const { apply } = Reflect
const { defineProperty, setPrototypeOf } = Object
const { Promise, TextDecoder, TextEncoder, URL, URLSearchParams } = globalThis

const custom = Symbol.for("nodejs.util.promisify.custom")

function promisify(original) {
  checkType("original", original, "function")
  if (original[custom]) return checkType("util.promisify.custom", original[custom], "function")
  function promisified(...args) {
    return new Promise((resolve, reject) => {
      apply(original, this, [...args, (error, value) => (error ? reject(error) : resolve(value))])
    })
  }
  return defineProperty(promisified, custom, { value: promisified, configurable: true })
}
promisify.custom = custom

function inherits(Child, Parent) {
  checkType("superCtor", Parent, "function")
  defineProperty(Child, "super_", { value: Parent, writable: true, configurable: true })
  setPrototypeOf(Child.prototype, Parent.prototype)
}

builtins["node:util"] = () =>
  refuseMembers({ inherits, promisify, TextDecoder, TextEncoder }, "util", {
    "format formatWithOptions": "use a template literal; console.log fills in %s and the like",
    inspect: "use JSON.stringify(value, null, 2), or log(value)",
    parseArgs: "a script's arguments are its input",
    "callbackify debuglog deprecate isDeepStrictEqual stripVTControlCharacters styleText": "",
  }, { types: "use instanceof" })

builtins["node:url"] = () =>
  refuseMembers({ URL, URLSearchParams }, "url", {
    "parse resolve": "use new URL(text, base)",
    format: "use the href of a URL",
    "fileURLToPath pathToFileURL": 'a script is not on a disk; load a file beside it with require("./NAME")',
    "domainToASCII domainToUnicode urlToHttpOptions": "",
  })

builtins["node:perf_hooks"] = () =>
  refuseMembers({ performance: pluginFinder.performance }, "perf_hooks", {
    "PerformanceObserver createHistogram monitorEventLoopDelay": "use performance.now()",
  })
