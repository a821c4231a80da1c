# `runs`: a function body, and the value that it returns once erased.
# `becomes`: the JavaScript, apart from spaces and empty statements.
# `refused`: the line of the error, and a part of its cause.
runs:
  annotations:
    - |
      let a!: number; a = 1
      function f(this: void, b?: number, ...rest: number[]): asserts b { return }
      try { throw 2 } catch (e: unknown) { a += e as number }
      return [a, f.length, await (async <T,>(x: T): Promise<T> => x)(3)]
    - [3, 1, 3]
  type-arguments-are-not-comparisons:
    - |
      const f = <T>(x: T) => x, string = 5, g = f<string>
      const tag = <T>(s: any) => s[0]
      return [f<string>("a"), !f<string>(""), await f<string>("b"), f?.<1>(1), g("c"),
        tag<string>`d`, tag<{ a: 1 }[]>`e`, tag<Array<string>>`f`, new Map<string, 1>().size]
    - [a, true, b, 1, c, d, e, f, 0]
  comparisons-are-not-type-arguments:
    - |
      const a = 1, b = 4, c = 3, d = 4
      return [a < b, c > -d, a < b >> 1, a < b > [0], a < b, c > +d, a < b || c > (d), a < b >= c]
    - [true, true, true, true, true, false, true, false]
  casts:
    - |
      const o = <any>{ n: 1 }, make = () => <object>{ m: 2 }
      ;(o as any).n = <number><unknown>o.n + 1
      o.n!++
      return [o satisfies object as any, make(), -<number>-1, 2 * 3 as number + 1, 1 as 1 | 2]
    - [{ n: 3 }, { m: 2 }, 1, 7, 1]
  casts-to-long-names:
    - |
      const o = { C: 1 }
      return [o as A.B.C, o as A.B.C.D<1>[] | E, o as typeof a.b.c[number], o satisfies A.B.C]
        .concat(1 as A.B.C<A.B.C<1, A>, this>
        , 1 as A
        < 2 > false)
    - [{ C: 1 }, { C: 1 }, { C: 1 }, { C: 1 }, 1, true]
  statements-without-semicolons-stay-apart:
    - |
      const seen: number[] = []
      const a = seen as number[]
      (() => seen.push(1))()
      const b = seen as any // a comment
      [2].forEach((n) => seen.push(n))
      const c = seen
      type T = 1
      (() => seen.push(3))()
      if (seen) interface I {}
      else seen.push(0)
      if (!seen) seen as any; else seen.push(4)
      return [a === b, c]
    - [true, [1, 2, 3, 4]]
  line-breaks-in-types:
    - |
      const f = (a: number): {
        n: number
      } => ({ n: a })
      function g() { return <
        T>(x: T) => x }
      function h() { return <number>
        3 }
      const i = async <
        T>(x: T) => x
      return [f(1), g()(2), h(), await i(4)]
    - [{ n: 1 }, 2, 3, 4]
  syntax-that-the-grammar-lacks:
    - |
      interface Box<in out T, /* why */ out U> {
        (a: T): U
        // overloaded
        <V>(a: V): V
      }
      let a: import("x").B<1>[], b: ReturnType<typeof make<1>>, c: (any) => void
      type Pick<type> = 1 | (type extends 2 ? 3 : never) | (type extends 4 ? 5 : never)
      type Quoted = `\`${string}\``
      const pair = [1, 2];
      [pair[0]!, pair[1]!] = [pair[1]!, pair[0]!]
      return [pair, "<in out T>", `[a!] \` typeof a<`, /<in a/.source, ((number) => number)(1)]
    - [[2, 1], <in out T>, "[a!] ` typeof a<", <in a, 1]
  overloads:
    - |
      function f(a: 1): 1
      function f(a: 2): 2;
      function f(a: any) { return a }
      class A { constructor(); constructor(a?: 1) {} m(): 1; m(a?: 1) { return 1 } }
      return [f(2), new A().m()]
    - [2, 1]
  fields:
    - |
      class Base { a = 1; b = 2; c = 3 }
      abstract class A extends Base implements I, J<1> {
        a!: number
        declare b: number
        abstract override c: number
        abstract m(): void
        [key: string]: unknown
        d = 4
        private ["e"] = 5
        protected *items?<T>() {}
        get: any
        f() { return 6 }
        static readonly g?: number = 7
      }
      const a = new (A as any)()
      return [Object.keys(a), a.a === undefined, a.b, a.c, a.d, a.f(), A.g]
    - [[a, b, c, d, e, get], true, 2, 3, 4, 6, 7]
  parameter-properties:
    - |
      class A { z = 0; constructor(public a: number, readonly b = 2, c?: number) {this.z = this.a} }
      class B extends A {
        constructor(private readonly d: number) {
          const twice = d * 2
          super(twice) // first
          this.z += this.d
        }
      }
      class C implements I { constructor(protected e: 1) {} }
      return [Object.entries(new B(5)), new C(1).e]
    - [[[a, 10], [b, 2], [z, 15], [d, 5]], 1]
  enums:
    - |
      const prefix = "p", A = 100
      enum E { A, B = 4, C, D = A | B << 1, "e-f" = -1, G, }
      enum E { H = C + 10 }
      const enum S { X = "x", Y = `${prefix}y`, Z = X, S = "abc".length }
      function local() { enum E { A = 7 } return E.A }
      return [E.A, E.C, E.D, E[-1], E.G, E[15], { ...S }, local()]
    - [0, 5, 8, e-f, 0, H, { X: x, Y: py, Z: x, S: 3, "3": S }, 7]
  namespaces:
    - |
      namespace Types { export type A = 1 }
      namespace N {
        export let count = 0, unset: number
        export const { a, b: [c] } = { a: 1, b: [2] }
        export function bump(N = 1) { count += N; return { count } }
        export function shadowed(count: number) { return count }
        export class K {}
        export enum E { X = c }
        const hidden = 1
      }
      namespace N.Inner { export const next = () => bump().count + a }
      function f() {}
      namespace f { export const tag = "t" }
      import Inner = N.Inner
      import A = Types.A
      N.count = 10
      return [N.bump(), Inner.next(), N.shadowed(3), N.E.X, N.K.name, "hidden" in N, f.tag, typeof Types]
    - [{ count: 11 }, 13, 3, 2, K, false, t, undefined]
  declarations:
    - |
      declare const input: null
      declare function f(): void
      declare class A {}
      declare enum E { A }
      declare module "m" { export const a: 1 }
      declare global { var b: 1 }
      const type = 1, declare = 2, namespace = 3, abstract = 4
      return [typeof f, typeof A, typeof E, type + declare + namespace + abstract]
    - [undefined, undefined, undefined, 10]

