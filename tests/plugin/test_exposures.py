"""Which data is masked: that which comes back from where a secret went, in any job of the run."""

import gzip
import html
import json
import os
from urllib.parse import quote

import pytest

import corbie
from corbie.definitions.load import load_definition
from corbie.engine.exposures import secrets_to_mask
from corbie.permissions.layers import Layer
from corbie.plugin import registry
from corbie.plugin.api import ANYWHERE, Context, Exposed, Plugin, Secret, method, to_host
from corbie.plugin.session import Session
from tests.support.files import lay_out
from tests.support.site import serve

MASK = "[secret K]"
WORD = "postgres"
USERS_TEXT = "engine=postgresql\n"
PRELUDE = """
    const key = () => secrets.get("K")
    const sh = (command, env) => exec.run("sh", { args: ["-c", `cd ${D}; ${command}`], env }).out
    const withKey = (command) => exec.run("bash", { args: ["-c", `cd ${D}; ${command}`], env: { K: key() } }).out
"""  # noqa: E501


@pytest.fixture
def run_jobs(runs, tmp_path):
    """Runs scripts one after another, of which only the first has K. Gives the last one's output.

    Each may use the directory D, which holds a file of the user's, and gets the output before it.
    """

    def run(*scripts, secret=WORD, more=("exec",), allow=None):
        directory = tmp_path / "d"
        lay_out(directory, {"conf": USERS_TEXT, "postgres.md": ""})
        usual = [
            f"fs.{kind}:{top}**" for kind in ("read", "write") for top in ("", f"{directory}/")
        ]
        stages = {}
        for at, script in enumerate(scripts):
            (tmp_path / f"{at}.js").write_text(f'const D = "{directory}"\n{PRELUDE}\n{script}')
            own = (allow or {}).get(at, [*usual, *more])
            job = {"script": f"./{at}.js", "allow": own if at else [*own, "secret:K@*"]}
            stages[f"s{at}"] = {
                "job": job | ({"input": f"${{stages.s{at - 1}.output}}"} if at else {})
            }
        flow = {"flow": "f", "stages": stages, "output": f"${{stages.s{at}.output}}"}
        (tmp_path / "f.yaml").write_text(json.dumps(flow))
        ended = runs.run(tmp_path / "f.yaml", secrets={"K": secret})
        assert ended.status == "done", ended.error
        if len(secret) > len(WORD):
            assert secret not in repr([ended, *runs.entries(ended.id)])
        return ended.output

    return run


WRITE = "fs.write(`${D}/in/k`, { secret: key() });"
READ_BOTH = "return [fs.read(`${D}/out`), fs.read(`${D}/conf`)]"


@pytest.mark.parametrize("is_one_job", [True, False])
@pytest.mark.parametrize(
    ("sends", "moves"),
    [
        ("fs.write(`${D}/out`, { secret: key() });", ""),
        (WRITE, "fs.move(`${D}/in/k`, { to: `${D}/out` });"),
        (WRITE, "fs.move(`${D}/in`, { to: 'x' }); fs.move('x/k', { to: `${D}/out` });"),
        ("fs.write('k', { secret: key() }); fs.move('k', { to: `${D}/out` });", ""),
        (WRITE, "sh('cp in/k out');"),
        (WRITE, "sh('cp -p in/k out; rm in/k');"),
        (WRITE, "sh('mv in/k out');"),
        (WRITE, "sh('ln -s in/k out');"),
        (WRITE, "sh('ln in/k out');"),
        (WRITE, "sh('mv in moved; touch moved/new; ln -s moved/k out');"),
        (WRITE, "sh('tr a-z A-Z < in/k > r; rm in/k'); sh('tr A-Z a-z < r > out');"),
        ("withKey('printf $K > out');", ""),
        ("withKey('printf $K > out');", "fs.write(`${D}/out`, { text: '', append: true });"),
        ("withKey('printf $K > a');", "fs.move(`${D}/a`, { to: `${D}/out` });"),
        ("withKey('printf $K > $OLDPWD/a'); fs.move('a', { to: `${D}/out` });", ""),
        (
            "withKey('(sleep 0.3; printf $K > a; mv a out) >&- 2>&- &');"
            "while (!fs.exists(`${D}/out`));",
            "",
        ),
        (
            "withKey('printf $K | gzip > a.gz');",
            "fs.write(`${D}/b`, { blob: fs.read(`${D}/a.gz`, { as: 'blob' }) });"
            "sh('rm a.gz; gunzip < b > out');",
        ),
    ],
)
def test_a_file_is_masked_wherever_it_goes_and_no_other_is(run_jobs, sends, moves, is_one_job):
    scripts = [sends + moves + READ_BOTH] if is_one_job else [sends, moves, READ_BOTH]
    assert run_jobs(*scripts) == [MASK, USERS_TEXT]


