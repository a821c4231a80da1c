each-thing-that-can-be-written:
  script: |
    const round = (what) => [fs.write("d/f", what), fs.read("d/f")]
    return [{ text: "é" }, { text: "" }, { bytes: new Uint8Array([65]) }, { json: { a: [1] } },
            { json: "a" }, { json: false }, { blob: blobs.make("b") }, { text: "c", append: true }].map(round)
  allow: [disk]
  expect:
    output: [[2, é], [0, ""], [1, A], [9, '{"a":[1]}'], [3, '"a"'], [5, "false"], [1, b], [1, bc]]
modes:
  script: |
    const mode = (path, options) => (fs.write(path, { text: "", ...options }), fs.stat(path).mode.toString(8))
    return [mode("a"), mode("a", { mode: 0o600 }), mode("b", { mode: 0o4775 }), mode("c", { mode: 0o640, append: true })]
  allow: [disk]
  expect: { output: ["644", "644", "775", "640"] }
a-byte-order-mark-is-dropped-from-text-and-json:
  script: 'return ["text", "json", "blob"].map((as) => fs.read("@DIR@/a.JSON", { as })).map((v) => v.type ?? v)'
  files: { a.JSON: "\uFEFF[1]" }
  allow: [disk]
  expect: { output: ["[1]", [1], application/json] }
what-goes-wrong:
  script: |
    const code = (f) => { try { f() } catch (error) { return error.code } }
    fs.write("d/f", { text: "" })
    return {
      empty: code(() => fs.exists("")),
      loop: code(() => fs.read("@DIR@/loop")),
      nothing: code(() => fs.write("a", {})),
      twoThings: code(() => fs.write("a", { text: "", json: 1 })),
      noTarget: code(() => fs.move("d")),
      directoryAsBlob: code(() => fs.read("d", { as: "blob" })),
      directoryAsText: code(() => fs.read("d")),
      overDirectory: code(() => fs.write("d", { text: "" })),
      overFile: code(() => fs.mkdir("d/f")),
      listFile: code(() => fs.list("d/f")),
      intoItself: code(() => fs.move("d", { to: "d/e/f" })),
      belowFile: code(() => fs.stat("d/f/g")),
      removeMissing: code(() => fs.remove("no", { deep: true })),
      moveMissing: code(() => fs.move("no", { to: "x/y" })),
      left: fs.list(".", { deep: true }).map((entry) => entry.name),
    }
  links: { loop: loop }
  allow: [disk]
  expect:
    output:
      { empty: bad_input, loop: bad_input, nothing: bad_input, twoThings: bad_input, noTarget: bad_input,
        directoryAsBlob: bad_input, directoryAsText: failed, overDirectory: failed, overFile: failed,
        listFile: failed, intoItself: failed, belowFile: not_found, removeMissing: not_found,
        moveMissing: not_found, left: [d, d/f] }
a-listing-is-sorted-and-does-not-enter-links:
  script: 'return fs.list("@DIR@/d", { deep: true }).map((entry) => `${entry.name} ${entry.kind}`)'
  files: { d/a.txt: "", d/a/z: "", d/.b: "", d/no.key: "" }
  links: { d/l: a }
  allow: [disk]
  deny: ["fs.read:@DIR@/d/*.key"]
  expect: { output: [.b file, a directory, a/z file, a.txt file, l link] }
what-a-listing-shows-counts-as-used:
  script: return fs.list("@DIR@/d").length
  files: { d/a: "" }
  allow: [disk]
  expect: { output: 1, used: ["fs.read:@DIR@/d", "fs.read:@DIR@/d/a"] }
stat-and-exists-follow-links:
  script: |
    const { name, kind, size, modified } = fs.stat("@DIR@/l")
    return [name, kind, size, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/.test(modified), fs.exists("@DIR@/dangling")]
  files: { a: abc }
  links: { l: a, dangling: none }
  allow: [disk]
  expect: { output: [l, file, 3, true, false] }
a-link-is-removed-by-its-own-name:
  script: 'fs.remove("@DIR@/l", { deep: true }); return fs.read("@DIR@/d/a")'
  files: { d/a: kept }
  links: { l: d }
  allow: ["fs.write:@DIR@/l", "fs.read:@DIR@/d/a"]
  expect: { output: kept, used: ["fs.read:@DIR@/d/a", "fs.write:@DIR@/l"] }
a-moved-directory-needs-its-entries-at-the-new-path:
  script: 'fs.write("a/f", { text: "" }); fs.move("a", { to: "b" })'
  allow: ["fs.write:a/**", "fs.write:b"]
  expect: { ends: denied, refused: "fs.write:b/f" }
mkdir-checks-only-the-final-path:
  script: return [fs.mkdir("a/b/c"), fs.mkdir("a/b/c")]
  allow: ["fs.write:a/b/c"]
  expect: { output: [null, null], used: ["fs.write:a/b/c"] }
the-scratch-directory-can-be-emptied:
  script: 'fs.write("a", { text: "" }); fs.remove(".", { deep: true }); return fs.list(".")'
  allow: [disk]
  expect: { output: [] }
text-is-read-in-its-encoding-or-not-at-all:
  script: |
    fs.write("a.csv", { bytes: new Uint8Array([99, 97, 102, 0xe9]) })
    const encoding = "windows-1252", blob = fs.read("a.csv", { as: "blob", encoding })
    try { fs.read("a.csv") } catch ({ code, message }) {
      return [code, /"a.csv".*encoding/.test(message), fs.read("a.csv", { encoding }), blobs.read(blob)]
    }
  allow: [disk]
  expect: { output: [bad_input, true, café, café] }
