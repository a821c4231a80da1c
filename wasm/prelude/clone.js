// structuredClone.
const { numberOf } = corbie
const { defineProperty, getOwnPropertyDescriptor, getPrototypeOf, keys } = Object
const { toString } = Object.prototype

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError]
const UNCLONABLE = /^(Weak|URL)|^(FormData|Headers|Request|Response|Symbol)$|Iterator|(Function|Generator|Stream)$/
const ORDINARY = { writable: true, enumerable: true, configurable: true }

// A script's own object may give itself any tag. Only the tags of built-in classes are read-only.
function kindOf(value) {
  for (let holder = value; holder?.[Symbol.toStringTag]; holder = getPrototypeOf(holder)) {
    const tag = getOwnPropertyDescriptor(holder, Symbol.toStringTag)
    if (!tag) continue
    if (tag.writable === false || holder === Iterator.prototype) break
    const Type = [Array, Date, Error, Map, RegExp, Set].find((type) => value instanceof type)
    return Type?.name ?? "Object"
  }
  return toString.call(value).slice(8, -1)
}

// An empty object of the same kind, which the caller fills.
function shellOf(value, clone) {
  if (ArrayBuffer.isView(value)) {
    const View = globalThis[value[Symbol.toStringTag]]
    return new View(clone(value.buffer), value.byteOffset, value.length ?? value.byteLength)
  }
  const kind = kindOf(value)
  switch (kind) {
    case "Object":
      return {}
    case "Array":
      return new Array(value.length)
    case "Map":
      return new Map()
    case "Set":
      return new Set()
    case "Date":
      return new Date(value.getTime())
    case "RegExp":
      return new RegExp(value.source, value.flags)
    case "ArrayBuffer":
      return value.slice(0)
    case "BigInt":
    case "Boolean":
    case "Number":
    case "String":
      return Object(value.valueOf())
    case "Error": {
      const Type = ERRORS.find((type) => type.name === value.name) ?? Error
      const error = new Type(value.message, "cause" in value ? { cause: undefined } : {})
      error.stack = value.stack
      return error
    }
  }
  if (value instanceof Promise || UNCLONABLE.test(kind)) {
    throw new DOMException(`a ${kind} cannot be cloned`, "DataCloneError")
  }
  return {}
}

function structuredClone(root, options) {
  const copies = new Map()
  function clone(value) {
    if (typeof value === "symbol") shellOf(value)
    if (typeof value !== "function" && (typeof value !== "object" || value === null)) return value
    if (numberOf(value) !== undefined && Object.isFrozen(value)) return value // A blob or a handle.
    if (value instanceof corbie.blob.Blob) return value // It cannot change either.
    if (copies.has(value)) return copies.get(value)
    const copy = shellOf(value, clone)
    copies.set(value, copy)
    if (Array.isArray(copy) || copy.constructor === Object) {
      for (const key of keys(value)) {
        const item = clone(value[key])
        if (!(key in copy)) copy[key] = item
        else defineProperty(copy, key, { value: item, ...ORDINARY })
      }
    } else if (copy instanceof Map) {
      for (const [key, item] of value) copy.set(clone(key), clone(item))
    } else if (copy instanceof Set) {
      for (const item of value) copy.add(clone(item))
    } else if (copy instanceof Error && "cause" in copy) {
      copy.cause = clone(value.cause)
    }
    return copy
  }
  const copy = clone(root)
  for (const buffer of options?.transfer ?? []) buffer.transfer()
  return copy
}

corbie.addGlobals({ structuredClone })
