// The parts of Node's API that a script has.

declare namespace Corbie.Node {
  type Encoding =
    | "utf8" | "utf-8" | "utf16le" | "utf-16le" | "ucs2" | "ucs-2" | "latin1" | "binary" | "ascii"
    | "base64" | "base64url" | "hex"
  /** An encoding that was kept in a variable is only known to be text, and passes. */
  type EncodingName = Encoding | (string & {})
  type Binary = ArrayBufferLike | ArrayBufferView
  type Key = string | Binary | Secret
  type Order = "LE" | "BE"
  type Integer = "Int" | "UInt" | "Uint"
  type Sized = `${Integer}8` | `${`${Integer}${16 | 32}` | "Float" | "Double"}${Order}`

  type Numbers =
    & Record<`read${Sized}`, (offset?: number) => number>
    & Record<`write${Sized}`, (value: number, offset?: number) => number>
    & Record<`read${Integer}${Order}`, (offset: number, size: number) => number>
    & Record<`write${Integer}${Order}`, (value: number, offset: number, size: number) => number>
    & Record<`readBig${Integer}64${Order}`, (offset?: number) => bigint>
    & Record<`writeBig${Integer}64${Order}`, (value: bigint, offset?: number) => number>

  interface Updatable {
    update(data: string | Binary | Blob, encoding?: EncodingName): this
  }

  interface Hmac extends Updatable {
    digest(): Buffer
    digest(encoding: EncodingName): string
  }

  interface Hash extends Hmac {
    copy(): Hash
  }

  interface Signature extends Updatable {
    end(data?: string | Binary): this
    write(data: string | Binary): boolean
    sign(key: Key): Buffer
    sign(key: Key, encoding: EncodingName): string
    verify(key: Key, signature: string | Binary, encoding?: EncodingName): boolean
  }

  type Algorithm = string | { name: string }
  type HmacAlgorithm = { name: string; hash: Algorithm; length?: number }

  /** Digests and HMAC. */
  interface Subtle {
    digest(algorithm: Algorithm, data: Binary | Blob): Promise<ArrayBuffer>
    importKey(format: "raw" | "jwk", key: object, algorithm: HmacAlgorithm, extractable: boolean, usages: string[]): Promise<CryptoKey>
    generateKey(algorithm: HmacAlgorithm, extractable: boolean, usages: string[]): Promise<CryptoKey>
    exportKey(format: "raw", key: CryptoKey): Promise<ArrayBuffer>
    exportKey(format: "jwk", key: CryptoKey): Promise<Record<string, any>>
    sign(algorithm: Algorithm, key: CryptoKey, data: Binary | Blob): Promise<ArrayBuffer>
    verify(algorithm: Algorithm, key: CryptoKey, signature: Binary, data: Binary | Blob): Promise<boolean>
  }

  interface WebCrypto {
    readonly subtle: Subtle
    getRandomValues<T extends ArrayBufferView>(array: T): T
    randomUUID(): string
  }

  interface Crypto extends WebCrypto {
    readonly webcrypto: WebCrypto
    createHash(algorithm: string): Hash
    createHmac(algorithm: string, key: Key, options?: { encoding?: EncodingName }): Hmac
    createSign(algorithm: string): Signature
    createVerify(algorithm: string): Signature
    getHashes(): string[]
    hash(algorithm: string, data: string | Binary, encoding: "buffer"): Buffer
    hash(algorithm: string, data: string | Binary, encoding?: EncodingName): string
    sign(algorithm: string | null, data: string | Binary, key: Key): Buffer
    verify(algorithm: string | null, data: string | Binary, key: Key, signature: Binary): boolean
    randomBytes(size: number): Buffer
    randomBytes(size: number, callback: (error: Error | null, bytes: Buffer) => void): void
    randomFill<T extends Binary>(target: T, callback: (error: Error | null, target: T) => void): void
    randomFillSync<T extends Binary>(target: T, offset?: number, size?: number): T
    randomInt(max: number): number
    randomInt(min: number, max: number): number
    timingSafeEqual(a: Binary, b: Binary): boolean
  }

  type EventName = string | symbol
  type Listener = (...args: any[]) => unknown

  interface PathParts {
    root: string
    dir: string
    base: string
    ext: string
    name: string
  }

  interface Path {
    readonly sep: "/"
    readonly delimiter: ":"
    readonly posix: Path
    basename(path: string, suffix?: string): string
    dirname(path: string): string
    extname(path: string): string
    format(parts: Partial<PathParts>): string
    isAbsolute(path: string): boolean
    join(...paths: string[]): string
    normalize(path: string): string
    parse(path: string): PathParts
    relative(from: string, to: string): string
    /** One of the paths must be absolute. */
    resolve(...paths: string[]): string
  }
}

declare namespace Corbie {
  interface Require {
    (name: "node:buffer" | "buffer"): typeof import("node:buffer")
    (name: "node:crypto"): typeof crypto
    (name: "node:events" | "events"): typeof import("node:events")
    (name: "node:path" | "path"): Node.Path
    (name: "node:util" | "util"): typeof import("node:util")
    (name: "node:url" | "url"): typeof import("node:url")
    (name: "node:perf_hooks" | "perf_hooks"): typeof import("node:perf_hooks")
  }
}

type BufferEncoding = Corbie.Node.Encoding

