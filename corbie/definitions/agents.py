"""Agents: their model and their tools."""

import re
from contextlib import suppress

from corbie.core.errors import BadInput
from corbie.core.jsontext import quote
from corbie.core.limits import JOB_TIMEOUT_MS_DEFAULT
from corbie.core.values import Value
from corbie.definitions.common import read_description, read_shape
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.fields import AGENT_LIMITS, MACHINE_TOOL, MODEL, TOOL
from corbie.definitions.includes import is_include
from corbie.definitions.jobs import JobReader, positive_size
from corbie.definitions.model import Agent, JobBlock, Shape, Template, Text, Tool
from corbie.definitions.scopes import Scope, anything, one_of
from corbie.definitions.scripts import TURN_SCRIPT, add_script
from corbie.formats.schema.shapes import check_shape, declared_names, is_json_schema
from corbie.permissions.hosts import with_port
from corbie.permissions.rules import check_secret_name, rule_fault
from corbie.plugin.model_services import ADDRESSES, service_of

# With any of these, a schema can declare names that its `properties` do not list.
_OPEN_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf", "patternProperties", "additionalProperties")


def read_agent(fields: dict[str, YamlCursor], common: dict[str, Value], jobs: JobReader) -> Agent:
    scope = Scope.of_run(jobs.context)
    limits = fields["limits"].fields(AGENT_LIMITS) if "limits" in fields else {}
    bounds: dict[str, Value] = {}
    if "turns" in limits:
        bounds["turns_max"] = limits["turns"].whole_number(1)
    if "show" in limits:
        bounds["shown_bytes_max"] = limits["show"].parsed(positive_size, 1)
    tools = fields["tools"].named() if "tools" in fields else {}
    if "turn" in tools:
        tools["turn"].report('the name "turn" is reserved for the calls to the model')
    return Agent(
        turn=_turn(fields["model"], jobs) if "model" in fields else JobBlock(place=""),
        system=scope.prose(fields["system"]) if "system" in fields else None,
        prompt=_prompt(fields["prompt"], scope) if "prompt" in fields else None,
        tools={name: _tool(cursor, scope, jobs) for name, cursor in tools.items()},
        reply=read_shape(fields["reply"]) if "reply" in fields else None,
        **common | bounds,
    )


def _prompt(cursor: YamlCursor, scope: Scope) -> Template:
    """Data, unless it is written like a text field with an include."""
    pieces = cursor.node.value if type(cursor.node.value) is list else [cursor.node]
    return scope.prose(cursor) if any(map(is_include, pieces)) else scope.template(cursor)


def _turn(cursor: YamlCursor, jobs: JobReader) -> JobBlock:
    fields = cursor.fields(MODEL)
    name = fields["name"].literal() if "name" in fields else None
    inferred = service_of(name or "")
    if name and not inferred and "service" not in fields:
        cursor.report(f'the model {quote(name)} needs a "service": {" or ".join(ADDRESSES)}')
    service = fields["service"].choice(*ADDRESSES) if "service" in fields else None
    service = service or inferred or next(iter(ADDRESSES))
    scheme, endpoint = _endpoint(ADDRESSES[service])
    address = None
    if "address" in fields and (address := fields["address"].literal()):
        scheme, endpoint = fields["address"].parsed(_endpoint, (scheme, endpoint))
    allow: list[str | Text] = [f"net:{endpoint}"]
    secret = fields["secret"].literal() if "secret" in fields else None
    if secret:
        fields["secret"].parsed(check_secret_name, None)
        destination = "net" if scheme == "https" else "net.unencrypted"
        allow.append(f"secret:{secret}@{destination}:{endpoint}")
    tokens = fields["reply_tokens"].whole_number(1) if "reply_tokens" in fields else None
    given = {"address": address, "reply_tokens": tokens, "secret": secret}
    return JobBlock(
        place=cursor.place,
        script=add_script(jobs.context, TURN_SCRIPT),
        input={"model": name, "service": service, **{k: v for k, v in given.items() if v}},
        allow=allow,
        deny=jobs.deny,
        timeout=JOB_TIMEOUT_MS_DEFAULT,
    )


def _endpoint(address: str) -> tuple[str, str]:
    """The scheme of a service's address, and its `host:port`."""
    if re.match(r"[^/]*//[^/?]*@", address):
        raise ValueError('the address cannot hold credentials; name the key in "secret"')
    from corbie.plugin.net.urls import parse_url

    with suppress(BadInput):
        url = parse_url(address)
        if "#" not in address and not rule_fault(f"net:{(host := with_port(url.host, url.port))}"):
            return url.scheme, host
    raise ValueError("expected an http or https URL, such as http://localhost:8080")


def _tool(cursor: YamlCursor, scope: Scope, jobs: JobReader) -> Tool:
    is_machine = "machine" in cursor.entries()
    fields = cursor.fields(MACHINE_TOOL if is_machine else TOOL)
    when = scope.expression(fields["when"]) if "when" in fields else None
    if is_machine:
        description, args, job = _from_machine(cursor, fields, scope, jobs)
        return Tool(description=description, args=args, job=job, passes_args=True, when=when)
    shape = read_shape(fields["args"]) if "args" in fields else {}
    if shape is None or (is_json_schema(shape) and any(map(shape.get, _OPEN_KEYWORDS))):
        job_scope = Scope.of_run(jobs.context, args=anything)
    else:
        declared = dict.fromkeys(declared_names(shape))
        job_scope = Scope.of_run(
            jobs.context, args=one_of(jobs.context, "declared in args", declared)
        )
    return Tool(
        description=read_description(fields["description"]) if "description" in fields else "",
        args=shape or {},
        job=jobs.read(fields["job"], job_scope) if "job" in fields else JobBlock(place=""),
        when=when,
    )


def _from_machine(
    cursor: YamlCursor, fields: dict[str, YamlCursor], scope: Scope, jobs: JobReader
) -> tuple[str, Shape, JobBlock]:
    fixed = scope.template(fields["input"]) if "input" in fields else {}
    if type(fixed) is not dict:
        fields["input"].expected("a mapping of the inputs that are fixed")
        fixed = {}
    key = jobs.child(fields["machine"])
    meta = fields["meta"].data() if "meta" in fields else None
    job = JobBlock(place=cursor.place, machine=key, input=fixed, meta=meta)
    child = jobs.machines.cursors.get(key)
    if child is None:
        return "", {}, job
    top = child.entries()
    description = read_description(top["description"]) if "description" in top else ""
    if not description and not child.is_partial:
        fields["machine"].report('a machine that is a tool needs a "description", for the model')
    shape = (read_shape(top["input"]) if "input" in top else None) or {}
    size = len(description) + len(str(shape))
    jobs.context.count_copied(size, cursor.node.file, cursor.node.line, cursor.place)
    args = _without(shape, fixed)
    if args != shape and check_shape(args, isolate=not jobs.context.is_in_worker):
        fields["input"].report("the machine's input schema refers to a name that is fixed here")
    return description, args, job


def _without(shape: Shape, fixed: dict[str, Value]) -> Shape:
    if not is_json_schema(shape):
        return {name: word for name, word in shape.items() if name not in fixed}
    rest = dict(shape)
    if "properties" in shape:
        rest["properties"] = {k: v for k, v in shape["properties"].items() if k not in fixed}
    if type(shape.get("required")) is list:
        rest["required"] = [name for name in shape["required"] if name not in fixed]
    return rest
