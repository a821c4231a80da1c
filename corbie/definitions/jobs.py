"""The job block."""

import re

from corbie.core.jsontext import quote
from corbie.core.limits import JOB_TIMEOUT_MS_DEFAULT
from corbie.core.units import parse_duration, parse_size
from corbie.core.values import Value
from corbie.definitions.context import LoadContext
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.fields import JOB, RESTART
from corbie.definitions.files import Unreadable, resolve
from corbie.definitions.grants import allow_list, deny_list
from corbie.definitions.includes import YamlLayer
from corbie.definitions.model import Expression, JobBlock, Restart, Text
from corbie.definitions.scopes import Scope
from corbie.definitions.scripts import bundle, bundle_for_blob, read_for_script
from corbie.modules.script import is_data, is_script

_SCRIPT_ONLY = ("files", "memory", "fuel", "tags")
_ENTRY_BYTES = 8  # What holding an entry costs a job, beyond its text.


class MachineQueue:
    """The machines that a load has met, by key, and which of them it has yet to check."""

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self.cursors: dict[str, YamlCursor] = {}
        self.unchecked: list[str] = []
        self.children: dict[str, dict[str, YamlCursor]] = {}
        """For each machine, where it names each of its children."""

    def add(self, key: str, cursor: YamlCursor) -> None:
        self.cursors[key] = cursor
        self.unchecked.append(key)

    def add_file(self, path: str) -> str:
        """Queue a definition's file, once, and give its key. Raises `Unreadable`."""
        key = path.replace("%", "%25").replace("#", "%23")  # A # in a key starts an inline place.
        if key not in self.cursors and (node := self.context.document(path)):
            self.context.count_stored(node.size, path)
            self.add(key, YamlCursor(self.context, [YamlLayer(node, ((path, ""),))], "", 0))
        return key


class JobReader:
    """Reads the jobs of the machine `key`, whose top-level fields are `top`."""

    def __init__(self, machines: MachineQueue, key: str, top: dict[str, YamlCursor]) -> None:
        self.machines = machines
        self.context = machines.context
        self._key = key
        self._allow = allow_list(top.get("allow"))
        self.deny = deny_list(top.get("deny"))
        self._shared_bytes = sum(_ENTRY_BYTES + len(str(e)) for e in (*self._allow, *self.deny))

    def read(self, cursor: YamlCursor, scope: Scope) -> JobBlock:
        self.context.jobs[self._key, cursor.place] = cursor.node
        fields = {"script": cursor} if type(cursor.node.value) is str else cursor.fields(JOB)
        if ("script" in fields) == ("machine" in fields):
            cursor.report_missing('a job needs exactly one of "script" and "machine"')
        allow, deny = allow_list(fields.get("allow")), deny_list(fields.get("deny"))
        timeout = read_timeout(fields.get("timeout"), scope)
        shared: dict[str, Value] = {
            "place": cursor.place,
            "input": scope.template(fields["input"]) if "input" in fields else None,
            "restart": _restart(fields["restart"]) if "restart" in fields else None,
            "meta": fields["meta"].data() if "meta" in fields else None,
        }
        if "machine" in fields and "script" not in fields:
            for name in filter(fields.__contains__, _SCRIPT_ONLY):
                fields[name].report(f'"{name}" is only for a script; set it on the child\'s jobs')
            return JobBlock(
                machine=self.child(fields["machine"]),
                allow=allow if "allow" in fields else None,
                deny=deny,
                timeout=timeout,
                **shared,
            )
        self.context.count_copied(
            self._shared_bytes, cursor.node.file, cursor.node.line, cursor.place
        )
        tags = fields["tags"].items() if "tags" in fields else []
        files = [self._file(item) for item in fields["files"].items()] if "files" in fields else []
        paths = list(filter(None, files))
        script = self._script(fields.get("script"), paths, scope)
        has_blob_files = paths and isinstance(script, Expression)
        return JobBlock(
            script=script,
            files=bundle_for_blob(self.context, cursor.node.file, paths)
            if has_blob_files
            else None,
            allow=self._allow + allow,
            deny=self.deny + deny,
            timeout=JOB_TIMEOUT_MS_DEFAULT if timeout is None else timeout,
            memory=fields["memory"].parsed(positive_size, 1) if "memory" in fields else None,
            fuel=fields["fuel"].whole_number(1) if "fuel" in fields else None,
            tags=[tag.literal() or "" for tag in tags],
            **shared,
        )

    def child(self, cursor: YamlCursor) -> str:
        """Queue a child machine for checking, and give its key."""
        if type(cursor.node.value) is dict:
            key = f"{self._key.partition('#')[0]}#{cursor.place}"
            if key in self.machines.cursors:  # A place shortens very long names.
                key += f"#{len(self.machines.cursors)}"
            self.machines.add(key, cursor)
        elif (written := cursor.text()) is None:
            return ""
        elif is_script(written):
            advice = f"to run a script, write {{ script: {written[:80]} }}"
            cursor.report(f"{quote(written)} is not a definition; {advice}")
            return ""
        else:
            try:
                key = self.machines.add_file(resolve(written, cursor.node.file))
            except Unreadable as error:
                cursor.report(f"{quote(written)} {error}")
                return ""
        self.machines.children.setdefault(self._key, {}).setdefault(key, cursor)
        return key

    def _script(
        self, cursor: YamlCursor | None, files: list[str], scope: Scope
    ) -> str | Expression | None:
        if cursor is None:
            return None
        if type(cursor.node.value) is str and "${" in cursor.node.value:
            return scope.expression(cursor)
        if type(cursor.node.value) is str and is_data(cursor.node.value):
            advice = f"to run a definition, write {{ machine: {cursor.node.value[:80]} }}"
            cursor.report(f"{quote(cursor.node.value)} is not JavaScript; {advice}")
            return None
        main = self._file(cursor)
        return main and bundle(self.context, main, files)

    def _file(self, cursor: YamlCursor) -> str | None:
        if type(written := cursor.node.value) is not str:
            cursor.expected("a path")
            return None
        try:
            read_for_script(self.context, path := resolve(written, cursor.node.file))
        except Unreadable as error:
            cursor.report(f"{quote(written)} {error}")
            return None
        return path


