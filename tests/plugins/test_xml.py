import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
TEXT = st.text(st.characters(min_codepoint=32, max_codepoint=0xD000) | st.sampled_from('\r\n\t<&"'))


def element(tag, text="", children=(), **attrs):
    return {"tag": tag, "attrs": attrs, "text": text, "children": list(children)}


def test_names_and_text(job):
    root = job(
        "xml.parse",
        '<!DOCTYPE r [<!ENTITY e "E">]><p:Root xmlns:p="u" xmlns:q="u" q:a="1" xml:lang="en">'
        'a<!-- c -->b<?pi?><In xmlns="d" xmlns:p="u">&e;<![CDATA[<]]></In>c</p:Root>',
    )
    inner = element("In", "E<", **{"xmlns": "d", "xmlns:p": "u"})
    attrs = {"xmlns:p": "u", "xmlns:q": "u", "q:a": "1", "xml:lang": "en"}
    assert root == element("p:Root", "abE<c", [inner], **attrs)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "windows-1252"])
def test_files_as_they_are_saved(job, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>\r\n<a>café\r\n</a>\r\n'
    for contents in (text, "\ufeff" + text, text.encode(encoding)):
        assert job("xml.parse", contents) == element("a", "café\n")


@pytest.mark.parametrize(
    ("xpath", "found"),
    [
        ("//b[2]", [element("b", "two")]),
        ("/r/b/text()", ["one", "two"]),
        ("//@n", ["1"]),
        ("//x:c", [element("c", xmlns="u")]),
        ("//none", []),
        ("count(//b)", 2),
        ("string(//b)", "one"),
    ],
)
def test_select(job, xpath, found):
    document = '<r><b n="1">one</b><b>two</b>tail<c xmlns="u"/></r>'
    assert job("xml.select", document, xpath=xpath, namespaces={"x": "u"}) == found


@pytest.mark.parametrize("xpath", ["", "//[", "//y:a", "document('x')", "$v", "a\0"])
def test_bad_expressions(job, xpath):
    assert job.error("xml.select", "<a/>", xpath=xpath).startswith("bad_input")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "line 1"),
        ("<a>\n<b>\n</a>", "line 3"),
        ("<a/>\n<b/>", "line 2"),
        (b"<a>\ncaf\xe9</a>", "encoding"),
        pytest.param(
            f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a>&e10;</a>', "entity", id="laughs"
        ),
        pytest.param("<a>" * 101 + "</a>" * 101, "nested deeper", id="deep"),
        pytest.param("<a>" * 100_000, "depth", id="deeper"),
        pytest.param("<a" + "".join(f' a{n}=""' for n in range(2000)) + "/>", "attrib", id="wide"),
    ],
)
def test_bad_documents(job, contents, cause):
    error = job.error("xml.parse", contents)
    assert error.startswith("bad_input")
    assert cause in error


def test_nothing_external_is_loaded(job, site, tmp_path):
    (tmp_path / "private").write_text("private words")
    (tmp_path / "types.dtd").write_text('<!ENTITY e "private words">')
    for doctype in (
        f'[<!ENTITY e SYSTEM "file://{tmp_path}/private">]',
        f'[<!ENTITY e SYSTEM "{site.url}/">]',
        f'[<!ENTITY % p SYSTEM "file://{tmp_path}/types.dtd"> %p;]',
        f'SYSTEM "file://{tmp_path}/types.dtd"',
    ):
        assert job.error("xml.parse", f"<!DOCTYPE a {doctype}><a>&e;</a>").startswith("bad_input")
    assert job("xml.parse", f'<!DOCTYPE a SYSTEM "{site.url}/"><a/>') == element("a")
    assert site.connections == 0


def test_the_layout(job):
    tree = element("p:a", "unused", [{"tag": "b", "children": [{"tag": "c"}]}], z=True, y=2.0)
    assert job("xml.write", tree) == '<p:a y="2" z="true"><b><c></c></b></p:a>'
    assert job("xml.write", tree, indent=1) == (
        '<p:a y="2" z="true">\n <b>\n  <c></c>\n </b>\n</p:a>'
    )


@pytest.mark.parametrize("name", ["", "1a", "a b", "a>", ":a", "a:b:c", "{u}a", "a\n", "a\0"])
def test_bad_names(job, name):
    for tree in (element(name), element("a", **{name: "1"})):
        assert job.error("xml.write", tree).startswith("bad_input")


@settings(derandomize=True, deadline=None)
@given(TEXT, TEXT)
def test_text_stays_text(job, text, value):
    tree = element("a", text, k=value)
    assert job("xml.parse", job("xml.write", tree)) == tree