MOVE_IN = "fs.move(`${D}/conf`, { to: `${D}/in/k` });"
READ_K = "return [fs.read(`${D}/in/k`), exec.run('cat', { args: [`${D}/in/k`] }).out]"


@pytest.mark.parametrize("is_one_job", [True, False])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (MOVE_IN, USERS_TEXT),
        ("fs.remove(`${D}/in/k`);" + MOVE_IN, USERS_TEXT),
        (MOVE_IN + WRITE + WRITE, MASK),
        (
            "fs.move(`${D}/in/k`, { to: 'k' });" + MOVE_IN + "fs.move('k', { to: `${D}/in/k` });",
            MASK,
        ),
        (
            MOVE_IN + "fs.write(`${D}/in/k`, { secret: key(), append: true });",
            f"engine={MASK}ql\n{MASK}",
        ),
    ],
)
def test_a_file_moved_to_a_secrets_path_is_left_alone_until_the_secret_returns(
    run_jobs, changes, expected, is_one_job
):
    scripts = [WRITE + changes + READ_K] if is_one_job else [WRITE + changes, READ_K]
    assert run_jobs(*scripts) == [expected] * 2


def test_a_program_can_be_given_a_secret_too_short_to_mask(run_jobs):
    assert run_jobs("return withKey('printf $K')", secret="ab") == "ab"


def test_a_job_that_can_only_write_still_moves_the_mask(run_jobs, tmp_path):
    move = "fs.move(`${D}/in/k`, { to: `${D}/out` })"
    allow = {1: [f"fs.write:{tmp_path}/d/**"]}
    assert run_jobs(WRITE, move, READ_BOTH, allow=allow) == [MASK, USERS_TEXT]


def test_a_move_to_another_file_system_moves_the_mask(run_jobs, tmp_path):
    far = f"/dev/shm/corbie-test-{os.urandom(6).hex()}"
    there_and_back = f"""
        fs.move(`${{D}}/in`, {{ to: "{far}" }})
        fs.move("{far}/k", {{ to: `${{D}}/out` }})
        fs.remove("{far}")
    """
    scripts = "withKey('mkdir in; printf $K > in/k')", there_and_back, READ_BOTH
    assert run_jobs(*scripts, more=["exec", f"fs.write:{far}/**"]) == [MASK, USERS_TEXT]


def test_a_hard_link_of_the_users_is_the_same_file(run_jobs, tmp_path):
    lay_out(tmp_path, {"d/k": ""})
    os.link(tmp_path / "d/k", tmp_path / "d/out")
    append = "fs.write(`${D}/k`, { secret: key(), append: true })"
    assert run_jobs(append, READ_BOTH) == [MASK, USERS_TEXT]


def test_files_are_left_alone_around_a_program_that_had_the_secret(run_jobs, tmp_path):
    script = """
        const grow = (path) => fs.write(path, { text: fs.read(path) + "+" })
        fs.write("mine", { text: "postgres" })
        for (const path of ["mine", `${D}/conf`]) { grow(path); withKey("true"); grow(path); grow(path) }
        return [fs.read("mine"), sh("cat conf"), withKey("printf $K")]
    """  # noqa: E501
    assert run_jobs(script) == ["postgres+++", USERS_TEXT + "+++", MASK]
    assert (tmp_path / "d/conf").read_text() == USERS_TEXT + "+++"


def test_a_program_that_had_the_secret_is_masked_under_any_name(run_jobs):
    later = """
        const say = (program) => exec.run(program, { args: ["-c", "printf postgres"] }).out
        return [say("bash"), say("/bin/bash"), exec.run("printf", { args: ["postgres"] }).out]
    """
    allow = {0: ["exec"], 1: ["exec"]}
    assert run_jobs("withKey('true')", later, allow=allow) == [MASK, MASK, WORD]


