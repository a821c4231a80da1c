"""`corbie test --tighten`: each job's least allow list, from what a run used."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from corbie.authoring.review import written
from corbie.backends.runs import Runs
from corbie.client.api import as_temporary
from corbie.core.encoding import Stored
from corbie.definitions.model import Agent, Definition, JobBlock, Machine, Text, jobs_of
from corbie.engine.model import StartRequest
from corbie.engine.observer import Observer
from corbie.engine.tracker import JobTracker
from corbie.engine.tree import LiveRun
from corbie.jobs.model import Outcome
from corbie.jobs.protocol import JobEvent
from corbie.machines.messages import RunScript
from corbie.permissions.hindsight import covers
from corbie.permissions.rules import Rule, parse_rule

_FILES = ("fs.read", "fs.write")
_WORD = re.compile(r"[\w.-]+")
_DEEP = "/".join("*" * 32)  # Stands for `**`: only another `**` covers it.


class Tightened(Stored, frozen=True):
    machine: str
    """Its key in the definition."""
    place: str
    allow: list[str]
    has_run: bool
    """It ran and succeeded. If not, `allow` is what the job had."""
    note: str = ""


class _Usage:
    """What all the jobs of one block did."""

    def __init__(self) -> None:
        self.has_succeeded = False
        self.is_unseen = False
        """It keeps entries only because a program may have used them."""
        self.kept: set[str] = set()
        """Entries that stay as they are written."""
        self.used: set[str] = set()
        """The uses that `kept` does not cover."""


class Tightener(Observer):
    """Attach it before the run starts.

    A list must also serve the next run, so it keeps a needed entry that has an expression in it,
    and has a wildcard where a path will not be the same again. It never grows.
    """

    def __init__(self, runs: Runs) -> None:
        self._seen: dict[tuple[str, str], _Usage] = defaultdict(_Usage)
        self._blocks: dict[str, dict[str, JobBlock]] = {}
        as_temporary(runs).observe(self)

    def on_event(self, job: JobTracker, event: JobEvent) -> None:
        if isinstance(event, Outcome):
            self._ended(job.run, job.command, event, job.used)

    def _ended(self, run: LiveRun, command: RunScript, outcome: Outcome, used: list[str]) -> None:
        key = run.setup.machine
        if key not in self._blocks:
            self._blocks[key] = {block.place: block for block in script_jobs(run.machine)}
        if not (block := self._blocks[key].get(command.place)):
            return
        seen = self._seen[key, command.place]
        seen.has_succeeded |= outcome.status == "ok"
        entries = list(zip(block.allow or (), map(parse_rule, command.allow), strict=True))
        computed = [(entry, filled) for entry, filled in entries if isinstance(entry, Text)]
        uses = list(map(parse_rule, used))
        for use in uses:
            if entry := next((e for e, filled in computed if covers(filled, use)), None):
                seen.kept.add(written(entry))
            else:
                seen.used.add(use.text)
        # A script cannot even get a handle to a secret that its list does not name.
        sent = {use.secret for use in uses}
        script = run.tree.definition.scripts.get(str(command.script))
        for kept, filled in entries:
            name = filled.secret
            is_unsent = "*" not in name and name not in sent
            if is_unsent and (not script or name in repr((script, command.input))):
                seen.kept.add(written(kept))
        if any(use.kinds == ("exec",) for use in uses):
            unseen = set(_for_programs(entries))
            seen.kept |= unseen
            seen.is_unseen |= bool(unseen)

    def result(self, definition: Definition, request: StartRequest) -> list[Tightened]:
        """Every script job of the definition, whether it ran or not."""
        words = set(_WORD.findall(repr((definition, request.input, request.values))))
        return [
            self._tightened(key, block, definition, words)
            for key, machine in definition.machines.items()
            for block in script_jobs(machine)
        ]

    def _tightened(
        self, key: str, block: JobBlock, definition: Definition, words: set[str]
    ) -> Tightened:
        seen = self._seen.get((key, block.place))
        if not seen or not seen.has_succeeded:
            note = f"it did not {'succeed' if seen else 'run'}, so its list stays"
            return Tightened(key, block.place, list(map(written, block.allow or ())), False, note)
        had = [parse_rule(entry) for entry in block.allow or () if isinstance(entry, str)]
        kept = [entry for entry in (*had, parse_rule("disk")) if entry.text in seen.kept]
        uses = list(map(parse_rule, seen.used))
        files = [u for u in uses if u.kinds[0] in _FILES and not any(covers(e, u) for e in kept)]
        allow = seen.kept | {use.text for use in uses if use.kinds[0] not in _FILES}
        script = definition.scripts.get(str(block.script))
        allow |= _file_entries(files, had, words, repr(script))
        note = "what its programs use cannot be seen, so trim its files and network by hand"
        return Tightened(key, block.place, sorted(allow), True, note * seen.is_unseen)


def script_jobs(machine: Machine) -> Iterator[JobBlock]:
    """The script jobs that the machine's author wrote."""
    turn = machine.turn if isinstance(machine, Agent) else None
    return (job for _, job in jobs_of(machine) if job.script is not None and job is not turn)


