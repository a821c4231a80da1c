// `Intl` and the `toLocale...` methods. This file converts arguments to their types, and the host
// does the rest: see corbie/sandbox/intl.
const { collate, request } = corbie
const { create, defineProperties, defineProperty, entries, getOwnPropertyDescriptors } = Object
const { BigInt, Date, Number, RangeError, TypeError } = globalThis
const { stringify } = JSON

const text = (value) => `${value}`
const number = (value) => +value
const flag = (value) => !!value
const grouping = (value) => value === true || (value ? `${value}` : false)
const typed = (convert, names) => names.split(" ").map((name) => [name, convert])

const DIGITS = [
  ...typed(number, "minimumIntegerDigits minimumFractionDigits maximumFractionDigits"),
  ...typed(number, "minimumSignificantDigits maximumSignificantDigits roundingIncrement"),
  ...typed(text, "notation roundingMode roundingPriority trailingZeroDisplay"),
]
// Every option of the standard. Other names are not read, as in Node: libraries pass their own.
const OPTIONS = {
  __proto__: null,
  Collator: [
    ...typed(text, "localeMatcher usage collation caseFirst sensitivity"),
    ...typed(flag, "numeric ignorePunctuation"),
  ],
  DateTimeFormat: [
    ...typed(text, "localeMatcher formatMatcher calendar numberingSystem hourCycle timeZone"),
    ...typed(text, "weekday era year month day dayPeriod hour minute second timeZoneName"),
    ...typed(text, "dateStyle timeStyle"),
    ["fractionalSecondDigits", number],
    ["hour12", flag],
  ],
  DisplayNames: typed(text, "localeMatcher type style fallback languageDisplay"),
  ListFormat: typed(text, "localeMatcher type style"),
  Locale: [
    ...typed(text, "language script region calendar collation hourCycle caseFirst numberingSystem"),
    ["numeric", flag],
  ],
  NumberFormat: [
    ...typed(text, "localeMatcher numberingSystem style unit unitDisplay"),
    ...typed(text, "currency currencyDisplay currencySign compactDisplay signDisplay"),
    ["useGrouping", grouping],
    ...DIGITS,
  ],
  PluralRules: [...typed(text, "localeMatcher type"), ...DIGITS],
  RelativeTimeFormat: typed(text, "localeMatcher numberingSystem style numeric"),
  Segmenter: typed(text, "localeMatcher granularity"),
}

function localeList(locales) {
  if (locales === undefined) return ""
  if (typeof locales === "string" || locales instanceof Locale) return stringify(`${locales}`)
  if (locales === null) throw new TypeError("the locale is null; write undefined for the default")
  const tags = Array.prototype.map.call(locales, (tag) => {
    if (typeof tag === "string" || Object(tag) === tag) return stringify(`${tag}`)
    throw new TypeError(`a locale is text, not ${tag}`)
  })
  return tags.filter(flag).join()
}

// The host's name for a formatter.
function keyOf(kind, locales, options, known = OPTIONS[kind]) {
  const tags = localeList(locales)
  let members = ""
  for (let i = 0; options && i < known.length; i++) {
    const value = options[known[i][0]]
    if (value === undefined) continue
    members += `${members && ","}"${known[i][0]}":${stringify(known[i][1](value))}`
  }
  return `["${kind}",[${tags}],{${members}}]`
}

function ask(key, method, ...args) {
  const reply = request(["intl", key, method, ...args])
  if (typeof reply !== "object" || !Object.hasOwn(reply, "error")) return reply
  throw new (reply.error === "TypeError" ? TypeError : RangeError)(reply.message)
}

const digitsOf = (value) => (value === 0 && 1 / value < 0 ? "-0" : `${value}`)

// Decimal text and BigInts keep all their digits.
function decimal(value) {
  if (typeof value === "number") return digitsOf(value)
  if (Object(value) === value && !(value instanceof Date)) value = value.valueOf()
  if (typeof value === "bigint") return `${value}`
  const rounded = +value
  const isExact = typeof value === "string" && rounded && isFinite(rounded) && !/[box]/i.test(value)
  return isExact ? value.trim() : digitsOf(rounded)
}

function timeOf(date) {
  const ms = date === undefined ? Date.now() : +date
  return isFinite(ms) ? ms : null
}

