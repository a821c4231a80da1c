// The message for a call of what is not a function. The host writes it; see corbie/sandbox/hints.py.
const { pluginFinder, plugins, request } = corbie
const { getOwnPropertyDescriptor, getOwnPropertyNames, getPrototypeOf, keys } = Object
const { Array, ArrayBuffer, Error } = globalThis

const METHODS_MAX = 300

function methodsOf(receiver) {
  const isIndexed = typeof receiver === "string" || Array.isArray(receiver) || ArrayBuffer.isView(receiver)
  const methods = []
  let object = isIndexed ? getPrototypeOf(receiver) : Object(receiver)
  for (let depth = 0; object && depth < 10; depth++, object = getPrototypeOf(object)) {
    for (const name of getOwnPropertyNames(object).slice(0, METHODS_MAX)) {
      if (typeof getOwnPropertyDescriptor(object, name)?.value === "function") methods.push(name)
    }
  }
  return methods
}

// What it calls may have been replaced by the script, with something that is not a function either.
let isExplaining = false

corbie.notCallable = (receiver) => {
  if (isExplaining || getPrototypeOf(globalThis) !== pluginFinder) return
  isExplaining = true
  try {
    const isBare = receiver === undefined || receiver === null
    const near = keys(plugins).filter((name) => plugins[name] && (isBare || plugins[name] === receiver))
    return request(["not_callable", corbie.framesOf(new Error()), isBare ? [] : methodsOf(receiver), near])
  } finally {
    isExplaining = false
  }
}