def read_timeout(cursor: YamlCursor | None, scope: Scope) -> int | Expression | Text | None:
    return None if cursor is None else scope.computed(cursor) or cursor.parsed(parse_duration, 0)


def positive_size(value: Value) -> int:
    if (size := parse_size(value)) == 0:
        raise ValueError("the size must be more than nothing")
    return size


def _restart(cursor: YamlCursor) -> Restart:
    fields, default = cursor.fields(RESTART), Restart()
    limit: tuple[int | None, int | None] = (None, None)
    delay = (default.delay_ms, default.delay_ms_max)
    return Restart(
        fields["after"].choice(default.after, "always") if "after" in fields else default.after,
        *(fields["limit"].parsed(_limit, limit) if "limit" in fields else limit),
        *(fields["delay"].parsed(_delay, delay) if "delay" in fields else delay),
    )


def _limit(value: Value) -> tuple[int | None, int | None]:
    text = str(value).removesuffix(".0")
    found = re.fullmatch(r"([1-9][0-9]{0,14})(?: +in +(\S+))?", text)
    if not found:
        raise ValueError(f'{quote(text)} is not a limit; write at least 1, as "4" or "4 in 10m"')
    return int(found[1]), _positive_duration(found[2]) if found[2] else None


def _delay(value: Value) -> tuple[int, int]:
    start, to, cap = value.partition(" to ") if type(value) is str else (value, "", "")
    start_ms = _positive_duration(start.strip() if to else start)
    cap_ms = _positive_duration(cap.strip()) if to else start_ms
    if cap_ms < start_ms:
        raise ValueError(f"the cap {cap} is below the start {start}; write one like 2s to 1m")
    return start_ms, cap_ms


def _positive_duration(value: Value) -> int:
    if (ms := parse_duration(value)) == 0:
        raise ValueError("the duration must be at least 1ms")
    return ms
