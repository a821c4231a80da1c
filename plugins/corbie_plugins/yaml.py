"""Reads and writes YAML, by the same rules as a machine's definition. As in YAML 1.2, the booleans
are `true` and `false`, also written `True` or `TRUE`. `no`, `on`, `010`, `12:30` and dates stay
text. A key is the text that is written.

```js
return yaml.parse("country: no\\nports: [80, 443]\\nzip: 01234")
// output: {"country": "no", "ports": [80, 443], "zip": "01234"}
```

`yaml.write` puts quotes around any text that another YAML reader could take for something else.

```js
return yaml.write({ country: "no", ports: [80, 443] })
// output: "country: \\"no\\"\\nports:\\n  - 80\\n  - 443\\n"
```

With `documents: true` the data is a list of documents, as in a Kubernetes manifest. Empty ones are
left out. With `tags: true` a value with a foreign tag, such as CloudFormation's `!Ref`, is a map of
`$tag` and `value`. Nothing is run or fetched for a tag. Both options work in both directions.

```js
const options = { documents: true, tags: true }
const documents = yaml.parse("bucket: !Ref Logs\\n---\\nreplicas: 2", options)
documents[1].replicas = 3
return [documents[0].bucket, yaml.write(documents, options)]
// output: [{"$tag": "!Ref", "value": "Logs"}, "bucket: !Ref Logs\\n---\\nreplicas: 3\\n"]
```
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Annotated

from corbie.formats.yaml.reader import (
    TAGGED_KEYS,
    ForeignTag,
    SecondDocument,
    parse_documents,
    parse_yaml,
)
from corbie.formats.yaml.scalars import reads_as_text
from corbie.plugin.api import (
    BadInput,
    Contents,
    Context,
    Doc,
    Encoding,
    Plugin,
    Value,
    decode,
    gather,
    kind_of,
    quote,
)

plugin = Plugin("yaml", __doc__)

_VALUE_BYTES = 100  # About what Python takes for one parsed value.
_SIMPLE_KEY_BYTES_MAX = 1000  # YAML needs `? ` before a key of more than 1,024 characters.
_MUST_ESCAPE = "\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff"
_NOT_PLAIN = re.compile(
    rf"""[\0-\x1f{_MUST_ESCAPE}]|: | #|[: ]\Z|\A(?:[ ?:,\[\]{{}}#&*!|>'"%@`]|-(?: |--|\Z)|\.\.\.)"""
)
_NOT_LITERAL = re.compile(rf"[\0-\x09\x0b-\x1f{_MUST_ESCAPE}]| \n|\A\s|(?: |\n\n)\Z")
_TAG = re.compile(r"!!?[\w$&'()*+./:;=?@~-]+|!<[\w#$&'()*+,./:;=?@~-]+>", re.ASCII)

_Documents = Annotated[bool, Doc("the data is a list of documents, with `---` between them")]
_Tags = Annotated[bool, Doc("a value with a foreign tag is a map of `$tag` and `value`")]


@plugin.call(errors={BadInput: "it is not valid YAML; the message gives the line"})
def parse(
    job: Context,
    contents: Contents,
    *,
    documents: _Documents = False,
    tags: _Tags = False,
    encoding: Encoding = None,
) -> Value:
    """One document as plain data. An empty one is null."""
    data = contents.read()
    if not isinstance(contents.value, str):
        data = str(decode(job, data, "text", type=contents.type, encoding=encoding)).encode()
    marks = (b"\n", b",", b"[", b"{", b"- ", *(b"!", b"!") * tags)  # A tag adds two values.
    job.borrow(len(data) + _VALUE_BYTES * sum(map(data.count, marks)))
    try:
        return (parse_documents if documents else parse_yaml)(data, tags=tags)
    except SecondDocument as error:
        advice = "pass { documents: true } for a list of them all"
        raise BadInput(f"line {error.line}: a second document starts here; {advice}") from None
    except ForeignTag as error:
        advice = "pass { tags: true } to keep it, or quote the value if it is text"
        raise BadInput(f"line {error.line}: {error.tag} is a foreign tag; {advice}") from None