function textsOf(list = []) {
  const items = [...list]
  if (items.every((item) => typeof item === "string")) return items
  throw new TypeError("every item of the list must be text; use list.map(String)")
}

function rangeOf(key, convert, first, last) {
  if (first === undefined || last === undefined) throw new TypeError("a range needs both its ends")
  return ask(key, "range", convert(first), convert(last))
}

// `collate` gives ICU's order for English, for plain text: printable ASCII and white space.
const NOT_PLAIN = /[^\t-\r -~]/
const ENGLISH_COLLATORS = [undefined, "en", "en-US"].map((tag) => keyOf("Collator", tag))

function compare(key, a, b) {
  const isEnglish = ENGLISH_COLLATORS.includes(key)
  if (isEnglish && !NOT_PLAIN.test(a) && !NOT_PLAIN.test(b)) return collate(a, b)
  return ask(key, "compare", a, b)
}

const unsupported = (name, advice) =>
  function () {
    throw new TypeError(`Intl.${name} is not supported; ${advice}`)
  }

// Adds members as a built-in has them: not enumerable.
function addMembers(holder, members) {
  const descriptors = getOwnPropertyDescriptors(members)
  for (const name of Object.keys(descriptors)) descriptors[name].enumerable = false
  return defineProperties(holder, descriptors)
}

const addTag = (holder, value) =>
  defineProperty(holder, Symbol.toStringTag, { value, configurable: true })

const Intl = addTag({}, "Intl")

// Each of `methods` takes the formatter's key first. The one named `bound` works without `this`,
// and the three classes that have one can be called without `new`.
function addClass(kind, bound, methods) {
  const states = new WeakMap()
  function stateOf(object, name) {
    if (states.has(object)) return states.get(object)
    throw new TypeError(`${name} was taken from its Intl.${kind}`)
  }
  function Class(locales = undefined, options = undefined) {
    if (!new.target && !bound) throw new TypeError(`write new Intl.${kind}(...)`)
    const key = keyOf(kind, locales, options)
    ask(key, "resolved")
    const object = new.target ? this : create(Class.prototype)
    states.set(object, { key })
    return object
  }
  methods.resolvedOptions = (key) => ask(key, "resolved")
  for (const [name, method] of entries(methods)) {
    const plain = {
      [name](first, second) {
        return method(stateOf(this, name).key, first, second)
      },
    }
    const getter = {
      get [name]() {
        const state = stateOf(this, name)
        return (state.bound ??= method.bind(undefined, state.key))
      },
    }
    addMembers(Class.prototype, name === bound ? getter : plain)
  }
  addTag(defineProperty(Class, "name", { value: kind }).prototype, `Intl.${kind}`)
  addMembers(Class, {
    supportedLocalesOf: (locales) => ask(keyOf("Locales", locales), "supported", kind),
  })
  addMembers(Intl, { [kind]: Class })
}

addClass("Collator", "compare", { compare: (key, a, b) => compare(key, `${a}`, `${b}`) })

addClass("DateTimeFormat", "format", {
  format: (key, date) => ask(key, "format", timeOf(date)),
  formatToParts: (key, date) => ask(key, "parts", timeOf(date)),
  formatRange: (key, first, last) => rangeOf(key, timeOf, first, last),
  formatRangeToParts: unsupported("DateTimeFormat's formatRangeToParts", "use formatRange"),
})

addClass("DisplayNames", null, { of: (key, code) => ask(key, "of", `${code}`) || undefined })

addClass("ListFormat", null, {
  format: (key, list) => ask(key, "format", textsOf(list)),
  formatToParts: (key, list) => ask(key, "parts", textsOf(list)),
})

addClass("NumberFormat", "format", {
  format: (key, value) => ask(key, "format", decimal(value)),
  formatToParts: (key, value) => ask(key, "parts", decimal(value)),
  formatRange: (key, first, last) => rangeOf(key, decimal, first, last),
  formatRangeToParts: unsupported("NumberFormat's formatRangeToParts", "use formatRange"),
})

addClass("PluralRules", null, {
  select: (key, value) => ask(key, "select", digitsOf(+value)),
  selectRange: unsupported("PluralRules' selectRange", "use select on the end of the range"),
})

addClass("RelativeTimeFormat", null, {
  format: (key, value, unit) => ask(key, "format", digitsOf(+value), `${unit}`),
  formatToParts: (key, value, unit) => ask(key, "parts", digitsOf(+value), `${unit}`),
})

