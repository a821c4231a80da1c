// Web streams, as far as a response's body needs them. Readers and writers are the default kind.
const { Promise, TextDecoder, TextEncoder, TypeError } = globalThis

const ignore = () => {}

// A promise with its `resolve` and `reject`. Nobody has to handle its rejection.
function deferred() {
  const parts = Promise.withResolvers()
  parts.promise.catch(ignore)
  return parts
}

// The state behind a ReadableStream. `source` has the optional `start`, `pull` and `cancel`.
class Queue {
  #source
  #sizeOf
  #room
  #chunks = new Map() // By their number, so that taking the first costs the same at any length.
  #taken = 0
  #reads = []
  #isBusy = true
  #pullsAgain = false
  #isClosing = false
  state = "readable"
  error
  closed = deferred()
  isLocked = false
  isDisturbed = false

  constructor(source, { highWaterMark = 1, size = () => 1 }) {
    const queue = this
    this.#source = source
    this.#sizeOf = size
    this.#room = highWaterMark
    this.controller = {
      get desiredSize() {
        return queue.state === "readable" ? queue.#room : queue.state === "closed" ? 0 : null
      },
      enqueue: (chunk) => this.#enqueue(chunk),
      close: () => this.#close(),
      error: (error) => this.#end("errored", error),
    }
    this.#after(source.start?.(this.controller), true)
  }

  #checkOpen() {
    if (this.#isClosing || this.state !== "readable") throw new TypeError("the stream is closed")
  }

  #enqueue(chunk) {
    this.#checkOpen()
    if (this.#reads.length) this.#reads.shift().resolve({ value: chunk, done: false })
    else {
      const size = this.#sizeOf(chunk)
      this.#chunks.set(this.#taken + this.#chunks.size, [chunk, size])
      this.#room -= size
    }
    this.#pull()
  }

  #close() {
    this.#checkOpen()
    this.#isClosing = true
    if (!this.#chunks.size) this.#end("closed")
  }

  #end(state, error) {
    if (this.state !== "readable") return
    this.state = state
    this.error = error
    this.#chunks.clear()
    for (const read of this.#reads.splice(0)) read.resolve(this.read())
    if (state === "closed") this.closed.resolve()
    else this.closed.reject(error)
  }

  #after(work, pullsAgain) {
    this.#isBusy = true
    this.#pullsAgain ||= pullsAgain
    Promise.resolve(work).then(() => {
      this.#isBusy = false
      if (this.#pullsAgain) this.#pull()
    }, this.controller.error)
  }