def test_a_program_that_reads_such_a_file_is_masked(run_jobs):
    later = "return [exec.run('sh', { args: ['-c', `cat ${D}/in/k >&2`] }).err, sh('cat in/k; rm in/k')]"  # noqa: E501
    assert run_jobs(WRITE, later) == [MASK, MASK]


def test_only_a_name_that_a_program_made_is_masked(run_jobs):
    later = """
        fs.move(`${D}/made`, { to: `${D}/moved` })
        return fs.list(D, { deep: true }).map((entry) => entry.name)
    """
    names = run_jobs(WRITE + "withKey('mkdir made; touch made/$K')", later)
    assert names == ["conf", "in", "in/k", "moved", f"moved/{MASK}", "postgres.md"]


def test_such_a_name_is_in_no_entry_and_no_place(runs, run_jobs):
    later = "fs.move(`${D}/made`, { to: `${D}/moved` }); fs.list(`${D}/moved`)"
    assert run_jobs("withKey('mkdir made; touch made/$K')", later, secret="quince-jelly") is None


def test_a_path_that_spells_the_secret_stays_a_place_and_an_entry(run_script, run_jobs, tmp_path):
    path = "`${D}/postgres/k`"
    assert run_jobs(f"fs.write({path}, {{ secret: key() }})", f"return fs.read({path})") == MASK
    script = 'fs.write("postgres", { secret: secrets.get("K") })'
    run = run_script(script, allow=["disk", "secret:K@*"], secrets={"K": WORD})
    assert sorted(run.used) == ["fs.write:postgres", "secret:K@fs.write:postgres"]


def test_the_scripts_own_data_is_left_alone(runs, run_script):
    script = """
        fs.write("k", { secret: secrets.get("K") })
        crypto.hmac("", { key: secrets.get("K") })
        log("postgres"); emit("postgres", input)
        return [
          fs.read("k"), "postgres", input, blobs.read(blobs.make("postgres")),
          yaml.parse("db: postgres"), crypto.decode("cG9zdGdyZXM=", { as: "text" }),
        ]
    """
    run = run_script(script, input=WORD, allow=["disk", "secret:K@*"], secrets={"K": WORD})
    assert run.output == [MASK, WORD, WORD, WORD, {"db": WORD}, WORD]
    told = [entry.fields for entry in runs.entries(run.id) if entry.kind in ("log", "emit")]
    assert (len(told), MASK in repr(told)) == (2, False)


def test_an_error_that_quotes_such_a_file_is_masked(run_jobs):
    later = "try { fs.read(`${D}/in/k`, { as: 'json' }) } catch (error) { return error.code }"
    assert run_jobs(WRITE, later, secret="quince-jelly") == "bad_input"


@pytest.mark.parametrize("form", ["bytes", "blob"])
@pytest.mark.parametrize("is_one_job", [True, False])
def test_an_archive_is_masked_when_it_is_unpacked(run_jobs, tmp_path, form, is_one_job):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/mine.gz").write_bytes(gzip.compress(b"postgres " * 9))
    read = f"""
        withKey("for i in 1 2 3 4 5 6 7 8 9; do printf '%s ' $K; done | gzip > a.gz")
        const packed = ["a.gz", "mine.gz"].map((name) => fs.read(`${{D}}/${{name}}`, {{ as: "{form}" }}))
        fs.remove(`${{D}}/a.gz`)
    """  # noqa: E501
    unpack = ".map((data) => compress.gunzip(compress.gunzip(compress.gzip(data)), { as: 'text' }))"
    scripts = [f"{read}; return packed{unpack}"]
    if not is_one_job:
        scripts = [f"{read}; return packed", f"return input{unpack}"]
    assert run_jobs(*scripts) == [f"{MASK} " * 9, "postgres " * 9]


def test_a_blob_with_a_short_secret_is_masked_when_it_is_parsed(run_jobs):
    first = """
        fs.write("k.csv", { secret: secrets.text`pin\n${key()}\n` })
        return [fs.read("k.csv", { as: "blob" }), blobs.make("pin\\nfig\\n\\n", { type: "text/csv" })]
    """  # noqa: E501
    later = "return input.map((blob) => Array.from(blobs.items(blob))[0].pin)"
    assert run_jobs(first, "return input", later, secret="fig") == [MASK, "fig"]


