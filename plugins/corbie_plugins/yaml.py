"""Reads and writes YAML, by the same rules as a machine's definition. Only `true` and `false` are
booleans, and `010`, `12:30` and dates stay text. A key is the text that is written.

```js
return yaml.parse("country: no\\nports: [80, 443]\\nzip: 01234")
// output: {"country": "no", "ports": [80, 443], "zip": "01234"}
```

`yaml.write` puts quotes around any text that another YAML reader could take for something else.

```js
return yaml.write({ country: "no", ports: [80, 443] })
// output: "country: \\"no\\"\\nports:\\n  - 80\\n  - 443\\n"
```
"""

import json
import math
import re
from collections.abc import Iterator

from corbie.plugin.api import BadInput, Contents, Context, Plugin, Value, gather
from corbie.plugin.checking import kind_of
from corbie.reading.scalars import reads_as_text
from corbie.reading.yaml import parse_yaml

plugin = Plugin("yaml", __doc__)

_VALUE_BYTES = 100  # About what Python takes for one parsed value.
_SIMPLE_KEY_BYTES_MAX = 1000  # YAML needs `? ` before a key of more than 1,024 characters.
_MUST_ESCAPE = "\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff"
_NOT_PLAIN = re.compile(
    rf"""[\0-\x1f{_MUST_ESCAPE}]|: | #|[: ]\Z|\A(?:[ ?:,\[\]{{}}#&*!|>'"%@`]|-(?: |--|\Z)|\.\.\.)"""
)
_NOT_LITERAL = re.compile(rf"[\0-\x09\x0b-\x1f{_MUST_ESCAPE}]| \n|\A\s|(?: |\n\n)\Z")


@plugin.call(errors={BadInput: "it is not one sound document; the message gives the line"})
def parse(job: Context, contents: Contents) -> Value:
    """One document as plain data. An empty one is null."""
    data = contents.read()
    marks = (b"\n", b",", b"[", b"{", b"- ")
    job.borrow(len(data) + _VALUE_BYTES * sum(map(data.count, marks)))
    return parse_yaml(data)


@plugin.call(errors={BadInput: "the data holds bytes, a blob or a handle"})
def write(job: Context, data: Value) -> str:
    """The data in block style, with keys in their order."""
    if isinstance(data, list | dict) and data:
        lines = _block(job, data, "", "")
    else:
        lines = iter([_scalar(job, data, "  ") + "\n"])
    return gather(job, map(str.encode, lines)).decode()


def _block(
    job: Context, data: list[Value] | dict[str, Value], lead: str, indent: str
) -> Iterator[str]:
    """The lines of a list or map that is not empty. The first starts with `lead`."""
    inner = indent + "  "
    is_map = isinstance(data, dict)
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        start = lead + (_key(str(key), indent) if is_map else "-")
        if not (item and isinstance(item, list | dict)):
            yield f"{start} {_scalar(job, item, inner)}\n"
        elif is_map:
            yield start + "\n"
            yield from _block(job, item, inner, inner)
        else:
            yield from _block(job, item, start + " ", inner)
        lead = indent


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
