// The `toLocale...` methods. They know US English, and refuse what they cannot honour.
const { collate } = corbie

function check(method, locales, options, accepts, advice) {
  const locale = Array.isArray(locales) ? locales[0] : locales
  const refuse = (what) => {
    throw new RangeError(`${method} does not support ${what}; ${advice}`)
  }
  if (locale !== undefined && !/^en(-US)?$/i.test(locale)) refuse(`the locale "${locale}"`)
  for (const [name, value] of Object.entries(options ?? {})) {
    if (value !== undefined && !accepts(name, value)) refuse(`the option ${name}: ${value}`)
  }
}

function replace(prototype, methods) {
  for (const [name, value] of Object.entries(methods)) {
    Object.defineProperty(value, "length", { value: prototype[name].length })
    Object.defineProperty(prototype, name, { value, writable: true, configurable: true })
  }
}

function textOf(value) {
  if (value === undefined || value === null) throw new TypeError(`${value} is not text`)
  return `${value}`
}

// Rounds the shortest decimal form, half away from zero, so that 1.005 gives 1.01.
function scaled(magnitude, places) {
  const [, whole, fraction = "", exponent = 0] = /(\d+)(?:\.(\d+))?(?:e(.+))?/.exec(magnitude)
  const shift = BigInt(places + Number(exponent) - fraction.length)
  const digits = BigInt(whole + fraction)
  return shift >= 0 ? digits * 10n ** shift : (digits + 10n ** -shift / 2n) / 10n ** -shift
}

function formatNumber(number, locales, options) {
  const accepts = (name, value) =>
    /^m(in|ax)imumFractionDigits$/.test(name)
      ? Number.isInteger(value) && value >= 0 && value <= 100
      : (name === "useGrouping" && typeof value === "boolean") ||
        (name === "style" && value === "decimal")
  check("toLocaleString", locales, options, accepts, "use toFixed and build the text")
  const sign = number < 0 || Object.is(number, -0) ? "-" : ""
  if (typeof number === "number" && !isFinite(number)) return isNaN(number) ? "NaN" : `${sign}∞`
  const least = options?.minimumFractionDigits ?? 0
  const most = options?.maximumFractionDigits ?? Math.max(least, 3)
  if (least > most) throw new RangeError("maximumFractionDigits is below minimumFractionDigits")
  const digits = `${scaled(`${number}`, most)}`.padStart(most + 1, "0")
  let whole = digits.slice(0, digits.length - most)
  const fraction = digits.slice(whole.length).replace(/0+$/, "").padEnd(least, "0")
  if (options?.useGrouping !== false) whole = whole.replace(/\B(?=(\d{3})+$)/g, ",")
  return sign + whole + (fraction && `.${fraction}`)
}

for (const { prototype } of [Number, BigInt]) {
  const { valueOf } = prototype
  replace(prototype, {
    toLocaleString(locales, options) {
      return formatNumber(valueOf.call(this), locales, options)
    },
  })
}

const day = (date) => `${date.getMonth() + 1}/${date.getDate()}/${date.getFullYear()}`

function clock(date) {
  const hour = date.getHours()
  return `${hour % 12 || 12}${date.toTimeString().slice(2, 8)} ${hour < 12 ? "AM" : "PM"}`
}

for (const [method, format] of Object.entries({
  toLocaleString: (date) => `${day(date)}, ${clock(date)}`,
  toLocaleDateString: day,
  toLocaleTimeString: clock,
})) {
  replace(Date.prototype, {
    [method](locales, options) {
      const accepts = (name, value) => name === "timeZone" && value === "UTC"
      check(method, locales, options, accepts, "use time.clock(ms, { zone }) or toISOString")
      return isNaN(this.getTime()) ? "Invalid Date" : format(this)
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

const NOT_ASCII = /[^\0-\x7f]/
const LIGATURES = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", ς: "σ" }
// Unicode's order of the usual accents, from acute and grave to ogonek and macron.
const ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0327\u0328\u0304"
// Each of these sorts just after another character.
const FOLLOWERS = [
  [/ı/, "i"],
  [/и\u0306/, "и\uffff\uffff"],
  [/є/, "е"],
  [/і/, "и"],
  [/ґ/, "г"],
  [/\p{Pd}/u, "-"],
  [/[‘’‚‹›]/, "'"],
  [/[“”„«»]/, '"'],
  [/[¡¿]/, "?"],
  [/\p{P}/u, "%"],
  [/\p{Sc}/u, "$"],
  [/\p{S}/u, "~"],
]

const placed = (found) => `${FOLLOWERS.find(([kind]) => kind.test(found))[1]}\uffff${found}`

const baseLetters = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[ıєіґ]|и\u0306|(?![\0-\x7f])[\p{P}\p{S}]/gu, placed)
    .replace(/[\p{Mn}ßæœøłđðς]/gu, (found) => LIGATURES[found] ?? "")

const withAccents = (text) =>
  text.toLowerCase().replace(/\p{Mn}/gu, (mark) => {
    const place = ACCENTS.indexOf(mark)
    return place < 0 ? mark : String.fromCharCode(0x300 - ACCENTS.length + place)
  })

const padNumbers = (text) =>
  text.replace(/0*(\d+)/g, (_, digits) => `${digits.length}`.padStart(9, "0") + digits)

function compareAccented(a, b, sensitivity) {
  const byLetter = collate(baseLetters(a), baseLetters(b))
  if (byLetter || sensitivity === "base") return byLetter
  ;[a, b] = [a.normalize("NFD"), b.normalize("NFD")]
  const byAccent = collate(withAccents(a), withAccents(b))
  return byAccent || sensitivity === "accent" ? byAccent : (a < b) - (a > b)
}

replace(String.prototype, {
  toLocaleLowerCase(locales) {
    check("toLocaleLowerCase", locales, {}, null, "use toLowerCase")
    return textOf(this).toLowerCase()
  },
  toLocaleUpperCase(locales) {
    check("toLocaleUpperCase", locales, {}, null, "use toUpperCase")
    return textOf(this).toUpperCase()
  },
  localeCompare(other, locales, options) {
    const text = typeof this === "string" ? this : textOf(this)
    other = `${other}`
    if (locales === undefined && options === undefined) {
      if (!NOT_ASCII.test(text) && !NOT_ASCII.test(other)) return collate(text, other)
    }
    const accepts = (name, value) =>
      name === "numeric" || (name === "sensitivity" && /^(base|accent|variant)$/.test(value))
    check("localeCompare", locales, options, accepts, "compare with < and >")
    const [a, b] = [text, other].map(options?.numeric ? padNumbers : String)
    return compareAccented(a, b, options?.sensitivity)
  },
})