becomes:
  imports-of-types:
    - |
      import type A from "a"
      import { type B, C, d, E } from "b"
      import F, * as g from "c"
      import h, { I } from "d"
      import {} from "e"
      import "f"
      let x: typeof C = d(g, { h })
    - import { d } from "b" import * as g from "c" import h, { } from "d" import "f" let x = d(g, { h })
  a-shadowed-import-is-unused:
    - |
      import { a, b, c, d } from "m"
      function f(a) { { var b } return [a, b, o.c, { d: 1 }] }
    - "function f(a) { { var b } return [a, b, o.c, { d: 1 }] }"
  a-computed-key-keeps-its-import:
    - |
      import { key, Index } from "m"
      interface A { [key]: 1; b: B[Index] }
    - import { key } from "m"
  exports-of-types:
    - |
      import { A, type B } from "a"
      interface C {}
      type d = 1
      const d = 1
      export { A, B, C, d, type d as e }
      export type * from "b"
      export type * as f from "b"
      export type { G } from "b"
      export { type H } from "b"
      export * from "c"
      export declare const i: 1
      export default C
    - import { A } from "a" const d = 1 export { A, d } export * from "c"
  require:
    - |
      import a = require("a")
      import unused = require("b")
      export = a
    - const a = require("a") module.exports = a
  exported-enum:
    - export enum E { A = "a" }
    - export var E (function (E_1) { E_1["A"] = "a" })(E || (E = {}))

refused:
  class-decorator: ["\n@sealed class A {}", 2, decorators]
  exported-decorator: ["\n@sealed export class A {}", 2, decorators]
  method-decorator: ["class A {\n@log m() {} }", 2, decorators]
  field-decorator: ["class A {\n@column declare a: 1 }", 2, decorators]
  parameter-decorator: ["class A { constructor(\n@inject a: 1) {} }", 2, decorators]
  accessor: ["class A {\naccessor a = 1 }", 2, accessor]
  jsx: ["const a = 1 < 2\nconst b = <p class='a'>{a}</p>", 2, JSX]
  cast-that-would-regroup: ["\nreturn 1 + 2 as number * 3", 2, parentheses]
  enum-member-without-value: ["enum E { A = 'a',\nB }", 2, needs a value]
  pattern-as-property: ["class A { constructor(\nprivate { a }: B) {} }", 2, plain name]
  nested-super: ["class A extends B {\nconstructor(private a) { if (a) super() } }", 2, super]
  missing-type: ["const a = 1\nconst b: = 2\nconst c = 3", 2, syntax error]
  missing-bracket: ["const a = 1\nf(a;\nconst c = 3", 2, syntax error]
  half-a-character: ["\n'\ud800'", 2, surrogate]
