arguments-reach-no-shell:
  script: 'return exec.run("printf", { args: ["%s|", "$HOME; *", 1e21, 1e-7, 2] })'
  allow: ["exec:printf"]
  expect:
    output: { status: 0, out: "$HOME; *|1000000000000000000000|0.0000001|2|", err: "" }
    used: ["exec:printf"]
only-the-given-variables-and-path:
  script: 'return exec.run("env", { env: { A: "1" } }).out.trim().split("\n").map((line) => line.split("=")[0]).sort()'
  allow: [exec]
  expect: { output: [A, PATH] }
a-large-blob-streams-through:
  script: |
    const { out } = exec.run("cat", { input: blobs.make("ab".repeat(2e6)), as: "blob" })
    return [out.type, out.size, exec.run("true", { input: out }).status, exec.run("cat", { input: { a: 1 }, as: "json" }).out]
  allow: [exec]
  expect: { output: [text/plain, 4000000, 0, { a: 1 }] }
death-by-signal:
  script: 'return exec.run("sh", { args: ["-c", "echo bye >&2; kill -9 $$"] })'
  allow: [exec]
  expect: { output: { status: -1, out: "", err: "bye\n" } }
a-program-in-the-scratch-directory:
  script: |
    fs.write("build", { text: "#!/bin/sh\necho made > out", mode: 0o755 })
    exec.run("./build")
    return fs.read("out")
  allow: ["fs.write:build", "exec:./build", "fs.read:out"]
  expect: { output: "made\n", used: ["exec:./build", "fs.read:out", "fs.write:build"] }
the-check-precedes-the-search:
  script: exec.run("no-such-program")
  allow: ["exec:sh"]
  expect: { ends: denied, refused: "exec:no-such-program" }
dir-needs-its-own-entry:
  script: 'exec.run("ls", { dir: "@DIR@/d" })'
  allow: [exec]
  expect: { ends: denied, refused: "fs.read:@DIR@/d" }
a-program-uses-the-trees-it-is-given:
  script: 'return exec.run("sh", { args: ["-c", "ls; cp a ../out/b; cp a c || echo kept"], dir: "@DIR@/in" }).out + fs.read("@DIR@/out/b")'
  files: { in/a: copied, out/old: "" }
  allow: [exec, "fs.read:@DIR@/**", "fs.write:@DIR@/out/**"]
  expect: { output: "a\nkept\ncopied" }
denying-the-disk-still-lets-a-program-load:
  script: return exec.run("true").status
  allow: [all]
  deny: [disk]
  expect: { output: 0 }
what-goes-wrong:
  script: |
    const code = (...args) => { try { exec.run(...args) } catch (error) { return error.code } }
    fs.write("plain", { text: "" })
    return [code("no-such-program"), code("./plain"), code("true", { dir: "none" }), code("sleep", { args: [9], timeout: "50ms" }),
            code("true", { env: { "1A": "" } }), code("true", { env: { A: 1 } }), code("true", { args: [true] }),
            code("true", { args: ["\0"] }), code("yes"), code("sh", { args: ["-c", "yes >&2"] })]
  allow: [all]
  expect:
    output: [not_found, not_found, not_found, timeout, bad_input, bad_input, bad_input, bad_input, bad_input, bad_input]
a-secret-in-an-argument-a-variable-and-the-input:
  script: |
    const key = secrets.get("K")
    return exec.run("sh", { args: ["-c", 'echo "$0 $V $(cat) ${#V}"', key], env: { V: key }, input: key }).out
  secrets: { K: quince-jelly }
  allow: ["exec:sh", "secret:K@exec:sh"]
  expect: { output: "[secret K] [secret K] [secret K] 12\n", never: quince }
a-secret-for-another-program:
  script: 'exec.run("cat", { input: secrets.get("K") })'
  secrets: { K: quince-jelly }
  allow: [exec, "secret:K@exec:sh"]
  expect: { ends: denied, refused: "secret:K@exec:cat" }
a-new-file-by-way-of-the-scratch-directory:
  script: |
    const made = exec.run("sh", { args: ["-c", 'f=$(mktemp); echo made > $f; printf $f'], env: { TMPDIR: "." } }).out
    fs.move(made, { to: "@DIR@/new" })
    return fs.read("@DIR@/new")
  allow: ["exec:sh", "fs.write:*", "fs.write:@DIR@/new", "fs.read:@DIR@/new"]
  expect: { output: "made\n" }
output-is-read-in-its-encoding-or-not-at-all:
  script: |
    const args = ["-c", "printf 'caf\\351'; printf '\\351' >&2"]
    try { exec.run("sh", { args }) } catch ({ code, message }) {
      return [code, message.includes("encoding"), exec.run("sh", { args, encoding: "windows-1252" })]
    }
  allow: [exec]
  expect: { output: [bad_input, true, { status: 0, out: café, err: é }] }
