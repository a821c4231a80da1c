"""`check` on TypeScript and ES modules."""

import pytest

from corbie.authoring.check import check
from tests.authoring.test_editors import tsc  # noqa: F401
from tests.support.files import lay_out

FLOW = "flow: f\nstages: { a: { job: ./a.ts } }"


def problems(directory, monkeypatch, files, path, **options):
    monkeypatch.chdir(lay_out(directory, files))
    return [(each.file, each.line, each.text) for each in check([path], **options).problems]


@pytest.mark.parametrize("main", ["a.ts", "main.yaml"])
@pytest.mark.parametrize(
    ("script", "library", "file", "line", "text"),
    [
        ('\nimport { c } from "./b"; return c', "export const b = 1", "a.ts", 2, 'named "c"'),
        ('import "./b"', '\nimport "./c"', "b.js", 2, '"./c"'),
        ('import "./b"', '\nimport "zod"', "b.js", 2, "corbie vendor zod"),
        ('import "./b"', "export {}\nlet = = 1", "b.js", 2, "syntax error"),
        ('\nimport { readFile } from "fs"; readFile()', "", "a.ts", 2, '"readFile"'),
        ('require("http")\nrequire("zod")', "", "a.ts", 2, "corbie vendor zod"),
        ("\nlet a: = 1", "", "a.ts", 2, "syntax error"),
        ("export const a = 1", "", "a.ts", 1, "export default"),
    ],
)
def test_it_finds_what_would_fail(tmp_path, monkeypatch, main, script, library, file, line, text):
    files = {"main.yaml": FLOW, "a.ts": script, "b.js": library}
    [found] = problems(tmp_path, monkeypatch, files, main)
    assert found[:2] == (file, line)
    assert text in found[2]


def test_a_directory_of_modules(tmp_path, monkeypatch):
    files = {
        "a.ts": 'import "./waits.js"; import { v } from "v"; export * from "./never.cjs"\n'
        'try { require("zod") } catch {}\nexport default v as number',
        "waits.js": "await 1",
        "never.cjs": "for (;;);",
        "types.ts": "export interface A {}",
        "env.d.ts": "declare const a: 1",
        "vendor/packages.json": "{}",
        "vendor/v.js": "with (exports) exports.v = 1",
        "vendor/unused.js": "(",
    }
    monkeypatch.chdir(lay_out(tmp_path, files))
    report = check(["."])
    assert report.problems == []
    [review] = report.reviews
    assert (review.file, review.files) == ("a.ts", ["never.cjs", "vendor/v.js", "waits.js"])
    assert report.skipped == ["env.d.ts", "types.ts"]


@pytest.mark.usefixtures("tsc")
def test_types_come_through_imports(tmp_path, monkeypatch):
    script = [
        'import { twice } from "./lib/b.js"',
        'import type { Row } from "./types.ts"',
        'import { z } from "zod"',
        'import { parse } from "yaml"',
        'import rates from "./rates.json" with { type: "json" }',
        "const row: Row = { name: 1 }, sound: z.infer<1> = [z, parse('a'), rates.a]",
        "if (input === '😀') return",
        "if (input === '😀') return twice('a')",
        "return parse('a', { nope: 1 })",
    ]
    files = {
        "main.yaml": FLOW.replace("./a.ts", "{ script: ./a.ts, files: [./rates.json] }"),
        "a.ts": "\n".join(script),
        "lib/b.ts": "export const twice = (n: number) => 2 * n\nconst b: string = 1",
        "types.ts": "export interface Row { name: string }",
        "rates.json": '{"a": 1}',
        "vendor/zod.js": "exports.z = {}",
    }
    found = problems(tmp_path, monkeypatch, files, "main.yaml", types=True)
    assert [each[:2] for each in found] == [("a.ts", 6), ("a.ts", 8), ("a.ts", 9), ("lib/b.ts", 2)]