interface Buffer extends Uint8Array, Corbie.Node.Numbers {
  toString(encoding?: Corbie.Node.EncodingName, start?: number, end?: number): string
  toJSON(): { type: "Buffer"; data: number[] }
  write(text: string, encoding?: Corbie.Node.EncodingName): number
  write(text: string, offset: number, encoding?: Corbie.Node.EncodingName): number
  write(text: string, offset: number, length: number, encoding?: Corbie.Node.EncodingName): number
  fill(value: string | number | Uint8Array, offset?: number | string, end?: number | string, encoding?: string): this
  copy(target: Uint8Array, targetStart?: number, start?: number, end?: number): number
  equals(other: Uint8Array): boolean
  compare(target: Uint8Array, targetStart?: number, targetEnd?: number, start?: number, end?: number): number
  indexOf(value: string | number | Uint8Array, offset?: number | string, encoding?: string): number
  lastIndexOf(value: string | number | Uint8Array, offset?: number | string, encoding?: string): number
  includes(value: string | number | Uint8Array, offset?: number | string, encoding?: string): boolean
  slice(start?: number, end?: number): Buffer & ReturnType<Uint8Array["slice"]>
  subarray(start?: number, end?: number): Buffer
  swap16(): this
  swap32(): this
  swap64(): this
}

declare const Buffer: {
  new (size: number): Buffer
  from(text: string, encoding?: Corbie.Node.EncodingName): Buffer
  from(memory: ArrayBufferLike, offset?: number, length?: number): Buffer
  from(bytes: string | ArrayBufferLike | ArrayLike<number> | { type: "Buffer"; data: number[] }): Buffer
  of(...bytes: number[]): Buffer
  alloc(size: number, fill?: string | number | Uint8Array, encoding?: Corbie.Node.EncodingName): Buffer
  allocUnsafe(size: number): Buffer
  byteLength(value: string | Corbie.Node.Binary, encoding?: Corbie.Node.EncodingName): number
  compare(a: Uint8Array, b: Uint8Array): number
  concat(list: readonly Uint8Array[], length?: number): Buffer
  copyBytesFrom(view: ArrayBufferView, offset?: number, length?: number): Buffer
  isBuffer(value: unknown): value is Buffer
  isEncoding(name: string): name is BufferEncoding
}

declare class CryptoKey {
  private constructor()
  readonly type: "secret"
  readonly extractable: boolean
  readonly usages: string[]
  readonly algorithm: { name: "HMAC"; hash: { name: string }; length?: number }
}

declare namespace Corbie.Node {
  type GlobalBuffer = Buffer
  type BufferClass = typeof Buffer
}

declare module "node:buffer" {
  export type Buffer = Corbie.Node.GlobalBuffer
  export const Buffer: Corbie.Node.BufferClass
  export const atob: typeof globalThis.atob
  export const btoa: typeof globalThis.btoa
  export const constants: { MAX_LENGTH: number; MAX_STRING_LENGTH: number }
  export function isAscii(bytes: Corbie.Node.Binary): boolean
  export function isUtf8(bytes: Corbie.Node.Binary): boolean
}

declare module "node:crypto" {
  const plugin: typeof crypto
  export = plugin
}

declare module "node:events" {
  type Name = Corbie.Node.EventName
  type Listener = Corbie.Node.Listener

  class EventEmitter<Events = unknown> {
    on(name: Name, listener: Listener): this
    once(name: Name, listener: Listener): this
    off(name: Name, listener: Listener): this
    addListener(name: Name, listener: Listener): this
    prependListener(name: Name, listener: Listener): this
    prependOnceListener(name: Name, listener: Listener): this
    removeListener(name: Name, listener: Listener): this
    removeAllListeners(name?: Name): this
    emit(name: Name, ...args: any[]): boolean
    eventNames(): Name[]
    listeners(name: Name): Listener[]
    rawListeners(name: Name): Listener[]
    listenerCount(name: Name, listener?: Listener): number
    getMaxListeners(): number
    setMaxListeners(count: number): this
  }

  namespace EventEmitter {
    export { EventEmitter }
    export function once(source: object, name: Name, options?: { signal?: AbortSignal }): Promise<any[]>
    export function on(source: object, name: Name, options?: { signal?: AbortSignal }): AsyncGenerator<any[]>
  }

  export = EventEmitter
}

declare module "node:path" {
  const path: Corbie.Node.Path
  export = path
}

declare namespace Corbie.Node {
  type UrlClass = typeof URL
  type SearchParamsClass = typeof URLSearchParams
}

declare module "node:util" {
  const util: {
    promisify: { (original: Function): (...args: any[]) => Promise<any>; readonly custom: symbol }
    inherits(child: Function, parent: Function): void
    TextDecoder: typeof TextDecoder
    TextEncoder: typeof TextEncoder
  }
  export = util
}

declare module "node:url" {
  export const URL: Corbie.Node.UrlClass
  export type URL = InstanceType<Corbie.Node.UrlClass>
  export const URLSearchParams: Corbie.Node.SearchParamsClass
  export type URLSearchParams = InstanceType<Corbie.Node.SearchParamsClass>
}

declare module "node:perf_hooks" {
  const hooks: { performance: typeof performance }
  export = hooks
}

declare module "util" {
  import module = require("node:util")
  export = module
}

declare module "url" {
  import module = require("node:url")
  export = module
}

declare module "perf_hooks" {
  import module = require("node:perf_hooks")
  export = module
}

declare module "buffer" {
  import module = require("node:buffer")
  export = module
}

declare module "events" {
  import module = require("node:events")
  export = module
}

declare module "path" {
  import module = require("node:path")
  export = module
}
