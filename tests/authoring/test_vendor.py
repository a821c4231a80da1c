"""`corbie vendor`, with the real npm and esbuild and a registry on loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from corbie.authoring.programs import Programs
from corbie.authoring.vendor.specs import Spec, parse_spec
from corbie.core.errors import UsageError
from tests.support.command import corbie, corbie_json
from tests.support.files import lay_out
from tests.support.npm import INSTALLED, need_installed, npm_registry

SCRIPTS = Path(__file__).with_name("packages")
NO_NODE = {"PATH": ""}


@pytest.fixture
def registry(tmp_path_factory):
    with npm_registry(tmp_path_factory.mktemp("npm")) as registry:
        yield registry


@pytest.fixture
def vendor(registry, tmp_path):
    def run(*words, status=0, **env):
        return corbie("vendor", *words, cwd=tmp_path, env=registry.env | env, status=status)

    return run


@pytest.fixture
def run(tmp_path):
    def run(source, status=0):
        lay_out(tmp_path, {"main.js": source})
        return corbie_json("test", "main.js", cwd=tmp_path, env=NO_NODE, status=status)[0]

    return run


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("packages", ["zod", "luxon", "cheerio", "date-fns date-fns/locale"])
def test_real_packages_give_the_answers_that_they_give_in_node(packages, vendor, run):
    need_installed(name := packages.split()[0])
    script = SCRIPTS / f"{name}.mjs"
    show = f"console.log(JSON.stringify((await import({json.dumps(script.as_uri())})).default))"
    env = {**os.environ, "TZ": "UTC", "LC_ALL": "en_US.UTF-8"}
    expected = subprocess.check_output(["node", "--input-type=module", "-e", show], env=env)
    vendor(*packages.split())
    assert run(script.read_text())["output"] == json.loads(expected)


def test_names_scopes_and_subpaths_each_become_a_file(registry, vendor, run, tmp_path):
    files = {"index.js": "/*! Keep me */ module.exports = () => 1", "LICENSE": "Free\u2028to use"}
    registry.publish("plain.js", files)
    files = {"index.js": "export default class Tide {}", "deep/er.js": "export const n = 3"}
    registry.publish("@sea/tide", files, type="module")
    registry.publish("yaml", "exports.n = 4")
    done = vendor("plain.js", "@sea/tide", "@sea/tide/deep/er", "yaml")
    assert 'import "./vendor/yaml.js"' in done.stderr
    source = """
        import one from "plain.js"
        import Tide from "@sea/tide"
        import { n } from "./vendor/yaml.js"
        return [one(), Tide.name, require("@sea/tide/deep/er").n, n]
    """
    assert run(source)["output"] == [1, "Tide", 3, 4]
    bundle = (tmp_path / "vendor/plain.js.js").read_text()
    assert "Keep me" in bundle and "// Free\n// to use" in bundle
    assert not any(b"127.0.0.1" in (text or b"") for text in contents(tmp_path).values())
    checked = corbie("check", ".", cwd=tmp_path, env=NO_NODE)
    assert "vendor" not in checked.stderr and "vendor/plain.js.js: script" not in checked.stdout
    assert "packages.d.ts" not in checked.stdout


def test_recorded_versions_stay_until_another_is_asked_for(registry, vendor, run, tmp_path):
    def publish(version):
        files = dict.fromkeys(("index.js", "sub.js"), f"module.exports = '{version}'")
        registry.publish("tide", files, version)

    publish("1.0.0"), publish("2.0.0")
    vendor("tide@1")
    before = contents(tmp_path)
    publish("1.1.0")
    (tmp_path / "vendor/tide.js").unlink()
    vendor()
    assert contents(tmp_path) == before
    vendor("tide/sub")
    record = tmp_path / "vendor/packages.json"
    assert json.loads(record.read_text()) == {"tide": "1.0.0", "tide/sub": "1.0.0"}
    vendor("tide@latest")
    assert run("return [require('tide'), require('tide/sub')]")["output"] == ["2.0.0", "2.0.0"]
    assert "both 1 and 2" in vendor("tide@1", "tide/sub@2", status=2).stderr


@pytest.mark.parametrize(
    "base", ["export default class A {}; export const all = []", "module.exports = class A {}"]
)
def test_a_package_that_another_imports_exists_once(base, registry, vendor, run):
    is_esm = base.startswith("export")
    base += "" if is_esm else "; module.exports.all = []"
    registry.publish("base", base, type="module" if is_esm else "commonjs")
    addon = "import A, { all } from 'base'; all.push(1); export const a = new A()"
    registry.publish("addon", addon, type="module", peerDependencies={"base": "*"})
    vendor("addon", "base")
    source = (
        "import A, { all } from 'base'; import { a } from 'addon'; return [a instanceof A, all]"
    )
    assert run(source)["output"] == [True, [1]]


def test_a_package_gets_the_modules_of_node_and_never_a_plugin(registry, vendor, run):
    source = """
        exports.hash = (text) => require("crypto").createHash("md5").update(text).digest("hex")
        exports.read = (path) => require("fs").readFileSync(path)
    """
    registry.publish("mixed", source)
    assert "Parts of mixed need node:fs, which" in vendor("mixed").stderr
    assert run("return require('mixed').hash('')")["output"] == "d41d8cd98f00b204e9800998ecf8427e"
    error = run("const { read } = require('mixed')\n\nread('a')", status=1)["error"]
    assert "node:fs" in error and "package mixed" in error and "line 3" in error


def test_an_error_names_the_package_and_the_line_that_called_it(registry, vendor, run):
    deep = "const down = (n) => { if (!n) throw new Error('aground'); down(n - 1) }"
    registry.publish("@sea/tide", f"{deep}; exports.down = down")
    vendor("@sea/tide")
    for depth in (0, 50):
        error = run(f"import {{ down }} from '@sea/tide'\n\ndown({depth})", status=1)["error"]
        assert error.endswith("aground in the package @sea/tide, called at line 3, column 1")


@pytest.mark.parametrize(
    ("source", "fields", "said"),
    [
        (None, {}, "npm could not install"),
        ("import 'net'", {}, "bad 1.0.0 needs Node's module node:net"),
        ("require('node:fs/promises')", {}, "bad 1.0.0 needs Node's module node:fs/promises"),
        ("document.title", {}, "bad 1.0.0 fails as it loads: document is not defined"),
        ("require('absent')", {}, "esbuild could not bundle bad"),
        (f"require({json.dumps(str(INSTALLED / 'esbuild/package.json'))})", {}, "not part of a"),
        ("", {"dependencies": {"x": "git+file:///nowhere"}}, "npm could not install"),
    ],
)
def test_a_failure_is_explained_and_changes_nothing(
    source, fields, said, registry, vendor, tmp_path
):
    registry.publish("good", "exports.a = 1")
    if source is not None:
        registry.publish("bad", source, **fields)
    lay_out(tmp_path, {"vendor/packages.json": '{"good": "1.0.0"}', "vendor/mine.js": "1"})
    before = contents(tmp_path)
    assert said in vendor("bad", status=1).stderr
    assert contents(tmp_path) == before


def test_the_users_files_and_links_are_not_written_over(vendor, tmp_path):
    lay_out(tmp_path, {"vendor/mine.js": "1", "elsewhere/a": ""})
    (tmp_path / "vendor/@sea").symlink_to("../elsewhere")
    assert "not written by corbie vendor" in vendor("mine", status=1).stderr
    assert "is a link" in vendor("@sea/tide", status=1).stderr
    assert "name a package" in vendor(status=2).stderr
    assert "install Node.js" in vendor("a", status=1, PATH="").stderr
    for record in ('{"a": "file:.."}', '{"../a": "1"}', '{"a": ""}', "[]", "{"):
        lay_out(tmp_path, {"vendor/packages.json": record})
        assert "packages.json must map names to versions" in vendor(status=1).stderr


def test_an_argument_is_only_ever_a_package_of_the_registry():
    assert parse_spec("@a/b/c@^1.2") == parse_spec("@a/b@^1.2/c") == Spec("@a/b", "@a/b/c", "^1.2")
    wrong = "--global -g ./a /a a/../b a/* a@ a@.. a@file:b a@npm:b a@b.TGZ git+ssh://a/b @a é"
    for text in (*wrong.split(), "", "a\n", "a b", "a" * 215):
        with pytest.raises(UsageError, match="does not name a package"):
            parse_spec(text)


def test_npm_fetches_esbuild_if_the_path_has_none(registry, vendor, run, tmp_path_factory):
    programs = tmp_path_factory.mktemp("bin")
    for name in ("npm", "node"):
        (programs / name).symlink_to(shutil.which(name))
    registry.publish("tide", "exports.a = 1")
    vendor("tide", PATH=str(programs))
    assert run("return require('tide').a")["output"] == 1


def test_nothing_in_a_machines_directory_is_run_or_obeyed(registry, tmp_path):
    need_installed("typescript")
    machine, mark = tmp_path / "machine", tmp_path / "ran"
    names = ("npm", "npx", "node", "esbuild", "tsc", "git", "sh", "python", "python3")
    programs = [f"{folder}/{name}" for folder in (".", "node_modules/.bin") for name in names]
    lay_out(machine, dict.fromkeys(programs, f"#!/bin/sh\necho $0 >> {mark}"))
    for program in programs:
        (machine / program).chmod(0o755)
    hooks = dict.fromkeys(("preinstall", "install", "postinstall", "prepare"), f"echo >> {mark}")
    modules = ("sitecustomize", "json", "tree_sitter", "wasmtime", "corbie/__init__")
    files = {
        **{f"{name}.py": f"open({str(mark)!r}, 'w')" for name in modules},
        ".npmrc": f"registry={registry.server.url}/wrong/\nignore-scripts=false",
        "package.json": json.dumps({"scripts": hooks, "workspaces": ["tmp/*/*"]}),
        "tsconfig.json": "not JSON",
        "node_modules/tide/index.js": "exports.a = 'wrong'",
        "tmp/empty": "",
        "m.yaml": "flow: m\nstages: {a: {job: {script: ./jobs/a.ts}}}\noutput: ${stages.a.output}",
        "jobs/a.ts": "import { a } from 'tide'\nexport default a as number",
    }
    lay_out(machine, files)
    registry.publish("tide", "exports.a = 1", scripts=hooks)
    path = ["", ".", "node_modules/.bin", f"{machine}/node_modules/.bin", registry.env["PATH"]]
    env = os.environ | registry.env | {"PATH": os.pathsep.join(path), "TMPDIR": f"{machine}/tmp"}
    for words in ("vendor tide", "check --types .", "check --types m.yaml", "test m.yaml"):
        command = [Path(sys.executable).with_name("corbie"), *words.split()]
        done = subprocess.run(command, cwd=machine, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert not mark.exists(), words
    assert "output: 1" in done.stdout


def test_programs_in_the_home_directory_are_the_users_own(tmp_path, monkeypatch):
    lay_out(tmp_path, {"bin/npm": "", "machine/tsc": ""})
    for program in ("bin/npm", "machine/tsc"):
        (tmp_path / program).chmod(0o755)
    (tmp_path / "bin/tsc").symlink_to("../machine/tsc")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    programs = Programs([tmp_path, tmp_path / "machine"])
    assert (programs.find("npm"), programs.find("tsc")) == (str(tmp_path / "bin/npm"), None)


def test_imports_of_packages_pass_the_type_check_and_an_editor(registry, vendor, tmp_path):
    need_installed("typescript", "zod")
    registry.publish("plain", "module.exports = (n) => undeclared(n)")
    vendor("zod", "plain")
    corbie("init", cwd=tmp_path)
    typed = """import { z, type ZodSafeParseResult } from "zod"
        import plain from "plain"
        const Name = z.string()
        const name: ZodSafeParseResult<z.infer<typeof Name>> = Name.safeParse(plain(input))
        export default fs.stat(name.data).sise
    """
    lay_out(
        tmp_path, {"a.ts": typed, "b.js": "// @ts-check\nlog(require('zod').z, require('plain')())"}
    )
    problems = corbie_json(
        "check", "--types", "a.ts", "b.js", cwd=tmp_path, env=registry.env, status=1
    )
    assert [(p["file"], p["line"]) for p in problems if "line" in p] == [("a.ts", 5)]
    [project] = tmp_path.glob("[jt]sconfig.json")
    command = [INSTALLED / ".bin/tsc", "--project", project.name]
    found = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert [line[:7] for line in found.splitlines()] == ["a.ts(5,"]
