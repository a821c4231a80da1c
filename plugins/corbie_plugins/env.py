"""Reads the environment variables that Corbie itself was started with.

A script reads one variable at a time, by name, and needs its entry whether or not it is set. It
cannot list or set variables. For a password or a token use a secret, which a script cannot read.

```js
// allow: env:REPORT_COLOUR
return env.get("REPORT_COLOUR", { otherwise: "teal" })
// output: "teal"
```
"""

from typing import Annotated

from corbie.plugin.api import BadInput, Context, Doc, Plugin, Value

plugin = Plugin("env", __doc__)


@plugin.call(errors={BadInput: "the name is empty"}, needs=["env:name"])
def get(
    job: Context,
    name: str,
    *,
    otherwise: Annotated[Value, Doc("the result if the variable is not set")] = None,
) -> Value:
    """The variable's text. One that is empty counts as set."""
    if not name or "\0" in name:
        raise BadInput("a variable's name cannot be empty or hold a NUL character")
    value = job.variable(name)
    return otherwise if value is None else value.encode(errors="replace").decode()
