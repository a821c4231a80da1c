# Scripts that give the same output in Node. `input` is the URL of tests/support/site.py, and
# `failure(f)` gives the name of the error with which `f` throws or rejects.
status_and_headers:
  script: |
    const r = await fetch(input + "/reply?status=404&body=gone&header=X-A:1&header=x-a:2&header=Set-Cookie:a=1&header=Set-Cookie:b=2#part")
    return [r.ok, r.status, r.statusText, r.type, r.redirected, r.url.endsWith("b=2"), [...r.headers], r.headers.getSetCookie(), r.headers.get("SET-cookie"), r.headers.get("none"), await r.text()]
  output: [false, 404, "Not Found", "basic", false, true, [["content-length", "4"], ["content-type", "text/plain"], ["set-cookie", "a=1"], ["set-cookie", "b=2"], ["x-a", "1, 2"]], ["a=1", "b=2"], "a=1, b=2", null, "gone"]
json_both_ways:
  script: |
    const r = await fetch(new URL("/echo?a=é", input), { method: "post", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ a: "é" }) })
    const { method, target, body, headers } = await r.json()
    return [method, target, body, headers["content-type"], headers["content-length"], headers.accept]
  output: ["POST", "/echo?a=%C3%A9", "{\"a\":\"\u00e9\"}", "application/json", "10", "*/*"]
kinds_of_body:
  script: |
    const seen = []
    const bodies = ["é", "", 5, new URLSearchParams({ a: "b c" }), new Uint8Array([104, 105, 33]).subarray(1), new Uint16Array([0x6968]).buffer, new Blob(["a", new Blob(["b"])], { type: "Text/CSV" }), null]
    for (const body of bodies) {
      const echo = await (await fetch(input + "/echo", { method: "PUT", body })).json()
      seen.push([echo.body, echo.headers["content-type"] ?? null, echo.headers["content-length"]])
    }
    return seen
  output: [["\u00e9", "text/plain;charset=UTF-8", "2"], ["", "text/plain;charset=UTF-8", "0"], ["5", "text/plain;charset=UTF-8", "1"], ["a=b+c", "application/x-www-form-urlencoded;charset=UTF-8", "5"], ["i!", null, "2"], ["hi", null, "2"], ["ab", "text/csv", "2"], ["", null, "0"]]
form_data:
  script: |
    const form = new FormData()
    form.append('a"\n', "x\ny")
    form.append("n", 5)
    form.append("f", new Blob(["1,2"], { type: "text/csv" }), "é.csv")
    form.append("g", new Blob(["?"]))
    const { body, headers } = await (await fetch(input + "/echo", { method: "POST", body: form })).json()
    return body.replaceAll(headers["content-type"].split("boundary=")[1], "B").trim()
  output: "--B\r\nContent-Disposition: form-data; name=\"a%22%0D%0A\"\r\n\r\nx\r\ny\r\n--B\r\nContent-Disposition: form-data; name=\"n\"\r\n\r\n5\r\n--B\r\nContent-Disposition: form-data; name=\"f\"; filename=\"\u00e9.csv\"\r\nContent-Type: text/csv\r\n\r\n1,2\r\n--B\r\nContent-Disposition: form-data; name=\"g\"; filename=\"blob\"\r\nContent-Type: application/octet-stream\r\n\r\n?\r\n--B--"
form_data_methods:
  script: |
    const form = new FormData()
    for (const [n, v] of ["a1", "b2", "a3", "c4"]) form.append(n, v)
    const all = form.getAll("a")
    form.set("a", 9); form.delete("c"); form.set("f", new File(["xy"], "f.txt", { type: "text/plain" }))
    const back = await new Response(form).formData()
    const plain = await new Response(new URLSearchParams("a=1+2&a=%C3%A9")).formData()
    return [all, [...back.keys()], back.get("a"), back.has("c"), back.get("f").name, back.get("f").type, await back.get("f").text(), [...plain]]
  output: [["1", "3"], ["a", "b", "f"], "9", false, "f.txt", "text/plain", "xy", [["a", "1 2"], ["a", "\u00e9"]]]
text_is_always_utf8:
  script: |
    const text = async (query) => (await fetch(input + "/reply?" + query)).text()
    return [await text("hex=efbbbf61"), await text("hex=e9&type=text/plain;charset=latin1"), await text("hex=fffe6100")]
  output: ["a", "\ufffd", "\ufffd\ufffda\u0000"]
