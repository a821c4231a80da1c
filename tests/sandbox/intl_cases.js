// Runs each case of `input`, in the guest or in Node, and gives its result as JSON or its error's type.
const revive = (value) =>
  Array.isArray(value) && value[0] === "number" ? Number(value[1])
  : Array.isArray(value) && value[0] === "bigint" ? BigInt(value[1])
  : Array.isArray(value) && value[0] === "date" ? new Date(value[1])
  : value

function run(kind, method, locale, options, args) {
  if (kind === "method") return args[0][method](...args.slice(1), locale ?? undefined, options)
  const member = new Intl[kind](locale ?? undefined, options)
  const found = typeof member[method] === "function" ? member[method](...args) : member[method]
  if (method === "segment") return [...found, found.containing(2)]
  return found instanceof Intl.Locale ? `${found}` : found
}

return input.map(([kind, method, locale, options, args]) => {
  try {
    return JSON.stringify(run(kind, method, locale, options, args.map(revive)) ?? null)
  } catch (error) {
    return error.name
  }
})
