// The event loop: overlapping plugin calls, timers, and the order in which their callbacks run.
// Nothing here runs, and the clock is not read, until a script starts a call or sets a timer.
const { request } = corbie
const { checkSignal, onAbort } = corbie.events
const { Map, Promise, Set, TypeError, performance, queueMicrotask } = globalThis
const { apply } = Reflect
const { max } = Math

// The clock

const readClock = performance.now.bind(performance)
const clockOrigin = performance.timeOrigin
let origin // The host's time at the first reading.
let elapsed = 0

// Never goes back, even if the host's clock is set back.
const elapsedMs = (corbie.elapsedMs = () => {
  const reading = readClock()
  origin ??= reading
  if (reading - origin < elapsed) origin = reading - elapsed
  else elapsed = reading - origin
  return elapsed
})

// Calls

const calls = new Map() // By ID: how to settle the promise of each call that has not finished.

corbie.startCall = (plugin, call, args, signal) =>
  new Promise((resolve, reject) => {
    if (signal !== undefined && signal !== null) {
      checkSignal(signal, `${plugin}.${call}`)
      signal.throwIfAborted()
    }
    corbie.runLoop = runLoop
    // Made now, because its stack trace is the only one that leads to the script's line.
    const place = new Error()
    const id = request(["start", plugin, call, ...args])
    function cancel() {
      calls.delete(id)
      request(["cancel", id])
      reject(signal.reason)
    }
    calls.set(id, { resolve, reject, place, forget: signal && onAbort(signal, cancel) })
  })

function finishCall(id) {
  const call = calls.get(id)
  calls.delete(id)
  call?.forget?.()
  try {
    const result = request(["result", id])
    call?.resolve(result)
  } catch (error) {
    if (!call) return
    corbie.moveTo(call.place, error)
    call.reject(error)
  }
}

// Timers

const DELAY_MS_MAX = 2 ** 31 - 1

const heap = [] // The pending timeouts, as a binary heap with the earliest first.
const numbered = new Map() // The pending timeouts that a script has turned into numbers.
let immediates = new Set()
let refCount = 0 // Pending timeouts and immediates that keep the job alive.
let lastId = 0
let lastOrder = 0

const isBefore = (a, b) => a.due < b.due || (a.due === b.due && a.order < b.order)

// Puts `timer` in the heap's slot `index`, and moves it up or down to where it belongs.
function place(timer, index) {
  for (;;) {
    let next = (index - 1) >> 1
    if (!index || !isBefore(timer, heap[next])) {
      next = 2 * index + 1
      if (next + 1 < heap.length && isBefore(heap[next + 1], heap[next])) next++
      if (next >= heap.length || !isBefore(heap[next], timer)) break
    }
    heap[index] = heap[next]
    heap[index].index = index
    index = next
  }
  heap[index] = timer
  timer.index = index
}

function setPending(timer, isPending) {
  if (timer.hasRef) refCount += isPending - timer.isPending
  timer.isPending = isPending
  corbie.runLoop = runLoop
}

function schedule(timer, start) {
  timer.due = start + timer.delay
  timer.order = ++lastOrder
  place(timer, timer.isPending ? timer.index : heap.length)
  if (timer.isNumbered) numbered.set(timer.id, timer)
  setPending(timer, true)
}

function unschedule(timer) {
  if (!timer.isPending) return
  setPending(timer, false)
  if (immediates.delete(timer) || timer.index < 0) return
  const last = heap.pop()
  if (last !== timer) place(last, timer.index)
}

function clear(timer) {
  if (!timer) return
  timer.isCleared = true
  numbered.delete(timer.id)
  unschedule(timer)
}

let timerOf

// What a script holds of a timer.
class Handle {
  #timer
  static { timerOf = (value) => (Object(value) === value && #timer in value ? value.#timer : null) }

  constructor(caller, callback, args) {
    if (typeof callback !== "function") {
      const instead =
        typeof callback === "number"
          ? `to wait, write await new Promise((resolve) => setTimeout(resolve, ${callback}))`
          : `write ${caller}(() => ...)`
      throw new TypeError(`${caller} takes a function, not ${typeof callback}; ${instead}`)
    }
    this.#timer = {
      handle: this, callback, args, id: ++lastId, delay: 0, due: 0, order: 0, index: -1,
      hasRef: true, isPending: false, isCleared: false, isNumbered: false, repeats: false,
    }
  }

  #setRef(hasRef) {
    const timer = this.#timer
    if (timer.isPending) refCount += hasRef - timer.hasRef
    timer.hasRef = hasRef
    return this
  }

