// The modules node:timers and node:timers/promises.
const { timers } = corbie
const { checkSignal, onAbort } = corbie.events
const { Promise, TypeError } = globalThis

class AbortError extends Error {
  constructor({ reason }) {
    super("The operation was aborted", { cause: reason })
    this.code = "ABORT_ERR"
    this.name = "AbortError"
  }
}

function checked(caller, delay, options) {
  if (delay !== undefined && typeof delay !== "number") {
    throw new TypeError(`${caller} of node:timers/promises takes a number of milliseconds first`)
  }
  if (Object(options) !== options) throw new TypeError(`${caller} takes a map of options`)
  const { signal, ref = true } = options
  if (signal !== undefined) checkSignal(signal, caller)
  if (typeof ref !== "boolean") throw new TypeError(`${caller}: ref must be true or false`)
  if (signal?.aborted) throw new AbortError(signal)
  return { signal, ref }
}

// A promise of `value` from timers[name], which is setTimeout or setImmediate.
const promised = (name, clear, delay, value, options = {}) =>
  new Promise((resolve, reject) => {
    const { signal, ref } = checked(name, delay, options)
    const handle = timers[name](() => {
      forget?.()
      resolve(value)
    }, delay)
    if (!ref) handle.unref()
    const forget = signal && onAbort(signal, () => {
      clear(handle)
      reject(new AbortError(signal))
    })
  })

const setTimeout = (delay, value, options) =>
  promised("setTimeout", timers.clearTimeout, delay, value, options)

const setImmediate = (value, options) =>
  promised("setImmediate", timers.clearImmediate, undefined, value, options)

async function* setInterval(delay, value, options = {}) {
  const { signal, ref } = checked("setInterval", delay, options)
  let ticks = 0 // Those that have not been yielded yet.
  let wake
  const handle = timers.setInterval(() => {
    ticks++
    wake?.()
  }, delay)
  if (!ref) handle.unref()
  const forget = signal && onAbort(signal, () => {
    timers.clearInterval(handle)
    wake?.()
  })
  try {
    while (!signal?.aborted) {
      if (!ticks) await new Promise((resolve) => (wake = resolve))
      for (; ticks; ticks--) yield value
    }
    throw new AbortError(signal)
  } finally {
    timers.clearInterval(handle)
    forget?.()
  }
}

const scheduler = {
  wait: (delay, options) => setTimeout(delay, undefined, options),
  yield: () => setImmediate(),
}
const promises = { setTimeout, setImmediate, setInterval, scheduler }
const module = { ...timers, promises }

// For util.promisify(setTimeout).
const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom")
timers.setTimeout[PROMISIFIED] = setTimeout
timers.setImmediate[PROMISIFIED] = setImmediate

corbie.builtins ??= Object.create(null)
corbie.builtins["node:timers"] = () => module
corbie.builtins["node:timers/promises"] = () => promises
