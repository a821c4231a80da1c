"""Loads uploaded files. They are untrusted, so this runs in a worker."""

from pathlib import Path

from corbie.core.encoding import pack
from corbie.core.errors import InvalidDefinition, Problem, UsageError
from corbie.definitions.load import load_files, load_script
from corbie.jobs.model import LoadFiles

_ADVICE = "upload it with the script: --file on the command line, or files= in Python"


def load_packed(upload: LoadFiles) -> bytes:
    """The packed definition, or the packed list of its problems."""
    try:
        if upload.script is None:
            return pack(load_files(upload.files, upload.main, is_in_worker=True))
        files = upload.files
        definition = load_script(
            Path(upload.main),
            files=list(files),
            advice=_ADVICE,
            contents=files,
            is_in_worker=True,
            **upload.script,
        )
        return pack(definition)
    except InvalidDefinition as error:
        return pack(error.problems)
    except UsageError as error:
        return pack([Problem(upload.main, 0, "", str(error))])
