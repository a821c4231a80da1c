// Requests to the host, and the objects that stand for what it keeps.
// Each file of the prelude is a function body. They share `corbie`, which starts with the natives.
const { copy, numberOf, reference, request } = corbie
const { assign, create, defineProperties, defineProperty, freeze, hasOwn } = Object
const { isArray } = Array
const tryDefine = Reflect.defineProperty

const REFERENCE = { blob: 0, handle: 1, object: 2, data: 3 } // As in encode.c.

// Its call sites would expose the prelude's functions to scripts.
delete Error.prepareStackTrace

// QuickJS lacks RegExp.$1 and the like. Throw, rather than let a script go on with `undefined`.
for (const name of [..."123456789&`'"].map((sign) => `$${sign}`).concat("lastMatch")) {
  function get() {
    throw new TypeError(`RegExp.${name} is not supported; use the result of exec or match`)
  }
  defineProperty(RegExp, name, { get, configurable: true })
}

const adderTo = (holder) => (values) => {
  for (const [name, value] of Object.entries(values)) {
    defineProperty(holder, name, { value, writable: true, configurable: true })
  }
}

corbie.addGlobals = adderTo(globalThis)
// Globals that expressions lack: only a script's global object inherits from `pluginFinder`.
corbie.addScriptGlobals = adderTo(corbie.pluginFinder)

const errorWith = (corbie.errorWith = (code, message) => assign(new Error(message), { code }))

corbie.fail = (code, message) => {
  throw errorWith(code, message)
}

// A property whose value is fetched from the host when it is first read.
function lazy(name, read) {
  function set(value) {
    tryDefine(this, name, { value, writable: true })
  }
  function get() {
    const value = read(this)
    tryDefine(this, name, { value, writable: true })
    return value
  }
  return { get, set, enumerable: true, configurable: true }
}

corbie.defer = (map, name, number) => {
  defineProperty(map, name, lazy(name, () => request(["deferred", number])))
}

function prototypeWith(parent, members) {
  const prototype = create(parent)
  for (const key of Reflect.ownKeys(members)) {
    defineProperty(prototype, key, { value: freeze(members[key]) })
  }
  return freeze(prototype)
}

function notText() {
  throw new TypeError("a handle to a secret cannot become text; use secrets.text`...` to join it")
}

function notJson() {
  throw new TypeError("a document or an iterator cannot be written as JSON")
}

const BLOB = prototypeWith(Object.prototype, { [Symbol.toStringTag]: "Blob" })
const HANDLE = prototypeWith(null, {
  [Symbol.toPrimitive]: notText,
  toJSON: notText,
  toLocaleString: notText,
  toString: notText,
  valueOf: notText,
})
const secretNames = (corbie.secretNames = new WeakMap())

// Each iterator gets its own `next`, whose closure holds the batch. That saves a lookup per item.
function addNext(iterator, number) {
  let batch = []
  let taken = 0
  let done = false
  function next() {
    if (taken === batch.length && !done) {
      batch = []
      taken = 0
      batch = request(["invoke", number, "batch"])
      done = batch.length === 0
    }
    return done ? { value: undefined, done } : { value: batch[taken++], done }
  }
  return defineProperty(iterator, "next", { value: next })
}

// Reads one property of the objects of a class, with read-ahead: while the script reads objects in
// order, each request asks for twice as many values as the last.
function readerOf(name, isData) {
  let first = 0
  let values = []
  return (object) => {
    const number = numberOf(object)
    if (number === undefined) throw new TypeError(`${name} was taken from its object`)
    if (number < first || number >= first + values.length) {
      const isNext = isData && number === first + values.length
      values = request(["read", number, name, (isNext && 2 * values.length) || 1])
      first = number
    }
    return values[number - first]
  }
}

function makerOf([properties, methods, isData, isIterator]) {
  const members = isData ? {} : { toJSON: notJson }
  for (const name of methods) {
    if (isIterator && name === "batch") continue
    members[name] = function (...args) {
      if (numberOf(this) === undefined) throw new TypeError(`${name} was taken from its object`)
      return request(["invoke", numberOf(this), name, ...args])
    }
  }
  const prototype = prototypeWith(isIterator ? Iterator.prototype : Object.prototype, members)
  const model = reference(prototype, 0, isData ? REFERENCE.data : REFERENCE.object)
  for (const name of properties) defineProperty(model, name, lazy(name, readerOf(name, isData)))
  const make = (number) => (isIterator ? addNext(copy(model, number), number) : copy(model, number))
  return (number, count) => {
    if (count === undefined) return make(number)
    const objects = []
    for (let i = 0; i < count; i++) objects[i] = make(number + i)
    return objects
  }
}

// A constructor of references for each class, by the number that the host gives the class.
const makers = [
  (number, type, size) =>
    freeze(
      defineProperties(reference(BLOB, number, REFERENCE.blob), {
        type: { value: type, enumerable: true },
        size: { value: size, enumerable: true },
      }),
    ),
  (number, names) => {
    const handle = freeze(reference(HANDLE, number, REFERENCE.handle))
    secretNames.set(handle, names)
    return handle
  },
]

const isIndex = (number) => typeof number === "number" && number >= 0 && number === (number | 0)

corbie.revive = (maker, number, first, second) => {
  if (!isIndex(maker) || !isIndex(number)) {
    throw new TypeError("the script was given a malformed reference, which is not plain data")
  }
  return (makers[maker] ??= makerOf(request(["class", maker])))(number, first, second)
}

// The option `signal` of an overlapping call stays in the guest.
function startCall(plugin, call, args) {
  const options = args.at(-1)
  const isSignalled = Object(options) === options && hasOwn(options, "signal")
  if (!isSignalled || (args.length === 1 && !corbie.events.isSignal(options.signal))) {
    return corbie.startCall(plugin, call, args)
  }
  const { signal, ...rest } = options
  args.pop()
  if (Object.keys(rest).length) args.push(rest)
  return corbie.startCall(plugin, call, args, signal)
}

function callerOf(plugin, call, overlaps) {
  return (...args) => {
    if (isArray(args[0]) && hasOwn(args[0], "raw")) {
      const [strings, ...values] = args
      args = strings.flatMap((text, i) => (i < values.length ? [text, values[i]] : [text]))
    }
    return overlaps ? startCall(plugin, call, args) : request(["call", plugin, call, ...args])
  }
}

corbie.callerOf = callerOf

const plugins = (corbie.plugins = create(null))
// By a plugin's name: an object with members that the prelude adds to the plugin's calls.
const pluginMembers = (corbie.pluginMembers = create(null))

function loadPlugin(name) {
  if (!(name in plugins)) {
    const calls = request(["plugin", name])
    const plugin = calls && (pluginMembers[name] ?? {})
    for (const call of Object.keys(calls ?? {})) {
      if (!hasOwn(plugin, call)) plugin[call] = callerOf(name, call, calls[call])
    }
    plugins[name] = plugin
  }
  if (!plugins[name]) corbie.lastMissing = name
  return plugins[name]
}

corbie.findPlugin = (name) => plugins[name] ?? loadPlugin(name)
