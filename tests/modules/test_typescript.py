import pickle
import time
from pathlib import Path

import pytest
import yaml

from corbie.modules.typescript import TypeScriptError, erase_types

CASES = yaml.safe_load(Path(__file__).with_name("typescript.yaml").read_text())


def cases(kind, names):
    return pytest.mark.parametrize(names, CASES[kind].values(), ids=list(CASES[kind]))


def squeezed(code):
    return "".join(code.replace(";", "").split())


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
@cases("runs", "source, output")
def test_erased_code_runs(source, output, line_end, run_script):
    erased = erase_types(source.replace("\n", line_end))
    assert erased.count(line_end) == source.count("\n")
    run = run_script(erased)
    assert (run.error, run.output) == (None, output), erased


@cases("becomes", "source, javascript")
def test_imports_and_exports(source, javascript):
    assert squeezed(erase_types(source)) == squeezed(javascript)


@cases("refused", "source, line, cause")
def test_an_error_has_its_line_and_cause(source, line, cause):
    with pytest.raises(TypeScriptError) as caught:
        erase_types(source)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.line == line
    assert cause in error.cause


def test_columns_are_kept():
    source = 'const a: "é🙂" = f<T>(b!) as C, d = 1'
    assert erase_types(source) == "const a       = f   (b )     , d = 1"


def test_a_failure_names_the_line_of_the_source(run_script):
    source = "enum E {\n A,\n B\n}\ntype Row = {\n name: string\n}\nreturn ([] as Row[])[0]!.name"
    assert "line 8" in run_script(erase_types(source)).error


def test_javascript_is_unchanged():
    paths = list((Path(__file__).parents[2] / "benchmarks/workloads").glob("*.js"))
    assert paths
    for path in paths:
        assert erase_types(path.read_text()) == path.read_text()


def test_depth_is_not_limited_by_recursion():
    source = "return " + " + ".join(["a!"] * 5000) + ";"
    assert erase_types(source) == source.replace("!", " ")


def test_time_grows_with_the_size():
    def seconds(copies):
        source = "".join(
            f"enum E{n} {{ A }} // note\nconst a{n}: T = f<T>(x as A.B.C) > (1)\n"
            for n in range(copies)
        )
        start = time.process_time()
        erase_types(source)
        return time.process_time() - start

    assert seconds(3000) < 30 * seconds(300)
