import os
import subprocess
import sys
from pathlib import Path

import pytest
from blake3 import blake3

from corbie.client.http.uploads import upload_of
from corbie.core.encoding import pack
from corbie.core.errors import InvalidDefinition, UsageError
from corbie.core.limits import MIB
from corbie.definitions.load import (
    files_of,
    load_definition,
    load_files,
    load_script,
    locate,
)
from corbie.definitions.model import Restart
from corbie.engine.starting import load_source, request_for
from corbie.formats.yaml.reader import parse_yaml
from corbie.modules.script import is_script
from tests.support.files import lay_out

FLOW = "flow: f\nstages:\n  s: { job: ./a.js }\n"
SOUND = (Path(__file__).parent / "sound.yaml").read_bytes()


def load(main, **files):
    texts = {"main.yaml": main, "a.js": "return 1"}
    texts |= {name.replace("_", "."): text for name, text in files.items()}
    return load_files({name: text.encode() for name, text in texts.items()}, "main.yaml")


def top(main, **files):
    return load(main, **files).machines["main.yaml"]


def sound(name):
    main = f"include: sound.yaml#{name}"
    return top(main, sound_yaml=SOUND.decode(), kid_yaml=FLOW, data_yaml="on: no")


def test_a_flow_is_typed():
    flow = sound("flow")
    job = flow.stages["first"].job
    assert (job.timeout, job.memory, job.fuel, job.tags) == (5_400_000, 64 * MIB, 10**9, ["big"])
    assert job.restart == Restart("always", 4, 600_000, 2000, 60_000)
    assert (len(job.allow), job.deny) == (4, ["exec", "env"])
    child = flow.stages["live"].job
    assert (child.allow, child.deny, flow.stages["live"].each.concurrency) == (None, [], 1)
    assert flow.meta == parse_yaml(SOUND)["flow"]["meta"]


@pytest.mark.parametrize(
    ("fields", "needs", "needs_data"),
    [
        ("when: '${false && stages.a.skipped}'", ["a"], []),
        ("when: '${stages.a}'", ["a"], ["a"]),
        ("follows: a", ["a"], ["a"]),
        ("each: '${stages.a.emitted}'", ["a"], ["a"]),
        ("each: { blob: '${stages.a.output}' }", ["a"], ["a"]),
        ("each: { emitted: a }", [], []),
        ("when: '${[].some((stages) => stages.a)}'", [], []),
    ],
)
def test_dependencies(fields, needs, needs_data):
    stage = top(f"{FLOW}  a: {{ job: a.js }}\n  b: {{ job: a.js, {fields} }}").stages["b"]
    assert (stage.needs, stage.needs_data) == (needs, needs_data)


def test_an_agent_derives_its_permissions_and_arguments():
    agent = sound("agent")
    assert agent.turn.allow == ["net:[::1]:8080", "secret:KEY@net.unencrypted:[::1]:8080"]
    assert (agent.tools["ask"].description, agent.tools["ask"].args) == ("Asks", {"what": "any?"})
    turn = top("{ agent: a, allow: all, model: { name: claude-x, secret: K } }").turn
    assert turn.allow == ["net:api.anthropic.com:443", "secret:K@net:api.anthropic.com:443"]


def test_includes_merge_by_priority():
    flow = top(
        "include: [one.yaml, two.yaml]\nflow: own\nstages: { s: { job: { input: { own: 0 } } } }",
        one_yaml="include: deep.yaml\nflow: one\nstages: { s: { job: { allow: [env] } } }",
        deep_yaml="stages: { s: { job: { script: a.js, input: { own: 1, n: 1 }, allow: disk } } }",
        two_yaml="keep: 1s\nstages: { s: { job: { input: { n: 2, include: x } } } }",
    )
    job = flow.stages["s"].job
    assert (flow.name, flow.keep_ms, job.allow) == ("own", 1000, ["env"])
    assert job.input == {"own": 0, "n": 1, "include": "x"}


