"""Plugins on large inputs, beside the same work in plain Python on the same library."""

import csv
import filecmp
import json
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

import corbie
from benchmarks import site
from benchmarks.model import Bound, Measure, Ratio, Row, Sample, Side, timed
from benchmarks.running import command, output_of, write
from benchmarks.usage import MB, PEAK, peak_of_children

_GUEST_PEAK = "script's peak MB"


class Work(msgspec.Struct, kw_only=True):
    """The same work twice. Both forms get `{ path, size, address }`."""

    script: str
    python: Callable[[dict[str, Any]], Any] = lambda _: None
    """Not needed where Corbie has no peer."""
    file: str = "unused"
    text: Callable[[int], str] = lambda _: ""
    """The file's contents, for a size."""
    server: Callable[[], AbstractContextManager[str]] = partial(nullcontext, "")


def _table(rows: int) -> str:
    lines = (f'{n},"Shop {n % 97}, Oslo",2030-01-{n % 28 + 1:02},{n % 1000}\n' for n in range(rows))
    return "id,shop,day,amount\n" + "".join(lines)


def _sum_table(input: dict[str, Any]) -> int:
    with open(input["path"], newline="") as file:
        return sum(int(row["amount"]) for row in csv.DictReader(file))


def _page(kilobytes: int) -> str:
    part = (
        '<div class="story"><h2>Story {0:07}</h2><p>Some <em>words</em> about it, which go on for'
        " about as long as a summary on a news page does, and then &amp; only then comes"
        ' <a href="/stories/{0:07}">the link</a>.</p></div>\n'
    )
    count = kilobytes * 1024 // len(part.format(0))
    return "<!doctype html><title>News</title>" + "".join(map(part.format, range(count)))


def _links(input: dict[str, Any]) -> list[Any]:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(Path(input["path"]).read_bytes())
    links = [node.attributes["href"] for node in page.css("a[href]")]
    return [len(links), links[-1]]


def _orders(kilobytes: int) -> str:
    def order(n: int) -> dict[str, Any]:
        customer = {"name": f"Customer {n:07}", "city": "Zürich"}
        return {"id": n, "customer": customer, "paid": False, "price": n % 90 + 0.25, "tags": ["a"]}

    count = kilobytes * 1024 // len(msgspec.json.encode(order(10_000)))
    return msgspec.json.encode([order(n) for n in range(count)]).decode()


def _rewrite(input: dict[str, Any]) -> int:
    orders = msgspec.json.decode(Path(input["path"]).read_bytes())
    for order in orders:
        order["paid"] = True
    return Path(input["path"] + ".out").write_bytes(msgspec.json.encode(orders))


def _fetch(input: dict[str, Any]) -> int:
    import httpcore

    with httpcore.ConnectionPool() as pool:
        url = f"http://{input['address']}/"
        return sum(int(pool.request("GET", url).content) for _ in range(input["size"]))


_CSV = Work(
    file="table.csv",
    text=_table,
    python=_sum_table,
    script="""let sum = 0
for (const row of blobs.items(blobs.file(input.path))) sum += Number(row.amount)
return sum""",
)
_HTML = Work(
    file="page.html",
    text=_page,
    python=_links,
    script="""const page = html.parse(blobs.file(input.path))
const links = page.all("a[href]").map((link) => link.attrs.href)
return [links.length, links.at(-1)]""",
)
_JSON = Work(
    file="orders.json",
    text=_orders,
    python=_rewrite,
    script="""const orders = fs.read(input.path, { as: "json" })
for (const order of orders) order.paid = true
return fs.write(input.path + ".out", { json: orders })""",
)
_HTTP = Work(
    server=site.serving,
    python=_fetch,
    script="""let sum = 0
for (let i = 0; i < input.size; i++) sum += Number(http.get(`http://${input.address}/`).body)
return sum""",
)
_FETCHES = Work(
    server=site.serving,
    script="""const one = async () => Number(await (await fetch(`http://${input.address}/slow`)).text())
const counts = await Promise.all(Array.from({ length: input.size }, one))
return counts.filter((count) => count > 0).length""",
)


