from pathlib import Path

import pytest

from atdsr import files
from atdsr.errors import AtdsrError


@pytest.mark.parametrize(("refusals", "content"), [(2, b"new"), (99, b"old")])
def test_a_file_that_is_open_on_windows_is_waited_for(tmp_path, monkeypatch, refusals, content):
    (path := tmp_path / "file").write_bytes(b"old")
    replace, waits = Path.replace, []

    def refusing(source, target):
        if len(waits) < refusals:
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files.time, "sleep", waits.append)
    try:
        with files.atomic_write(path) as file:
            file.write(b"new")
    except AtdsrError as error:
        assert "Access is denied" in str(error)
    assert [own.read_bytes() for own in tmp_path.iterdir()] == [content]
