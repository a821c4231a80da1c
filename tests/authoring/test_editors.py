"""`corbie init`, and its types under the real TypeScript compiler."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest

from corbie.formats.yaml.reader import parse_yaml
from tests.support.command import corbie, corbie_json
from tests.support.files import lay_out

REPOSITORY = Path(__file__).parent.parent.parent

MISSPELT = "\nconst page = http.get('a', { timout: 1 })\n"
SOUND = {
    "sound.js": """// @ts-check
        const { twice } = require("./twice.js")
        const options = { as: "json" }
        log(twice(require("./rates.yaml").a), require("./rates.json").a, fs.read("a", options).b)
        log(require("html").parse("").all("a"), new Error().code, performance.now())
    """,
    "waits.js": """// @ts-check
        const { setTimeout: sleep } = require("node:timers/promises")
        const signal = AbortSignal.any([new AbortController().signal, AbortSignal.timeout(9)])
        await new Promise((resolve) => setTimeout(resolve, 5).unref())
        clearInterval(setInterval(log, 5, (await sleep(5, "a", { signal })).length))
        time.sleep("1s")
    """,
    "node.ts": """
        import { createHash, randomBytes } from "node:crypto"
        import { Buffer as Same } from "buffer"
        import EventEmitter, { EventEmitter as Named, once } from "node:events"
        import path, { join } from "path"
        const bytes: Same = Buffer.concat([Same.from("00", "hex"), randomBytes(4)]).slice(1)
        log(bytes.readUInt32BE(0) + 1, createHash("md5").update(bytes).digest("hex").length)
        log(crypto.hash("md5", "a"), crypto.hash("a", { as: "hex" }), crypto.encode(bytes))
        log(Buffer.from(await crypto.subtle.digest("SHA-1", bytes)).toString("base64"))
        fs.write(join("a", path.parse("b.c").name), { bytes })
        class Till extends EventEmitter {}
        await once(new Till().on("a", log), "a")
        new Named().emit(require("node:crypto").randomUUID())
    """,
    "twice.js": "// @ts-check\nexports.twice = (n) => 2 * n",
    "rates.yaml": "a: 1",
    "rates.json": '{"a": 1}',
}


@pytest.fixture
def tsc(monkeypatch):
    monkeypatch.setenv("PATH", f"{REPOSITORY}/node_modules/.bin", prepend=os.pathsep)
    if not shutil.which("tsc"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npm install --no-save typescript")


def test_the_starter_runs_and_fits_the_schema_that_it_names(tmp_path):
    corbie("init", "new/place", cwd=tmp_path)
    [run] = corbie_json("test", "new/place/hello.yaml", cwd=tmp_path)
    assert run["output"] == {"greeting": "Hello, world!"}
    text = (tmp_path / "new/place/hello.yaml").read_text()
    schema = json.loads((tmp_path / "new/place" / re.search(r"\$schema=(.*)", text)[1]).read_text())
    jsonschema.validate(parse_yaml(text.encode()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(parse_yaml(text.replace("allow:", "alow:").encode()), schema)


def test_init_refreshes_its_own_files_and_keeps_the_users(tmp_path):
    mine = {"hello.js": "mine", "jsconfig.json": "mine", "target": "mine"}
    lay_out(tmp_path, {**mine, ".corbie/definition.schema.json": "old"})
    (tmp_path / "hello.yaml").symlink_to("nowhere")
    (tmp_path / ".corbie/corbie.d.ts").symlink_to("../target")
    actions = [line["action"] for line in corbie_json("init", cwd=tmp_path)]
    assert actions == ["kept", "kept", "kept", "wrote", "wrote"]
    assert {name: (tmp_path / name).read_text() for name in mine} == mine
    assert not (tmp_path / "nowhere").exists()
    assert "not a directory" in corbie("init", "target", cwd=tmp_path, status=1).stderr


def test_an_editor_finds_no_fault_in_scripts_and_knows_the_plugins(tsc, tmp_path):
    shutil.copytree(REPOSITORY / "examples", tmp_path, dirs_exist_ok=True)
    corbie("init", cwd=tmp_path)
    starter = (tmp_path / "hello.js").read_text()
    lay_out(tmp_path, {**SOUND, "wrong.js": starter.replace("\n", MISSPELT, 1)})
    command = ["tsc", "--project", "jsconfig.json", "--skipLibCheck", "false"]
    found = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.fullmatch(r"wrong.js\(2,.*'timout'.*\n", found)


def test_the_compiler_accepts_the_examples_and_the_manuals_snippets(tsc, tmp_path):
    pages = "".join(path.read_text() for path in sorted((REPOSITORY / "docs/plugins").iterdir()))
    pages += "".join((REPOSITORY / f"docs/{name}.md").read_text() for name in ("fetch", "node"))
    snippets = re.findall(r"(?ms)^```js\n(.*?)^```", pages)
    lay_out(tmp_path, SOUND)
    lay_out(tmp_path, {f"snippet{n}.js": snippet for n, snippet in enumerate(snippets)})
    lay_out(tmp_path, {"tag.js": "return secrets.text`a${secrets.get('A')}${1}`"})
    reviews = corbie_json("check", "--types", REPOSITORY / "examples", tmp_path)
    assert len(reviews) > len(snippets) > 10


def test_the_compiler_rejects_mistakes_at_their_lines(tsc, tmp_path):
    mistakes = [
        "http.get('https://a.test', { timout: 1 })",
        "fs.read('a', { as: 'txt' })",
        "fs.read('a', { as: 'blob' }).trim()",
        "fs.move('a')",
        "require('html').parse('').fnd('a')",
        "fetch('https://a.test', { timeout: 1 })",
        "return fs.stat('a').sise",
    ]
    lay_out(tmp_path, {"wrong.js": "\n".join(mistakes)})
    problems = corbie_json("check", "--types", "wrong.js", cwd=tmp_path, status=1)
    assert [problem["line"] for problem in problems] == list(range(1, len(mistakes) + 1))
    assert "timout" in problems[0]["text"]


def test_without_the_compiler_types_says_what_to_install(tmp_path):
    lay_out(tmp_path, {"a.js": "return 1"})
    done = corbie("check", "--types", "a.js", cwd=tmp_path, env={"PATH": ""}, status=1)
    assert "npm install" in done.stderr
