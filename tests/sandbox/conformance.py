"""Runs test262 on both builds of the guest, and fails if they disagree or the engine traps.

Each test runs once, through an indirect `eval`. Modules and Intl are left out.
"""

import argparse
import functools
import re
from collections import Counter
from pathlib import Path

import yaml

from tests.support.guests import both_builds, outcome

FOLDERS = ["annexB", "built-ins", "language"]

RUNNER = """
const { source, isAsync, error: expected } = input, evaluate = eval
let finish
const printed = new Promise((resolve) => (finish = resolve))
globalThis.print = finish
globalThis.$262 = {
  global: globalThis, evalScript: evaluate, gc() {}, detachArrayBuffer: (b) => void b.transfer(),
}
try {
  evaluate(source)
} catch (error) {
  return expected && error?.constructor?.name === expected ? "pass" : `threw ${error?.message}`
}
if (expected) return `did not throw ${expected}`
return !isAsync || (await printed) === "Test262:AsyncTestComplete" ? "pass" : await printed
"""


@functools.cache
def harness(suite, name):
    return (suite / "harness" / name).read_text("utf-8")


def run(suite, path):
    """The word "pass", why the test failed, or None if it does not apply."""
    source = path.read_bytes().decode()
    header = re.search(r"(?s)/\*---(.*?)---\*/", source)
    facts = yaml.load(header[1], yaml.CSafeLoader) if header else None
    if not facts or "module" in (flags := facts.get("flags", [])):
        return None
    includes = ["assert.js", "sta.js", *facts.get("includes", [])]
    includes += ["doneprintHandle.js"] if "async" in flags else []
    parts = ["'use strict';"] if "onlyStrict" in flags else []
    parts += [] if "raw" in flags else [harness(suite, name) for name in includes]
    test = {"source": "\n".join([*parts, source]), "isAsync": "async" in flags}
    return outcome(RUNNER, test | {"error": facts.get("negative", {}).get("type")})[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a checkout of tc39/test262")
    parser.add_argument("folders", nargs="*", default=FOLDERS, help="below its test/")
    args = parser.parse_args()
    paths = sorted(p for name in args.folders for p in (args.suite / "test" / name).rglob("*.js"))
    if not paths:
        parser.error(f"{args.suite}/test holds no such tests")
    counts = Counter()
    with both_builds() as builds:
        results = [b.map(functools.partial(run, args.suite), paths, chunksize=50) for b in builds]
        for path, fast, plain in zip(paths, *results, strict=True):
            if fast != plain or "(trap " in str(fast):
                counts["faults"] += 1
                print(f"{path}\n  fast: {fast}\n  plain: {plain}", flush=True)
            counts.update(run=fast is not None, fast=fast == "pass", plain=plain == "pass")
    print(f"Of {counts['run']:,} tests, the fast build passes {counts['fast']:,}", end=" ")
    print(f"and the plain build {counts['plain']:,}. {counts['faults']} differ or trap.")
    return counts["faults"] > 0


if __name__ == "__main__":
    raise SystemExit(main())
