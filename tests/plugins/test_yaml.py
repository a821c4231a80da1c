import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

TEXT = st.text() | st.text("ab01 .:-#?,'\"\\|>\n\r\t\x85\u2028\xa0_=<~e+")
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(DATA)
@example({"k" * 2000: [{"k" * 2000: {"a": "two\nlines"}}], "<<": {"a": 1}})
@example(["no", "08", "1e3", "1_000", "12:30", "2027-01-02", "~", "0o7", "---", "- a", "a\n---\n"])
@example("a\n---\n...\n")
@example([1e21, 1e-7, 2.0])
def test_what_is_written_reads_back_here_and_as_yaml_1_1(job, data):
    text = job("yaml.write", data)
    assert job("yaml.parse", text) == data
    assert yaml.safe_load(text) == data


def test_the_layout(job):
    data = {"z": [{"a": 1, "b": []}, [1, [2.5]]], "m": {"text": "two\nlines\n", "e": {}}, "n": None}
    assert job("yaml.write", data).splitlines(keepends=True) == [
        f"{line}\n"
        for line in (
            *("z:", "  - a: 1", "    b: []", "  - - 1", "    - - 2.5"),
            *("m:", "  text: |", "    two", "    lines", "  e: {}", '"n": null'),
        )
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_they_are_saved(job, encoding):
    assert job("yaml.parse", "a: |\r\n  café\r\n".encode(encoding)) == {"a": "café\n"}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("a: 1\na: 2", "line 2: duplicate"),
        ("a: 1\n---\nb: 2", "line 2: a second document"),
        ("&a [*a]", "inside the value"),
        (b"a: 1\nb: caf\xe9!", "line 2"),
        pytest.param("[" * 100_000, "nesting", id="deep"),
    ],
)
def test_bad_documents(job, contents, cause):
    error = job.error("yaml.parse", contents)
    assert error.startswith("bad_input")
    assert cause in error