def test_includes_in_lists_and_texts():
    flow = top(
        FLOW + "allow: [env, { include: 'lib.yaml#a.many' }, { include: 'lib.yaml#a.one' }]\n"
        "title: [{ include: t.md }, '${input}']\ndescription: { include: t.md }",
        lib_yaml="a: { many: [disk, { include: 'lib.yaml#b' }], one: exec }\nb: [network]",
        t_md="\ufeffa: b\r\n",
    )
    assert flow.stages["s"].job.allow == ["env", "disk", "network", "exec"]
    assert (flow.description, flow.title.pieces[0]) == ("a: b\n", "a: b\n\n")
    assert flow.title.pieces[1].source == "input"


def test_a_file_may_include_a_part_of_itself():
    assert top(FLOW + "include: main.yaml#meta\nmeta: { keep: 2s }").keep_ms == 2000


def test_problems_name_the_file_and_line_they_are_in():
    with pytest.raises(InvalidDefinition) as caught:
        load(
            FLOW + "  k: { job: { machine: kid.yaml } }\n  include: more.yaml\nkeep: 1\nkeep: 1s",
            kid_yaml=FLOW + "title:\n  ${oops}",
            more_yaml="m:\n  job:\n    script: a.js\n    files: bad.json\n    alow:\n      - env",
            bad_json='{\n"a": 1,\n"a": 2}',
        )
    assert sorted((problem.file, problem.line) for problem in caught.value.problems) == [
        ("bad.json", 3),
        ("kid.yaml", 4),
        ("main.yaml", 6),
        ("main.yaml", 7),
        ("more.yaml", 5),
    ]


def test_long_chains_need_no_recursion_and_children_are_held_once():
    chain = "".join(f"  s{n + 1}: {{ job: a.js, follows: s{n or ''} }}\n" for n in range(5000))
    assert len(top(FLOW + chain).stages) == 5001
    includes = {f"i{n}": f"include: i{n + 1}" for n in range(999)}
    assert top("include: i0", **includes, i999=FLOW).name == "f"
    twice = "flow: f\nstages: { a: { job: { machine: m@ } }, b: { job: { machine: m@ } } }"
    children = {f"m{n}": twice.replace("@", str(n + 1)) for n in range(1000)}
    assert len(load(twice.replace("@", "0"), **children, m1000=FLOW).machines) == 1002


@pytest.mark.parametrize(
    ("main", "files", "cause"),
    [
        (FLOW, {"a_js": " " * 4 * MIB}, "too large"),
        (FLOW + f"meta: [&a {'x' * MIB}, *a, *a, *a, *a]", {}, "too large"),
        (FLOW + f"title: [{'{ include: t }, ' * 5}]", {"t": "x" * MIB}, "too large"),
        ("include: i0", {f"i{n}": f"include: [i{n + 1}, i{n + 1}]" for n in range(40)}, "1000"),
        (
            "{ statechart: c, include: i0 }",
            {f"i{n}": f"states: {{ s{n}: {{ include: i{n + 1} }} }}" for n in range(300)},
            "deeper than 200",
        ),
        (FLOW + "".join(f"x{n}: 1\n" for n in range(5000)), {}, "stopped after 1000"),
    ],
    ids=["script", "aliases", "includes", "doubling", "nesting", "problems"],
)
def test_limits(main, files, cause):
    with pytest.raises(InvalidDefinition) as caught:
        load(main, **files)
    assert cause in caught.value.problems[-1].text