latin1_headers:
  script: |
    const r = await fetch(input + "/reply?header=X-A:%C3%A9")
    return [r.headers.get("x-a"), await failure(() => new Headers({ a: "€" }))]
  output: ["\u00e9", "TypeError"]
gzip:
  script: |
    const r = await fetch(input + "/reply?body=ab&times=3&gzip=whole")
    return [await r.text(), r.headers.get("content-encoding")]
  output: ["ababab", "gzip"]
no_body:
  script: |
    const head = await fetch(input, { method: "HEAD" }), empty = await fetch(input + "/reply?status=204")
    return [head.body, await head.text(), await head.text(), head.bodyUsed, empty.body, await failure(() => empty.json())]
  output: [null, "", "", false, null, "SyntaxError"]
a_body_is_read_once:
  script: |
    const r = await fetch(input + "/reply?body=[1]"), copy = r.clone()
    return [r.bodyUsed, await r.json(), r.bodyUsed, r.body.locked, await failure(() => r.text()), await failure(() => r.clone()), [...new Uint8Array(await copy.arrayBuffer())]]
  output: [false, [1], true, true, "TypeError", "TypeError", [91, 49, 93]]
blob:
  script: |
    const blob = await (await fetch(input + "/reply?body=abcdef&type=Text/Plain;%20charset=UTF-8")).blob()
    const joined = new Blob([blob, "gh", new Uint8Array([105])])
    return [blob.size, blob.type, blob instanceof Blob, `${blob}`, await joined.slice(4, -1).text(), await joined.slice(-2).text(), joined.slice(5, 2).size]
  output: [6, "text/plain;charset=utf-8", true, "[object Blob]", "efgh", "hi", 0]
reader:
  script: |
    const r = await fetch(input + "/reply?body=é&times=5000000"), reader = r.body.getReader(), decoder = new TextDecoder()
    let length = 0
    for (let part; !(part = await reader.read()).done; ) length += decoder.decode(part.value, { stream: true }).length
    await reader.closed
    return [length, r.bodyUsed, await failure(() => r.text())]
  output: [5000000, true, "TypeError"]
iteration:
  script: |
    let text = ""
    for await (const part of (await fetch(input + "/reply?body=héllo")).body.pipeThrough(new TextDecoderStream())) text += part
    const r = await fetch(input)
    for await (const part of r.body) break
    const unread = await fetch(input)
    await unread.body.cancel()
    return [text, r.bodyUsed, r.body.locked, unread.bodyUsed, r.body instanceof ReadableStream]
  output: ["h\u00e9llo", true, false, true, true]
own_streams:
  script: |
    const upper = new TransformStream({ transform(text, out) { if (text !== "b") out.enqueue(text.toUpperCase()) }, flush: (out) => out.enqueue("!") })
    const body = ReadableStream.from("abc").pipeThrough(upper).pipeThrough(new TextEncoderStream())
    const [one, two] = body.tee(), sizes = []
    const r = await fetch(input + "/reply?body=x")
    await two.pipeTo(new WritableStream({ write: (part) => void sizes.push(part.length) }))
    const broken = new ReadableStream({ pull() { throw new RangeError("no") } })
    return [await new Response(one).text(), sizes, await new Response(r.body, r).text(), await failure(() => new Response(broken.pipeThrough(new TransformStream())).text())]
  output: ["AC!", [1, 1, 1], "x", "RangeError"]
redirects:
  script: |
    const to = (status, options) => fetch(`${input}/redirect?to=/echo&status=${status}`, { method: "POST", body: "x", ...options })
    const seen = []
    for (const status of [301, 302, 303, 307, 308]) {
      const r = await to(status), { method, body, headers } = await r.json()
      seen.push([r.redirected, r.url.slice(input.length), method, body, "content-type" in headers])
    }
    const manual = await to(302, { redirect: "manual" })
    const refused = await to(302, { redirect: "error" }).catch((e) => [e.name, e.message, e.cause.message])
    return [seen, manual.status, manual.redirected, manual.headers.get("location"), await manual.text(), refused]
  output: [[[true, "/echo", "GET", "", false], [true, "/echo", "GET", "", false], [true, "/echo", "GET", "", false], [true, "/echo", "POST", "x", true], [true, "/echo", "POST", "x", true]], 302, false, "/echo", "moved", ["TypeError", "fetch failed", "unexpected redirect"]]
twenty_redirects:
  script: |
    return [(await fetch(input + "/hops?left=20")).ok, await failure(() => fetch(input + "/hops?left=21"))]
  output: [true, "TypeError"]
