"""Compares type erasure with the TypeScript compiler, on every .ts file under some directories.

    python -m tests.modules.compare_with_tsc NODE_MODULES [DIRECTORY...]

NODE_MODULES must hold acorn and typescript 5, and is itself searched if no directory is given. The
two outputs must have the same syntax tree, and ours the lines of the source.
"""

import json
import subprocess
import sys
from pathlib import Path

from corbie.modules.typescript import TypeScriptError, erase_types


def main(node_modules, *directories):
    paths = sorted(
        path
        for directory in directories or [node_modules]
        for path in Path(directory).rglob("*.ts")
        if path.is_file() and not path.name.endswith(".d.ts")
    )
    files, failures = [], 0
    for path in paths:
        source = path.read_text()
        try:
            erased = erase_types(source)
        except TypeScriptError as error:
            print(f"{path}:{error.line}: {error.cause}")
            failures += 1
            continue
        assert erased.count("\n") == source.count("\n"), path
        files.append(json.dumps({"path": str(path), "source": source, "erased": erased}))
    print(f"{len(paths)} files, {failures} refused", flush=True)
    compared = subprocess.run(
        ["node", Path(__file__).with_suffix(".cjs"), Path(node_modules).resolve()],
        input="\n".join(files).encode(),
    )
    return 1 if failures else compared.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
