"""Which files a bare script may require, by each way of starting it."""

import pytest
from msgspec.structs import replace

from corbie import InvalidDefinition, UsageError, load
from corbie.engine.starting import load_source, request_for
from corbie.modules.resolving import Modules
from tests.support.command import corbie, corbie_json
from tests.support.files import lay_out

PRICE = "return require('./tax').add(80, require('./rates.yaml').standard)"


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"price.js": PRICE, "tax.js": "exports.add = (n, rate) => n + (n * rate) / 100"}
    files |= {"rates.yaml": "standard: 25", "private.json": '"quince"', "t.csv": "a,b"}
    lay_out(tmp_path, {"outside.json": "1", "main.yaml": "flow: f"})
    return lay_out(tmp_path / "shop", files)


def test_python_gives_only_the_files_that_are_named(runs, shop):
    assert '"./tax" is not one of' in runs.run("shop/price.js").error
    assert '"./rates.yaml" is not one of' in runs.run("shop/price.js", files=["shop/tax.js"]).error
    files = ["shop/tax.js", shop / "rates.yaml"]
    assert runs.run("shop/price.js", files=files).output == 100
    assert runs.run(load("shop/price.js", files=files)).output == 100


def test_the_error_says_how_to_give_the_file(runs):
    assert "give it to the script in files=" in runs.run("shop/price.js").error
    [run] = corbie_json("test", "shop/price.js", status=1)
    assert "give it to the script with --file" in run["error"]


def test_a_link_is_required_by_its_own_name(runs, shop):
    (shop / "rates.yaml").rename(shop / "2031.yaml")
    (shop / "rates.yaml").symlink_to("2031.yaml")
    assert runs.run("shop/price.js", files=["shop/tax.js", "shop/rates.yaml"]).output == 100


@pytest.mark.parametrize(
    ("machine", "file", "cause"),
    [
        ("shop/price.js", "outside.json", "not in or below the script's directory"),
        ("shop/price.js", "shop/t.csv", "pass it with input_files"),
        ("shop/price.js", "shop/gone.json", "shop/gone.json: the file does not exist"),
        ("shop/price.js", "shop/a\0.json", "not a path"),
        ("shop/price.js", 7, "must be text"),
        ("main.yaml", "outside.json", "only to a bare script"),
    ],
)
def test_a_file_that_cannot_be_given(runs, machine, file, cause):
    with pytest.raises((UsageError, InvalidDefinition), match=cause):
        runs.start(machine, files=[file])


def test_a_retry_from_elsewhere_has_the_same_files_and_no_more(shop, tmp_path):
    store = "--store", tmp_path / "store", "--wait"
    lay_out(shop, {"price.js": "throw 1"})
    [old] = corbie_json(
        "run", "start", "shop/price.js", "--file", "shop/rates.yaml", *store, status=1
    )
    lay_out(shop, {"price.js": "return require('./private.json')"})
    assert "quince" not in corbie("run", "retry", old["id"], *store, cwd="/", status=1).stdout
    lay_out(shop, {"price.js": PRICE})
    assert corbie_json("run", "retry", old["id"], *store, cwd="/")[0]["output"] == 100


def test_a_recording_remembers_the_files_and_tighten_takes_them(shop):
    words = "test", "shop/price.js", "--file", "shop/rates.yaml"
    assert corbie_json(*words, "--tighten", "--record", "a.zip")[-1]["output"] == 100
    assert corbie_json("test", "price.js", "--replay", "../a.zip", cwd=shop)[0]["output"] == 100
    assert "takes only a file" in corbie(*words, "--replay", "a.zip", status=2).stderr


def test_a_source_of_format_1_keeps_the_data_files_that_it_had(shop):
    source = replace(request_for("shop/price.js", {}).source, files=None)
    earlier = load_source(source)
    lay_out(
        shop, {"price.js": f"require('./private.json'); require('./new'); {PRICE}", "new.js": ""}
    )
    [script] = load_source(source, earlier=earlier).scripts.values()
    assert Modules(script).paths() == ["new.js", "rates.yaml", "tax.js"]
