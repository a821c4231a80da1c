callbacks-run-in-nodes-order:
  script: |
    const seen = [], note = (name) => () => seen.push(name)
    await new Promise((resolve) => setTimeout(resolve))
    setTimeout(note("timeout"))
    setImmediate(() => {
      seen.push("immediate 1")
      Promise.resolve().then(note("its microtask"))
    })
    setImmediate(note("immediate 2"))
    clearImmediate(setImmediate(note("cleared")))
    queueMicrotask(note("microtask"))
    await new Promise((resolve) => setTimeout(resolve, 50))
    return seen.filter((name) => name !== "timeout").concat(seen.includes("timeout"))
  expect:
    output: [microtask, immediate 1, its microtask, immediate 2, true]

timeouts-of-one-delay-keep-their-order-with-microtasks-between:
  script: |
    const seen = []
    for (const delay of [undefined, -5, NaN, "1", 2 ** 31, 1.9]) {
      setTimeout((a, b) => { seen.push(a + b); queueMicrotask(() => seen.push(".")) }, delay, delay, "")
    }
    await new Promise((resolve) => setTimeout(resolve, 5))
    return seen.join(" ")
  expect: { output: "undefined . -5 . NaN . 1 . 2147483648 . 1.9 ." }

a-job-ends-when-nothing-is-pending:
  script: |
    const seen = []
    const ticks = setInterval(function () {
      if (seen.push(this === ticks) === 3) clearInterval(ticks)
    }, 5)
    setTimeout(() => seen.push("an hour"), 3600e3).unref()
    AbortSignal.timeout(3600e3)
    return seen
  expect: { output: [true, true, true] }

a-timeout-is-an-object-and-a-number:
  script: |
    const seen = [], never = () => seen.push("never")
    clearTimeout(+setTimeout(never))
    clearInterval(`${setTimeout(never)}`)
    setTimeout(never).close().refresh()
    for (const nothing of [undefined, null, 0, {}, 12345]) clearTimeout(nothing)
    const again = setTimeout(() => seen.push("again") < 6 && again.refresh())
    seen.push(again.hasRef(), again.unref().hasRef(), again.ref() === again, again > 0)
    await new Promise((resolve) => setTimeout(resolve, 100))
    return seen
  expect: { output: [true, false, true, true, again, again] }

no-timer-fires-early:
  script: |
    const early = []
    for (const ms of [1, 2, 15, 30]) {
      const start = performance.now(), date = Date.now()
      await new Promise((resolve) => setTimeout(resolve, ms))
      if (performance.now() - start < ms - 1 || Date.now() - date < ms - 1) early.push(ms)
    }
    return [early, Math.abs(performance.timeOrigin + performance.now() - Date.now()) < 500]
  expect: { output: [[], true] }

listeners:
  script: |
    const target = new EventTarget(), seen = [], stop = new AbortController()
    const twice = (event) => seen.push(event.detail)
    target.addEventListener("a", twice)
    target.addEventListener("a", twice)
    target.addEventListener("a", () => seen.push("once"), { once: true })
    target.addEventListener("a", () => seen.push("until"), { signal: stop.signal })
    target.addEventListener("a", { handleEvent: (event) => event.preventDefault() })
    seen.push(target.dispatchEvent(new CustomEvent("a", { detail: 1, cancelable: true })))
    stop.abort()
    seen.push(target.dispatchEvent(new CustomEvent("a", { detail: 2 })))
    target.removeEventListener("a", twice)
    target.addEventListener("a", (event) => event.stopImmediatePropagation())
    target.addEventListener("a", twice)
    target.dispatchEvent(new Event("a"))
    return seen
  expect: { output: [1, once, until, false, 2, true] }

signals:
  script: |
    const controller = new AbortController(), { signal } = controller, seen = []
    const any = AbortSignal.any([AbortSignal.any([signal]), AbortSignal.timeout(3600e3)])
    any.onabort = (event) => seen.push(["any", event.type, event.target === any])
    signal.addEventListener("abort", () => seen.push(["own", any.aborted]))
    signal.throwIfAborted()
    controller.abort()
    controller.abort("again")
    try { any.throwIfAborted() } catch (error) {
      seen.push([error.name, error.message, error.code, error instanceof DOMException])
    }
    const late = AbortSignal.timeout(1)
    await new Promise((resolve) => setTimeout(resolve, 20))
    return [...seen, late.reason.name, AbortSignal.any([AbortSignal.abort(7)]).reason, `${signal}`]
  expect:
    output:
      - [own, true]
      - [any, abort, true]
      - [AbortError, This operation was aborted, 20, true]
      - TimeoutError
      - 7
      - "[object AbortSignal]"

timers-as-promises:
  script: |
    const { setTimeout: sleep, setImmediate, setInterval, scheduler } = require("node:timers/promises")
    const seen = [await sleep(1, "slept"), await setImmediate("at once"), await scheduler.wait(1) ?? 0]
    for await (const tick of setInterval(2, "tick")) if (seen.push(tick) === 5) break
    const failure = (error) => seen.push([error.name, error.code, error.cause.name])
    await sleep(3600e3, 0, { signal: AbortSignal.timeout(1) }).catch(failure)
    await setInterval(3600e3, 0, { signal: AbortSignal.abort() }).next().catch(failure)
    sleep(3600e3, 0, { ref: false })
    return [...seen, require("timers").setTimeout === setTimeout]
  expect:
    output:
      [slept, at once, 0, tick, tick, [AbortError, ABORT_ERR, TimeoutError], [AbortError, ABORT_ERR, AbortError], true]

an-error-in-a-timer-fails-the-job:
  script: |
    setInterval(() => {}, 1000)
    setTimeout(() => { throw new Error("late") })
    return 1
  expect: { ends: error, says: late at line 2 }

an-unhandled-rejection-fails-a-waiting-job:
  script: |
    setTimeout(async () => { throw new Error("late") })
    await new Promise((resolve) => setTimeout(resolve, 3600e3))
  expect: { ends: error, says: late at line 1 }

an-error-in-a-listener-fails-the-job:
  script: |
    const controller = new AbortController()
    controller.signal.onabort = () => { throw new Error("heard") }
    try { controller.abort() } catch {}
  expect: { ends: error, says: heard at line 2 }

an-unreferenced-timer-is-not-waited-for:
  script: await new Promise((resolve) => setTimeout(resolve, 3600e3).unref())
  expect: { ends: error, says: never settles }

a-timer-needs-a-function:
  script: await setTimeout(100)
  expect: { ends: error, says: "new Promise((resolve) => setTimeout(resolve, 100))" }

an-interval-runs-until-the-time-limit:
  script: setInterval(() => {}, 20); return 1
  timeout: 300ms
  expect: { ends: timeout }

a-sleep-ends-at-the-time-limit:
  script: time.sleep("1h")
  timeout: 300ms
  expect: { ends: timeout }

waiting-costs-no-fuel:
  script: |
    const start = Date.now()
    time.sleep(0), time.sleep(0.1), time.sleep("100ms")
    await new Promise((resolve) => setTimeout(resolve, 100))
    return Date.now() - start >= 299
  fuel: 1000000
  expect: { output: true }

an-expression-has-no-event-loop:
  machine: |
    flow: f
    stages: { a: { job: { script: ./a.js } } }
    output: ${["setTimeout", "queueMicrotask", "performance", "AbortController"].map((n) => isNaN.constructor("return typeof " + n)())}
  files: { a.js: "" }
  expect: { output: [undefined, undefined, undefined, undefined] }
