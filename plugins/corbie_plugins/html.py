"""Reads HTML pages. Parsing follows the HTML standard, implied elements such as `tbody` included,
so a browser's selectors work here too. The page's scripts, styles and images are never loaded.

```js
const doc = html.parse('<ul><li><a href="/tides">Tides</a><li><a href="/moon">Moon</a></ul>')
return doc.all("li > a").map((link) => [link.text, link.attrs.href])
// output: [["Tides", "/tides"], ["Moon", "/moon"]]
```

A page is text, bytes or a blob. The last two are UTF-8, unless they start with a byte order mark or
a charset is named: by the option `encoding`, in the blob's type, or else in a `meta` tag. Bytes
that do not decode are an error.

An element has `tag`, `attrs`, `text` and `children`, and each is copied into the script only when
it is read. An element may be returned, as a map of those four; a document may not. A parsed page
counts against the job's `memory:` until the job ends.

```js
return html.text("<h1>Tides</h1><script>track()</script><p>High   water<br>at <b>six</b></p>")
// output: "Tides\\nHigh water\\nat six"
```
"""

import re
from itertools import accumulate
from typing import Annotated, Any

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from corbie.plugin.api import (
    KIB,
    BadInput,
    Contents,
    Context,
    Doc,
    Encoding,
    Exposed,
    Plugin,
    charset_in,
    decode,
    method,
    quote,
    with_charset,
)
from corbie.plugin.memory import parsing, tree_bytes, within_memory

plugin = Plugin("html", __doc__)

_EMPTY_DOCUMENT_BYTES = 100 * KIB
_SELECTOR_CHARACTERS_MAX = 16 * KIB
# HTML's parsing rules search the open elements at each of these tags, so time grows as the square.
_CONTAINER_DEPTH_MAX = 100_000
_STRETCH_BYTES = 128 * KIB
_CONTAINER = rb"(?i)<(/?)(?:div|[uod]l|section|article|aside|nav|main|blockquote|center|pre)[\s/>]"

