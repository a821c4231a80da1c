"""From a machine's command to what a worker is sent."""

import os
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from corbie.core.errors import Denied
from corbie.definitions.model import Definition
from corbie.definitions.scripts import BLOB_SCRIPT
from corbie.engine.exposures import secrets_to_mask
from corbie.jobs.model import Outcome
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import Job
from corbie.machines.messages import RunScript
from corbie.modules.script import Script
from corbie.permissions.decision import secret_names, visible_variables
from corbie.permissions.layers import Layer
from corbie.plugin.secrets.handles import placeholder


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
        names = secret_names(layers) if command.allow else []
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
    environ = visible_variables(layers, os.environ) if command.allow else {}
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
        environ=environ and _shown_variables(environ, run_secrets),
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
        from corbie.plugin.secrets.masking import Masker
        from corbie.plugin.secrets.places import is_plain_word

        # Another variable may hold a plain word by chance, as PGUSER=postgres does.
        distinct = {name: text for name, text in secrets.items() if not is_plain_word(text)}
        environ = Masker(distinct, lambda _: ()).value(environ)
        for name in environ.keys() & secrets.keys():
            environ[name] = environ[name].replace(secrets[name], placeholder([name]))
    return {_well_formed(name): _well_formed(text) for name, text in environ.items()}


def _well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()
