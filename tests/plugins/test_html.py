import pytest

from corbie.core.errors import BadInput, LimitExceeded

PAGE = """<div id=outer><div id=inner class=a><p id=one>1</p></div><!-- c --><p id=two>2</p></div>
<p id=three title=":scope">3</p>"""


@pytest.mark.parametrize(
    ("selector", "ids"),
    [
        ("div", ["inner"]),
        ("p", ["one", "two"]),
        ("p, div, .a, #one", ["inner", "one", "two"]),
        ("body p", ["one", "two"]),
        (":scope > p", ["two"]),
        ('[title=":scope"]', []),
        ("#outer", []),
        ("div:has(> p):not(#x) > :nth-child(2)", ["two"]),
    ],
)
def test_a_search_covers_what_is_inside_an_element(job, selector, ids):
    outer = job("html.parse", PAGE).find("#outer")
    assert [found.attrs["id"] for found in outer.all(selector)] == ids
    first = outer.find(selector)
    assert ([first.attrs["id"]] if first else []) == ids[:1]
    assert outer.attrs == {"id": "outer"}


@pytest.mark.parametrize(
    "selector", ["", " ", "a,", "a[", "> p", "a b)", pytest.param("a " * 9000, id="long")]
)
def test_bad_selectors(job, selector):
    with pytest.raises(BadInput):
        job("html.parse", PAGE).all(selector)


@pytest.mark.parametrize(
    ("data", "type"),
    [
        ("<p>café\r\n".encode("utf-8-sig"), "text/html"),
        ("<p>café".encode("utf-16"), "text/html"),
        ("<p>café".encode(), "application/octet-stream"),
        ("<meta charset=iso-8859-1><p>café".encode("latin-1"), "text/html"),
        ("<meta charset=utf-8><p>café".encode("mac-roman"), "text/html; charset=macintosh"),
    ],
)
def test_pages_as_they_are_saved(job, data, type):
    assert job("html.text", job.blobs.make_bytes(data, type)) == "café"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("", ""),
        ("<meta charset=koi8-r>é", "é"),
        pytest.param(" a \n\tb\n" * 30_000, " ".join(["a b"] * 30_000), id="long line"),
        ("<title>t</title><style>s</style>a<noscript>n</noscript><template>t</template>b", "ab"),
        ("<pre> a \n\n b </pre>c<hr>d<!-- e --> <i>f</i>&amp;", "a b\nc\nd f&"),
        ("<table><tr><th>a<td>b</table><ul><li><li>c</ul>", "a\nb\nc"),
        pytest.param("<span>" * 50_000 + "deep", "deep", id="deep"),
    ],
)
def test_readable_text(job, page, text):
    assert job("html.text", page) == text


def test_a_page_that_does_not_decode_needs_its_encoding(job):
    page = b"<p>\nRen\xe9e"
    assert "line 2 is not UTF-8 text; name its encoding" in job.error("html.parse", page)
    assert job("html.text", page, encoding="windows-1252") == "Renée"


def test_a_document_counts_against_memory_and_its_text_does_not(new_job):
    job, page = new_job(memory=8 << 20), "<p>words</p>" * 3000
    for _ in range(10):
        job("html.text", page)
    with pytest.raises(LimitExceeded):
        for _ in range(10):
            job("html.parse", page)


def test_a_blob_made_of_text_is_not_decoded_by_its_meta_tag(job):
    assert job("html.text", job("blobs.make", "<meta charset=koi8-r><p>да")) == "да"
