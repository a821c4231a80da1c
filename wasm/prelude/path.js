// node:path, as on POSIX. A script does not know its working directory, so a result that would
// depend on it is an error.
const { checkType, refuseMembers, unsupported, wrongType } = corbie.node

const checked = (path) => checkType("path", path, "string")
const isAbsolute = (path) => checked(path).startsWith("/")

// The names in a path, with "." and ".." worked out. Only a relative path can start with "..".
function namesIn(path) {
  const names = []
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue
    if (name !== "..") names.push(name)
    else if (names.length && names.at(-1) !== "..") names.pop()
    else if (path[0] !== "/") names.push(name)
  }
  return names
}

function normalize(path) {
  const root = isAbsolute(path) ? "/" : ""
  const body = namesIn(path).join("/") || (root ? "" : ".")
  return root + body + (body && path.endsWith("/") ? "/" : "")
}

const join = (...paths) => normalize(paths.filter(checked).join("/"))

function resolve(...paths) {
  const start = paths.findLastIndex(isAbsolute)
  if (start >= 0) return `/${namesIn(paths.slice(start).join("/")).join("/")}`
  const advice = "use path.join: plugins take a relative path to be in the job's scratch directory"
  throw unsupported("path.resolve without an absolute path", advice)
}

function relative(from, to) {
  const isMixed = isAbsolute(from) !== isAbsolute(to)
  const [here, there] = [namesIn(from), namesIn(to)]
  let shared = 0
  while (shared < here.length && here[shared] === there[shared]) shared++
  // Past a "..", the way may lead through the working directory's own names.
  if (isMixed || here[shared] === ".." || there[shared] === "..") {
    throw unsupported("path.relative across the working directory", "give it two absolute paths")
  }
  return [...here.slice(shared).fill(".."), ...there.slice(shared)].join("/")
}

// Where the last name starts and ends, ignoring slashes after it.
function lastName(path) {
  let end = checked(path).length
  while (path[end - 1] === "/") end--
  return [end && path.lastIndexOf("/", end - 1) + 1, end]
}

function basename(path, suffix = "") {
  checkType("suffix", suffix, "string")
  const name = checked(path).slice(...lastName(path))
  if (suffix === path) return ""
  return suffix && name !== suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name
}

function dirname(path) {
  const [start] = lastName(path)
  if (start <= 1) return path[0] === "/" ? "/" : "."
  return start === 2 && path[0] === "/" ? "//" : path.slice(0, start - 1)
}

function extname(path) {
  const name = basename(path)
  const dot = name.lastIndexOf(".")
  return dot > 0 && name !== ".." ? name.slice(dot) : ""
}

function parse(path) {
  const root = isAbsolute(path) ? "/" : ""
  const [start] = lastName(path)
  const [base, ext] = [basename(path), extname(path)]
  const dir = start > 1 ? path.slice(0, start - 1) : root
  return { root, dir, base, ext, name: base.slice(0, base.length - ext.length) }
}

function format(parts) {
  if (typeof parts !== "object" || !parts) throw wrongType("pathObject", "of type object", parts)
  const { root, name, ext } = parts
  const dir = parts.dir || root
  const base = parts.base || `${name || ""}${ext && ext[0] !== "." ? "." : ""}${ext || ""}`
  return dir ? `${dir}${dir === root ? "" : "/"}${base}` : base
}

const module = {
  basename, dirname, extname, format, isAbsolute, join, normalize, parse, relative, resolve,
  toNamespacedPath: (path) => path,
  delimiter: ":",
  sep: "/",
}
module.posix = module
refuseMembers(module, "path", { matchesGlob: "use a RegExp" }, { win32: "paths are POSIX paths" })

corbie.builtins["node:path"] = corbie.builtins["node:path/posix"] = () => module
