import pytest

from tests.options.runs import write_images


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory but for `gt`, and `lq` at half its size."""
    monkeypatch.chdir(tmp_path)
    write_images("gt")
    write_images("lq", side=24)
    return tmp_path
