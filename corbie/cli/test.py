"""`corbie test`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from corbie import api
from corbie.base.errors import CorbieError, UsageError
from corbie.cli.flags import MachinePath, pool_flags, secret_flags, start_flags, with_flags
from corbie.cli.showing import Showing
from corbie.cli.terminal import answer, tell
from corbie.definitions.model import Definition
from corbie.definitions.scripts import is_script
from corbie.runs.orders import Options

if TYPE_CHECKING:
    from corbie.authoring.tighten import Tightened


def register(app: typer.Typer) -> None:
    app.command()(test)


@with_flags(options=start_flags, secrets=secret_flags, showing=Showing, pool=pool_flags)
def test(
    file: MachinePath,
    options: Options,
    secrets: dict[str, str],
    showing: Showing,
    pool: dict[str, int],
    tighten: Annotated[
        bool, Option("--tighten", help="Then print each job's least allow list.")
    ] = False,
    write: Annotated[
        bool, Option("--write", help="With --tighten: put the lists in the definition's files.")
    ] = False,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Keep all that the jobs learn, for --replay.")
    ] = None,
    replay: Annotated[
        Path | None,
        Option(metavar="FILE", help="Run on a recording: no network, disk, program or secret."),
    ] = None,
) -> None:
    """Run a definition or a script to its end. Needs no set-up, and keeps nothing."""
    if write and (not tighten or is_script(file)):
        raise UsageError("--write needs --tighten, and a definition to write in")
    if replay and (record or tighten):
        raise UsageError("--replay goes with neither --record nor --tighten")
    options["secrets"] = secrets
    with api.open_temporary(**pool) as runs:
        if tighten:
            from corbie.authoring.tighten import Tightener

            tightener = Tightener(runs)
        with api.testing(runs, file, options, record=record, replay=replay) as id:
            run = showing.wait(runs, id)
            if tighten and run.status == "done":
                definition, order = runs.order_of(id)
                least = tightener.result(definition, order)
                if showing.as_json:  # The run is always the last line.
                    _print_least(definition, least, file, as_json=True)
            showing.print_run(runs, run)
    if run.is_live:
        tell(f"Nothing can reach a test run to move it on. Try: corbie run start {file} --wait")
    if run.status != "done":
        if tighten:
            raise CorbieError("--tighten needs a run that ends done; give it broad permissions")
        raise typer.Exit(1)
    if tighten and not showing.as_json:
        _print_least(definition, least, file, as_json=False)
    if write:
        from corbie.authoring.tighten_files import write_lists

        for changed in write_lists(Path(file), least):
            tell(f"wrote {changed}")


def _print_least(
    definition: Definition, least: list["Tightened"], file: str, *, as_json: bool
) -> None:
    import shlex

    from corbie.authoring.tighten_files import in_line

    for job in least:
        name = definition.machines[job.machine].name
        data = {"machine": name, "place": job.place, "allow": job.allow, "ran": job.has_run}
        if is_script(file):
            flags = " ".join(f"--allow {shlex.quote(entry)}" for entry in job.allow)
            text = f"least permissions: {flags or 'none'}"
        else:
            text = f"{name}: {job.place}: allow: {in_line(job.allow)}"
        if job.note:
            data["note"] = job.note
            text += f"  # {job.note}"
        answer(data, text, as_json=as_json)
