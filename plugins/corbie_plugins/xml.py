"""Reads, searches and writes XML. An element is a plain map of `tag`, `attrs`, `text` and
`children`. Names keep their case and prefix, `xmlns` declarations are attributes like any other,
and `text` joins all the text inside the element. Comments are dropped.

```js
const feed = '<feed xmlns="urn:tides"><tide at="6:10">high</tide><tide at="12:25">low</tide></feed>'
const namespaces = { t: "urn:tides" }
return [xml.parse(feed).children[1].text, xml.select(feed, { xpath: "//t:tide/@at", namespaces })]
// output: ["low", ["6:10", "12:25"]]
```

XPath 1.0 matches a name without a prefix only outside any namespace, so give a default namespace a
prefix in `namespaces`, as above. An expression such as `count(//a)` gives a value, not a list.
A path that does not start with `/` starts at the root element.

Bytes and blobs are decoded by their byte order mark or the XML declaration. External entities and
DTDs are never loaded. An element that a call gives may be 100 levels deep; use `xml.select` to
reach into a deeper document.

```js
return xml.write({ tag: "tide", attrs: { metres: 1.5 }, text: "high & rising" })
// output: "<tide metres=\\"1.5\\">high &amp; rising</tide>"
```
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, NotRequired, TypedDict

from lxml import etree

from corbie.base.limits import NESTING_MAX, WHOLE_BYTES_MAX
from corbie.plugin.api import (
    BadInput,
    Between,
    Contents,
    Context,
    Doc,
    Plugin,
    gather,
    number_text,
    quote,
)
from corbie.plugin.memory import parsing, tree_bytes

plugin = Plugin("xml", __doc__)

_DEPTH_MAX = NESTING_MAX // 2  # An element and its list of children are a level each.
_ELEMENT_BYTES = 400  # About what Python takes for one, beside its text.
_RESULT_BYTES_MAX = 8 * WHOLE_BYTES_MAX  # Each element repeats the text of those inside it.
_ATTRIBUTES_MAX = 1000  # lxml searches them all for each one.
_INDENT_MAX = 16
_UNWRITABLE = "[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_TEXT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_ATTRIBUTE_ESCAPES = _TEXT_ESCAPES | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})
_MALFORMED = "the document is malformed or too large"


class XmlElement(TypedDict):
    tag: str
    attrs: dict[str, str]
    text: Annotated[str, Doc("all the text inside it, untrimmed")]
    children: list["XmlElement"]


class XmlDraft(TypedDict):
    tag: str
    attrs: NotRequired[dict[str, str | float | bool]]
    text: NotRequired[Annotated[str | float | bool, Doc("written only if there are no children")]]
    children: NotRequired[list["XmlDraft"]]


@plugin.call(errors={BadInput: f"{_MALFORMED}; the message gives the line"})
def parse(job: Context, contents: Contents) -> XmlElement:
    """The root element."""
    return _Copier(job).element(_root_of(job, contents))


@plugin.call(errors={BadInput: f"{_MALFORMED}, or the expression is not valid"})
def select(
    job: Context,
    contents: Contents,
    *,
    xpath: Annotated[str, Doc("an XPath 1.0 expression")],
    namespaces: Annotated[dict[str, str] | None, Doc("from each prefix in it to a URI")] = None,
) -> list[XmlElement | str] | str | float | bool:
    """The elements, texts or attribute values that match, in the order of the document."""
    if "" in (namespaces or ()):
        raise BadInput("XPath has no default namespace; give it a prefix, and use that in names")
    root = _root_of(job, contents)
    try:
        search = etree.XPath(xpath, namespaces=namespaces, regexp=False, smart_strings=False)
        with parsing(job, 0, allowance=_RESULT_BYTES_MAX):
            found = _matches(search, root)
    except (etree.XPathError, ValueError, TypeError) as error:
        raise BadInput(f"the XPath {quote(xpath)} is not valid: {str(error).lower()}") from None
    if not isinstance(found, list):
        return found  # type: ignore[no-any-return]
    copier = _Copier(job)
    # A match on the namespace axis is a prefix and a URI.
    return [
        copier.element(m) if etree.iselement(m) else m[1] if type(m) is tuple else m for m in found
    ]


@plugin.call(errors={BadInput: "a name is not valid, or a text holds a control character"})
def write(
    job: Context,
    element: XmlDraft,
    *,
    indent: Annotated[int, Between(0, _INDENT_MAX), Doc("spaces a level; 0 gives one line")] = 0,
) -> str:
    """The element as text, with sorted attributes and no declaration."""
    pieces = _written(element, "\n" if indent else "", " " * indent)
    return gather(job, map(str.encode, pieces)).decode()


def _matches(search: etree.XPath, root: etree._Element) -> Any:
    try:
        return search(root.getroottree())
    except etree.XPathEvalError:
        if any(entry.type == etree.ErrorTypes.ERR_NO_MEMORY for entry in search.error_log):
            raise MemoryError from None
        raise


class _NothingExternal(etree.Resolver):
    """libxml2 reads a DTD's file under options that seem unrelated, such as `collect_ids`."""

    def resolve(self, url: str | None, public_id: str | None, context: Any) -> Any:
        return self.resolve_string("", context)