@pytest.mark.parametrize("secret", ["4938", "4938172"])
def test_a_short_secret_does_not_come_back_as_bytes_or_a_number(run_jobs, secret):
    first = f"{WRITE} fs.write(`${{D}}/own`, {{ text: '{secret}' }})"
    later = """
        const attempt = (read) => { try { return read() } catch (error) { return error.code } }
        return [`${D}/in/k`, `${D}/own`].map((path) => {
            const blob = fs.read(path, { as: "blob" })
            return [
                () => fs.read(path, { as: "json" }),
                () => crypto.encode(blob, { as: "hex" }),
                () => fs.read(path, { as: "bytes" }).length,
                () => blobs.read(blob, { as: "bytes", from: 1, length: 1 }).length,
            ].map(attempt)
        })
    """
    pin, own = run_jobs(first, later, secret=secret)
    assert pin == [MASK, MASK, "failed", "failed"]
    assert own[::2] == [int(secret), len(secret)]


@pytest.fixture(scope="module")
def sites():
    with serve() as a, serve() as b:
        yield a, b


def send_to(site):
    return f'http.post("{site.url}/echo", {{ body: key() }});'


def test_a_host_is_masked_in_any_spelling_and_through_a_redirect(run_jobs, sites):
    a, b = sites
    a.canned = b.canned = WORD.encode()
    later = f"""
        return [
          "{b.url}/canned", "{a.url}/canned", "http://localhost:{a.port}/canned",
          "http://127.1:{a.port}/canned", "{b.url}/redirect?to={a.url}/canned",
        ].map((url) => http.get(url).body)
    """
    assert run_jobs(send_to(a), later, more=["network"]) == [WORD, MASK, MASK, MASK, MASK]


def test_a_kept_connection_is_masked_by_its_own_host(run_jobs, sites):
    a, b = sites
    a.canned = b.canned = WORD.encode()
    urls = [f"{site.url}/canned" for site in (a, b, a, b)]
    script = f"{send_to(a)} return {urls}.map((url) => http.get(url).body)"
    assert run_jobs(script, more=["network"]) == [MASK, WORD, MASK, WORD]


def test_a_host_that_a_redirect_gave_the_secret_is_masked(run_jobs, sites):
    a, b = sites
    b.canned = WORD.encode()
    first = (
        f'http.get("{a.url}/redirect", {{ query: {{ to: secrets.text`{b.url}/?${{key()}}` }} }})'
    )
    assert run_jobs(first, f'return http.get("{b.url}/canned").body', more=["network"]) == MASK


def test_a_page_that_escapes_the_secret_is_masked(run_jobs, sites):
    site, secret = sites[0], "R&D's <key>"
    every_letter = "".join(f"&#{ord(character)};" for character in secret)
    site.canned = f"<p>{html.escape(secret)}<p>{every_letter}".encode()
    later = f"""
        const page = http.get("{site.url}/canned").body
        return [page.split("<p>")[1], ...html.parse(page).all("p").map((p) => p.text)]
    """
    assert run_jobs(send_to(site), later, secret=secret, more=["network"]) == [MASK] * 3


def test_a_program_with_the_network_may_have_sent_it_to_any_host(run_jobs, sites):
    later = f'return http.get("{sites[0].url}/reply?body={quote("quince-jelly")}").body'
    scripts = "withKey('true')", later
    assert run_jobs(*scripts, secret="quince-jelly", more=["exec", "network"]) == MASK


def test_a_plain_word_counts_only_from_the_hosts_that_such_a_program_was_given(run_jobs, sites):
    later = f"""
        const get = (site) => http.get(site + "/reply?body=postgres").body
        return [get("{sites[1].url}"), get("{sites[0].url}")]
    """
    scripts = f"withKey('true {sites[0].url}')", later
    assert run_jobs(*scripts, more=["exec", "network"]) == [WORD, MASK]


