"""`corbie manual`."""

import sys
from typing import Annotated

import typer

from corbie.cli.flags import AsJson
from corbie.cli.terminal import is_fancy
from corbie.core.escaping import json_text

_COLUMNS_MAX = 110


def manual(
    page: Annotated[
        list[str] | None, typer.Argument(metavar="[PAGE]", help="A guide, or a plugin's name.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the manual's pages, or print one."""
    from corbie.authoring import manual

    name = " ".join(page or ())
    if as_json and not name:
        for kind, pages in manual.summaries().items():
            for each, summary in pages.items():
                print(json_text({"page": each, "kind": kind, "summary": summary}))
        return
    text = manual.page(name) if name else manual.contents()
    if as_json:
        print(json_text({"page": name, "text": text}))
    elif is_fancy(sys.stdout):
        from rich.console import Console
        from rich.markdown import Markdown

        console = Console()
        rendered = Markdown(text, code_theme="ansi_dark", hyperlinks=False)
        console.print(rendered, width=min(console.width, _COLUMNS_MAX))
    else:
        print(text, end="")
