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


def add_page(run: Stepper[Flow], name: str, page: Value, count: int) -> None:
    stage: StageState = run.state.edit(f"stage:{name}")
    run.state.put(f"page:{name}:{stage.pages_added}", [page])
    stage.pages_added += 1
    stage.rows_unloaded += count


def load_next(run: Stepper[Flow], name: str) -> Value:
    """The next page if it is inline. If it is a blob, start a job to load it and give None."""
    number = run.state.get(f"stage:{name}").pages_loaded
    if run.requests.by_handle(_handle(name)):
        return None
    (page,) = run.state.pop(f"page:{name}:{number}") or [None]
    if not isinstance(page, Blob):
        return page
    each = run.machine.stages[name].each
    assert each and each.reader
    owner = Owner(name, f"{name}.page{number}", handle=_handle(name))
    run.jobs.start_helper(each.reader, owner, page)
    return None


def take_rows(stage: StageState, page: Value) -> Iterator[list[Value]]:
    """The `item:` cell of each row of the page that `load_next` gave or had loaded."""
    stage.pages_loaded += 1
    stage.rows_unloaded -= len(page["rows"])
    return (_item_cell(page["columns"], row) for row in page["rows"])


def _item_cell(columns: list[str], row: Value) -> list[Value]:
    if type(row) is list:
        return [dict(zip(columns, row, strict=True))]
    return [None, row["error"]] if "error" in row else [row["item"]]


def _handle(stage: str) -> str:
    return f"page:{stage}"