addClass("Segmenter", null, {
  segment(key, input) {
    input = `${input}`
    const ends = ask(key, "segments", input)
    const hasWords = key.includes('"granularity":"word"')
    function segmentAt(place) {
      const index = Math.abs(ends[place - 1] ?? 0)
      const found = { segment: input.slice(index, Math.abs(ends[place])), index, input }
      return hasWords ? { ...found, isWordLike: ends[place] < 0 } : found
    }
    const segments = {
      containing(index) {
        index = Math.trunc(index) || 0
        if (index < 0 || index >= input.length) return undefined
        let [low, high] = [0, ends.length - 1]
        while (low < high) {
          const middle = (low + high) >> 1
          if (Math.abs(ends[middle]) > index) high = middle
          else low = middle + 1
        }
        return segmentAt(low)
      },
      *[Symbol.iterator]() {
        for (let place = 0; place < ends.length; place++) yield segmentAt(place)
      },
    }
    return create(segments)
  },
})

class Locale {
  #key
  #members

  constructor(tag, options = undefined) {
    if (typeof tag !== "string" && Object(tag) !== tag) {
      throw new TypeError(`a locale is text, not ${tag}`)
    }
    this.#key = keyOf("Locale", `${tag}`, options)
    this.#members = ask(this.#key, "resolved")
  }

  get weekInfo() {
    return ask(this.#key, "week")
  }

  maximize() {
    return new Locale(ask(this.#key, "maximize"))
  }

  minimize() {
    return new Locale(ask(this.#key, "minimize"))
  }

  toString() {
    return this.#members.tag
  }

  static {
    const addGetter = (name, get) =>
      defineProperty(this.prototype, name, { get, configurable: true })
    for (const [name] of [["baseName"], ...OPTIONS.Locale]) {
      addGetter(name, function () {
        return this.#members[name]
      })
    }
    const missing = "calendars collations hourCycles numberingSystems textInfo timeZones"
    for (const name of missing.split(" ")) {
      addGetter(name, unsupported(`Locale's ${name}`, "keep what you need in a table"))
    }
    addTag(this.prototype, "Intl.Locale")
  }
}

addMembers(Intl, {
  Locale,
  getCanonicalLocales: (locales) => ask(keyOf("Locales", locales), "canonical"),
  supportedValuesOf: unsupported("supportedValuesOf", "try the value, and catch the RangeError"),
})

corbie.addGlobals({ Intl })

function replace(prototype, methods) {
  for (const [name, method] of entries(methods)) {
    defineProperty(method, "length", { value: prototype[name].length })
  }
  addMembers(prototype, methods)
}

for (const { prototype } of [Number, BigInt]) {
  const { valueOf } = prototype
  replace(prototype, {
    toLocaleString(locales, options) {
      return ask(keyOf("NumberFormat", locales, options), "format", digitsOf(valueOf.call(this)))
    },
  })
}

const { getTime } = Date.prototype
for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
  replace(Date.prototype, {
    [name](locales, options) {
      const ms = getTime.call(this)
      if (isNaN(ms)) return "Invalid Date"
      return ask(keyOf(name, locales, options, OPTIONS.DateTimeFormat), "format", ms)
    },
  })
}

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  const { values } = prototype
  replace(prototype, {
    toLocaleString(locales, options) {
      return Array.from(values.call(this), (item) => item?.toLocaleString(locales, options)).join()
    },
  })
}

function textOf(value) {
  if (value === undefined || value === null) throw new TypeError(`${value} is not text`)
  return `${value}`
}

replace(String.prototype, {
  toLocaleLowerCase(locales) {
    if (locales === undefined) return textOf(this).toLowerCase()
    return ask(keyOf("Locales", locales), "lower", textOf(this))
  },
  toLocaleUpperCase(locales) {
    if (locales === undefined) return textOf(this).toUpperCase()
    return ask(keyOf("Locales", locales), "upper", textOf(this))
  },
  localeCompare(other, locales, options) {
    const own = typeof this === "string" ? this : textOf(this)
    other = `${other}`
    if (locales === undefined && options === undefined) {
      if (!NOT_PLAIN.test(own) && !NOT_PLAIN.test(other)) return collate(own, other)
    }
    return compare(keyOf("Collator", locales, options), own, other)
  },
})
