// Evaluates expressions.
const { compile, prototypes, seed, tasks } = corbie
const { freeze, getOwnPropertyDescriptor, getPrototypeOf, values } = Object

function freezeData(value) {
  if (typeof value === "object" && value !== null) values(freeze(value)).forEach(freezeData)
}

function freezeBuiltIns() {
  // Its setter changes state inside QuickJS, which freezing would not prevent.
  Object.defineProperty(Error, "stackTraceLimit", { value: Error.stackTraceLimit })
  const found = new Set([globalThis, ...prototypes()])
  for (const object of found) {
    if (Object(object) !== object) continue
    found.add(getPrototypeOf(freeze(object)))
    for (const key of Reflect.ownKeys(object)) {
      const { value, get, set } = getOwnPropertyDescriptor(object, key)
      found.add(value).add(get).add(set)
    }
  }
}

let scope
const compiled = new Map()

// With `isShared`, many expressions use this instance, so all that they share is frozen.
tasks.scope = (names, isShared) => {
  scope = names
  if (isShared) {
    freezeBuiltIns()
    freezeData(scope)
  }
}

tasks.expression = (source, row, randomSeed) => {
  const seen = { ...scope, ...row }
  const names = Object.keys(seen)
  const key = `${names} ${source}`
  if (!compiled.has(key)) compiled.set(key, compile(`return (${source}\n)`, "expression", names))
  seed(randomSeed)
  return compiled.get(key)(...values(seen))
}
