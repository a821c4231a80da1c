"""Where the template process starts, as the command does in `__main__`."""

from corbie.jobs.template import keeper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corbie.jobs.model import LoadFiles


def main(root: str) -> None:
    def serve() -> None:
        from corbie.jobs.template import main as template

        template.main(root, _load_files)

    keeper.main(serve)


def _load_files(upload: "LoadFiles") -> bytes:
    from corbie.definitions.uploads import load_packed

    return load_packed(upload)
