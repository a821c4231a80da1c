"""Counts the words in a file.

```js
// allow: fs.write:note.txt fs.read:note.txt
fs.write("note.txt", { text: "row row row your boat" })
return words.count("note.txt", { unique: true })
// output: 3
```
"""

from typing import Annotated

from corbie.plugin.api import Context, Doc, Encoding, NotFound, Plugin, ReadPath, in_form

plugin = Plugin("words", __doc__)


@plugin.call(errors={NotFound: "the file does not exist"})
def count(
    job: Context,
    path: ReadPath,  # The job needs fs.read for it, which is checked before this body runs.
    *,
    unique: Annotated[bool, Doc("counts each word once")] = False,
    encoding: Encoding = None,
) -> int:
    """The number of words in a file."""
    words = in_form(job, path.chunks(), "text", encoding=encoding).split()
    return len(set(words) if unique else words)
