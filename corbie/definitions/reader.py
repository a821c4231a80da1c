"""The built-in script that reads the items of `each: { blob }`, a page at a time.

Given `[blob, options]`, it emits `page` for each page of the blob's items, as `{count, page}`.
Given one of those pages that is a blob, it returns what the blob holds.

A page is `{columns, rows}`. A row is the list of a map's values under `columns`, or else `{item}`
or `{error}`. It is emitted as a blob, which keeps it out of the run's state and record, except for
the first page, so that a small file needs no second job, and a page that JSON cannot carry.
"""

from corbie.core.limits import KIB, WHOLE_BYTES_MAX
from corbie.definitions.scripts import built_in

PAGE_ROWS_MAX = 1000
_PAGE_CHARACTERS = 256 * KIB  # A page ends with the row that takes it past this.

_BODY = """\
if (!Array.isArray(input)) return blobs.read(input, { as: "json" })

let columns = null, rows = [], size = 0, isInline = true

function measure(value) {
  if (typeof value === "string") size += value.length + 3
  else if (typeof value === "object" && value) {
    for (const key in value) size += key.length + 3, measure(value[key])
  } else {
    size += 8
    // Written as JSON, such a number would come back as a BigInt.
    if (Number.isInteger(value) && !Number.isSafeInteger(value)) isInline = true
  }
}

function rowOf(item) {
  if (typeof item !== "object" || !item || Array.isArray(item)) return { item }
  const keys = Object.keys(item)
  columns ??= keys
  const fits = keys.length === columns.length && keys.every((key, at) => key === columns[at])
  return fits ? Object.values(item) : { item }
}

function add(row) {
  measure(row)
  if (rows.push(row) === PAGE_ROWS_MAX || size > PAGE_CHARACTERS) flush()
}

function flush() {
  const page = { columns, rows }, blob = isInline ? null : blobs.make(page)
  emit("page", { count: rows.length, page: blob && blob.size <= WHOLE_BYTES_MAX ? blob : page })
  columns = null, rows = [], size = 0, isInline = false
}

const items = blobs.items(...input)
for (let error = null; ; ) {
  let next
  try {
    next = items.next()
  } catch (thrown) {
    // An error that spoils the rest of the blob comes again. A bad row's does not.
    if (thrown.code !== "bad_input" || thrown.message === error) throw thrown
    if (error !== null) add({ error })
    error = thrown.message
    continue
  }
  if (error !== null) add({ error })
  error = null
  if (next.done) break
  add(rowOf(next.value))
}
if (rows.length) flush()
"""
_BOUNDS = (
    f"const PAGE_ROWS_MAX = {PAGE_ROWS_MAX}, PAGE_CHARACTERS = {_PAGE_CHARACTERS},"
    f" WHOLE_BYTES_MAX = {WHOLE_BYTES_MAX}\n"
)
READER_SCRIPT = built_in("items", _BOUNDS + _BODY)