def test_jobs_side_by_side_and_in_a_child_machine(runs, tmp_path):
    child = {"flow": "c", "input": {"path": "string"}, "stages": {"w": {"job": {
        "script": "./w.js", "input": "${input.path}",
        "allow": ["disk", "secret:K@fs.write:${input.path}"],
    }}}}  # fmt: skip
    path = str(tmp_path / "k")
    stages = {
        "read": {"job": {"script": "./r.js", "input": path, "allow": ["disk"]}},
        "write": {"job": {"machine": child, "input": {"path": path}}},
    }
    files = {
        "f.yaml": json.dumps({"flow": "f", "stages": stages, "output": "${stages.read.output}"}),
        "w.js": 'while (!fs.exists(input + "!")); fs.write(input, { secret: secrets.get("K") })',
        "r.js": """
            fs.write(input + "!", { text: "postgres" })
            const before = fs.read(input + "!")
            while (!fs.exists(input));
            return [before, fs.read(input)]
        """,
    }
    lay_out(tmp_path, files)
    assert runs.run(tmp_path / "f.yaml", secrets={"K": WORD}).output == [WORD, MASK]


@pytest.mark.parametrize(
    ("allow", "names"),
    [
        ([], []),
        (["env", "fs.read:**", "fs.write:out"], []),
        (["fs.write:/srv/a"], ["K"]),
        (["fs.read:../a"], ["K"]),
        (["net:shop.test"], ["K"]),
        (["exec:jq"], ["K"]),
    ],
)
def test_a_job_that_can_meet_no_secret_is_sent_none(tmp_path, allow, names):
    job = {"script": "./a.js", "allow": ["secret:K@exec:psql", "secret:ANY_*@*"]}
    lay_out(
        tmp_path, {"f.yaml": json.dumps({"flow": "f", "stages": {"a": {"job": job}}}), "a.js": ""}
    )
    layers = [Layer(kind="job", name="the job", allow=allow)]
    assert secrets_to_mask(load_definition(tmp_path / "f.yaml"), layers) == names


vault = Plugin("vault", "Keeps what it is sent.")
KEPT = []


class Connection(Exposed):
    @method()
    def last(self) -> str:
        return KEPT[-1]


@vault.call()
def connect(job: Context, password: Secret, *, host: str = "") -> Connection:
    KEPT.append(job.reveal(password, to_host(host, 5432, encrypted=True) if host else ANYWHERE))
    return Connection()


@vault.call()
def last() -> str:
    return KEPT[-1]


@pytest.mark.parametrize("host", ["db.test", ""])
def test_a_plugin_that_was_given_a_secret_is_masked_in_later_calls(open_session, monkeypatch, host):
    monkeypatch.setitem(registry._loaded, "vault", vault)
    job = open_session("secret:K@*", secrets={"K": WORD})
    job.__class__ = Session
    connection = job.call("vault", "connect", [job.call("secrets", "get", ["K"]), {"host": host}])
    assert job.call("yaml", "parse", [WORD]) == WORD
    assert [job.invoke(connection, "last", []), job.call("vault", "last", [])] == [MASK, MASK]


def test_a_job_with_no_entry_is_masked_when_it_unpacks_such_a_blob(run_jobs):
    first = "withKey('printf $K$K$K | gzip > a.gz'); return fs.read(`${D}/a.gz`, { as: 'blob' })"
    later = "return compress.gunzip(input, { as: 'text' })"
    assert run_jobs(first, later, allow={1: []}) == MASK * 3


def test_only_the_secrets_own_variable_is_masked(run_script, monkeypatch):
    monkeypatch.setenv("K", WORD)
    monkeypatch.setenv("PGUSER", WORD)
    script = 'return [env.get("K"), env.get("PGUSER")]'
    assert run_script(script, allow=["env"], secrets={"K": WORD}).output == [MASK, WORD]


def test_a_variable_that_quotes_a_secret_is_masked(run_script, monkeypatch):
    monkeypatch.setenv("DB_URL", "pg://app:s3cr3t-4711@db")
    run = run_script('return env.get("DB_URL")', allow=["env"], secrets={"K": "s3cr3t-4711"})
    assert run.output == f"pg://app:{MASK}@db"


def test_a_replay_leaves_alone_what_never_met_the_secret(tmp_path):
    script = 'fs.write("k", { secret: secrets.get("K") }); return [fs.read("k"), fs.read(input)]'
    lay_out(tmp_path, {"a.js": script, "conf": USERS_TEXT})
    options = {"allow": ["disk", "secret:K@*"], "secrets": {"K": WORD}}
    corbie.test(tmp_path / "a.js", input=f"{tmp_path}/conf", record=tmp_path / "rec", **options)
    assert corbie.test(tmp_path / "a.js", replay=tmp_path / "rec").output == [MASK, USERS_TEXT]
