"""Sets a directory up for writing machines: a first one, and what an editor needs."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from corbie.authoring.typescript import COMPILER_OPTIONS, declarations
from corbie.core.errors import CorbieError
from corbie.definitions.schema import definition_schema

DEFINITION = "hello.yaml"
_GENERATED = ".corbie"
_TYPES = f"{_GENERATED}/corbie.d.ts"
_SCHEMA = f"{_GENERATED}/definition.schema.json"

_STARTER = {
    DEFINITION: f"""\
# yaml-language-server: $schema={_SCHEMA}
flow: hello
input: {{ name: "string?" }}

stages:
  greet:
    job:
      script: ./hello.js
      input: {{ name: "${{input.name}}" }}
      # The script may touch only what is listed here, such as net:example.com.
      allow: []

output: ${{stages.greet.output}}
""",
    "hello.js": """\
// @ts-check
// The job's output is what this function returns. `corbie manual scripts` says what it can use.

/** @param {{ name?: string }} input */
export default function (input) {
  return { greeting: `Hello, ${input.name ?? "world"}!` }
}
""",
}


def set_up(directory: Path) -> Iterator[tuple[Path, Literal["wrote", "kept"]]]:
    """Write the files. Only those in `.corbie` are ever written over."""
    if directory.exists() and not directory.is_dir():
        raise CorbieError(f"{directory} is not a directory")
    if (directory / _GENERATED).is_symlink():
        raise CorbieError(f"{directory / _GENERATED} is a link; remove it, and try again")
    (directory / _GENERATED).mkdir(parents=True, exist_ok=True)
    # No setting allows a `return` at the top, so each file asks for checking, as the starter does.
    project = {
        "compilerOptions": COMPILER_OPTIONS,
        "include": ["**/*", _TYPES],
        "exclude": ["**/vendor/**/*.js", "**/node_modules"],
    }
    generated = {_TYPES: declarations(), _SCHEMA: _json(definition_schema())}
    for name in generated:
        (directory / name).unlink(missing_ok=True)
    for name, text in {**_STARTER, "jsconfig.json": _json(project), **generated}.items():
        path = directory / name
        if os.path.lexists(path):
            yield path, "kept"
        else:
            with open(path, "x", encoding="utf-8") as file:
                file.write(text)
            yield path, "wrote"


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
