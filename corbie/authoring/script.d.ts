// What a Corbie script can use. `corbie init` writes this file, and writes over any change to it.

declare namespace Corbie {
  /** Contents of any size, which stay outside the script's memory. See `blobs`. */
  interface Blob {
    readonly type: string
    /** in bytes */
    readonly size: number
  }

  const isSecret: unique symbol

  /** A handle to a secret. A script passes it on, and cannot read it. */
  interface Secret {
    readonly [isSecret]: true
  }

  /** Text, bytes, a blob, or other data, which is written as JSON. */
  type Contents = string | number | boolean | bigint | object | null

  /** One of some words. A word that was kept in a variable is only known to be text, and passes. */
  type OneOf<Given, Words> = string extends Given ? Given : Given extends Words ? Given : Words

  /** The result that the option `as` asks for. */
  type Formed<As> = As extends "text"
    ? string
    : As extends "bytes"
      ? Uint8Array
      : As extends "blob"
        ? Blob
        : any

  interface Require {
    /** A plugin, by name. */
    <Name extends keyof Plugins>(name: Name): Plugins[Name]
    (name: "node:timers/promises" | "timers/promises"): typeof import("node:timers/promises")
    (name: "node:timers" | "timers"): typeof import("node:timers")
    /** The exports of one of the job's JavaScript files, or the data of a YAML or JSON file. */
    (path: string): any
  }
}

interface Error {
  /** Why a plugin's call failed, such as "not_found". */
  code?: any
}

declare module "*.yaml"
declare module "*.yml"

/** The job's input. */
declare const input: any

declare const job: {
  /** The job's name, with `@2` and so on added after a restart. */
  readonly name: string
  /** The number of this attempt, from 1. */
  readonly attempt: number
  /** The same in every attempt of this job, and different in every other job. */
  readonly request: string
  /** The run's ID. */
  readonly instance: string
}

/**
 * Hands the machine a value now, under an event's name. The script goes on.
 *
 * A job that runs again (after a crash, by `restart:` or by a retry) emits again. Without keys, a
 * rerun after a crash must emit the same values, or the job fails.
 */
declare function emit(
  name: string,
  value?: unknown,
  options?: {
    /** An emit whose key the job has already emitted is not a new one: the first value stands. */
    key?: string | number | bigint | null
  },
): void

/** Writes a line to the run's record. */
declare function log(...values: unknown[]): void

/** Writes to the run's record how far the script has come. */
declare function progress(done: number, total?: number): void

declare const require: Corbie.Require

interface ImportMeta {
  readonly url: string
  readonly filename: string
  readonly dirname: string
  /** Whether this file is the job's own script. */
  readonly main: boolean
  resolve(specifier: string): string
}

declare module "node:module" {
  export function createRequire(url: string | URL): Corbie.Require
}

declare const console: Record<
  | "assert" | "count" | "countReset" | "debug" | "dir" | "error" | "group" | "groupCollapsed" | "groupEnd"
  | "info" | "log" | "table" | "time" | "timeEnd" | "timeLog" | "trace" | "warn",
  typeof log
>

declare const performance: { now(): number; readonly timeOrigin: number }

declare function queueMicrotask(task: () => void): void
declare function setTimeout<A extends any[]>(task: (...args: A) => void, ms?: number, ...args: A): Corbie.Timeout
declare function setTimeout(task: (value: void) => void, ms?: number): Corbie.Timeout
declare function setInterval<A extends any[]>(task: (...args: A) => void, ms?: number, ...args: A): Corbie.Timeout
declare function setImmediate<A extends any[]>(task: (...args: A) => void, ...args: A): Corbie.Immediate
declare function setImmediate(task: (value: void) => void): Corbie.Immediate
declare function clearTimeout(timer?: Corbie.Timeout | number | string | null): void
declare function clearInterval(timer?: Corbie.Timeout | number | string | null): void
declare function clearImmediate(timer?: Corbie.Immediate | null): void

declare namespace Corbie {
  interface Immediate {
    ref(): this
    /** Lets the job end while this is pending. */
    unref(): this
    hasRef(): boolean
  }

  interface Timeout extends Immediate {
    /** Starts its delay again. */
    refresh(): this
    close(): this
    [Symbol.toPrimitive](): number
  }

  interface TimerOptions {
    signal?: AbortSignal
    ref?: boolean
  }