  #pull() {
    const isWanted = this.#reads.length || this.#room > 0
    if (this.state !== "readable" || this.#isClosing || !isWanted) return
    this.#pullsAgain = this.#isBusy
    if (this.#isBusy) return
    this.#isBusy = true
    this.#after((async () => this.#source.pull?.(this.controller))(), false)
  }

  read() {
    this.isDisturbed = true
    if (this.state === "errored") return Promise.reject(this.error)
    if (this.state === "closed") return Promise.resolve({ value: undefined, done: true })
    const read = Promise.withResolvers()
    if (this.#chunks.size) {
      const [value, size] = this.#chunks.get(this.#taken)
      this.#chunks.delete(this.#taken++)
      this.#room += size
      read.resolve({ value, done: false })
      if (this.#isClosing && !this.#chunks.size) this.#end("closed")
    } else this.#reads.push(read)
    this.#pull()
    return read.promise
  }

  async cancel(reason) {
    this.isDisturbed = true
    if (this.state === "errored") throw this.error
    if (this.state === "closed") return
    this.#end("closed")
    await this.#source.cancel?.(reason)
  }

  unlock() {
    this.isLocked = false
    for (const read of this.#reads.splice(0)) read.reject(released())
  }
}

const released = () => new TypeError("the stream's lock was released")

function checkUnlocked(isLocked) {
  if (isLocked) throw new TypeError("the stream is locked; call releaseLock() first")
}

let queueOf

class ReadableStreamDefaultReader {
  #queue

  constructor(stream) {
    checkUnlocked(stream.locked)
    this.#queue = queueOf(stream)
    this.#queue.isLocked = true
  }

  get closed() { return this.#queue?.closed.promise ?? Promise.reject(released()) }
  read() { return this.#queue?.read() ?? Promise.reject(released()) }
  cancel(reason) { return this.#queue?.cancel(reason) ?? Promise.reject(released()) }

  releaseLock() {
    this.#queue?.unlock()
    this.#queue = undefined
  }
}

class ReadableStream {
  #queue
  static { queueOf = (stream) => stream.#queue }

  constructor(source = {}, strategy = {}) {
    if (source.type !== undefined) {
      throw new TypeError("a stream's type is not supported; leave it out, and enqueue Uint8Arrays")
    }
    this.#queue = new Queue(source, strategy)
  }

  static from(iterable) {
    const iterator = (iterable[Symbol.asyncIterator] ?? iterable[Symbol.iterator]).call(iterable)
    async function pull(controller) {
      const { value, done } = await iterator.next()
      if (done) controller.close()
      else controller.enqueue(await value)
    }
    const cancel = (reason) => iterator.return?.(reason)
    return new ReadableStream({ pull, cancel }, { highWaterMark: 0 })
  }

  get locked() { return this.#queue.isLocked }

  async cancel(reason) {
    checkUnlocked(this.locked)
    await this.#queue.cancel(reason)
  }

  getReader(options) {
    if (options?.mode !== undefined) {
      throw new TypeError("a reader's mode is not supported; use getReader()")
    }
    return new ReadableStreamDefaultReader(this)
  }

  values(options) {
    const reader = this.getReader()
    let isOver = false
    function finish() {
      isOver = true
      reader.releaseLock()
    }
    return {
      async next() {
        let result
        try {
          return (result = isOver ? { value: undefined, done: true } : await reader.read())
        } finally {
          if (!result || result.done) finish()
        }
      },
      async return(value) {
        const cancelling = isOver || options?.preventCancel || reader.cancel(value)
        finish()
        await cancelling
        return { value, done: true }
      },
      [Symbol.asyncIterator]() { return this },
    }
  }

  [Symbol.asyncIterator](options) { return this.values(options) }

  tee() {
    const reader = this.getReader()
    const open = new Set()
    async function pull() {
      const { value, done } = await reader.read()
      for (const controller of open) done ? controller.close() : controller.enqueue(value)
      if (done) open.clear()
    }
    function branch() {
      let own
      const start = (controller) => void open.add((own = controller))
      const cancel = (reason) => (open.delete(own) && !open.size ? reader.cancel(reason) : undefined)
      return new ReadableStream({ start, pull, cancel }, { highWaterMark: 0 })
    }
    return [branch(), branch()]
  }

  pipeThrough({ readable, writable }, options) {
    checkUnlocked(this.locked || writable.locked)
    this.pipeTo(writable, options).catch(ignore)
    return readable
  }

  async pipeTo(destination, { preventAbort, preventCancel, preventClose, signal } = {}) {
    checkUnlocked(this.locked || destination.locked)
    if (signal !== undefined) corbie.events.checkSignal(signal, "pipeTo")
    const reader = this.getReader()
    const writer = destination.getWriter()
    const forget = signal && corbie.events.onAbort(signal, () => this.#queue.unlock())
    try {
      for (;;) {
        signal?.throwIfAborted()
        const { value, done } = await reader.read()
        if (done) break
        await writer.write(value)
      }
      if (!preventClose) await writer.close()
    } catch (thrown) {
      const error = signal?.aborted ? signal.reason : thrown
      if (!preventAbort) await writer.abort(error).catch(ignore)
      if (!preventCancel) await reader.cancel(error).catch(ignore)
      throw error
    } finally {
      forget?.()
      reader.releaseLock()
      writer.releaseLock()
    }
  }
}

class WritableStream {
  #sink
  #controller = { error: (error) => this.#fail(error) }
  #last // Settles when the sink has done all that it was asked to.
  #closed = deferred()
  #failure
  #room
  #sizeOf
  #isClosing = false
  #isLocked = false

  constructor(sink = {}, { highWaterMark = 1, size = () => 1 } = {}) {
    this.#sink = sink
    this.#room = highWaterMark
    this.#sizeOf = size
    this.#last = Promise.resolve(sink.start?.(this.#controller)).catch(this.#controller.error)
  }

  #fail(error) {
    this.#failure ??= { error }
    this.#closed.reject(error)
  }

  #inTurn(step) {
    if (this.#isClosing) return Promise.reject(new TypeError("the stream is closed"))
    const done = this.#last.then(() => {
      if (this.#failure) throw this.#failure.error
      return step()
    })
    this.#last = done.catch(this.#controller.error)
    return done.then(ignore)
  }

  #write(chunk) {
    const size = this.#sizeOf(chunk)
    this.#room -= size
    const written = this.#inTurn(() => this.#sink.write?.(chunk, this.#controller))
    return written.finally(() => (this.#room += size))
  }

  #close() {
    const closing = this.#inTurn(() => this.#sink.close?.())
    this.#isClosing = true
    return closing.then(this.#closed.resolve)
  }

  async #abort(reason) {
    if (this.#failure || this.#isClosing) return
    this.#fail(reason)
    await this.#last
    await this.#sink.abort?.(reason)
  }

  get locked() { return this.#isLocked }
  async abort(reason) { return checkUnlocked(this.#isLocked) ?? this.#abort(reason) }
  async close() { return checkUnlocked(this.#isLocked) ?? this.#close() }

  getWriter() {
    checkUnlocked(this.#isLocked)
    this.#isLocked = true
    let stream = this
    return {
      closed: this.#closed.promise,
      get ready() { return stream ? stream.#last.then(ignore) : Promise.reject(released()) },
      get desiredSize() { return stream.#failure ? null : stream.#room },
      write: (chunk) => stream?.#write(chunk) ?? Promise.reject(released()),
      close: () => stream?.#close() ?? Promise.reject(released()),
      abort: (reason) => stream?.#abort(reason) ?? Promise.reject(released()),
      releaseLock() {
        if (stream) stream.#isLocked = false
        stream = undefined
      },
    }
  }
}

class TransformStream {
  #readable
  #writable

  constructor(transformer = {}, writableStrategy = {}, { highWaterMark = 0, size } = {}) {
    let input
    let demand = deferred() // Resolved while the readable side wants a chunk.
    function stop(error) {
      input.error(error)
      demand.resolve()
    }
    const source = {
      pull: () => demand.resolve(),
      cancel: (reason) => stop(reason) ?? transformer.cancel?.(reason),
    }
    this.#readable = new ReadableStream(source, { highWaterMark, size })
    const queue = queueOf(this.#readable)
    const output = queue.controller
    const controller = {
      get desiredSize() { return output.desiredSize },
      enqueue(chunk) {
        demand = deferred()
        output.enqueue(chunk)
      },
      error: (error) => output.error(error) ?? stop(error),
      terminate: () => output.close() ?? stop(new TypeError("the stream was terminated")),
    }
    async function guarded(step) {
      try {
        await step()
      } catch (error) {
        output.error(error)
        throw error
      }
    }
    const sink = {
      start(own) {
        input = own
        return guarded(() => transformer.start?.(controller))
      },
      write: (chunk) => guarded(async () => {
        await demand.promise
        if (transformer.transform) await transformer.transform(chunk, controller)
        else controller.enqueue(chunk)
      }),
      close: () => guarded(async () => {
        await transformer.flush?.(controller)
        if (queue.state === "readable") output.close()
      }),
      abort: (reason) => output.error(reason) ?? transformer.cancel?.(reason),
    }
    this.#writable = new WritableStream(sink, writableStrategy)
  }

  get readable() { return this.#readable }
  get writable() { return this.#writable }
}

class TextDecoderStream extends TransformStream {
  #decoder

  constructor(label, options) {
    const decoder = new TextDecoder(label, options)
    const pass = (text, controller) => text && controller.enqueue(text)
    super({
      transform: (bytes, controller) => pass(decoder.decode(bytes, { stream: true }), controller),
      flush: (controller) => pass(decoder.decode(), controller),
    })
    this.#decoder = decoder
  }

  get encoding() { return this.#decoder.encoding }
  get fatal() { return this.#decoder.fatal }
  get ignoreBOM() { return this.#decoder.ignoreBOM }
}

class TextEncoderStream extends TransformStream {
  constructor() {
    let half = "" // The first surrogate of a pair that a chunk has cut.
    const pass = (text, controller) => text && controller.enqueue(new TextEncoder().encode(text))
    super({
      transform(chunk, controller) {
        const text = `${half}${chunk}`
        half = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : ""
        pass(text.slice(0, text.length - half.length), controller)
      },
      flush: (controller) => pass(half, controller),
    })
  }

  get encoding() { return "utf-8" }
}

// Makes classes globals of scripts, each with its name as its tag.
corbie.addScriptClasses = (classes) => {
  for (const [value, { prototype }] of Object.entries(classes)) {
    Object.defineProperty(prototype, Symbol.toStringTag, { value, configurable: true })
  }
  corbie.addScriptGlobals(classes)
}

corbie.addScriptClasses({
  ReadableStream, ReadableStreamDefaultReader, TextDecoderStream, TextEncoderStream,
  TransformStream, WritableStream,
})
corbie.streams = { ReadableStream, isDisturbed: (stream) => queueOf(stream).isDisturbed }
