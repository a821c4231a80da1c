import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import corbie
from tests.support.command import eventually
from tests.support.files import lay_out


def test_every_public_name_exists():
    aliases = {"RunStatus": "Literal", "entries": "corbie.machines.entries"}
    assert all(getattr(corbie, name).__name__ == aliases.get(name, name) for name in corbie.__all__)
    assert not hasattr(corbie, "Driver")


def test_values_and_bytes_go_in_and_come_out(runs, run_script):
    given = {"n": 2**70, "pair": (1, None), "raw": b"hi"}
    run = run_script(
        "return { ...input, raw: blobs.make(blobs.read(input.raw) + '!') }", input=given
    )
    assert b"".join(runs.read_blob(run.output.pop("raw"))) == b"hi!"
    assert run.output == {"n": 2**70, "pair": [1, None]}


def test_one_loaded_script_serves_many_threads(runs, tmp_path):
    script = corbie.load(lay_out(tmp_path, {"a.js": "return input * 2"}) / "a.js", fuel=10**7)
    with ThreadPoolExecutor(8) as threads:
        outputs = list(threads.map(lambda n: runs.run(script, input=n).output, range(64)))
    assert outputs == [n * 2 for n in range(64)]


def cyclic():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input": {"a": [{1}]}}, r"input.a\[0\] is a set"),
        ({"input": {1: 2}}, "a key of input must be text"),
        ({"input": float("nan")}, "input is nan"),
        ({"input": cyclic()}, "deeper than 200"),
        ({"input": [], "input_files": {"a": __file__}}, "must be a map"),
        ({"input_files": {"a": "/no/such/file"}}, "cannot read /no/such/file"),
        ({"allow": ["net:https://a.test/"]}, "net:a.test"),
        ({"timeout": "soon"}, "not a duration"),
        ({"memory": 0}, "more than 0"),
        ({"secrets": {"a b": "x"}}, "not a secret's name"),
        ({"secrets": {"A": ""}}, "has no value"),
        ({"alow": []}, "no option alow"),
    ],
)
def test_a_mistake_names_its_place(run_script, options, cause):
    with pytest.raises(corbie.UsageError, match=cause):
        run_script("return 1", **options)


def test_a_blob_from_another_store_is_unknown(run_script):
    with pytest.raises(corbie.UnknownName):
        run_script("return 1", input=corbie.Blob("ab" * 32, 1, "text/plain"))


def test_closing_never_strands_a_thread_that_is_starting_runs(tmp_path):
    script = corbie.load(lay_out(tmp_path, {"a.js": ""}) / "a.js")

    def keep_starting(runs):
        with pytest.raises(corbie.CorbieError):
            while True:
                runs.start(script)

    with ThreadPoolExecutor(8) as threads, corbie.open_temporary() as runs:
        starters = [threads.submit(keep_starting, runs) for _ in range(8)]
        eventually(lambda: runs.ls(limit=1))
    assert [starter.result() for starter in starters] == [None] * 8
    with pytest.raises(corbie.UsageError, match="closed"):
        runs.start(script, input=b"bytes")
    assert not runs.store.directory.exists()


def test_a_fork_can_neither_use_nor_harm_its_parents_runs():
    program = """if True:
        import corbie, os
        with corbie.open_temporary() as runs:
            blob = runs.put_blob([b"kept"], "text/plain")
            if not os.fork():
                try:
                    runs.ls()
                except corbie.UsageError as error:
                    raise SystemExit(print(error))
            os.wait()
            print(b"".join(runs.read_blob(blob)).decode())
    """
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "runs do not survive a fork; open them again\nkept\n"


def test_a_variable_hides_a_secret_that_starts_with_another(run_script, monkeypatch):
    monkeypatch.setenv("B", "deploy-elderflower")
    secrets = {"A": "deploy", "B": "deploy-elderflower"}
    assert (
        run_script('return env.get("B")', allow=["env:B"], secrets=secrets).output == "[secret B]"
    )