def _root_of(job: Context, contents: Contents) -> etree._Element:
    data = contents.read()
    parser = etree.XMLParser(
        encoding="utf-8" if isinstance(contents.value, str) else None,
        resolve_entities="internal",
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        huge_tree=True,  # Allows long texts. The limit on expanding entities stays.
    )
    parser.resolvers.add(_NothingExternal())
    with parsing(job, tree_bytes(data)):
        try:
            return etree.fromstring(data, parser)
        except etree.XMLSyntaxError as error:
            if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
                raise MemoryError from None
            cause = re.sub(
                r"\s*,( (use|try|see) \w+| line \d+, column).*", "", error.msg, flags=re.S
            )
            cause = job.masker.text(cause)[:200]
            raise BadInput(f"not valid XML at line {error.lineno or 1}: {cause}") from None


class _Copier:
    """Turns elements into plain data, within one bound for all that a call gives."""

    def __init__(self, job: Context) -> None:
        self._job = job
        self._bytes = 0

    def element(self, root: etree._Element) -> XmlElement:
        top: list[XmlElement] = []
        open_: list[tuple[list[XmlElement], list[str]]] = [(top, [])]  # Children and texts so far.
        declared: dict[str, str] = {}
        node: Any
        for event, node in etree.iterwalk(root, events=("start-ns", "start", "end")):
            if event == "start":
                if len(open_) > _DEPTH_MAX:
                    raise BadInput(
                        f"the XML is nested deeper than {_DEPTH_MAX} elements, "
                        f"at line {node.sourceline}"
                    )
                tag = node.tag.rpartition("}")[2]
                copy: XmlElement = {
                    "tag": f"{node.prefix}:{tag}" if node.prefix else tag,
                    "attrs": _with_attributes(declared, node),
                    "text": "",
                    "children": [],
                }
                open_[-1][0].append(copy)
                open_.append((copy["children"], [node.text or ""]))
                declared = {}
            elif event == "end":
                text = "".join(open_.pop()[1])
                siblings, texts = open_[-1]
                siblings[-1]["text"] = text
                texts += (text, node.tail or "")
                self._count(_ELEMENT_BYTES + len(text))
            else:
                prefix, uri = node
                declared[f"xmlns:{prefix}" if prefix else "xmlns"] = uri
        return top[0]

    def _count(self, size: int) -> None:
        self._job.borrow(size)
        self._bytes += size
        if self._bytes > _RESULT_BYTES_MAX:
            raise BadInput("the elements are too large to hold whole; pick parts with xml.select")


def _with_attributes(attrs: dict[str, str], node: etree._Element) -> dict[str, str]:
    if len(node.attrib) > _ATTRIBUTES_MAX:
        raise BadInput(
            f"the element at line {node.sourceline} has over {_ATTRIBUTES_MAX} attributes"
        )
    for position, (name, value) in enumerate(node.items(), 1):
        if name.startswith("{"):  # Only XPath knows the prefix that was written.
            name = str(_NAME_OF_ATTRIBUTE(node, position=position))
        attrs[name] = value
    return attrs


_NAME_OF_ATTRIBUTE = etree.XPath("name(@*[$position])", regexp=False, smart_strings=False)


def _written(element: XmlDraft, margin: str, step: str) -> Iterator[str]:
    tag = _checked_name(element["tag"])
    attributes = "".join(
        f' {_checked_name(name)}="{_escaped(value, _ATTRIBUTE_ESCAPES)}"'
        for name, value in sorted(element.get("attrs", {}).items())
    )
    if not (children := element.get("children")):
        yield f"<{tag}{attributes}>{_escaped(element.get('text', ''), _TEXT_ESCAPES)}</{tag}>"
        return
    yield f"<{tag}{attributes}>"
    for child in children:
        yield margin + step
        yield from _written(child, margin + step, step)
    yield f"{margin}</{tag}>"


def _checked_name(name: str) -> str:
    try:
        for part in name.split(":", 1):
            etree.QName("urn:any", part)
    except ValueError:
        raise BadInput(f"{quote(name)} is not a valid XML name") from None
    return name


def _escaped(value: str | float | bool, escapes: dict[int, str]) -> str:
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else number_text(value)
    if found := re.search(_UNWRITABLE, value):
        raise BadInput(f"XML cannot hold the character U+{ord(found[0]):04X}, in {quote(value)}")
    return value.translate(escapes)
