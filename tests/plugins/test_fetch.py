"""`fetch` and its classes, against a server on loopback."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

import corbie
from corbie.core.limits import OVERLAPPING_CALLS_MAX
from corbie.formats.yaml.reader import parse_yaml
from tests.support.command import corbie_json
from tests.support.site import serve

AS_IN_NODE = parse_yaml(Path(__file__).with_name("fetch.yaml").read_bytes())
FAILURE = "const failure = async (f) => { try { await f() } catch (error) { return error.name } };"
SECRET = "gooseberry/fool-é"
SENDS = "secret:KEY@net.unencrypted:127.0.0.1"


@pytest.fixture(scope="module")
def runs():
    with corbie.open_temporary() as runs:
        yield runs


@pytest.fixture(scope="module")
def site():
    with serve() as site:
        yield site


@pytest.fixture
def run(run_script, site):
    def run(source, allow=(), **options):
        allow = [f"net:{site.address}", *allow]
        if any(entry.startswith("secret:") for entry in allow):
            options["secrets"] = {"KEY": SECRET, "PIN": "73914628"}
        return run_script(source, input=site.url, allow=allow, timeout="30s", **options)

    return run


def output_of(run):
    assert run.error is None
    return run.output


@pytest.mark.parametrize("name", AS_IN_NODE)
def test_case(run, name):
    assert output_of(run(FAILURE + AS_IN_NODE[name]["script"])) == AS_IN_NODE[name]["output"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_agrees_with_the_cases(site):
    program = f"""
        const outputs = {{}}, AsyncFunction = (async () => {{}}).constructor
        for (const [name, {{ script }}] of Object.entries({json.dumps(AS_IN_NODE)})) {{
          outputs[name] = await new AsyncFunction("input", {FAILURE!r} + script)("{site.url}")
        }}
        process.stdout.write(JSON.stringify(outputs), () => process.exit())"""
    words = ["node", "--input-type=module"]
    printed = subprocess.run(words, input=program.encode(), capture_output=True, check=True).stdout
    assert json.loads(printed) == {name: case["output"] for name, case in AS_IN_NODE.items()}


def test_fetches_overlap_and_the_rest_queue_for_their_connections(run, site):
    source = """
        const one = async (n) => (await fetch(`${input}/slow?seconds=2&n=${n}`)).url.split("n=")[1]
        return Promise.all(Array.from({ length: 200 }, (_, n) => one(n)))"""
    before, start = site.connections, time.monotonic()
    assert output_of(run(source)) == [str(n) for n in range(200)]
    assert time.monotonic() - start >= 4
    assert site.connections - before <= OVERLAPPING_CALLS_MAX


def test_each_batch_reuses_the_connections_of_the_last(run, site):
    source = """
        const batch = () => Array.from({ length: 20 }, () => fetch(input + "/slow?seconds=0.1"))
        for (let i = 0; i < 3; i++) await Promise.all(batch())"""
    before = site.connections
    output_of(run(source))
    assert site.connections - before <= 20


def test_names_and_tls_overlap(tmp_path, monkeypatch):
    source = """
        const one = async () => (await fetch(input + "/slow?seconds=1")).text()
        return new Set(await Promise.all(Array.from({ length: 100 }, one)))"""
    with serve(tls=True) as secure:
        (tmp_path / "roots.pem").write_text(secure.authority)
        (tmp_path / "all.js").write_text(source)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
        allow = [f"net:localhost:{secure.port}"]
        with corbie.open_temporary() as runs:
            script = corbie.load(tmp_path / "all.js", allow=allow, timeout="30s")
            assert output_of(runs.run(script, input=f"https://localhost:{secure.port}")) == ["done"]


def test_overlapping_redirects_keep_their_own_cookies(run):
    source = """
        const one = async (n) => (await fetch(`${input}/redirect?to=/echo&cookie=n=${n}`)).json()
        return (await Promise.all([1, 2, 3].map(one))).map((echo) => echo.headers.cookie)"""
    assert output_of(run(source)) == ["n=1", "n=2", "n=3"]


@pytest.mark.parametrize("url", ["OTHER", "input + '/redirect?to=' + OTHER"])
def test_a_denial_stops_the_job(run, url):
    with serve() as other:
        result = run(f"""
            const OTHER = "{other.url}"
            return Promise.allSettled([fetch(input + "/slow?seconds=600"), fetch({url})])""")
    assert (result.failure, result.refused) == ("denied", f"net:{other.address}")
    assert other.connections == 0


def test_a_network_failure_has_the_cause_that_it_has_in_node(run):
    with socket.socket() as closed, serve(tls=True) as untrusted:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        source = f"""
            const shown = (e) => [e instanceof TypeError, e.message, e.cause.code]
            const urls = ["http://{address}", "{untrusted.url}", input + "/cut"]
            return Promise.all(urls.map((url) => fetch(url).then((r) => r.text()).catch(shown)))"""
        allow = [f"net:{address}", f"net:{untrusted.address}"]
        assert output_of(run(source, allow)) == [
            [True, "fetch failed", "ECONNREFUSED"],
            [True, "fetch failed", "UNABLE_TO_VERIFY_LEAF_SIGNATURE"],
            [True, "terminated", "UND_ERR_SOCKET"],
        ]
        error = run(f"\nawait fetch('http://{address}')", allow).error
    assert "cannot connect to" in error and "at line 2" in error


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("timeout: 5", "AbortSignal.timeout"),
        ("method: 'POST', json: {}", "JSON.stringify"),
        ("method: 'POST', body: { a: 1 }", "JSON.stringify"),
        ("integrity: 'sha256-x'", "crypto.hash"),
        ("referrer: input", "Referer"),
        ("header: {}", "it takes method, headers"),
        ("headers: { Host: 'a' }", "leave it out"),
    ],
)
def test_what_is_not_supported_is_an_error(run, site, options, advice):
    before = len(site.requests)
    assert advice in run(f"await fetch(input, {{ {options} }})").error
    assert len(site.requests) == before


def test_the_log_shows_a_response_and_why_a_fetch_failed(run, runs, site):
    source = """
        const reply = await fetch(input + "/cut")
        log(reply)
        await reply.text().catch(log)"""
    lines = [e.fields["text"] for e in runs.record(run(source).id) if e.kind == "log"]
    assert json.loads(lines[0])["headers"] == {"connection": "close", "content-length": "100"}
    assert lines[1] == f"TypeError: terminated: the response from {site.address} was cut short"


def test_a_response_is_not_data(run):
    error = run("return { page: await fetch(input) }").error
    assert "at page is a Response; use its status, or await its text() or json()" in error
    source = """
        const blob = structuredClone(new Blob(["a"]))
        return [await blob.text(), await failure(() => structuredClone(new Headers()))]"""
    assert output_of(run(FAILURE + source)) == ["a", "DataCloneError"]


def test_a_body_that_never_ends_can_be_aborted(run):
    source = """
        const one = (path) => fetch(input + path, { signal: AbortSignal.timeout(300) })
        return Promise.all(["/drip", "/endless"].map((path) => one(path).catch((e) => e.name)))"""
    assert output_of(run(source)) == ["TimeoutError"] * 2


def test_a_stream_is_sent_whole(run):
    source = """
        async function* parts() { yield "a"; await new Promise(setImmediate); yield "b" }
        const options = { method: "POST", body: parts(), duplex: "half" }
        return (await (await fetch(input + "/echo", options)).json()).body"""
    assert output_of(run(source)) == "ab"


def test_both_kinds_of_blob_go_both_ways(run):
    source = """
        const own = blobs.make("a,b", { type: "text/csv" }), form = new FormData()
        form.append("file", own, "t.csv")
        const post = async (body) => (await fetch(input + "/echo", { method: "POST", body })).json()
        const [plain, multi] = await Promise.all([post(own), post(form)])
        fs.write("copy", { blob: await (await fetch(input + "/reply?body=saved")).blob() })
        const hasFile = multi.body.includes('Content-Type: text/csv\\r\\n\\r\\na,b\\r\\n')
        return [plain.body, plain.headers["content-type"], hasFile, fs.read("copy")]"""
    allow = ["fs.read:copy", "fs.write:copy"]
    assert output_of(run(source, allow)) == ["a,b", "text/csv", True, "saved"]


def test_a_large_body_stays_out_of_memory(run):
    source = """
        const reply = await fetch(input + "/reply?body=0123456789&times=7000000&gzip=whole")
        const [whole, streamed] = [reply.clone(), reply.clone()]
        let size = 0
        for await (const chunk of streamed.body) size += chunk.length
        const blob = await reply.blob()
        const end = [await blob.slice(-3).text(), blobs.read(blob, { from: size - 2 })]
        return [size, end, await whole.text().catch((error) => error.name)]"""
    assert output_of(run(source, memory="32MB")) == [70_000_000, ["789", "89"], "RangeError"]


def test_many_downloads_share_a_little_memory(run):
    source = """
        const url = input + "/reply?body=abc&times=1000000"
        const one = async () => (await (await fetch(url)).blob()).size
        return new Set(await Promise.all(Array.from({ length: 60 }, one)))"""
    assert output_of(run(source, memory="64MB")) == [3_000_000]


def test_handles_are_sent_and_their_echoes_masked(run, site):
    source = """
        const key = secrets.get("KEY"), headers = new Headers({ "X-Key": "first" })
        headers.append("X-Key", key)
        const form = new FormData()
        form.append("key", key)
        const url = secrets.text`${input}/echo?key=${secrets.encoded(key, { as: "url" })}`
        const request = new Request(url, { method: "POST", headers, body: key })
        const [one, two] = [await fetch(request.clone()), await fetch(request, { body: form })]
        const bytes = await one.clone().arrayBuffer().catch((error) => error.message)
        const echo = await one.json()
        const shown = [one.url.split("=")[1], echo.query.key, echo.headers["x-key"], echo.body]
        return [shown, bytes, await two.text()]"""
    shown, refusal, text = output_of(run(source, [SENDS]))
    assert shown == ["[secret KEY]", "[secret KEY]", "first, [secret KEY]", "[secret KEY]"]
    assert "holds a secret" in refusal and "gooseberry" not in text
    one, two = site.requests[-2:]
    assert (one.headers["x-key"], one.body) == (f"first, {SECRET}", SECRET.encode())
    assert f"\r\n\r\n{SECRET}\r\n".encode() in two.body


def test_a_secret_is_masked_in_headers_numbers_and_large_bodies(run):
    source = """
        const [key, pin] = ["KEY", "PIN"].map((n) => secrets.encoded(secrets.get(n), { as: "url" }))
        const get = (start, secret) => fetch(secrets.text`${input}/reply?${start}${secret}`)
        const [header, number, large] = await Promise.all([
          get("header=X-A:", key), get("body=", pin), get("hex=20&times=480000&body=", key),
        ])
        const words = new Set((await large.text()).split("] "))
        return [header.headers.get("x-a"), await number.json(), words]"""
    allow = [SENDS, SENDS.replace("KEY", "PIN")]
    assert output_of(run(source, allow)) == ["[secret KEY]", "[secret PIN]", ["[secret KEY", ""]]


@pytest.mark.parametrize(
    ("type", "spelled"),
    [
        ("text/plain;charset=iso-8859-1", SECRET.encode("latin-1")),
        ("application/json", "".join(f"\\u{ord(each):04x}" for each in SECRET).encode()),
    ],
)
def test_a_secret_is_masked_in_another_charset_and_fully_escaped(run, site, type, spelled):
    site.canned = b'["%s", "\\\\u0041"]' % spelled
    source = f"""
        const headers = {{ "X-Key": secrets.get("KEY") }}
        const reply = await fetch(input + "/canned?type={type}", {{ headers }})
        return [await reply.clone().json(), await failure(() => reply.bytes())]"""
    assert output_of(run(FAILURE + source, [SENDS])) == [["[secret KEY]", "\\u0041"], "TypeError"]


def test_a_handle_cannot_be_read_through_a_body(run):
    source = """
        const reply = new Response(secrets.get("KEY"))
        const readers = ["text", "json", "bytes", "blob"].map((name) => reply.clone()[name]())
        const results = await Promise.allSettled([...readers, reply.body.getReader().read()])
        return new Set(results.map((result) => result.reason.message))"""
    message = "the body holds a handle to a secret, which can be sent but not read"
    assert output_of(run(source, [SENDS])) == [message]


def test_a_secret_needs_its_entry_and_stays_behind_at_a_redirect(run):
    with serve() as other:
        source = f"""
            const headers = {{ "X-Key": secrets.get("KEY") }}
            await fetch(input + "/redirect?to={other.url}", {{ headers }})"""
        assert run(source, ["secret:KEY@net:127.0.0.1"]).failure == "denied"
        output_of(run(source, [SENDS, f"net:{other.address}"]))
    assert "x-key" not in other.requests[0].headers


def test_a_replay_needs_no_server_and_keeps_the_order(tmp_path):
    source = """
        const seen = [], form = new FormData()
        form.append("file", blobs.make("a"))
        const race = async (n) => {
          const url = `${input}/slow?seconds=${Math.random() / 5}`
          seen.push(n + await (await fetch(url, { method: "POST", body: form })).text())
        }
        await Promise.all([1, 2, 3, 4, 5, 6].map(race))
        const large = await (await fetch(input + "/reply?body=ab&times=5000000")).text()
        const cut = await (await fetch(input + "/cut")).text().catch((error) => error.cause.code)
        const signal = AbortSignal.timeout(50)
        const aborted = await fetch(input + "/drip", { signal }).catch((error) => error.name)
        return [seen, large.length, cut, aborted]"""
    (tmp_path / "race.js").write_text(source)
    with serve() as site:
        words = ["test", "race.js", "--input", f'"{site.url}"', "--allow", f"net:{site.address}"]
        recorded = corbie_json(*words, "--record", "race.rec", cwd=tmp_path)[-1]["output"]
    assert recorded[1:] == [10_000_000, "UND_ERR_SOCKET", "TimeoutError"]
    replayed = corbie_json("test", "race.js", "--replay", "race.rec", cwd=tmp_path)
    assert replayed[-1]["output"] == recorded


def test_no_connection_outlives_a_job_that_fails(run):
    source = """
        const all = Array.from({ length: 150 }, () => fetch(input))
        await new Promise((resolve) => setTimeout(resolve, 500))
        throw new Error("enough")"""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert (
            "enough"
            in run(source.replace("input", f"'http://{address}'"), [f"net:{address}"]).error
        )
        silent.settimeout(5)
        for _ in range(OVERLAPPING_CALLS_MAX):
            with silent.accept()[0] as connection:
                connection.settimeout(5)
                while connection.recv(4096):  # It times out if the job has left it open.
                    pass
