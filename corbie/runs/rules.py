"""What every driver does in the same way: layers, jobs, summaries and entries of the record."""

import os
import re
from collections.abc import Callable, Mapping

from msgspec.structs import asdict, replace

from corbie.base.errors import Denied, UnknownName, UsageError
from corbie.base.jsontext import quote
from corbie.base.limits import RESERVED_EVENTS
from corbie.definitions.model import Definition, Flow, Machine
from corbie.definitions.scripts import BLOB_SCRIPT
from corbie.jobs.model import Outcome, Script
from corbie.jobs.policy import Policy
from corbie.jobs.wire import Job
from corbie.machines.entries import JobFinished
from corbie.machines.messages import End, RunScript, Start, StartChild
from corbie.permissions.layers import Layer, secret_names, visible_variables
from corbie.plugin.secrets import placeholder
from corbie.runs.exposures import secrets_to_mask
from corbie.runs.model import Order, Run, format_time

SEED_BYTES = 32


def start_event(root: str, order: Order) -> Start:
    return Start(
        run=root,
        input=order.input,
        values=order.values,
        seed=os.urandom(SEED_BYTES),
        timeout_ms=order.timeout_ms,
    )


def check_event_name(event: str) -> None:
    if event in RESERVED_EVENTS:
        raise UsageError(f"the name {quote(event)} is kept for Corbie's own events")


def has_ended(id: str) -> UnknownName:
    return UnknownName(f"the run {id} has ended, so it takes no event")


def is_being_retried(retry: str) -> UsageError:
    return UsageError(f"the run has a retry already, {retry}; resume or cancel that one")


def no_such_ticket(id: str) -> UnknownName:
    return UnknownName(
        f"the run {id} has no open ticket with that value (not its name): it may have been"
        f" answered, or its state left. The open ones: corbie run show {id} --tickets"
    )


def start_layers(order: Order) -> list[Layer]:
    if order.allow is None and not order.deny:
        return []
    name = "the list the run was started with"
    return [Layer(kind="start", name=name, allow=order.allow, deny=order.deny)]


def child_layers(machine: Machine, outer: list[Layer], command: StartChild) -> list[Layer]:
    """The layers that bind the child which `command` starts, and all below it."""
    if command.allow is None and not command.deny:
        return outer
    name = _job_layer_name(machine, command.name)
    return [*outer, Layer(kind="ancestor", name=name, allow=command.allow, deny=command.deny)]


def job_layers(
    machine: Machine, outer: list[Layer], command: RunScript, ceiling: Layer | None
) -> list[Layer]:
    own = Layer(
        kind="script" if isinstance(machine, Flow) and machine.is_bare_script else "job",
        name=_job_layer_name(machine, command.name),
        allow=command.allow,
        deny=command.deny,
    )
    return [own, *outer, ceiling] if ceiling else [own, *outer]


def _job_layer_name(machine: Machine, job: str) -> str:
    # Without its suffixes, since the fix is made where the definition writes the name.
    return f'the job "{written_name(job)}" in the definition of "{machine.name}"'


def script_of(definition: Definition, command: RunScript) -> Script:
    if isinstance(command.script, str):
        return definition.scripts[command.script]
    files = definition.scripts[command.files] if command.files else BLOB_SCRIPT
    return replace(files, blob=command.script)


def build_job(
    command: RunScript,
    *,
    run: str,
    definition: Definition,
    layers: list[Layer],
    policy: Policy,
    run_secrets: Mapping[str, str],
    stored_secret: Callable[[str], str | None],
) -> Job | Outcome:
    """What a worker is sent, or how the job ends before its script starts."""
    try:
        names = secret_names(layers)
    except Denied as denied:
        return Outcome("denied", error=str(denied), refusal=denied.refusal)
    secrets = {}
    for name in names:
        value = run_secrets[name] if name in run_secrets else stored_secret(name)
        if value is None:
            advice = (
                f"--secret {name} or --secret-env {name}, or store it: corbie secret set {name}"
            )
            return Outcome("error", error=f"the secret {name} is not set; pass {advice}")
        secrets[name] = value
    others = set(secrets_to_mask(definition, layers, command.input)) - secrets.keys()
    masked = {
        name: text for name in others if (text := run_secrets.get(name) or stored_secret(name))
    }
    environ = visible_variables(layers, os.environ)
    return Job(
        name=command.name,
        attempt=command.attempt,
        request=command.request,
        instance=run,
        script=script_of(definition, command),
        input=command.input,
        layers=layers,
        timeout_ms=least(command.timeout_ms, policy.timeout_ms_max) or 0,
        secrets=secrets,
        masked=masked,
        environ=_shown_variables(environ, run_secrets),
        program_path=_well_formed(os.environ.get("PATH", os.defpath)),
        memory=least(command.memory, policy.memory_max),
        fuel=least(command.fuel, policy.fuel_max),
    )


def least(asked: int | None, most: int | None) -> int | None:
    """The lower of two limits, where None is no limit."""
    return most if asked is None else asked if most is None else min(asked, most)


def _shown_variables(environ: dict[str, str], secrets: Mapping[str, str]) -> dict[str, str]:
    """`--secret-env` leaves a value in the environment, where a job without the secret may look."""
    if environ and secrets:
        from corbie.plugin.masking import Masker
        from corbie.plugin.places import is_plain_word

        # Another variable may hold a plain word by chance, as PGUSER=postgres does.
        distinct = {name: text for name, text in secrets.items() if not is_plain_word(text)}
        environ = Masker(distinct, lambda _: ()).value(environ)
        for name in environ.keys() & secrets.keys():
            environ[name] = environ[name].replace(secrets[name], placeholder([name]))
    return {_well_formed(name): _well_formed(text) for name, text in environ.items()}


def _well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()


def new_run(
    id: str, machine: Machine, at_ms: int, *, parent: str | None, labels: dict[str, str]
) -> Run:
    return Run(
        id=id,
        machine=machine.name,
        type=type(machine).__name__.lower(),
        status="running",
        started=format_time(at_ms),
        parent=parent,
        labels=labels,
    )


def ended_run(run: Run, end: End, at_ms: int) -> Run:
    return replace(
        run,
        status=end.status,
        failure=end.failure,
        output=end.output,
        error=end.error,
        ended=format_time(at_ms),
        waiting_on=[],
        tickets={},
        **(asdict(end.refusal) if end.refusal else {}),
    )


def outcome_of(end: End) -> Outcome:
    """How a child's end reads to its parent."""
    if end.status == "cancelled":
        return Outcome("cancelled", error=end.error or "the run was cancelled")
    return Outcome(end.failure or "ok", end.output, end.error, refusal=end.refusal)


def job_finished(
    command: RunScript | StartChild, outcome: Outcome, used: list[str] | None = None, emits: int = 0
) -> JobFinished:
    cost = outcome.cost if outcome.cost and outcome.cost.jobs else None
    return JobFinished(
        job=command.name,
        node=command.node,
        id=command.id,
        status=outcome.status,
        output=outcome.output,
        error=outcome.error or None,
        stack=outcome.stack or None,
        used=used or None,
        time_ms=cost.time_ms if cost else None,
        fuel=cost.fuel if cost else None,
        memory_bytes=cost.memory_bytes if cost else None,
        emits=emits or None,
        **(asdict(outcome.refusal) if outcome.refusal else {}),
    )


def written_name(job: str) -> str:
    """A job's name less its suffixes."""
    return re.split("[.#@]", job)[0]
