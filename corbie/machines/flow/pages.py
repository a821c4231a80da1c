"""The rows of `each: { blob }` that no item needs yet. They wait in pages, which are blobs.

`corbie.definitions.reader` cuts the pages, loads one when asked, and describes their form.

    page:<stage>:<n>    a page that has not been loaded, in a list of one
"""

from collections.abc import Iterator

from corbie.core.values import Blob, Value
from corbie.definitions.model import Flow
from corbie.machines.cells import Owner, StageState
from corbie.machines.stepper import Stepper


def is_page_job(owner: Owner) -> bool:
    return owner.handle == _handle(owner.node)


class Pages:
    """The pages of one stage, during one step."""

    def __init__(self, run: Stepper[Flow], name: str) -> None:
        self._run = run
        self._name = name
        self._stage: StageState = run.state.edit(f"stage:{name}")

    def add(self, page: Value, count: int) -> None:
        self._run.state.put(f"page:{self._name}:{self._stage.pages_added}", [page])
        self._stage.pages_added += 1
        self._stage.rows_unloaded += count

    def load_next(self) -> Value:
        """The next page if it is inline. If it is a blob, start a job to load it and give None."""
        run, name, number = self._run, self._name, self._stage.pages_loaded
        if run.requests.by_handle(_handle(name)) or not (
            cell := run.state.pop(f"page:{name}:{number}")
        ):
            return None
        (page,) = cell
        if not isinstance(page, Blob):
            return page
        each = run.machine.stages[name].each
        assert each and each.reader
        owner = Owner(name, f"{name}.page{number}", handle=_handle(name))
        run.jobs.start_helper(each.reader, owner, page)
        return None

    def take_rows(self, page: Value) -> Iterator[list[Value]]:
        """The `item:` cell of each row of the page that `load_next` gave or had loaded."""
        self._stage.pages_loaded += 1
        self._stage.rows_unloaded -= len(page["rows"])
        return (_item_cell(page["columns"], row) for row in page["rows"])


def _item_cell(columns: list[str], row: Value) -> list[Value]:
    if type(row) is list:
        return [dict(zip(columns, row, strict=True))]
    return [None, row["error"]] if "error" in row else [row["item"]]


def _handle(stage: str) -> str:
    return f"page:{stage}"
