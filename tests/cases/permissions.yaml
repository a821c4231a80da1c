the-scratch-directory-is-not-free:
  script: 'fs.write("out/../a.txt", { text: "" })'
  expect:
    ends: denied
    refused: "fs.write:a.txt"
    layer: the job "script" in the definition of "main"
    says: add the line fs.write:a.txt to the allow list of the job "script" in the definition of "main"
write-does-not-imply-read:
  script: 'fs.write("a", { text: "" }); return fs.exists("a")'
  allow: ["fs.write:**"]
  expect: { ends: denied, refused: "fs.read:a", used: ["fs.write:a"] }
deny-wins-over-a-more-exact-allow:
  script: return fs.read("@DIR@/a.key")
  files: { a.key: x }
  allow: ["fs.read:@DIR@/a.key"]
  deny: ["fs.read:/**/*.key"]
  expect: { ends: denied, says: "remove --deny 'fs.read:/**/*.key'" }
a-scope-is-judged-where-its-links-lead:
  script: return fs.read("@DIR@/v2/a")
  files: { v2/a: second }
  links: { current: v2 }
  allow: ["fs.read:@DIR@/current/**"]
  expect: { output: second, used: ["fs.read:@DIR@/v2/a"] }
a-dangling-link-is-judged-at-its-target:
  script: 'fs.write("@DIR@/open/new", { text: "" })'
  links: { open/new: ../outside }
  allow: ["fs.write:@DIR@/open/**"]
  expect: { ends: denied, refused: "fs.write:@DIR@/outside" }
a-moved-link-does-not-carry-a-scope-along:
  script: 'fs.move("@DIR@/way", { to: "in" }); return fs.read("in/a")'
  files: { closed/a: x }
  links: { way: "@DIR@/closed" }
  allow: ["fs.write:@DIR@/way", "fs.write:in", "fs.read:in/**"]
  expect: { ends: denied, refused: "fs.read:@DIR@/closed/a" }
the-start-list-binds-a-definition:
  machine: |
    flow: peek
    stages:
      look: { job: { script: ./look.js, allow: [env] } }
  files: { look.js: return env.get("HOME") }
  allow: [disk]
  expect: { ends: denied, layer: the list the run was started with, says: "--allow env:HOME" }
an-input-fills-a-scope:
  machine: |
    flow: peek
    input: { name: string }
    stages:
      look: { job: { script: ./look.js, allow: ["fs.read:${input.name}"] } }
  files: { look.js: return fs.exists("a") }
  input: { name: a }
  expect: { used: ["fs.read:a"] }
all-does-not-open-the-workers-process:
  script: return fs.read("/proc/self/environ")
  allow: [all]
  expect: { ends: denied, says: no entry opens }
the-unspecified-address-does-not-slip-past-a-deny:
  script: http.get("http://@A@/".replace("127.0.0.1", "0.0.0.0"))
  allow: [network]
  deny: ["net:127.*"]
  expect: { ends: denied }
a-name-that-no-entry-can-spell-is-shown-as-one-that-covers-it:
  script: return fs.exists("a$" + "{b}")
  allow: ["fs.read:a$*{b}"]
  expect: { output: false, used: ["fs.read:a$*{b}"] }
a-deny-with-a-tilde-is-refused:
  machine: |
    flow: f
    deny: ["fs.read:~/.ssh/**"]
    stages: { a: { job: ./a.js } }
  files: { a.js: return 1 }
  expect: { ends: invalid, says: ~ is not expanded }
moving-a-parent-lifts-no-deny:
  script: 'fs.move("@DIR@/d", { to: "@DIR@/e" })'
  files: { d/sub/a.key: "" }
  allow: [disk]
  deny: ["fs.read:@DIR@/d/sub/a.key"]
  expect: { ends: denied, refused: "fs.read:@DIR@/d/sub/a.key", says: the move would take it out }
moving-by-way-of-a-link-lifts-no-deny:
  script: 'fs.move("@DIR@/way/a.key", { to: "a" })'
  files: { d/a.key: "" }
  links: { way: d }
  allow: [disk]
  deny: ["fs.read:@DIR@/d/*.key"]
  expect: { ends: denied, refused: "fs.read:@DIR@/d/a.key" }
a-move-that-stays-under-the-deny-is-allowed:
  script: 'fs.move("@DIR@/d", { to: "@DIR@/e" }); fs.read("@DIR@/e/a.key")'
  files: { d/a.key: "" }
  allow: [disk]
  deny: ["fs.read:@DIR@/**/*.key"]
  expect: { ends: denied, refused: "fs.read:@DIR@/e/a.key" }
a-link-on-the-way-of-a-deny-cannot-be-replaced:
  script: 'fs.write("a", { text: "" }); fs.move("a", { to: "@DIR@/current" })'
  files: { v2/key: "" }
  links: { current: v2 }
  allow: [disk]
  deny: ["fs.read:@DIR@/current/key"]
  expect: { ends: denied, refused: "fs.write:@DIR@/current" }
a-wildcard-in-a-deny-covers-a-link:
  script: fs.read("@DIR@/home/ann/.ssh/id")
  files: { keys/id: "" }
  links: { home/ann/.ssh: ../../keys }
  allow: [disk]
  deny: ["fs.read:@DIR@/home/*/.ssh"]
  expect: { ends: denied }
a-denied-program-cannot-be-moved:
  script: 'fs.move("@DIR@/bin/tool", { to: "tool" })'
  files: { bin/tool: "" }
  allow: [all]
  deny: ["exec:@DIR@/bin/"]
  expect: { ends: denied, refused: "exec:@DIR@/bin/tool" }
a-program-denied-by-name-is-denied-by-path:
  script: exec.run("/usr/bin/env")
  allow: [exec]
  deny: ["exec:env"]
  expect: { ends: denied, says: "remove --deny exec:env" }
a-program-denied-by-path-is-denied-by-name:
  script: exec.run("env")
  allow: [exec]
  deny: ["exec:/usr/bin/env"]
  expect: { ends: denied, refused: "exec:env" }
a-secret-cannot-be-moved-to-where-it-is-denied:
  script: 'fs.write("k", { secret: secrets.get("K") }); fs.move("k", { to: "@DIR@/www/k" })'
  secrets: { K: quince-jelly }
  allow: [disk, "secret:K@fs.write:k"]
  deny: ["secret:K@fs.write:@DIR@/www/"]
  expect: { ends: denied, refused: "secret:K@fs.write:@DIR@/www/k" }
