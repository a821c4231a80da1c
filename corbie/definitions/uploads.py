"""What a worker does with the files that a stranger has uploaded."""

from pathlib import Path

from corbie.base.errors import InvalidDefinition, Problem, UsageError
from corbie.base.records import pack
from corbie.definitions.load import load_files, load_script
from corbie.jobs.model import LoadFiles


def load_packed(upload: LoadFiles) -> bytes:
    """The packed definition, or the packed list of its problems."""
    try:
        if upload.script is None:
            return pack(load_files(upload.files, upload.main))
        return pack(load_script(Path(upload.main), contents=upload.files, **upload.script))
    except InvalidDefinition as error:
        return pack(error.problems)
    except UsageError as error:
        return pack([Problem(upload.main, 0, "", str(error))])
