import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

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
    inner |= {"tail": "c", "namespaces": {"": "d", "p": "u"}}
    more = {"head": "ab", "namespaces": {"p": "u", "q": "u"}}
    assert root == element("p:Root", "abE<c", [inner], **attrs) | more


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "windows-1252"])
def test_files_as_they_are_saved(job, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>\r\n<a>café\r\n</a>\r\n'
    blobs = [job("blobs.make", text, type=type) for type in (None, "text/xml")]
    for contents in (text, "\ufeff" + text, text.encode(encoding), *blobs):
        assert job("xml.parse", contents) == element("a", "café\n")


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("Shift_JIS", "cp932", "①"),
        ("ISO-8859-1", "cp1252", "5 €"),
        ("UTF-16", "utf-16-be", "é"),
        ("UTF-16", "utf-8", "é"),  # As .NET writes it.
    ],
)
def test_a_declared_encoding_means_what_it_does_in_other_calls(job, label, codec, text):
    data = f'<?xml version="1.0" encoding="{label}"?><a>{text}</a>'.encode(codec)
    assert job("xml.parse", data)["text"] == text


@pytest.mark.parametrize(
    ("xpath", "found"),
    [
        ("//b[2]", [element("b", "two")]),
        ("/r/b/text()", ["one", "two"]),
        ("//@n", ["1"]),
        ("//x:c", [element("c", xmlns="u") | {"namespaces": {"": "u"}}]),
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
        (b"<a>\ncaf\xe9</a>", "{ encoding: "),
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


XHTML = """<html xmlns="http://www.w3.org/1999/xhtml"><body>
  <p>Pay <b>40</b> <i>euros</i><br/>by Friday &amp; no later</p>
  <pre><b>a</b>\n<b>b</b></pre>
</body></html>"""
SOAP = """<s:Envelope xmlns:s="urn:soap" xmlns:xsi="urn:xsi" xmlns:xsd="urn:xsd" xmlns:e="urn:e">
  <s:Body><Reply xmlns="urn:shop">
    <n xsi:type="xsd:int">4</n><code xmlns="">e:Late</code></Reply></s:Body>
</s:Envelope>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom" xmlns:m="urn:media" xml:lang="en">
  <entry><m:thumb url="a.png"/>
    <content type="xhtml"><div xmlns="urn:h">A <em>b</em>.</div></content></entry>
</feed>"""
SVG = """<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="urn:xlink" viewBox="0 0 1 1">
  <style><![CDATA[a > b {}]]></style><use xlink:href="#a"/>
  <text xml:space="preserve"> a <tspan>b</tspan>  c</text>
</svg>"""


def canonical(text):
    return etree.tostring(etree.fromstring(text), method="c14n")


@pytest.mark.parametrize("text", [XHTML, SOAP, ATOM, SVG], ids=["xhtml", "soap", "atom", "svg"])
def test_a_document_and_each_of_its_parts_are_written_as_they_were(job, text):
    def meaning(root):
        nodes = root.iter()
        return [(n.tag, dict(n.attrib), n.text, None if n is root else n.tail) for n in nodes]

    def parts(element):
        return [element, *(part for child in element["children"] for part in parts(child))]

    root = job("xml.parse", text)
    assert canonical(job("xml.write", root)) == canonical(text)
    wanted = list(map(meaning, etree.fromstring(text).iter()))
    for found in parts(root), job("xml.select", text, xpath="//*"):
        assert [meaning(etree.fromstring(job("xml.write", part))) for part in found] == wanted


def test_a_part_declares_the_prefixes_in_its_values(job):
    [reply] = job("xml.select", SOAP, xpath="//s:Body/*", namespaces={"s": "urn:soap"})
    number, code = etree.fromstring(job("xml.write", reply))
    assert (number.nsmap["xsd"], code.nsmap["e"]) == ("urn:xsd", "urn:e")


def test_a_moved_element_keeps_its_namespace_and_a_changed_declaration_holds_below(job):
    root = job("xml.parse", '<a xmlns="urn:1"><b/></a>')
    outer = element("o", children=root["children"], xmlns="urn:2")
    assert job("xml.write", outer) == '<o xmlns="urn:2"><b xmlns="urn:1"></b></o>'
    root["attrs"]["xmlns"] = "urn:2"
    assert job("xml.write", root) == '<a xmlns="urn:2"><b></b></a>'


def test_indent_leaves_text_alone(job):
    mixed = "<p>a<b><i>b</i></b></p>", "<p><b>a</b> <b>b</b></p>"
    root = job("xml.parse", f"<r>\n\t\t{mixed[0]}{mixed[1]}\n</r>")
    assert job("xml.write", root, indent=1) == f"<r>\n {mixed[0]}\n {mixed[1]}\n</r>"


def test_xhtml_has_its_entities_without_its_dtd(job, site):
    doctype = f'<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN" "{site.url}/x.dtd">'
    assert job("xml.parse", f"{doctype}<html>5&nbsp;&euro;&lt;</html>")["text"] == "5\xa0€<"
    assert site.connections == 0


def test_an_encoding_comes_from_the_option_or_the_blob(job):
    data = '<?xml version="1.0" encoding="utf-8"?><a>café €</a>'.encode("cp1252")
    blob = job("blobs.make", data, type="text/xml; charset=windows-1252")
    assert job("xml.parse", blob)["text"] == "café €"
    assert job("xml.select", data, xpath="string(.)", encoding="windows-1252") == "café €"
