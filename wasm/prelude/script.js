// Performs the host's tasks: here, running a script.
const { attempt, compile, fail, isPromise, log, request, requestData, show } = corbie
const { runJobs, seed, pluginFinder } = corbie
const { checkImports, compileFile, compileScript, runScript, scriptRequire } = corbie.modules
const { apply, setPrototypeOf } = Reflect
const { Error, Object, ReferenceError, SyntaxError } = globalThis
const { then } = Promise.prototype
const { toString } = Object.prototype

const SCRIPT_NAMES = ["input", "job", "emit", "log", "progress", "require"]

// The key among emit's options, as text, or null.
function keyIn(options) {
  if (options === undefined || options === null) return null
  if (apply(toString, options, []) !== "[object Object]") {
    fail("bad_input", "emit takes a map of options; write emit(name, value, { key })")
  }
  for (const name of Object.keys(options)) {
    if (name !== "key" && options[name] !== undefined) {
      fail("bad_input", `emit has no option ${JSON.stringify(name.slice(0, 60))}; it takes "key"`)
    }
  }
  const { key = null } = options
  if (key === null || typeof key === "string") return key
  if (typeof key === "bigint" || Number.isFinite(key)) return `${key}`
  fail("bad_input", `emit: key must be text or a number, not ${show(key).slice(0, 60)}`)
}

function emit(name, value, options) {
  if (typeof name !== "string" || !name) fail("bad_input", "emit: the name must be text")
  requestData(["emit", name, value, keyIn(options)])
}

function checkCount(name, count) {
  if (Number.isFinite(count)) return
  const shown = typeof count === "string" ? "text" : show(count).slice(0, 60)
  fail("bad_input", `progress: ${name} must be a number, not ${shown}`)
}

function progress(done, total) {
  checkCount("done", done)
  checkCount("total", total ?? 0)
  request(["progress", done, total])
}

// The last value that the prelude rethrew, and its original stack trace.
let rethrown

function rethrow(thrown) {
  if (!rethrown || rethrown[0] !== thrown[0]) rethrown = thrown
  throw thrown[0]
}

corbie.rethrow = rethrow

let unhandled

corbie.rejected = (promise, reason, isHandled, stack) => {
  unhandled ??= new Map()
  if (isHandled) unhandled.delete(promise)
  else unhandled.set(promise, [reason, stack])
}

function runMicrotasks() {
  runJobs()
  if (unhandled) for (const thrown of unhandled.values()) rethrow(thrown)
}

// Runs every promise, timer and call to its end, and gives the value of `result`.
function settle(result) {
  let isPending = isPromise(result)
  if (isPending) {
    const thrown = unhandled?.get(result)
    if (thrown) rethrow(thrown)
    const keep = (value) => {
      isPending = false
      result = value
    }
    apply(then, result, [keep])
  }
  runMicrotasks()
  corbie.runLoop?.(runMicrotasks, () => !isPending)
  if (isPending) throw new Error("the script waits for a promise that never settles")
  return result
}

const tasks = (corbie.tasks = {
  script(source, path, input, job, randomSeed) {
    seed(randomSeed)
    setPrototypeOf(globalThis, pluginFinder)
    corbie.mainPath = path
    corbie.mainSource = source
    let body
    try {
      body = compile(source, path, SCRIPT_NAMES, true)
    } catch (error) {
      const values = [input, job, emit, log, progress, scriptRequire]
      return settle(runScript(error, source, path, SCRIPT_NAMES, values))
    }
    const output = settle(body(input, job, emit, log, progress, scriptRequire))
    return output === undefined && corbie.exportedOutput ? settle(corbie.exportedOutput(input)) : output
  },
  checkImports(source, path, required) {
    setPrototypeOf(globalThis, pluginFinder)
    checkImports(source, path, SCRIPT_NAMES, required)
  },
  check(source, path, isRequired, isImported) {
    if (isRequired) return void compileFile(source, path, isImported)
    try {
      compile(source, path, SCRIPT_NAMES, true)
    } catch (error) {
      compileScript(error, source, path, SCRIPT_NAMES, [])
    }
  },
})

// The stack trace without the constructors of the error's own classes, so it starts at the `new`.
function stackOf(error) {
  const classes = []
  for (let type = error.constructor; type?.name; type = Object.getPrototypeOf(type)) {
    classes.push(`    at ${type.name} (`)
  }
  const frames = corbie.framesOf(error).split("\n")
  while (frames.length && classes.some((start) => frames[0].startsWith(start))) frames.shift()
  return frames.join("\n")
}

// What the host decides by, in place of the message. See `Thrown` in corbie/sandbox/instance.py.
function codeOf(error, message) {
  if (error === corbie.tooLarge) return "too_large"
  if (error instanceof SyntaxError) return "syntax"
  const isMissing = error instanceof ReferenceError && message.startsWith(`${corbie.lastMissing} `)
  return isMissing ? `missing:${corbie.lastMissing}` : ""
}

function report([error, stack]) {
  if (rethrown && rethrown[0] === error) stack = rethrown[1]
  const isError = error instanceof Error
  const message = isError
    ? (show(error.message) || show(error.name)) + corbie.reasonFor(error)
    : show(error)
  const ownStack = isError && stackOf(error)
  const title = isError ? `${show(error.name)}: ${message}` : message
  if (ownStack && ownStack.includes("    at ")) stack = ownStack
  const code = isError ? codeOf(error, message) : ""
  request(["threw", code, message, title, typeof stack === "string" ? stack : ""])
}

corbie.perform = (task) => {
  const thrown = attempt(() => requestData(["done", apply(tasks[task[0]], undefined, task[1])]))
  if (thrown && attempt(() => report(thrown))) {
    const message = "the script threw a value that cannot be shown"
    request(["threw", "", message, message, ""])
  }
}
