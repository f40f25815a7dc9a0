"""The recipes that come with the package, and where a name that an option file gives leads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from atdsr.errors import AtdsrError

# A wheel has them inside the package, and a clone beside it.
_IN_WHEEL = Path(__file__).with_name("packaged")
FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "options"


def locate(name: str | Path, folder: Path = Path()) -> Path:
    """The file under `folder`. If there is none, `options/...` is a packaged recipe."""
    path, parts = folder / Path(name).expanduser(), Path(name).parts
    if path.exists() or parts[:1] != ("options",):
        return path
    packaged = FOLDER.joinpath(*parts[1:])
    return packaged if packaged.is_file() else path


def bases_of(path: Path, bases: Any) -> list[Path]:
    """The files that the `base:` value of the file at `path` names."""
    names = bases if isinstance(bases, list) else [bases] if bases else []
    if not all(isinstance(name, str) for name in names):
        raise AtdsrError(f"{path}: base: must be a file name or a list of them")
    return [locate(name, path.parent) for name in names]


def listing() -> Iterator[tuple[str, str]]:
    """Each recipe that can be run, with the first sentence of its opening comment."""
    for job in ("train", "test"):
        for path in sorted((FOLDER / job).rglob("*.yml")):
            lines = path.read_text("utf-8").splitlines()
            comment = " ".join(line[2:] for line in lines[:2] if line.startswith("# "))
            yield f"options/{path.relative_to(FOLDER).as_posix()}", comment.partition(". ")[0].rstrip(".")
