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
