// Event, EventTarget, AbortController and AbortSignal. There is no tree, so nothing bubbles.
const { DOMException, TypeError, queueMicrotask } = globalThis
const { apply } = Reflect
const { defineProperty } = Object

const PRIVATE = Symbol()
let stateOf, listenersOf, newSignal, abort, onAbort, isSignal

class Event {
  #state
  static { stateOf = (event) => event.#state }

  constructor(type, options) {
    if (!arguments.length) throw new TypeError("an Event needs a type")
    const { bubbles, cancelable, composed } = options ?? {}
    this.#state = {
      type: `${type}`,
      bubbles: !!bubbles,
      cancelable: !!cancelable,
      composed: !!composed,
      timeStamp: corbie.elapsedMs(),
      target: null,
      currentTarget: null,
      defaultPrevented: false,
      isTrusted: false,
      cancelBubble: false,
      isStopped: false,
    }
  }

  get type() { return this.#state.type }
  get bubbles() { return this.#state.bubbles }
  get cancelable() { return this.#state.cancelable }
  get composed() { return this.#state.composed }
  get timeStamp() { return this.#state.timeStamp }
  get target() { return this.#state.target }
  get srcElement() { return this.#state.target }
  get currentTarget() { return this.#state.currentTarget }
  get defaultPrevented() { return this.#state.defaultPrevented }
  get returnValue() { return !this.#state.defaultPrevented }
  get isTrusted() { return this.#state.isTrusted }
  get cancelBubble() { return this.#state.cancelBubble }
  get eventPhase() { return this.#state.currentTarget ? Event.AT_TARGET : Event.NONE }

  composedPath() { return this.#state.currentTarget ? [this.#state.currentTarget] : [] }
  preventDefault() { this.#state.defaultPrevented ||= this.#state.cancelable }
  stopPropagation() { this.#state.cancelBubble = true }
  stopImmediatePropagation() { this.#state.cancelBubble = this.#state.isStopped = true }

  static NONE = 0
  static CAPTURING_PHASE = 1
  static AT_TARGET = 2
  static BUBBLING_PHASE = 3
}

class CustomEvent extends Event {
  #detail

  constructor(...args) {
    super(...args)
    this.#detail = args[1]?.detail ?? null
  }

  get detail() { return this.#detail }
}

const isCapture = (options) => !!(typeof options === "object" ? options?.capture : options)

function dispatch(target, event) {
  const state = stateOf(event)
  if (state.currentTarget) throw new Error(`the event "${state.type}" is already being dispatched`)
  state.target = state.currentTarget = target
  const listeners = listenersOf(target, state.type)
  for (const listener of [...listeners.inOrder]) {
    if (state.isStopped) break
    if (!listeners.inOrder.has(listener)) continue
    if (listener.once) listener.remove()
    const { callback } = listener
    try {
      if (typeof callback === "function") apply(callback, target, [event])
      else callback.handleEvent?.(event)
    } catch (error) {
      // As in Node, the other listeners still run, and then the error fails the job.
      queueMicrotask(() => { throw error })
    }
  }
  state.currentTarget = null
  state.isStopped = false
  return !state.defaultPrevented
}

class EventTarget {
  #listeners = new Map()
  static {
    // `byCallback` has one map for the listeners without `capture`, and one for those with it.
    listenersOf = (target, type) => {
      if (!target.#listeners.has(type)) {
        target.#listeners.set(type, { inOrder: new Set(), byCallback: [new Map(), new Map()] })
      }
      return target.#listeners.get(type)
    }
  }

  addEventListener(type, callback, options) {
    if (arguments.length < 2) throw new TypeError("addEventListener needs a type and a listener")
    const { once, signal } = (typeof options === "object" && options) || {}
    if (signal !== undefined) checkSignal(signal, "addEventListener")
    if (callback === null || callback === undefined || signal?.aborted) return
    if (Object(callback) !== callback) {
      throw new TypeError("addEventListener: the listener must be a function")
    }
    const { inOrder, byCallback } = listenersOf(this, `${type}`)
    const known = byCallback[+isCapture(options)]
    if (known.has(callback)) return
    const forget = signal && onAbort(signal, remove)
    const listener = { callback, once, remove }
    function remove() {
      inOrder.delete(listener)
      known.delete(callback)
      forget?.()
    }
    inOrder.add(listener)
    known.set(callback, listener)
  }

  removeEventListener(type, callback, options) {
    listenersOf(this, `${type}`).byCallback[+isCapture(options)].get(callback)?.remove()
  }

  dispatchEvent(event) {
    if (!(event instanceof Event)) throw new TypeError("dispatchEvent takes an Event")
    return dispatch(this, event)
  }
}

function checkSignal(signal, caller) {
  if (isSignal(signal)) return
  throw new TypeError(`${caller}: signal must be an AbortSignal, such as controller.signal`)
}

const abortError = () => new DOMException("This operation was aborted", "AbortError")

class AbortSignal extends EventTarget {
  #isAborted = false
  #reason
  #handler = null
  #hasHandlerListener = false
  #actions = new Set() // The prelude's own, which run before any listener.
  #sources = [this] // The signals that can abort this one.
  #dependents = new Set() // The signals that `any` made from this one.

  static {
    newSignal = () => new AbortSignal(PRIVATE)
    isSignal = (value) => Object(value) === value && #actions in value
    onAbort = (signal, action) => {
      signal.#actions.add(action)
      return () => signal.#actions.delete(action)
    }
    abort = (source, reason) => {
      if (source.#isAborted) return
      const signals = [source, ...source.#dependents]
      for (const signal of signals) {
        signal.#isAborted = true
        signal.#reason = reason
        for (const other of signal.#sources) other.#dependents.delete(signal)
      }
      for (const signal of signals) {
        for (const action of signal.#actions) action()
        signal.#actions.clear()
        const event = new Event("abort")
        stateOf(event).isTrusted = true
        dispatch(signal, event)
      }
    }
  }

  constructor(key) {
    if (key !== PRIVATE) throw new TypeError("Illegal constructor; use new AbortController().signal")
    super()
  }

  get aborted() { return this.#isAborted }
  get reason() { return this.#reason }
  get onabort() { return this.#handler }

  set onabort(handler) {
    this.#handler = typeof handler === "function" ? handler : null
    if (this.#hasHandlerListener) return
    this.#hasHandlerListener = true
    this.addEventListener("abort", (event) => this.#handler?.(event))
  }

  throwIfAborted() {
    if (this.#isAborted) throw this.#reason
  }

  static abort(reason = abortError()) {
    const signal = newSignal()
    signal.#isAborted = true
    signal.#reason = reason
    return signal
  }

  static timeout(ms) {
    const wanted = "AbortSignal.timeout takes a whole number of milliseconds, from 0 to 4294967295"
    if (typeof ms !== "number") throw new TypeError(wanted)
    if (ms !== ms >>> 0) throw new RangeError(wanted)
    const signal = newSignal()
    const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError")
    corbie.timers.setTimeout(abort, ms, signal, reason).unref()
    return signal
  }

  static any(signals) {
    if (!signals?.[Symbol.iterator]) throw new TypeError("AbortSignal.any takes a list of signals")
    signals = [...signals]
    for (const signal of signals) checkSignal(signal, "AbortSignal.any")
    const aborted = signals.find((signal) => signal.#isAborted)
    if (aborted) return AbortSignal.abort(aborted.#reason)
    const any = newSignal()
    any.#sources = [...new Set(signals.flatMap((signal) => signal.#sources))]
    for (const source of any.#sources) source.#dependents.add(any)
    return any
  }
}

class AbortController {
  #signal = newSignal()

  get signal() { return this.#signal }
  abort(reason = abortError()) { abort(this.#signal, reason) }
}

const classes = { AbortController, AbortSignal, CustomEvent, Event, EventTarget }
for (const [value, { prototype }] of Object.entries(classes)) {
  defineProperty(prototype, Symbol.toStringTag, { value, configurable: true })
}
corbie.addScriptGlobals(classes)
corbie.events = { ...classes, checkSignal, isSignal, onAbort }
