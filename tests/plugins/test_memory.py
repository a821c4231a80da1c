"""A small input that parses into much is stopped on the host's side, before the script sees it."""

import pytest

LISTS = '"[" + "[],".repeat(1e6) + "1]"'


@pytest.mark.parametrize(
    "call",
    [
        f'blobs.count(blobs.make("[" + {LISTS} + "]", {{ type: "application/json" }}))',
        f'blobs.count(blobs.make({LISTS}, {{ type: "application/jsonl" }}))',
        'blobs.count(blobs.make("a\\n" + "ab,".repeat(1e6), { type: "text/csv" }))',
        'html.parse("<p>" + Array.from(Array(2e3), (_, n) => `<b a=${n}>`) + "<p>x".repeat(6e4))',
    ],
)
def test_a_parser_stays_within_the_memory_limit(run_script, call):
    run = run_script(f"try {{ {call} }} catch {{}}", memory="32MB", timeout="10s")
    assert "exceeded the memory limit" in run.error
