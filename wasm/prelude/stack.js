// As in Node, `error.stack` starts with the error's name and message. QuickJS gives only the frames.
const { apply } = Reflect
const { defineProperty, getOwnPropertyDescriptor, hasOwn } = Object
const { Error } = globalThis
const { toString } = Error.prototype
const capture = Error.captureStackTrace
const recorded = getOwnPropertyDescriptor(Error.prototype, "stack").get

const FRAME = "    at "

function titleOf(error) {
  try {
    return apply(toString, error, [])
  } catch {
    return "Error"
  }
}

function titled(error, frames) {
  if (typeof frames !== "string") return frames
  return frames ? `${titleOf(error)}\n${frames.trimEnd()}` : titleOf(error)
}

// The stack trace without its title, in which a message may quote the frames of another error.
corbie.framesOf = (error) => {
  const stack = hasOwn(error, "stack") ? error.stack : apply(recorded, error, [])
  if (typeof stack !== "string") return ""
  if (stack.startsWith(FRAME)) return stack
  const title = titleOf(error)
  const start = stack.indexOf(`\n${FRAME}`, stack.startsWith(title) ? title.length : 0)
  return start < 0 ? "" : stack.slice(start + 1)
}

// Gives `error` the frames of `place`, an error that was made before a wait.
corbie.moveTo = (place, error) => void (error.stack = titled(error, corbie.framesOf(place)))

const members = {
  get stack() {
    return titled(this, apply(recorded, this, []))
  },
  captureStackTrace(target, above) {
    capture(target, typeof above === "function" ? above : members.captureStackTrace)
    target.stack = titled(target, target.stack)
  },
}
defineProperty(Error.prototype, "stack", { get: getOwnPropertyDescriptor(members, "stack").get })
Error.captureStackTrace = members.captureStackTrace