  ref() { return this.#setRef(true) }
  unref() { return this.#setRef(false) }
  hasRef() { return this.#timer.hasRef }
  [Symbol.dispose ?? Symbol()]() { clear(this.#timer) }
}

class Timeout extends Handle {
  refresh() {
    if (!timerOf(this).isCleared) schedule(timerOf(this), elapsedMs())
    return this
  }

  close() {
    clear(timerOf(this))
    return this
  }

  [Symbol.toPrimitive]() {
    const timer = timerOf(this)
    timer.isNumbered = true
    if (!timer.isCleared) numbered.set(timer.id, timer)
    return timer.id
  }
}

class Immediate extends Handle {
  hasRef() { return timerOf(this).isPending && super.hasRef() }
}

function startTimeout(caller, callback, delay, args, repeats) {
  const handle = new Timeout(caller, callback, args)
  const timer = timerOf(handle)
  delay *= 1
  timer.delay = delay >= 1 && delay <= DELAY_MS_MAX ? delay | 0 : 1 // As in Node.
  timer.repeats = repeats
  schedule(timer, elapsedMs())
  return handle
}

function clearTimeout(handle) {
  if (typeof handle === "number" || typeof handle === "string") clear(numbered.get(+handle))
  else if (handle instanceof Timeout) clear(timerOf(handle))
}

const timers = (corbie.timers = {
  setTimeout: (callback, delay, ...args) => startTimeout("setTimeout", callback, delay, args, false),
  setInterval: (callback, delay, ...args) => startTimeout("setInterval", callback, delay, args, true),
  setImmediate(callback, ...args) {
    const handle = new Immediate("setImmediate", callback, args)
    immediates.add(timerOf(handle))
    setPending(timerOf(handle), true)
    return handle
  },
  clearTimeout,
  clearInterval: (handle) => clearTimeout(handle),
  clearImmediate(handle) {
    if (handle instanceof Immediate) clear(timerOf(handle))
  },
})

// The loop

function runTimeouts(afterEach) {
  const now = elapsedMs()
  while (heap.length && heap[0].due <= now) {
    const timer = heap[0]
    const start = timer.repeats && elapsedMs()
    unschedule(timer)
    apply(timer.callback, timer.handle, timer.args)
    if (timer.repeats && !timer.isCleared) schedule(timer, start)
    if (!timer.isPending) numbered.delete(timer.id)
    afterEach()
  }
}

// Waits for a call to finish or the next timeout to be due. With an immediate pending, only looks.
function poll(afterEach) {
  const due = heap[0]?.due
  const ms = immediates.size ? 0 : heap.length ? max(due - elapsedMs(), 0) : null
  if (ms === 0 && !calls.size) return
  const id = request(["wait", ms])
  if (id !== null) {
    finishCall(id)
    afterEach()
  } else if (ms) {
    elapsed = due // The host has waited that long, whatever its clock reads.
  }
}

function runImmediates(afterEach) {
  const batch = immediates
  immediates = new Set()
  for (const timer of batch) {
    if (!timer.isPending) continue
    unschedule(timer)
    apply(timer.callback, timer.handle, timer.args)
    afterEach()
  }
}

// Runs callbacks in Node's order until nothing is pending. `afterEach` runs the microtasks.
function runLoop(afterEach, hasReturned) {
  let isLingering = false
  while (refCount || calls.size) {
    if (heap.length) runTimeouts(afterEach)
    if (refCount && !isLingering && (isLingering = hasReturned())) request(["lingers"])
    if (refCount || calls.size) poll(afterEach)
    if (immediates.size) runImmediates(afterEach)
  }
}

delete globalThis.performance
delete globalThis.queueMicrotask
corbie.addScriptGlobals({
  ...timers,
  queueMicrotask,
  performance: {
    now: () => elapsedMs(),
    get timeOrigin() {
      if (origin === undefined) elapsedMs()
      return clockOrigin + origin
    },
  },
})
