"""The fields that every type of machine has."""

import graphlib
from collections.abc import Iterable, Mapping

from corbie.core.units import parse_duration
from corbie.core.values import Value
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.jobs import read_timeout
from corbie.definitions.model import Shape
from corbie.definitions.scopes import Scope
from corbie.formats.schema.shapes import check_shape


def read_common(
    name: YamlCursor, fields: dict[str, YamlCursor], limits: dict[str, YamlCursor]
) -> dict[str, Value]:
    """The arguments of `model.Common` that the definition sets."""
    scope = Scope.of_run(name.context)
    common: dict[str, Value] = {
        "name": name.name(),
        "timeout": read_timeout(limits.get("timeout"), scope),
    }
    if "description" in fields:
        common["description"] = read_description(fields["description"])
    if "input" in fields:
        common["input"] = read_shape(fields["input"])
    if "title" in fields:
        common["title"] = scope.prose(fields["title"])
    if "meta" in fields:
        common["meta"] = fields["meta"].data()
    if "keep" in fields:
        common["keep_ms"] = fields["keep"].parsed(parse_duration, 0)
    if "depth" in limits:
        common["depth"] = limits["depth"].whole_number(0)
    if "jobs" in limits:
        common["jobs_max"] = limits["jobs"].whole_number(0)
    return common


def read_description(cursor: YamlCursor) -> str:
    return "".join(text for text, written in cursor.paragraphs() if written.is_literal(text))


def read_shape(cursor: YamlCursor) -> Shape | None:
    """The shape, or None after reporting its faults."""
    shape: Shape = cursor.data()
    faults = check_shape(shape, isolate=not cursor.context.is_in_worker)
    cursor.report_inside(faults)
    return None if faults else shape


def find_cycle(leads_to: Mapping[str, Iterable[str]]) -> list[str]:
    """Names that each lead to the next, the last being the first again. Empty if there are none."""
    try:
        graphlib.TopologicalSorter(leads_to).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []
