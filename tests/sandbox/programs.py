"""Seeded JavaScript programs that lean on the guest's fast paths, and on the edges of each.

A program is a list of steps, drawn from programs.grammar. It returns what each gave or threw.
Steps share variables, so they meet the shapes, holes and prototypes that earlier ones left.
"""

import random
import re
from pathlib import Path

DEPTH_MAX = 7

START = Path(__file__).with_suffix(".js").read_text("utf-8")
GRAMMAR = Path(__file__).with_suffix(".grammar").read_text("utf-8")
CHOICES = {
    name: re.split(r" ¦ |\n +", choices)
    for name, choices in re.findall(r"(?m)^(\w+): (.*(?:\n .*)*)", GRAMMAR)
} | {
    "nothing": [""],
    # These call for QuickJS's wider instructions: jumps of 16 and 32 bits, and locals past 255.
    "padding": ["", "seen.length; " * 50],
    "far": ["seen.length; " * 7000],
    "crowd": ["", "", f"var {', '.join(f'v{n} = {n}' for n in range(260))};"],
}
KINDS = ["operators", "control", "objects", "arrays", "strings", "regexps", "json", "heap"]

# Bodies of a function of `a` and `b`, which is called with every pair of numbers and odd values.
OPERATIONS = [
    *(f"return a {op} b" for op in CHOICES["arithmetic"] + CHOICES["comparison"]),
    *(f"if (a {op} b) {{ $padding return 1 }} return 2" for op in CHOICES["comparison"]),
    *(f"return a {op} b || 2" for op in CHOICES["comparison"]),
    *(
        f"{declare} x = a; {change}; return [x, b]"
        for declare in ("let", "var")
        for change in ("x++", "x--", "b = x++", "b = x--", "++x", "--x", "x += b")
    ),
    *(f"const x = new {kind}(1); x[0] = a; return x[0]" for kind in CHOICES["typed"]),
    "if (a) { b = 1 } else { if (b === see) { $far } } return b",
    "return [!a, a ? 1 : 2, a && b, a || b, a ?? b, a === null, a === undefined]",
    "return [Math.$math(a), Math.floor(a), Math.abs(a), new Map([[a, 1]]).get(b)]",
    "return [a?.[b], a?.length, 'abc'.charCodeAt(a), 'abc'[a], v[a], w[a]]",
]
OPERANDS = CHOICES["number"] + CHOICES["odd"]


def expand(template, choose, depth=0):
    def replace(found):
        choices = CHOICES[found[1]]
        return expand(choose(choices) if depth < DEPTH_MAX else choices[0], choose, depth + 1)

    return re.sub(r"\$([a-z]+)", replace, template) if "$" in template else template


def steps_of(kind, seed, count):
    """Each is the body of an arrow function."""
    choose = random.Random(f"{kind} {seed}").choice
    if kind == "operators":
        body = expand(OPERATIONS[seed % len(OPERATIONS)], choose)
        rows = [f"operands.map((b) => attempt(operation, {a}, b)).join()" for a in OPERANDS]
        return [f"operation = (a, b) => {{ {body} }}", *rows]
    return [expand(f"${kind}", choose) for _ in range(count)]


def program(steps):
    """A script whose result has a line for each step."""
    lines = [f"step(() => {step})" for step in steps]
    operands = f"const operands = [{', '.join(OPERANDS)}]"
    return "\n".join([START, operands, *lines, "return results.toWellFormed()"])
