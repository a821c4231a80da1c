"""What a failed script is told, and what reaches whoever started it."""

import pytest

from corbie import entries

NOT_CALLABLE = {
    'fs.readFileSync("a")': "fs.readFileSync is not a function (did you mean fs.read(path, { as, encoding })?)",  # noqa: E501
    'const { existsSync } = require("fs"); existsSync("a")': "(did you mean fs.exists(path)?)",
    'fs.writeFileSync("a", "b")': "(did you mean fs.write(path, { text, ",
    'fs.readdirSync(".")': "fs.readdirSync is not a function (fs has read(path, ",
    '"a".toUppercase()': "toUppercase is not a function (did you mean toUpperCase?) at line 1, column 5",  # noqa: E501
    "const a = { b: {} }\na.b.c(\n  1,\n  String(2))": "a.b.c is not a function at line 2, column 5",  # noqa: E501
    "const a = {}; a?.b(...[1])": "a?.b is not a function",
    "const a = {}; new a.B()": "a.B is not a function",
    "const tag = 1; tag`a`": "tag is not a function",
    "const f = () => 1; f()()": "the value that is called is not a function",
    "try { [].sortBy() } catch (e) { throw e.message }": "sortBy is not a function (did you mean sort?)",  # noqa: E501
    "Array.prototype.filter = 1; input.nope?.(); (1).x()": "not a function",
}


@pytest.mark.parametrize(("source", "message"), NOT_CALLABLE.items())
def test_what_is_not_a_function_is_named(run_script, source, message):
    assert message in run_script(source, input={}).error


def test_a_built_in_function_is_not_blamed_for_its_argument(run_script):
    assert run_script("[1].map(3)").error == "not a function at line 1, column 5"


@pytest.mark.parametrize(
    "source",
    [
        'fs.write("a", { text: "x" }); return fs.exists("a") && fs.read("a") === "x"',
        'return Boolean(html.parse("<p>x")) && Boolean(xml.parse("<a/>"))',
    ],
)
def test_what_a_hint_names_works(run_script, source):
    assert run_script(source, allow=["fs.read:a", "fs.write:a"]).output is True


def test_the_type_and_stack_of_an_error_reach_the_run(runs, run_script):
    run = run_script("function check() {\n  throw new RangeError('too far')\n}\ncheck()")
    assert run.error_type == run.as_data()["error_type"] == "RangeError"
    assert run.stack.startswith("RangeError: too far\n    at check (")
    (ended,) = (e for e in runs.entries(run.id) if isinstance(e.details, entries.JobFinished))
    assert (ended.details.error_type, ended.details.stack) == (run.error_type, run.stack)


def test_a_thrown_text_has_no_type(run_script):
    assert run_script("throw 'Oops: no'").error_type is None


def test_log_lines_keep_their_level(runs, run_script):
    run = run_script(
        'log("a %s", 1); console.log("%s is %d%%", "b", "7", 8); console.warn("c")\n'
        'console.error("d"); console.info("e"); console.debug("f"); console.count()'
    )
    lines = [e.fields for e in runs.entries(run.id) if e.kind == "log"]
    assert [(line.get("level"), line["text"]) for line in lines] == [
        *((None, "a %s 1"), (None, "b is 7% 8"), ("warn", "c"), ("error", "d")),
        *(("info", "e"), ("debug", "f"), (None, "default: 1")),
    ]
