declare namespace Corbie {
  type HeaderValue = string | number | boolean | Secret
  type BlobPart = string | ArrayBuffer | ArrayBufferView | Blob

  interface Body {
    readonly body: ReadableStream<Uint8Array> | null
    readonly bodyUsed: boolean
    readonly headers: Headers
    arrayBuffer(): Promise<ArrayBuffer>
    blob(): Promise<globalThis.Blob>
    bytes(): Promise<Uint8Array>
    formData(): Promise<FormData>
    json(): Promise<any>
    text(): Promise<string>
  }

  interface Fields<Value> {
    delete(name: string): void
    get(name: string): Value | null
    has(name: string): boolean
    forEach(visit: (value: Value, name: string) => void): void
    keys(): IterableIterator<string>
    values(): IterableIterator<Value>
    entries(): IterableIterator<[string, Value]>
    [Symbol.iterator](): IterableIterator<[string, Value]>
  }

  interface Strategy<T> {
    highWaterMark?: number
    size?(chunk: T): number
  }

  interface PipeOptions {
    preventAbort?: boolean
    preventCancel?: boolean
    preventClose?: boolean
    signal?: AbortSignal
  }
}

type HeadersInit = Headers | Record<string, Corbie.HeaderValue> | Iterable<Corbie.HeaderValue[]>
type BodyInit = Corbie.BlobPart | Corbie.Secret | FormData | URLSearchParams | AsyncIterable<unknown>
type RequestInfo = string | Request

interface RequestInit {
  method?: string
  headers?: HeadersInit
  body?: BodyInit | null
  signal?: AbortSignal | null
  /** "follow", "manual" or "error" */
  redirect?: string
  cache?: string
  credentials?: string
  duplex?: string
  keepalive?: boolean
  mode?: string
  priority?: string
  referrerPolicy?: string
}

interface ResponseInit {
  status?: number
  statusText?: string
  headers?: HeadersInit
}

/** Makes an HTTP request, which needs `net:host`. Requests overlap. See the manual's page `fetch`. */
declare function fetch(url: RequestInfo | URL | Corbie.Secret, options?: RequestInit): Promise<Response>

interface Headers extends Corbie.Fields<string> {}
declare class Headers {
  constructor(headers?: HeadersInit)
  append(name: string, value: Corbie.HeaderValue): void
  set(name: string, value: Corbie.HeaderValue): void
  getSetCookie(): string[]
}

interface Request extends Corbie.Body, Readonly<Required<Omit<RequestInit, "body" | "headers">>> {}
declare class Request {
  constructor(url: RequestInfo | URL | Corbie.Secret, options?: RequestInit)
  readonly url: string
  clone(): Request
}

interface Response extends Corbie.Body {}
declare class Response {
  constructor(body?: BodyInit | null, options?: ResponseInit)
  static error(): Response
  static json(data: unknown, options?: ResponseInit): Response
  static redirect(url: string | URL, status?: number): Response
  readonly ok: boolean
  readonly redirected: boolean
  readonly status: number
  readonly statusText: string
  readonly type: string
  readonly url: string
  clone(): Response
}

interface FormData extends Corbie.Fields<string | File> {}
declare class FormData {
  append(name: string, value: Corbie.HeaderValue | Corbie.Blob, fileName?: string): void
  set(name: string, value: Corbie.HeaderValue | Corbie.Blob, fileName?: string): void
  getAll(name: string): (string | File)[]
}

/** In a result or a plugin's argument, it becomes one of Corbie's own blobs. */
declare class Blob {
  constructor(parts?: Iterable<Corbie.BlobPart>, options?: { type?: string; endings?: string })
  readonly size: number
  readonly type: string
  arrayBuffer(): Promise<ArrayBuffer>
  bytes(): Promise<Uint8Array>
  slice(start?: number, end?: number, type?: string): Blob
  stream(): ReadableStream<Uint8Array>
  text(): Promise<string>
}

declare class File extends Blob {
  constructor(
    parts: Iterable<Corbie.BlobPart>,
    name: string,
    options?: { type?: string; endings?: string; lastModified?: number },
  )
  readonly name: string
  readonly lastModified: number
}

interface ReadableStreamDefaultController<T = any> {
  readonly desiredSize: number | null
  enqueue(chunk: T): void
  close(): void
  error(reason?: unknown): void
}

declare class ReadableStreamDefaultReader<T = any> {
  constructor(stream: ReadableStream<T>)
  readonly closed: Promise<void>
  read(): Promise<{ done: boolean; value: T }>
  cancel(reason?: unknown): Promise<void>
  releaseLock(): void
}

declare class ReadableStream<T = any> {
  constructor(
    source?: {
      start?(controller: ReadableStreamDefaultController<T>): unknown
      pull?(controller: ReadableStreamDefaultController<T>): unknown
      cancel?(reason: any): unknown
    },
    strategy?: Corbie.Strategy<T>,
  )
  static from<T>(items: Iterable<T> | AsyncIterable<T>): ReadableStream<T>
  readonly locked: boolean
  cancel(reason?: unknown): Promise<void>
  getReader(): ReadableStreamDefaultReader<T>
  pipeThrough<Out>(through: TransformStream<T, Out>, options?: Corbie.PipeOptions): ReadableStream<Out>
  pipeTo(destination: WritableStream<T>, options?: Corbie.PipeOptions): Promise<void>
  tee(): [ReadableStream<T>, ReadableStream<T>]
  values(options?: { preventCancel?: boolean }): AsyncIterableIterator<T>
  [Symbol.asyncIterator](): AsyncIterableIterator<T>
}

declare class WritableStream<T = any> {
  constructor(
    sink?: {
      start?(controller: { error(reason?: unknown): void }): unknown
      write?(chunk: T, controller: { error(reason?: unknown): void }): unknown
      close?(): unknown
      abort?(reason: any): unknown
    },
    strategy?: Corbie.Strategy<T>,
  )
  readonly locked: boolean
  abort(reason?: unknown): Promise<void>
  close(): Promise<void>
  getWriter(): {
    readonly closed: Promise<void>
    readonly desiredSize: number | null
    readonly ready: Promise<void>
    write(chunk: T): Promise<void>
    close(): Promise<void>
    abort(reason?: unknown): Promise<void>
    releaseLock(): void
  }
}

interface TransformStreamDefaultController<T = any>
  extends Omit<ReadableStreamDefaultController<T>, "close"> {
  terminate(): void
}

declare class TransformStream<In = any, Out = any> {
  constructor(
    transformer?: {
      start?(controller: TransformStreamDefaultController<Out>): unknown
      transform?(chunk: In, controller: TransformStreamDefaultController<Out>): unknown
      flush?(controller: TransformStreamDefaultController<Out>): unknown
      cancel?(reason: any): unknown
    },
    writableStrategy?: Corbie.Strategy<In>,
    readableStrategy?: Corbie.Strategy<Out>,
  )
  readonly readable: ReadableStream<Out>
  readonly writable: WritableStream<In>
}

declare class TextDecoderStream extends TransformStream<Uint8Array, string> {
  constructor(encoding?: string, options?: { fatal?: boolean; ignoreBOM?: boolean })
  readonly encoding: string
}

declare class TextEncoderStream extends TransformStream<string, Uint8Array> {
  constructor()
  readonly encoding: string
}
