import mimetypes

import pytest

from corbie.core import media


@pytest.mark.parametrize("system_table", [b"text/x-local csv what\n", b"\xff"])
def test_types_do_not_depend_on_the_systems_table(tmp_path, monkeypatch, system_table):
    (tmp_path / "mime.types").write_bytes(system_table)
    monkeypatch.setattr(mimetypes, "knownfiles", [str(tmp_path / "mime.types")])
    monkeypatch.setattr(mimetypes, "inited", False)
    media._types.cache_clear()
    try:
        assert media.type_of_file("a.CSV") == "text/csv"
        assert media.type_of_file("a.what") == media.BYTES_TYPE
        assert media.extension_of("text/plain; charset=utf-8") == ".txt"
    finally:
        monkeypatch.undo()
        mimetypes.init()
