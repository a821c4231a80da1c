"""The order of the packages is a contract in pyproject.toml. This covers single modules."""

import graphlib
import re
from collections import Counter
from pathlib import Path

import grimp
import pytest

import corbie


def test_no_modules_import_each_other_in_a_cycle():
    """grimp sees imports inside functions and under TYPE_CHECKING too."""
    graph = grimp.build_graph("corbie", "corbie_plugins", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "corbie.modules.syntax" in imports["corbie.modules.parser"]  # Inside a function.
    assert "corbie.core.values" in imports["corbie"]  # Under TYPE_CHECKING.
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" -> ".join(reversed(error.args[1])))


def test_no_class_name_has_two_meanings():
    """But for `Secret`, which both OpenAPI and the plugin API publish."""
    sources = (path.read_text() for path in Path(corbie.__file__).parent.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert {name for name, count in names.items() if count > 1} == {"Secret"}