  interface EventOptions {
    bubbles?: boolean
    cancelable?: boolean
    composed?: boolean
  }

  type Listener = ((event: any) => void) | { handleEvent(event: any): void } | null
}

declare module "node:timers/promises" {
  export function setTimeout<T = void>(ms?: number, value?: T, options?: Corbie.TimerOptions): Promise<T>
  export function setImmediate<T = void>(value?: T, options?: Corbie.TimerOptions): Promise<T>
  export function setInterval<T = void>(ms?: number, value?: T, options?: Corbie.TimerOptions): AsyncGenerator<T>
  export const scheduler: {
    wait(ms: number, options?: Corbie.TimerOptions): Promise<void>
    yield(): Promise<void>
  }
}

declare module "node:timers" {
  export const setTimeout: typeof globalThis.setTimeout
  export const setInterval: typeof globalThis.setInterval
  export const setImmediate: typeof globalThis.setImmediate
  export const clearTimeout: typeof globalThis.clearTimeout
  export const clearInterval: typeof globalThis.clearInterval
  export const clearImmediate: typeof globalThis.clearImmediate
  export const promises: typeof import("node:timers/promises")
}

declare module "timers/promises" {
  export * from "node:timers/promises"
}

declare module "timers" {
  export * from "node:timers"
}

declare class DOMException extends Error {
  constructor(message?: string, name?: string)
  readonly code: number
}

declare class Event {
  constructor(type: string, options?: Corbie.EventOptions)
  readonly type: string
  readonly target: EventTarget | null
  readonly currentTarget: EventTarget | null
  readonly bubbles: boolean
  readonly cancelable: boolean
  readonly defaultPrevented: boolean
  readonly isTrusted: boolean
  readonly timeStamp: number
  preventDefault(): void
  stopPropagation(): void
  stopImmediatePropagation(): void
}

declare class CustomEvent<T = any> extends Event {
  constructor(type: string, options?: Corbie.EventOptions & { detail?: T })
  readonly detail: T
}

declare class EventTarget {
  addEventListener(
    type: string,
    listener: Corbie.Listener,
    options?: boolean | { capture?: boolean; once?: boolean; passive?: boolean; signal?: AbortSignal },
  ): void
  removeEventListener(type: string, listener: Corbie.Listener, options?: boolean | { capture?: boolean }): void
  dispatchEvent(event: Event): boolean
}

declare class AbortSignal extends EventTarget {
  private constructor()
  static abort(reason?: any): AbortSignal
  static any(signals: Iterable<AbortSignal>): AbortSignal
  static timeout(ms: number): AbortSignal
  readonly aborted: boolean
  readonly reason: any
  onabort: ((event: Event) => void) | null
  throwIfAborted(): void
}

declare class AbortController {
  readonly signal: AbortSignal
  abort(reason?: any): void
}

declare function atob(base64: string): string
declare function btoa(text: string): string
declare function structuredClone<T>(value: T): T

declare class TextEncoder {
  readonly encoding: string
  encode(text?: string): Uint8Array
  encodeInto(text: string, into: Uint8Array): { read: number; written: number }
}

declare class TextDecoder {
  constructor(encoding?: string, options?: { fatal?: boolean; ignoreBOM?: boolean })
  readonly encoding: string
  decode(bytes?: ArrayBuffer | ArrayBufferView, options?: { stream?: boolean }): string
}

declare class URL {
  constructor(url: string | URL, base?: string | URL)
  static canParse(url: string | URL, base?: string | URL): boolean
  static parse(url: string | URL, base?: string | URL): URL | null
  href: string
  protocol: string
  username: string
  password: string
  host: string
  hostname: string
  port: string
  pathname: string
  search: string
  hash: string
  readonly origin: string
  readonly searchParams: URLSearchParams
  toJSON(): string
}

declare class URLSearchParams {
  constructor(query?: string | Record<string, unknown> | Iterable<unknown[]>)
  readonly size: number
  append(name: string, value: unknown): void
  set(name: string, value: unknown): void
  delete(name: string, value?: string): void
  get(name: string): string | null
  getAll(name: string): string[]
  has(name: string, value?: string): boolean
  sort(): void
  forEach(visit: (value: string, name: string) => void): void
  keys(): IterableIterator<string>
  values(): IterableIterator<string>
  entries(): IterableIterator<[string, string]>
  [Symbol.iterator](): IterableIterator<[string, string]>
}
