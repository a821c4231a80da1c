// node:events.
const { checkOptions, checkType, coded, outOfRange, refuseMembers, unsupported } = corbie.node
const { checkSignal, onAbort } = corbie.events
const { Error, Map, Promise, WeakMap } = globalThis
const { apply } = Reflect

const CATCH = "catch the error in the listener"
const errorMonitor = Symbol("events.errorMonitor")

// Kept apart from the emitter, so that one whose constructor never ran works too, as in Node.
const states = new WeakMap()

function stateOf(emitter) {
  if (!states.has(emitter)) states.set(emitter, { byName: new Map(), most: undefined })
  return states.get(emitter)
}

const listenersOf = (emitter, name) => stateOf(emitter).byName.get(name) ?? []
const unwrapped = (listener) => listener.listener ?? listener

// A function and not a class, because older code inherits with EventEmitter.call(this).
function EventEmitter(options) {
  if (options?.captureRejections) throw unsupported("EventEmitter: captureRejections", CATCH)
}

function add(emitter, name, listener, isFirst) {
  checkType("listener", listener, "function")
  const { byName } = stateOf(emitter)
  if (byName.has("newListener")) emitter.emit("newListener", name, unwrapped(listener))
  if (!byName.has(name)) byName.set(name, [])
  byName.get(name)[isFirst ? "unshift" : "push"](listener)
  return emitter
}

function onlyOnce(emitter, name, listener) {
  checkType("listener", listener, "function")
  let hasRun = false
  function wrapper(...args) {
    if (hasRun) return
    hasRun = true
    emitter.removeListener(name, wrapper)
    return apply(listener, emitter, args)
  }
  wrapper.listener = listener
  return wrapper
}

function on(name, listener) {
  return add(this, name, listener, false)
}

function off(name, listener) {
  checkType("listener", listener, "function")
  const { byName } = stateOf(this)
  const listeners = listenersOf(this, name)
  const index = listeners.findLastIndex((each) => each === listener || each.listener === listener)
  if (index < 0) return this
  listeners.splice(index, 1)
  if (!listeners.length) byName.delete(name)
  if (byName.has("removeListener")) this.emit("removeListener", name, unwrapped(listener))
  return this
}

Object.assign(EventEmitter.prototype, {
  on,
  off,
  addListener: on,
  removeListener: off,
  prependListener(name, listener) { return add(this, name, listener, true) },
  once(name, listener) { return this.on(name, onlyOnce(this, name, listener)) },
  prependOnceListener(name, listener) { return this.prependListener(name, onlyOnce(this, name, listener)) },
  listeners(name) { return listenersOf(this, name).map(unwrapped) },
  rawListeners(name) { return [...listenersOf(this, name)] },
  eventNames() { return [...stateOf(this).byName.keys()] },
  getMaxListeners() { return stateOf(this).most ?? EventEmitter.defaultMaxListeners },

  // In Node the number only decides when a warning is printed.
  setMaxListeners(count) {
    if (!(checkType("n", count, "number") >= 0)) throw outOfRange("n", ">= 0", count)
    stateOf(this).most = count
    return this
  },

  listenerCount(name, listener) {
    const listeners = listenersOf(this, name)
    if (!listener) return listeners.length
    return listeners.filter((each) => each === listener || each.listener === listener).length
  },

  removeAllListeners(...names) {
    const { byName } = stateOf(this)
    if (!names.length) {
      names = [...byName.keys()].filter((name) => name !== "removeListener").concat("removeListener")
    }
    for (const name of names) {
      if (!byName.has("removeListener")) byName.delete(name)
      for (const listener of listenersOf(this, name).toReversed()) this.removeListener(name, listener)
    }
    return this
  },

  emit(name, ...args) {
    if (name === "error" && listenersOf(this, errorMonitor).length) this.emit(errorMonitor, ...args)
    const listeners = [...listenersOf(this, name)]
    if (name === "error" && !listeners.length) {
      if (args[0] instanceof Error) throw args[0]
      throw coded(Error, "ERR_UNHANDLED_ERROR", `Unhandled error. (${corbie.show(args[0])})`)
    }
    for (const listener of listeners) apply(listener, this, args)
    return listeners.length > 0
  },
})

function abortError({ reason }) {
  const error = new Error("The operation was aborted", { cause: reason })
  return Object.assign(error, { code: "ABORT_ERR", name: "AbortError" })
}

// Passes each event's arguments to `take`, and an error or an abort to `fail`. Gives a function that
// stops this. The source is an emitter or an EventTarget.
function watch(caller, source, name, options, take, fail) {
  checkOptions(caller, options, "signal")
  const signal = options?.signal
  if (signal !== undefined) checkSignal(signal, caller)
  if (signal?.aborted) throw abortError(signal)
  const isEmitter = typeof source.on === "function"
  const listeners = new Map(isEmitter ? [["error", fail]] : []).set(name, (...args) => take(args))
  const [add, remove] = isEmitter ? ["on", "removeListener"] : ["addEventListener", "removeEventListener"]
  for (const [name, listener] of listeners) source[add](name, listener)
  const forget = signal && onAbort(signal, () => fail(abortError(signal)))
  return () => {
    for (const [name, listener] of listeners) source[remove](name, listener)
    forget?.()
  }
}

Object.assign(EventEmitter, {
  EventEmitter,
  defaultMaxListeners: 10,
  errorMonitor,
  listenerCount: (emitter, name) => emitter.listenerCount(name),

  setMaxListeners(count, ...emitters) {
    if (!emitters.length) EventEmitter.defaultMaxListeners = count
    for (const emitter of emitters) EventEmitter.prototype.setMaxListeners.call(emitter, count)
  },

  once: (source, name, options) =>
    new Promise((resolve, reject) => {
      const stopAnd = (settle) => (value) => (stop(), settle(value))
      const stop = watch("events.once", source, name, options, stopAnd(resolve), stopAnd(reject))
    }),

  on(source, name, options) {
    const queue = []
    let failure, wake
    const take = (args) => (queue.push(args), wake?.())
    const fail = (error) => (stop(), (failure = { error }), wake?.())
    const stop = watch("events.on", source, name, options, take, fail)
    return (async function* () {
      try {
        for (;;) {
          if (queue.length) yield* queue.splice(0)
          else if (failure) throw failure.error
          else await new Promise((resolve) => (wake = resolve))
        }
      } finally {
        stop()
      }
    })()
  },
})
refuseMembers(EventEmitter, "events", {
  addAbortListener: 'use signal.addEventListener("abort", listener)',
  getEventListeners: "use emitter.listeners(name)",
  getMaxListeners: "use emitter.getMaxListeners()",
  EventEmitterAsyncResource: "use EventEmitter",
}, { "captureRejections captureRejectionSymbol": CATCH })

corbie.builtins["node:events"] = () => EventEmitter
