"""Reads, searches and writes XML. An element is a plain map of `tag`, `attrs`, `text` and
`children`. Names keep their case and prefix, `xmlns` declarations are attributes like any other,
and `text` joins all the text inside the element. Comments, processing instructions and the DOCTYPE
are dropped.

```js
const feed = '<feed xmlns="urn:tides"><tide at="6:10">high</tide><tide at="12:25">low</tide></feed>'
const namespaces = { t: "urn:tides" }
return [xml.parse(feed).children[1].text, xml.select(feed, { xpath: "//t:tide/@at", namespaces })]
// output: ["low", ["6:10", "12:25"]]
```

XPath 1.0 matches a name without a prefix only outside any namespace, so give a default namespace a
prefix in `namespaces`, as above. An expression such as `count(//a)` gives a value, not a list.
A path that does not start with `/` starts at the root element.

Bytes and blobs are decoded by their byte order mark, else by `encoding` or the blob's charset, else
by the XML declaration. External entities and DTDs are never loaded, but a document with XHTML's
DOCTYPE can use entities such as `&nbsp;`. An element that a call gives may be 100 levels deep; use
`xml.select` to reach into a deeper document.

```js
return xml.write({ tag: "tide", attrs: { metres: 1.5 }, text: "high & rising" })
// output: "<tide metres=\\"1.5\\">high &amp; rising</tide>"
```

Text beside child elements, white space included, is kept in place: the parent's `head` comes before
the first child, and each child's `tail` follows it. These are what `xml.write` writes for an
element that has children; it ignores that element's `text`. Removing a child removes its tail.

```js
const p = xml.parse("<p>Pay <b>40</b> by Friday</p>")
p.children[0].text = "45"
return [p.head, p.children[0].tail, xml.write(p)]
// output: ["Pay ", " by Friday", "<p>Pay <b>45</b> by Friday</p>"]
```

An element's `namespaces` gives the URI of each prefix that it declares or uses, with `""` for the
default namespace. `xml.write` declares those that are missing, so a part of a document can be
written alone or moved into another.

```js
const envelope = xml.parse('<s:Envelope xmlns:s="urn:soap"><s:Body>ok</s:Body></s:Envelope>')
return xml.write(envelope.children[0])
// output: "<s:Body xmlns:s=\\"urn:soap\\">ok</s:Body>"
```
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, NotRequired, TypedDict

from lxml import etree

from corbie.plugin.api import (
    NESTING_MAX,
    WHOLE_BYTES_MAX,
    BadInput,
    Between,
    Contents,
    Context,
    Doc,
    Encoding,
    Plugin,
    charset_in,
    decode,
    gather,
    number_text,
    quote,
    with_charset,
)
from corbie.plugin.charsets import UTF8, charset_of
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
_XML_SPACE = " \t\r\n"
_PREFIXED_NAME = re.compile(r"\s*([\w.-]+):[\w.-]+\s*")

_Head = Annotated[str, Doc("the text before its first child")]
_Tail = Annotated[str, Doc("the text that follows it inside its parent")]
_Namespaces = Annotated[dict[str, str], Doc("the URI of each prefix that it declares or uses")]


class XmlElement(TypedDict):
    tag: str
    attrs: dict[str, str]
    text: Annotated[str, Doc("all the text inside it, untrimmed")]
    children: list["XmlElement"]
    head: NotRequired[_Head]
    tail: NotRequired[_Tail]
    namespaces: NotRequired[_Namespaces]


class XmlDraft(TypedDict):
    tag: str
    attrs: NotRequired[dict[str, str | float | bool]]
    text: NotRequired[Annotated[str | float | bool, Doc("written only if there are no children")]]
    children: NotRequired[list["XmlDraft"]]
    head: NotRequired[_Head]
    tail: NotRequired[_Tail]
    namespaces: NotRequired[_Namespaces]


@plugin.call(errors={BadInput: f"{_MALFORMED}; the message gives the line"})
def parse(job: Context, contents: Contents, *, encoding: Encoding = None) -> XmlElement:
    """The root element."""
    return _Copier(job).element(_root_of(job, contents, encoding))


@plugin.call(errors={BadInput: f"{_MALFORMED}, or the expression is not valid"})
def select(
    job: Context,
    contents: Contents,
    *,
    xpath: Annotated[str, Doc("an XPath 1.0 expression")],
    namespaces: Annotated[dict[str, str] | None, Doc("from each prefix in it to a URI")] = None,
    encoding: Encoding = None,
) -> list[XmlElement | str] | str | float | bool:
    """The elements, texts or attribute values that match, in the order of the document."""
    if "" in (namespaces or ()):
        raise BadInput("XPath has no default namespace; give it a prefix, and use that in names")
    root = _root_of(job, contents, encoding)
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
    indent: Annotated[
        int, Between(0, _INDENT_MAX), Doc("spaces a level; 0 adds no white space")
    ] = 0,
) -> str:
    """The element as text, with sorted attributes and no declaration.

    `indent` lays out only elements that have no text beside their children.
    """
    pieces = _written(element, {}, "\n", " " * indent)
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
        is_xhtml = (public_id or "").startswith("-//W3C//DTD XHTML")
        return self.resolve_string(_xhtml_entities() if is_xhtml else "", context)


@cache
def _xhtml_entities() -> str:
    from html.entities import name2codepoint

    named = (pair for pair in name2codepoint.items() if pair[1] > 127)  # XML has the others.
    return "".join(f'<!ENTITY {name} "&#{code};">' for name, code in named)


def _root_of(job: Context, contents: Contents, encoding: str | None) -> etree._Element:
    data, type = contents.read(), with_charset("text/xml", charset_in(contents.type))
    if not isinstance(contents.value, str) and charset_of(data, type, encoding) is not UTF8:
        data = str(decode(job, data, "text", type=type, encoding=encoding)).encode()
    parser = etree.XMLParser(
        # UTF-16 with no byte order mark is told by its first "<", as the XML standard describes.
        encoding=None if b"\0" in data[:2] else "utf-8",
        load_dtd=True,  # From the resolver below, which opens nothing.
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
            if error.code == etree.ErrorTypes.ERR_INVALID_ENCODING:
                cause += '; name its encoding, as in { encoding: "windows-1252" }'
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
        scopes = [{prefix or "": uri for prefix, uri in root.nsmap.items()}]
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
                    "attrs": _with_attributes(
                        {_xmlns(p): uri for p, uri in declared.items()}, node
                    ),
                    "text": "",
                    "children": [],
                }
                if node.text and len(node):
                    copy["head"] = node.text
                if node.tail and node is not root:
                    copy["tail"] = node.tail
                scopes.append(scope := scopes[-1] | declared if declared else scopes[-1])
                if scope and (used := declared | _namespaces_used(copy, node, scope)):
                    copy["namespaces"] = used
                    self._count(_ELEMENT_BYTES // 2 + sum(map(len, used.values())))
                open_[-1][0].append(copy)
                open_.append((copy["children"], [node.text or ""]))
                declared = {}
            elif event == "end":
                scopes.pop()
                text = "".join(open_.pop()[1])
                siblings, texts = open_[-1]
                siblings[-1]["text"] = text
                texts += (text, node.tail or "")
                self._count(_ELEMENT_BYTES + len(text) + len(siblings[-1].get("tail", "")))
            else:
                prefix, uri = node
                declared[prefix or ""] = uri
        return top[0]

    def _count(self, size: int) -> None:
        self._job.borrow(size)
        self._bytes += size
        if self._bytes > _RESULT_BYTES_MAX:
            raise BadInput("the elements are too large to hold whole; pick parts with xml.select")


def _xmlns(prefix: str) -> str:
    """The name of the attribute that declares a prefix."""
    return f"xmlns:{prefix}" if prefix else "xmlns"


def _namespaces_used(
    copy: XmlElement, node: etree._Element, scope: dict[str, str]
) -> dict[str, str]:
    """Those of its names, and of values that are names, such as SOAP's `xsi:type="xsd:int"`."""
    prefixes = [node.prefix or ""]
    prefixes += (name.partition(":")[0] for name in copy["attrs"] if ":" in name)
    for value in (*copy["attrs"].values(), node.text or ""):
        if ":" in value and (found := _PREFIXED_NAME.fullmatch(value)):
            prefixes.append(found[1])
    return {prefix: scope[prefix] for prefix in prefixes if scope.get(prefix)}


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


