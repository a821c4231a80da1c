"""The tools that an assistant sees."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio.to_thread
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field, SkipValidation, WithJsonSchema

from corbie import FileFlags, Options
from corbie.authoring import manual
from corbie.authoring.check import check
from corbie.authoring.review import review_lines
from corbie.authoring.trials import Result, Trials, clipped
from corbie.core.errors import CorbieError

_RESULT_CHARACTERS_MAX = 60_000
_RUNS_AT_ONCE_MAX = 4
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)

_INSTRUCTIONS = (
    "Corbie runs JavaScript in a sandbox, under permissions that a person can review. When you are"
    " asked to make something using Corbie, write a Corbie machine (a YAML definition and its"
    " scripts), and not a program of your own. Read the manual first: scripts are not Node.js"
    " programs. Write the files below {root} with your own file tools, then check them{then}."
    " Grant each job the least that it needs, and show the user the allow lists."
)
_TEST = (
    "Run a definition or a .js or .ts script to its end, as `corbie test` does. Gives its output,"
    " the permissions it used and its log; after a refusal, the `fix:` line says what to change."
    " A run here has {timeout} and no secrets. Whatever its lists allow, it reaches only public"
    " hosts and each job's empty scratch directory{more}."
)

_Path = Annotated[str, Field(description="A path below the server's directory.")]
# It takes any value. Unless the parameter is typed as text, the SDK parses a text that looks like
# JSON, and the input "[1]" would reach the script as a list.
_Input = Annotated[
    str,
    SkipValidation,
    WithJsonSchema({"description": "The run's input: any JSON value. A text stays text."}),
]
_Allow = Annotated[
    list[str] | None,
    Field(description="As --allow: a script's permission entries. Leave it out for a definition."),
]
_Values = Annotated[dict[str, str] | None, Field(description="As --value: texts by name.")]
_Files = Annotated[
    list[str] | None,
    Field(description="As --file: the JSON and YAML files that a bare script may require."),
]
_InputFiles = Annotated[
    dict[str, str] | None,
    Field(description="As --input-file: paths by name, each added to the input as a blob."),
]


def server_for(root: Path, trials: Trials | None) -> MCPServer:
    """The tools name files only below `root`. Without `trials`, none runs anything."""
    instructions = _INSTRUCTIONS.format(root=root, then=" and test them" if trials else "")
    server = MCPServer("corbie", instructions=instructions, log_level="WARNING")

    @server.tool("manual", annotations=_READS)
    async def read_manual(
        page: Annotated[str | None, Field(description="A guide, or a plugin's name.")] = None,
    ) -> CallToolResult:
        """Read Corbie's manual. Call it first with no page, for the list and where to start."""
        return await _answer(
            lambda: Result(manual.page(page) if page else manual.contents(), False)
        )

    @server.tool("check", annotations=_READS)
    async def check_files(path: _Path, files: _Files = None) -> CallToolResult:
        """List every problem in a definition, script or directory, or what each job may touch."""
        return await _answer(partial(_check, root, path, files or []))

    if trials:
        slots = anyio.Semaphore(_RUNS_AT_ONCE_MAX)
        more = "".join(f", and {entry}" for entry in trials.widened)

        @server.tool(description=_TEST.format(timeout=trials.timeout, more=more))
        async def test(
            path: _Path,
            input: _Input = None,  # type: ignore[assignment]
            allow: _Allow = None,
            values: _Values = None,
            input_files: _InputFiles = None,
            files: _Files = None,
        ) -> CallToolResult:
            stop = threading.Event()
            options = Options(
                input=input, allow=allow or None, values=values or {}, input_files=input_files or {}
            )
            options["files"] = FileFlags(files or ())
            async with slots:
                try:
                    return await _answer(partial(trials.run, root, path, options, stop))
                finally:
                    stop.set()

    return server


async def _answer(work: Callable[[], Result]) -> CallToolResult:
    try:
        text, is_error = await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
    except (CorbieError, OSError) as error:
        text, is_error = str(error), True
    text = clipped(text, _RESULT_CHARACTERS_MAX).encode(errors="replace").decode()
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=is_error)


def _check(root: Path, path: str, files: list[str]) -> Result:
    report = check([path], files=files, root=root)
    lines = list(map(str, report.problems))
    lines += [line for review in report.reviews for line in review_lines(review)]
    if report.skipped:
        lines.append(report.skipped_text())
    return Result("\n".join(lines), is_error=bool(report.problems))
