a-secret-file-is-private-and-reads-masked:
  script: |
    fs.write("k", { text: "" })
    fs.write("k", { secret: secrets.text`n=${1.5}${null} ${secrets.get("K")}`, mode: 0o666 })
    return [fs.stat("k").mode.toString(8), fs.read("k")]
  secrets: { K: quince-jelly }
  allow: [disk, "secret:K@fs.write:k"]
  expect:
    output: ["600", "n=1.5 [secret K]"]
    used: ["fs.read:k", "fs.write:k", "secret:K@fs.write:k"]
    never: quince
a-secret-goes-only-where-its-entry-says:
  script: 'fs.write("other", { secret: secrets.get("K") })'
  secrets: { K: quince-jelly }
  allow: [disk, "secret:K@fs.write:k"]
  expect: { ends: denied, refused: "secret:K@fs.write:other" }
a-secret-entry-opens-no-file:
  script: 'fs.write("k", { secret: secrets.get("K") })'
  secrets: { K: quince-jelly }
  allow: ["secret:K@fs.write:k"]
  expect: { ends: denied, refused: "fs.write:k" }
all-delivers-nothing:
  script: try { secrets.get("K") } catch (error) { return error.code }
  secrets: { K: quince-jelly }
  allow: [all]
  expect: { output: not_found }
what-an-encoded-handle-sent-is-masked:
  script: |
    const login = secrets.text("ferry:", secrets.get("K"))
    fs.write("k", { secret: secrets.text`login=${secrets.encoded(login)}` })
    return [fs.read("k"), fs.stat("k").size]
  secrets: { K: fig }
  allow: [disk, "secret:K@*"]
  expect: { output: ["login=[secret K]", 18] }
a-handle-is-not-data:
  script: |
    const code = (f) => { try { f() } catch (error) { return error.code } }
    const key = secrets.get("K")
    const twice = secrets.encoded(secrets.encoded(key), { as: "url" })
    return [() => blobs.make(key), () => blobs.make({ key }), () => fs.write("a", { text: key }), () => fs.read(key),
            () => secrets.encoded("text"), () => secrets.encoded(secrets.text`a${twice}`)].map(code)
  secrets: { K: quince-jelly }
  allow: [disk, "secret:K@*"]
  expect: { output: [bad_input, bad_input, bad_input, bad_input, bad_input, bad_input] }
bytes-that-hold-a-secret-never-arrive:
  script: |
    fs.write("@DIR@/k", { secret: secrets.text`key: ${secrets.get("K")}` })
    const code = (as) => { try { fs.read("@DIR@/k", { as }) } catch (error) { return error.code } }
    return ["bytes", "blob"].map(code)
  secrets: { K: quince-jelly }
  allow: [disk, "secret:K@*"]
  expect: { output: [failed, failed], never: quince }
a-refusal-is-masked:
  script: |
    exec.run("ln", { args: ["-s", secrets.text`@DIR@/${secrets.get("K")}`, "l"] })
    fs.read("l")
  secrets: { K: quince-jelly }
  allow: ["exec:ln", "secret:K@*"]
  expect: { ends: denied, refused: "fs.read:@DIR@/[secret K]", never: quince }
the-final-url-shows-no-secret-that-corbie-escaped:
  script: |
    const long = secrets.get("LONG"), short = secrets.get("SHORT")
    const query = { a: secrets.encoded(secrets.text`me:${long}`), b: short }
    const url = secrets.text`http://@A@/${secrets.encoded(long, { as: "json" })}/${short}`
    return http.get(url, { query }).url
  secrets: { LONG: 'plum "jam"', SHORT: a b/c }
  allow: [network, "secret:LONG@*", "secret:SHORT@*"]
  expect: { output: "http://@A@/[secret LONG]/[secret SHORT]?a=[secret LONG]&b=[secret SHORT]" }
