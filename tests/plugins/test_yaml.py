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
@example(["True", "FALSE", "Null", "NULL", ".NaN", "+.INF", {"$tag": "!A", "value": 1}])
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_files_as_they_are_saved(job, encoding):
    assert job("yaml.parse", "a: |\r\n  café\r\n".encode(encoding)) == {"a": "café\n"}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("a: 1\na: 2", "line 2: duplicate"),
        ("a: 1\n---\nb: 2", "line 2: a second document starts here; pass { documents: true }"),
        ("a:\n  - !Ref b", "line 2: !Ref is a foreign tag; pass { tags: true }"),
        ("a: !If [b]", "line 1: !If is a foreign tag; pass { tags: true }"),
        ("&a [*a]", "inside the value"),
        (b"a: 1\nb: caf\xe9!", "line 2 is not UTF-8 text; name its encoding"),
        pytest.param("[" * 100_000, "nesting", id="deep"),
    ],
)
def test_bad_documents(job, contents, cause):
    error = job.error("yaml.parse", contents)
    assert error.startswith("bad_input")
    assert cause in error


def test_an_encoding_comes_from_the_option_or_the_blob(job):
    data = "a: café €".encode("cp1252")
    blob = job("blobs.make", data, type="application/yaml; charset=windows-1252")
    assert job("yaml.parse", blob) == {"a": "café €"}
    assert job("yaml.parse", data, encoding="windows-1252") == {"a": "café €"}


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("", []),
        ('{"a": 1}', [{"a": 1}]),
        ("---\n# Source: empty\n---\na: 1\n...\n---\nnull\n--- ''\n---\n", [{"a": 1}, None, ""]),
    ],
)
def test_several_documents(job, text, documents):
    assert job("yaml.parse", text, documents=True) == documents


def test_a_fault_in_a_later_document_has_its_line_in_the_stream(job):
    assert "line 3: the alias" in job.error("yaml.parse", "&a 1\n---\n*a", documents=True)
    assert "line 4: duplicate" in job.error("yaml.parse", "1\n---\na: 1\na: 2", documents=True)


def tagged(tag, value):
    return {"$tag": tag, "value": value}


def test_foreign_tags(job):
    text = """
        Name: &name !Join ["-", [!Ref AWS::StackName, !!str 1]]
        Again: *name
        Zones: !GetAZs
        Port: !Ref 80
        Point: !<tag:example.com,2020:point> { x: 1 }
        Code: !!python/name:os.system ""
    """
    name = tagged("!Join", ["-", [tagged("!Ref", "AWS::StackName"), "1"]])
    assert job("yaml.parse", text, tags=True) == {
        "Name": name,
        "Again": name,
        "Zones": tagged("!GetAZs", ""),
        "Port": tagged("!Ref", "80"),
        "Point": tagged("!<tag:example.com,2020:point>", {"x": 1}),
        "Code": tagged("!!python/name:os.system", ""),
    }
    assert "cannot merge" in job.error("yaml.parse", "<<: !include a.yaml", tags=True)


TAGGED_DATA = st.recursive(
    st.none() | TEXT | st.builds(tagged, st.just("!Ref"), TEXT),
    lambda inner: st.builds(
        lambda tag, value: tagged(tag, value) if tag else value,
        st.sampled_from(["", "!Fn::If", "!!set", "!<tag:a,1:b>"]),
        st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(TAGGED_DATA, max_size=3))
def test_documents_with_tags_read_back(job, data):
    text = job("yaml.write", data, documents=True, tags=True)
    assert job("yaml.parse", text, documents=True, tags=True) == data


@pytest.mark.parametrize("tag", ["Ref", "!", "!a b", "!a\nb: 1", "!a!b", "!a,", 1])
def test_a_tag_cannot_add_to_the_document(job, tag):
    assert "is not a tag" in job.error("yaml.write", [tagged(tag, "x")], tags=True)
