a-secret-key-needs-every-destination:
  script: 'crypto.hmac("a", { key: secrets.get("K") })'
  secrets: { K: plum-plum-plum }
  allow: ["secret:K@net:pay.test"]
  expect: { ends: denied, refused: "secret:K@*" }
a-secret-key-gives-the-same-hmac:
  script: 'return crypto.hmac("a", { key: secrets.get("K") }) === crypto.hmac("a", { key: "plum-plum-" + "plum" })'
  secrets: { K: plum-plum-plum }
  allow: ["secret:K@*"]
  expect: { output: true, used: ["secret:K@*"] }
no-data-plugin-takes-a-handle:
  script: |
    const calls = [crypto.hash, crypto.encode, compress.gzip, compress.archive, yaml.write, yaml.parse, xml.write, html.text]
    const codeOf = (call, value) => { try { call(value) } catch (e) { return e.code } }
    const k = secrets.get("K")
    return [...new Set(calls.flatMap((call) => [codeOf(call, k), codeOf(call, { tag: "a", text: k })]))]
  secrets: { K: plum-plum-plum }
  allow: ["secret:K@*"]
  expect: { output: [bad_input] }
decoding-does-not-unmask:
  script: |
    const args = ["-c", 'printf $K | od -An -tx1 | tr -d " " | sed s/6d/6D/']
    const hex = exec.run("sh", { args, env: { K: secrets.get("K") } }).out
    try { crypto.decode(hex, { from: "hex" }) } catch (e) { return [e.code, crypto.decode(hex, { from: "hex", as: "text" })] }
  secrets: { K: plum-plum-plum }
  allow: [exec, "secret:K@*"]
  expect: { output: [failed, "[secret K]"] }
