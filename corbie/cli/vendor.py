"""`corbie vendor`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from corbie.cli.flags import AsJson
from corbie.cli.terminal import answer, tell

_PACKAGES = typer.Argument(
    metavar="[PACKAGE]...",
    help="Such as zod, zod@3, @scope/name or date-fns/locale. Default: the recorded versions.",
    show_default=False,
)


def vendor(
    packages: Annotated[list[str] | None, _PACKAGES] = None, as_json: AsJson = False
) -> None:
    """Bundle npm packages into vendor/, for scripts to import. Needs npm."""
    from corbie.authoring.vendor import vendor_packages

    for each in vendor_packages(packages or (), Path()):
        line = f"wrote {each.file}  {each.version}  {-(-each.bytes // 1000):,} kB"
        answer(msgspec.to_builtins(each), line, as_json=as_json)
        if each.lacking and not as_json:
            lacking = ", ".join(each.lacking)
            tell(f"  Parts of {each.name} need {lacking}, which scripts lack, and fail if called.")
        if each.specifier != each.name and not as_json:
            tell(f'  A plugin is named {each.name}, so import "{each.specifier}".')