a_cut_body:
  script: |
    const r = await fetch(input + "/cut")
    return [r.status, await failure(() => r.text())]
  output: [200, "TypeError"]
abort:
  script: |
    const controller = new AbortController(), slow = input + "/slow?seconds=600"
    setTimeout(() => controller.abort(), 50)
    const late = new AbortController(), r = await fetch(input, { signal: late.signal })
    late.abort()
    return [
      await failure(() => fetch(slow, { signal: controller.signal })),
      await failure(() => fetch(new Request(slow, { signal: AbortSignal.timeout(50) }))),
      await fetch(slow, { signal: AbortSignal.abort("why") }).catch((e) => e),
      await failure(() => r.text()),
      (await fetch(input)).ok,
    ]
  output: ["AbortError", "TimeoutError", "why", "AbortError", true]
request:
  script: |
    const first = new Request(input + "/echo#a", { method: "POST", body: "x", headers: [["X-A", " 1 "], ["x-a", "2"]] })
    const copy = first.clone(), second = new Request(first, { method: "PUT" })
    second.headers.append("Cookie", "a=1")
    const { method, body, headers } = await (await fetch(second)).json()
    const { redirect, cache, credentials, mode, keepalive, referrer, signal } = copy
    return [first.bodyUsed, second.bodyUsed, await copy.text(), copy.url.slice(input.length), method, body, headers["x-a"], headers.cookie, redirect, cache, credentials, mode, keepalive, referrer, signal.aborted, await failure(() => fetch(second))]
  output: [true, true, "x", "/echo#a", "PUT", "x", "1, 2", "a=1", "follow", "default", "same-origin", "cors", false, "about:client", false, "TypeError"]
headers:
  script: |
    const headers = new Headers({ B: 1, a: undefined })
    headers.append("b", 2); headers.set("C", "3"); headers.delete("A")
    const seen = []
    headers.forEach((value, name) => seen.push(name + value))
    const r = await fetch(input)
    return [seen, Object.fromEntries(new Headers(headers)), [...new Headers(new Map([["k", "v"]])).values()], headers.has("c"), await failure(() => r.headers.set("a", "b"))]
  output: [["b1, 2", "c3"], {"b": "1, 2", "c": "3"}, ["v"], true, "TypeError"]
responses_of_a_script:
  script: |
    const json = Response.json({ a: 1 }, { status: 201 }), moved = Response.redirect("https://example.com", 307)
    return [json.status, [...json.headers], await json.json(), moved.headers.get("location"), Response.error().type, new Response().ok, [...new Response("x").headers]]
  output: [201, [["content-type", "application/json"]], {"a": 1}, "https://example.com/", "error", true, [["content-type", "text/plain;charset=UTF-8"]]]
harmless_options:
  script: |
    const sent = { "Content-Length": "1", Connection: "close" }
    const options = { method: "POST", body: "x", headers: sent, cache: "no-store", mode: "cors", credentials: "include", keepalive: true }
    const { headers } = await (await fetch(input + "/echo", options)).json()
    return [headers["cache-control"], headers.pragma, headers.connection, headers["content-length"]]
  output: ["no-cache", "no-cache", "close", "1"]
data_urls:
  script: |
    const read = async (url) => { const r = await fetch(url); return [r.headers.get("content-type"), await r.text()] }
    return [await read("data:,a%20é"), await read("data:application/json;base64,WzFd"), await failure(() => fetch("data:nothing"))]
  output: [["text/plain;charset=US-ASCII", "a \u00e9"], ["application/json", "[1]"], "TypeError"]
mistakes:
  script: |
    return Promise.all([
      () => fetch("/relative"), () => fetch("file:///a"), () => fetch(input.replace("//", "//a:b@")),
      () => fetch(input, { body: "x" }), () => fetch(input, { method: "TRACE" }), () => fetch(input, { method: "a b" }),
      () => fetch(input, { redirect: "never" }), () => fetch(input, { signal: {} }), () => fetch(input, { headers: { "a b": 1 } }),
      () => fetch(input, { headers: { a: "1\r\nb: 2" } }), () => fetch(input, { headers: [["a"]] }),
      () => fetch(input, { method: "POST", body: "x", headers: { "Content-Length": 2 } }),
      () => new Response("", { status: 99 }), () => new Response("x", { status: 204 }), () => new Blob("x"),
      () => new FormData().append("a", "b", "c"), () => new Response("{").json(),
    ].map(failure))
  output: ["TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "TypeError", "RangeError", "TypeError", "TypeError", "TypeError", "SyntaxError"]
