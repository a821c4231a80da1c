default-types:
  script: |
    const csv = blobs.make("a", { type: "text/csv" })
    return ["é", new Uint8Array(3), { a: 1 }, csv].map((value) => blobs.make(value)).map((b) => `${b.type} ${b.size}`)
  expect: { output: [text/plain 2, application/octet-stream 3, application/json 7, text/csv 1] }
types-by-extension:
  script: 'return ["a.CSV", "a.ndjson", "a.jsonlines", "a.log", "a.what"].map((name) => (fs.write(name, { text: "" }), blobs.file(name).type))'
  allow: [disk]
  expect: { output: [text/csv, application/jsonl, application/jsonl, text/plain, application/octet-stream] }
a-files-blob-does-not-change-with-it:
  script: |
    fs.write("a", { text: "old" })
    const blob = blobs.file("a")
    fs.write("a", { text: "er", append: true })
    return blobs.read(blob)
  allow: [disk]
  expect: { output: old }
a-range-is-clipped:
  script: |
    const blob = blobs.make("012345")
    return [{ from: 2, length: 2 }, { from: 4, length: 9 }, { from: 9 }, { length: 0 }].map((range) => blobs.read(blob, range))
  expect: { output: ["23", "45", "", ""] }
what-is-not-a-blob-or-a-range:
  script: |
    const code = (f) => { try { f() } catch (error) { return error.code } }
    const blob = blobs.make("a")
    return [() => blobs.read({ type: "text/plain", size: 1 }), () => blobs.read(blob, { from: -1 }),
            () => blobs.items(blob, { count: 0.5 }), () => blobs.count(blob, { encoding: "zlib" })].map(code)
  expect: { output: [bad_input, bad_input, bad_input, bad_input] }
items-are-a-single-pass:
  script: |
    const lines = blobs.items(blobs.make("a\nb\nc\n"))
    return [lines.next().value, Array.from(lines), lines.next().done]
  expect: { output: [a, [b, c], true] }
reading-goes-on-after-a-bad-row:
  script: |
    const rows = blobs.items(blobs.make("n,m\n1,1\n2\n3,3,3\n4,4\n", { type: "text/csv" }))
    const next = () => { try { return rows.next().value?.n ?? "end" } catch (error) { return error.message.slice(0, 6) } }
    return Array.from({ length: 5 }, next)
  expect: { output: ["1", line 3, line 4, "4", end] }
good-rows-come-before-a-bad-one:
  script: |
    const seen = []
    try { for (const row of blobs.items(input.table)) seen.push(row.a) } catch (error) { seen.push(error.code) }
    return seen
  files: { t.csv: "a,b\n1,2\n3\n" }
  input_files: { table: t.csv }
  expect: { output: ["1", bad_input] }
