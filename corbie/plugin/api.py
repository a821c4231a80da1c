'''All that a plugin's author needs.

    """The prose of the plugin's manual page, in Markdown."""

    plugin = Plugin("words", __doc__)

    @plugin.call(errors={NotFound: "the file does not exist"})
    def count(
        job: Context,
        path: ReadPath,
        *,
        unique: Annotated[bool, Doc("counts each word once")] = False,
    ) -> int:
        """The number of words in a file."""
        words = gather(job, path.chunks()).split()
        return len(set(words) if unique else words)

The arguments are validated and the path is checked before the body runs. Its result and its errors
are masked afterwards. `corbie.plugin.checking` lists the types that a parameter may have; a result
is typed the same way, with a `TypedDict` for named fields and an `Exposed` class for an object.
'''

from typing import Annotated

from corbie.core.errors import BadInput, CallError, Failed, NotFound, NotPermitted, Refused, Timeout
from corbie.core.jsontext import parse_json, quote, write_json
from corbie.core.limits import KIB, MIB, NESTING_MAX, WHOLE_BYTES_MAX
from corbie.core.media import BYTES_TYPE, charset_in, essence_of, type_of_file, with_charset
from corbie.core.values import Blob, Value
from corbie.permissions.requests import ANYWHERE, Destination, checked_host, to_host
from corbie.plugin.checking import Between, Doc, Mismatch, Via, kind_of
from corbie.plugin.contents import (
    Contents,
    Form,
    Formed,
    WholeForm,
    check_whole,
    decode,
    gather,
    in_form,
    number_text,
)
from corbie.plugin.context import Context
from corbie.plugin.declaring import Exposed, Plugin, method
from corbie.plugin.files import GrantedPath, ReadPath, WriteName, WritePath
from corbie.plugin.secrets.handles import Secret, to_bytes
from corbie.plugin.timeouts import Seconds

Encoding = Annotated[
    str | None,
    Doc(
        'the encoding of text that has no byte order mark, such as "windows-1252"; '
        "by default, the declared charset or else UTF-8"
    ),
]
"""The option `encoding`, to pass on to `in_form` or `decode`. Its default is None."""

__all__ = [
    "ANYWHERE",
    "BYTES_TYPE",
    "KIB",
    "MIB",
    "NESTING_MAX",
    "WHOLE_BYTES_MAX",
    "BadInput",
    "Between",
    "Blob",
    "CallError",
    "Contents",
    "Context",
    "Destination",
    "Doc",
    "Encoding",
    "Exposed",
    "Failed",
    "Form",
    "Formed",
    "GrantedPath",
    "Mismatch",
    "NotFound",
    "NotPermitted",
    "Plugin",
    "ReadPath",
    "Refused",
    "Seconds",
    "Secret",
    "Timeout",
    "Value",
    "Via",
    "WholeForm",
    "WriteName",
    "WritePath",
    "charset_in",
    "check_whole",
    "checked_host",
    "decode",
    "essence_of",
    "gather",
    "in_form",
    "kind_of",
    "method",
    "number_text",
    "parse_json",
    "quote",
    "to_bytes",
    "to_host",
    "type_of_file",
    "with_charset",
    "write_json",
]