_Scope = dict[str, tuple[str | None, ...]]
"""For each prefix that is declared, the URIs for which it need not be declared again."""


def _written(element: XmlDraft, scope: _Scope, margin: str, step: str) -> Iterator[str]:
    """With an empty `step`, no white space is added or removed."""
    tag = _checked_name(element["tag"])
    attrs, scope = _with_declarations(element, scope)
    attributes = "".join(
        f' {_checked_name(name)}="{_escaped(value, _ATTRIBUTE_ESCAPES)}"'
        for name, value in sorted(attrs.items())
    )
    if not (children := element.get("children")):
        text = element.get("text", element.get("head", ""))
        yield f"<{tag}{attributes}>{_escaped(text, _TEXT_ESCAPES)}</{tag}>"
        return
    gaps = [element.get("head", ""), *(child.get("tail", "") for child in children)]
    if step and attrs.get("xml:space") != "preserve" and all(map(_is_indentation, gaps)):
        gaps = [*[margin + step] * len(children), margin]
    else:
        gaps, step = [_escaped(gap, _TEXT_ESCAPES) for gap in gaps], ""
    yield f"<{tag}{attributes}>"
    for gap, child in zip(gaps, children, strict=False):
        yield gap
        yield from _written(child, scope, margin + step, step)
    yield f"{gaps[-1]}</{tag}>"


def _is_indentation(gap: str) -> bool:
    return not gap or ("\n" in gap and not gap.strip(_XML_SPACE))


def _with_declarations(
    element: XmlDraft, scope: _Scope
) -> tuple[dict[str, str | float | bool], _Scope]:
    """Its attributes with the declarations that it lacks, and the scope of its children."""
    attrs, wanted = element.get("attrs", {}), element.get("namespaces", {})
    missing = {_xmlns(p): uri for p, uri in wanted.items() if uri not in scope.get(p, ())}
    attrs = {**missing, **attrs}
    declared: _Scope = {}
    for name, uri in attrs.items():
        kind, _, prefix = name.partition(":")
        if kind == "xmlns":
            # If the script changed this attribute, the elements below follow it to the new URI.
            declared[prefix] = (str(uri), wanted.get(prefix))
    return attrs, scope | declared if declared else scope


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
