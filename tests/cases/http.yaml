any-status-is-a-result:
  script: |
    const { status, headers, body } = http.get("http://@A@/reply?status=404&body=no&header=X-A:1&header=x-a:2")
    return [status, headers["x-a"], body]
  allow: ["net:@A@"]
  expect: { output: [404, "1, 2", "no"], used: ["net:@A@"] }
head-has-no-body:
  script: |
    const { headers, body } = http.head("http://@A@/reply?body=four")
    return [headers["content-length"], body]
  allow: ["net:@A@"]
  expect: { output: ["4", ""] }
headers-keep-their-case-and-replace-ours:
  script: |
    const headers = { "x-MiXed": 1.5, "user-agent": "mine", Range: "bytes=0-" }
    return http.get("http://@A@/echo", { headers, as: "json" }).body.names
  allow: ["net:@A@"]
  expect: { output: [Host, x-MiXed, user-agent, Range] }
identity-gets-the-raw-bytes:
  script: |
    const options = { headers: { "accept-encoding": "identity" }, as: "bytes" }
    return compress.gunzip(http.get("http://@A@/reply?body=tide&gzip=whole", options).body, { as: "text" })
  allow: ["net:@A@"]
  expect: { output: tide }
a-browsers-encodings-are-undone:
  script: |
    const headers = { "Accept-Encoding": "gzip, deflate, br, zstd" }
    const get = (name, hex) => http.get("http://@A@/reply", { headers, query: { hex, header: `Content-Encoding:${name}` } }).body
    return [get("br", "8b01807469646503"), get("zstd", "28b52ffd200421000074696465")]
  allow: ["net:@A@"]
  expect: { output: [tide, tide] }
json-keeps-a-long-id:
  script: |
    return String(http.get("http://@A@/reply?body=[1234567890123456789]", { as: "json" }).body[0])
  allow: ["net:@A@"]
  expect: { output: "1234567890123456789" }
search-params-are-a-query-or-a-form:
  script: |
    const fields = new URLSearchParams("b=1&a=x y&b=2")
    const post = (options) => http.post("http://@A@/echo", { ...options, as: "json" }).body
    const asBody = post({ body: fields })
    return [post({ query: fields }).target, post({ form: fields }).body, asBody.body, asBody.headers["content-type"]]
  allow: ["net:@A@"]
  expect: { output: ["/echo?b=1&a=x+y&b=2", "b=1&a=x+y&b=2", "b=1&a=x+y&b=2", application/x-www-form-urlencoded] }
a-blob-is-read-in-its-declared-charset:
  script: |
    const { body } = http.get("http://@A@/reply?hex=35a4&type=text/csv;charset=ISO-8859-15", { as: "blob" })
    return [body.type, blobs.read(body)]
  allow: ["net:@A@"]
  expect: { output: ["text/csv; charset=iso-8859-15", "5€"] }
cookies-are-not-kept:
  script: |
    http.get("http://@A@/reply?header=Set-Cookie:a=1")
    return Object.keys(http.get("http://@A@/echo", { as: "json" }).body.headers)
  allow: ["net:@A@"]
  expect: { output: [host, user-agent, accept-encoding] }
twenty-redirects-are-followed:
  script: |
    return [http.get("http://@A@/hops?left=20").url, http.get("http://@A@/hops?left=1", { redirects: false }).status]
  allow: ["net:@A@"]
  expect: { output: ["http://@A@/hops?left=0", 302] }
each-hop-is-checked:
  script: try { http.get("http://@A@/redirect?to=http://@B@/") } catch { return "caught" }
  allow: ["net:@A@"]
  expect: { ends: denied, refused: "net:@B@", used: ["net:@A@"] }
a-secret-needs-tls:
  script: 'http.get("http://@A@/echo", { headers: { Key: secrets.get("K") } })'
  secrets: { K: plum-plum-plum }
  allow: ["net:@A@", "secret:K@net:@A@"]
  expect: { ends: denied, refused: "secret:K@net.unencrypted:@A@", says: not encrypted }
a-handle-is-not-json:
  script: 'try { http.post("http://@A@/", { json: [secrets.get("K")] }) } catch (e) { return e.code }'
  secrets: { K: plum-plum-plum }
  allow: ["net:@A@", "secret:K@*"]
  expect: { output: bad_input, used: [] }
an-echoed-login-is-masked:
  script: |
    const pair = secrets.encoded(secrets.text`me:${secrets.get("K")}`)
    const headers = { Authorization: secrets.text`Basic ${pair}` }
    return http.get("http://@A@/echo", { headers, as: "json" }).body.headers.authorization
  secrets: { K: plum-plum-plum }
  allow: ["net:@A@", "secret:K@net.unencrypted:@A@"]
  expect: { output: "Basic [secret K]" }