def _inputs(work: Work, directory: Path, address: str) -> Callable[[int], dict[str, Any]]:
    @cache
    def input_for(size: int) -> dict[str, Any]:
        path = write(directory / f"{size}-{work.file}", work.text(size))
        return {"path": str(path), "size": size, "address": address}

    return input_for


def _corbie(work: Work, directory: Path) -> Iterator[Measure]:
    with work.server() as address, corbie.open_temporary() as runs:
        input_for = _inputs(work, directory, address)
        allow = (
            [f"net:{address}"] if address else [f"fs.{a}:{directory}/*" for a in ("read", "write")]
        )
        script = corbie.load(write(directory / "work.js", work.script), allow=allow, memory="2GB")

        def measure(size: int) -> Sample:
            seconds, run = timed(partial(runs.run, script, input=input_for(size)))
            return Sample(seconds * 1000, output_of(run), {_GUEST_PEAK: run.cost.memory_bytes / MB})

        yield measure


def _python(work: Work, directory: Path) -> Iterator[Measure]:
    with work.server() as address:
        input_for = _inputs(work, directory, address)

        def measure(size: int) -> Sample:
            seconds, answer = timed(partial(work.python, input_for(size)))
            return Sample(seconds * 1000, answer)

        yield measure


def _row(work: Work, **fields: Any) -> Row:
    return Row(
        unit="ms",
        sides=[
            Side("Corbie", partial(_corbie, work)),
            Side("Python", partial(_python, work)),
            Side("Corbie, a tenth", partial(_corbie, work), share=0.1),
            Side("Python, a tenth", partial(_python, work), share=0.1),
        ],
        targets=[
            Ratio("Corbie", "Python", 3, is_of_peer=True),
            Ratio("Corbie, a tenth", "Python, a tenth", 3),
            Ratio("Corbie", "Corbie, a tenth"),
        ],
        rounds=3,
        **fields,
    )


def _blob(directory: Path) -> Iterator[Measure]:
    source, copy = directory / "source.bin", directory / "copy.bin"
    script = write(
        directory / "copy.js",
        f"const blob = fs.read({json.dumps(str(source))}, {{ as: 'blob' }})\n"
        f"return fs.write({json.dumps(str(copy))}, {{ blob }})",
    )
    words = ["test", script, "--allow", f"fs.read:{source}", "--allow", f"fs.write:{copy}"]

    def measure(megabytes: int) -> Sample:
        block = random.Random(0).randbytes(MB - 8)
        with source.open("wb") as file:
            file.writelines(number.to_bytes(8) + block for number in range(megabytes))
        with peak_of_children() as details:
            seconds, run = timed(lambda: command(*words))
        answer = [run["output"], filecmp.cmp(source, copy, shallow=False)]
        source.unlink()
        copy.unlink()
        return Sample(seconds, answer, details)

    yield measure


ROWS = [
    _row(_CSV, name="csv", title="CSV rows summed", counts="rows", size=10**6, quick_size=20_000),
    _row(_HTML, name="html", title="Links from a page", counts="KB", size=51_200, quick_size=500),
    _row(_JSON, name="json", title="JSON in and out", counts="KB", size=10_240, quick_size=500),
    _row(
        _HTTP,
        name="http",
        title="HTTP calls on one connection",
        counts="calls",
        size=10_000,
        quick_size=100,
        expect=lambda calls: calls * (calls + 1) // 2,
    ),
    Row(
        name="fetch",
        title="One-second fetches from one job",
        unit="ms",
        counts="fetches",
        size=200,
        quick_size=8,
        sides=[Side("Corbie", partial(_corbie, _FETCHES))],
        targets=[Bound(4000)],
        rounds=3,
        expect=lambda fetches: fetches,
    ),
    Row(
        name="blob",
        title="A file through `fs.read` and `fs.write` as a blob",
        unit="s",
        counts="MB",
        size=1024,
        quick_size=16,
        sides=[Side("Corbie", _blob)],
        targets=[Bound(100, detail=PEAK)],
        rounds=2,
        expect=lambda megabytes: [megabytes * MB, True],
    ),
]