@plugin.call(errors={BadInput: "the data holds bytes, a blob, a handle or an invalid tag"})
def write(job: Context, data: Value, *, documents: _Documents = False, tags: _Tags = False) -> str:
    """The data in block style, with keys in their order."""
    if documents and not isinstance(data, list):
        raise BadInput(f"with documents, the data must be a list, not {kind_of(job, data)}")
    lines = _Writer(job, tags).stream(data if documents else [data])
    return gather(job, map(str.encode, lines)).decode()


class _Writer:
    def __init__(self, job: Context, writes_tags: bool) -> None:
        self._job = job
        self._writes_tags = writes_tags

    def stream(self, documents: list[Value]) -> Iterator[str]:
        for index, document in enumerate(documents):
            if index:
                yield "---\n"
            tag, value = self._untagged(document)
            if value and isinstance(value, list | dict):
                yield tag and f"{tag}\n"
                yield from self._block(value, "", "")
            else:
                yield f"{tag} {_scalar(self._job, value, '  ')}\n".removeprefix(" ")

    def _block(self, data: list[Value] | dict[str, Value], lead: str, indent: str) -> Iterator[str]:
        """The lines of a list or map that is not empty. The first starts with `lead`."""
        inner = indent + "  "
        is_map = isinstance(data, dict)
        for key, given in data.items() if isinstance(data, dict) else enumerate(data):
            tag, item = self._untagged(given)
            start = lead + (_key(str(key), indent) if is_map else "-") + (tag and f" {tag}")
            if not (item and isinstance(item, list | dict)):
                yield f"{start} {_scalar(self._job, item, inner)}\n"
            elif is_map or tag:
                yield start + "\n"
                yield from self._block(item, inner, inner)
            else:
                yield from self._block(item, start + " ", inner)
            lead = indent

    def _untagged(self, value: Value) -> tuple[str, Value]:
        """The value's tag, which is empty if it has none, and the value without it."""
        if not (self._writes_tags and isinstance(value, dict) and value.keys() == {*TAGGED_KEYS}):
            return "", value
        tag, inner = (value[key] for key in TAGGED_KEYS)
        if not isinstance(tag, str) or not _TAG.fullmatch(tag):
            raise BadInput(f'{quote(str(tag))} is not a tag; write one like "!Ref"')
        if self._untagged(inner)[0]:
            raise BadInput(f"the value of {tag} has a tag too, and YAML allows only one")
        return tag, inner


def _key(key: str, indent: str) -> str:
    text = _one_line(key)
    return f"{text}:" if len(text.encode()) <= _SIMPLE_KEY_BYTES_MAX else f"? {text}\n{indent}:"


def _scalar(job: Context, value: Value, indent: str) -> str:
    if isinstance(value, str):
        if "\n" not in value or _NOT_LITERAL.search(value):
            return _one_line(value)
        lines = (line and indent + line for line in value.removesuffix("\n").split("\n"))
        return "\n".join(["|" if value.endswith("\n") else "|-", *lines])
    if isinstance(value, float):
        return _fraction(value)
    if value is None or isinstance(value, int | list | dict):
        return json.dumps(value)
    raise BadInput(f"{kind_of(job, value)} cannot be written as YAML")


def _one_line(text: str) -> str:
    if not _NOT_PLAIN.search(text) and reads_as_text(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return re.sub(f"[{_MUST_ESCAPE}]", lambda found: f"\\u{ord(found[0]):04x}", quoted)


def _fraction(number: float) -> str:
    if not math.isfinite(number):
        return repr(number).replace("inf", ".inf").replace("nan", ".nan")
    digits, mark, exponent = repr(number).partition("e")
    if not mark:
        return digits.removesuffix(".0")
    return f"{digits if '.' in digits else digits + '.0'}e{exponent}"  # YAML 1.1 needs the point.