def _for_programs(entries: list[tuple[str | Text, Rule]]) -> Iterator[str]:
    """The entries that a program may use with no trace in `used`."""
    for entry, filled in entries:
        if filled.text == "all":
            yield from ("disk", "network")
            continue
        is_network = filled.kinds == ("net",) and (not filled.host or filled.host.is_everything)
        if is_network or (filled.kinds[0] in _FILES and (filled.scope or "/").startswith("/")):
            yield written(entry)


def _file_entries(uses: list[Rule], had: list[Rule], words: set[str], source: str) -> set[str]:
    """Entries for the files of this run and the next, which allow nothing that `had` did not."""
    lists, moves, is_deep = (
        bool(re.search(rf"\b({word})\b", source)) for word in ("list", "move|remove", "deep")
    )
    paths = {use.text for use in uses}
    scopes: dict[str, list[Rule]] = defaultdict(list)
    for use in uses:
        kind, path = use.kinds[0], use.scope or ""
        # A listing leaves out what the job may not read, so exact names would hide new files.
        top = path
        for above in reversed(_above(path)) if lists or moves else ():
            if f"{kind}:{above}" not in paths:
                break
            top = above
        scope = f"{kind}:{_pattern(top, words)}"
        if top == path:
            scopes[scope].append(use)
        is_listed = lists and kind == "fs.read" and path.startswith("/") and posixpath.isdir(path)
        if top != path or is_listed:
            is_flat = not is_deep and top in (path, *_above(path)[-1:])
            scopes[posixpath.join(scope, "*" if is_flat else "**")].append(use)
    found = set()
    for text, served in scopes.items():
        wanted = parse_rule(text.replace("**", _DEEP))
        if any(covers(entry, wanted) for entry in had):
            found.add(text.replace(":./", ":", 1))
        else:
            found |= {next((e.text for e in had if covers(e, u)), u.text) for u in served}
    return {text for text in found if not _is_in_tree(text, found)}


def _is_in_tree(text: str, entries: set[str]) -> bool:
    kind, _, path = text.partition(":")
    trees = (posixpath.join(top, "**").removeprefix("./") for top in (path, *_above(path)))
    return any(tree != path and f"{kind}:{tree}" in entries for tree in trees)


def _above(path: str) -> list[str]:
    """The directories that a path is in, outermost first."""
    parts = path.split("/")
    above = ["/".join(parts[:count]) or "/" for count in range(1, len(parts))]
    return [top for top in (above if path.startswith("/") else [".", *above]) if top != path]


def _pattern(path: str, words: set[str]) -> str:
    """The path with `*` for each name that the run came up with, such as a date or a UUID.

    `words` are those of the machine and its input. A directory outside the scratch directory may
    have come from a link or a variable, so its name must also look like a number.
    """
    parts = path.split("/")
    for at, part in enumerate(parts):
        is_last = at == len(parts) - 1
        may_vary = is_last or not path.startswith("/") or re.search(r"\d{4}", part)
        if may_vary and part != "." and not words.issuperset(_WORD.findall(part)):
            ending = posixpath.splitext(part)[1]
            parts[at] = f"*{ending}" if is_last and re.fullmatch(r"\.[a-z]\w{0,4}", ending) else "*"
    return "/".join(parts)