_SCOPE = r"""(?is)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\\.|(:scope)(?![\w-])"""
_SCOPE_MARK = "corbie-scope"
_UNREAD = frozenset({"head", "script", "style", "noscript", "template"})
_BLOCKS = frozenset({
    *("address", "article", "aside", "blockquote", "br", "dd", "div", "dl", "dt", "figcaption"),
    *("figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "main"),
    *("nav", "ol", "p", "pre", "section", "table", "td", "th", "tr", "ul"),
})  # fmt: skip

_PAGE_ERRORS = {BadInput: "the page is too large, does not decode, or nests over 100,000 blocks"}
_SELECTOR_ERRORS = {BadInput: "the selector is empty or malformed"}

Selector = Annotated[str, Doc("a CSS selector")]


class _Searchable(Exposed):
    __slots__ = ("_node",)
    _matches_itself = False

    def __init__(self, node: LexborNode) -> None:
        self._node = node

    @method(errors=_SELECTOR_ERRORS)
    def find(self, selector: Selector) -> "Element | None":
        """The first element inside it that matches, or null."""
        return next(iter(self._search(selector, is_first_only=True)), None)

    @method(errors=_SELECTOR_ERRORS)
    def all(self, selector: Selector) -> "list[Element]":
        """Every element inside it that matches, in the order of the page."""
        return self._search(selector, is_first_only=False)

    def _search(self, selector: str, *, is_first_only: bool) -> "list[Element]":
        if len(selector) > _SELECTOR_CHARACTERS_MAX:
            raise BadInput(f"the selector is longer than {_SELECTOR_CHARACTERS_MAX} characters")
        query = selector
        if ":" in selector:  # Lexbor lacks :scope, so a passing attribute stands in for it.
            query = re.sub(_SCOPE, lambda part: f"[{_SCOPE_MARK}]" if part[1] else part[0], query)
        if query != selector:
            self._node.attrs[_SCOPE_MARK] = ""
        try:
            return list(map(Element, self._first(query) if is_first_only else self._every(query)))
        except SelectolaxError:
            raise BadInput(f"{quote(selector)} is not a CSS selector for elements") from None
        finally:
            if query != selector:
                del self._node.attrs[_SCOPE_MARK]

    def _first(self, query: str) -> list[LexborNode]:
        found = self._node.css_first(query)
        if found and self._is_excluded(found):
            inner = (child.css_first(query) for child in _elements_in(self._node))
            found = next(filter(None, inner), None)
        return [found] if found else []

    def _every(self, query: str) -> list[LexborNode]:
        found = self._node.css(query)
        if "," in query:  # An element comes once for each selector of a list that it matches.
            found = list({node.mem_id: node for node in found}.values())
        return found[1:] if found and self._is_excluded(found[0]) else found

    def _is_excluded(self, node: LexborNode) -> bool:
        return not self._matches_itself and node.mem_id == self._node.mem_id


class Element(_Searchable):
    """An element of a page."""

    is_data = True

    @property
    def tag(self) -> str:
        """Its name, in lower case."""
        return (self._node.tag or "").lower()

    @property
    def attrs(self) -> dict[str, str]:
        """Its attributes. One without a value is empty text."""
        attrs: dict[str, Any] = self._node.attributes
        return {n: v or "" for n, v in attrs.items()} if None in attrs.values() else attrs

    @property
    def text(self) -> str:
        """All the text inside it, untrimmed."""
        return self._node.text()

    @property
    def children(self) -> "list[Element]":
        """The elements directly inside it."""
        return list(map(Element, _elements_in(self._node)))


class Document(_Searchable):
    """A parsed page."""

    _matches_itself = True

    @method()
    def tree(self) -> Element:
        """The `html` element."""
        return Element(self._node)


@plugin.call(errors=_PAGE_ERRORS)
def parse(job: Context, page: Contents, *, encoding: Encoding = None) -> Document:
    """The page as a document to search."""
    return Document(_root_of(job, page, encoding, is_kept=True))


@plugin.call(errors=_PAGE_ERRORS)
def text(job: Context, page: Contents, *, encoding: Encoding = None) -> str:
    """The readable text: a line for each block, with runs of white space made one space."""
    root = _root_of(job, page, encoding, is_kept=False)
    with within_memory(job):
        return _readable(root)


def _readable(root: LexborNode) -> str:
    pieces = []
    pending: list[LexborNode | None] = [root]  # None ends a line.
    while pending:
        node = pending.pop()
        if node is None:
            pieces.append("\0")  # Parsed text never holds one.
        elif (tag := node.tag) == "-text":
            pieces.append(node.text_content or "")
        elif tag not in _UNREAD:
            if tag in _BLOCKS:
                pieces.append("\0")
                pending.append(None)
            pending += reversed(list(node.iter(include_text=True)))
    return "\n".join(filter(None, map(_collapsed, "".join(pieces).split("\0"))))


def _collapsed(line: str) -> str:
    if len(line) < _STRETCH_BYTES:  # Quicker, but a list of words is 20 times their size.
        return " ".join(line.split())
    return re.sub(r"\s{2,}|[^\S ]", " ", line).strip()


def _root_of(job: Context, page: Contents, encoding: str | None, *, is_kept: bool) -> LexborNode:
    markup = page.read()
    if not isinstance(page.value, str):
        type = with_charset("text/html", charset_in(page.type))
        markup = decode(job, markup, "text", type=type, encoding=encoding).encode()
    markup = markup.removeprefix(b"\xef\xbb\xbf")
    with parsing(job, _EMPTY_DOCUMENT_BYTES + tree_bytes(markup), is_kept=is_kept):
        _check_depth(markup)
        try:
            root = LexborHTMLParser(markup, scripting=True).root
        except SelectolaxError:
            raise MemoryError from None  # Any text is HTML, so only an allocation can fail.
    assert root is not None
    return root


def _check_depth(markup: bytes) -> None:
    # Counting tags of every kind, a stretch at a time, clears nearly any page far sooner.
    stretches = (markup[at : at + _STRETCH_BYTES] for at in range(0, len(markup), _STRETCH_BYTES))
    unclosed = accumulate(part.count(b"<") - 2 * part.count(b"</") for part in stretches)
    if max(unclosed, default=0) < _CONTAINER_DEPTH_MAX // 2:
        return
    depths = accumulate(-1 if slash else 1 for slash in re.findall(_CONTAINER, markup))
    if max(depths, default=0) > _CONTAINER_DEPTH_MAX:
        raise BadInput(f"the page nests more than {_CONTAINER_DEPTH_MAX:,} blocks in one another")


def _elements_in(node: LexborNode) -> list[LexborNode]:
    return [child for child in node.iter() if child.is_element_node]