def test_paths_start_at_the_file_or_at_the_context(tmp_path):
    main = Path("jobs/main.yaml")
    text = FLOW + "  t: { job: a.js }"
    lay_out(tmp_path, {str(main): text, "jobs/a.js": "near", "a.js": "far", "other/x": ""})

    def sources(definition):
        scripts = definition.scripts
        assert all(key == blake3(pack(script)).hexdigest() for key, script in scripts.items())
        stages = definition.machines[definition.top].stages.values()
        return [next(iter(scripts[stage.job.script].sources.items())) for stage in stages]

    inside = load_definition(main, cwd=tmp_path)
    assert sources(inside) == [("jobs/a.js", "near"), ("a.js", "far")]
    assert sources(load_definition(".." / main, cwd=tmp_path / "other")) == [("a.js", "near")] * 2
    assert load_files(*files_of(main, cwd=tmp_path)) == inside
    assert locate(main, cwd=tmp_path)[inside.top, "stages.s.job"] == (tmp_path / main, 3, 13)
    with pytest.raises(InvalidDefinition, match=r'^jobs/main.yaml:4: .*"a.js" is outside'):
        load_definition(main, cwd=tmp_path, root=tmp_path / "jobs")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "not an ordinary file"),
        (Path.mkdir, "is a directory"),
        (lambda path: path.symlink_to("../outside.js"), "through a link"),
        (lambda path: path.symlink_to(path), "cannot be read"),
        (lambda path: path.write_text("return 1", "utf-16"), "UTF-8"),
        (lambda path: path.touch() or os.truncate(path, 2**36), "too large"),
    ],
)
def test_what_is_no_small_text_file_is_refused(tmp_path, make, cause):
    lay_out(tmp_path, {"in/main.yaml": FLOW, "outside.js": ""})
    make(tmp_path / "in/a.js")
    with pytest.raises(InvalidDefinition, match=cause):
        load_definition(Path("main.yaml"), cwd=tmp_path / "in")


def test_a_bare_script_takes_what_it_requires(tmp_path):
    main = tmp_path / "in/2 go.v1.js"
    source = """// require("./unused.js")
        require("fs"); require("./gone.js"); require("../out.js"); require("./un" + "used.js")
        return require(/* why */ `./lib/a.js`)"""
    lay_out(tmp_path, {"out.js": "", "in/unused.js": "", "in/d.json": "[1]"})
    lay_out(main.parent, {main.name: source, "lib/a.js": "require('../d.json'); require('./a.js')"})
    definition = load_script(main, allow=["env"], files=["d.json"], may_find=is_script)
    [script] = definition.scripts.values()
    assert (list(script.sources), script.data) == ([main.name, "lib/a.js"], {"d.json": [1]})
    assert definition.machines[definition.top].name == "_2_go_v1"
    contents = {name: (main.parent / name).read_bytes() for name in (*script.sources, "d.json")}
    assert (
        load_script(Path(main.name), contents=contents, files=[*contents], allow=["env"])
        == definition
    )
    with pytest.raises(UsageError, match="nett"):
        load_script(main, deny=["nett:x"])
    with pytest.raises(InvalidDefinition, match="outside"):
        load_script(main, root=main.parent / "lib")


@pytest.mark.parametrize("name", ["a.cjs", "A.JS"])
def test_every_name_of_a_script_can_be_uploaded(tmp_path, name):
    lay_out(tmp_path, {name: "return 1"})
    source = request_for(tmp_path / name, {}).source
    upload = upload_of(source, load_source(source))
    assert (upload["files"], upload["main"]) == ({name: "return 1"}, name)


def test_a_plain_definition_loads_no_heavy_library(tmp_path):
    text = FLOW + "input: { a: any }\noutput: ${stages.s.output[0]}"
    lay_out(tmp_path, {"main.yaml": text, "a.js": ""})
    program = (
        "import sys, pathlib, corbie.definitions.load as load;"
        "load.load_definition(pathlib.Path('main.yaml')); load.load_script(pathlib.Path('a.js'));"
        "print({'tree_sitter', 'jsonschema', 'difflib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"set()\n"


def test_a_link_does_not_pass_a_data_file_off_as_a_bare_scripts_code(tmp_path):
    source = 'require("./code.js"); require("./data.js")'
    lay_out(tmp_path, {"main.js": source, "lib/a.js": "", "keys.yaml": "password: plum"})
    (tmp_path / "code.js").symlink_to("lib/a.js")
    (tmp_path / "data.js").symlink_to("keys.yaml")
    [script] = load_script(tmp_path / "main.js", may_find=is_script).scripts.values()
    assert list(script.sources) == ["main.js", "code.js"]
