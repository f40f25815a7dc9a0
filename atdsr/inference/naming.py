"""Which images a run covers, and the one output that each of them gets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from atdsr.errors import AtdsrError
from atdsr.imaging.files import IMAGE_SUFFIXES, find_images


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path


def plan_jobs(inputs: Iterable[str | Path], output: Path) -> tuple[list[Job], list[Path]]:
    """A job for every image, mirroring the folders under `output`; and the named files that are no images."""
    paths = [Path(path) for path in inputs]
    if missing := [str(path) for path in paths if not path.exists()]:
        raise AtdsrError(f"no such file or folder: {', '.join(missing)}")
    if output.exists() and not output.is_dir():
        raise AtdsrError(f"{output}: the output must be a folder, but this is a file")
    if not output.exists() and output.suffix.lower() in IMAGE_SUFFIXES:
        raise AtdsrError(
            f"{output}: the output must be a folder, in which each result takes its input's name"
        )
    passed_over = [path for path in paths if not path.is_dir() and path.suffix.lower() not in IMAGE_SUFFIXES]
    found: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        if path not in passed_over:
            for source, name in _images(path, output):
                # An image that is reached twice is done once. Links to one file are images of their own.
                found.setdefault(source.parent.resolve() / source.name, (source, name))
    if not found:
        places = ", ".join(map(str, paths)) or "an empty list"
        raise AtdsrError(f"no images in {places}; these are read: {' '.join(sorted(IMAGE_SUFFIXES))}")
    names = _unique_names({place: name for place, (_, name) in found.items()})
    return [Job(source, output / names[place]) for place, (source, _) in found.items()], passed_over


def _images(path: Path, output: Path) -> Iterator[tuple[Path, Path]]:
    if not path.is_dir():
        yield path, Path(path.name)
        return
    root, output = path.resolve(), output.resolve()
    holds_output = root in output.parents
    for source in find_images(path):
        name = source.relative_to(path)
        if not (holds_output and (root / name).is_relative_to(output)):  # results of an earlier run
            yield source, name


def _unique_names(names: dict[Path, Path]) -> dict[Path, Path]:
    """PNG names for the images at these absolute places. Only names that clash are made longer."""
    names = dict(names)
    # The same name from several inputs: add as many of the folders above as it takes.
    while clashing := _clashing(names):
        longer = {place: Path(*place.parts[1:][-len(names[place].parts) - 1 :]) for place in clashing}
        if longer.items() <= names.items():
            break
        names |= longer
    # The same stem in several formats: photo.png keeps its name and photo.jpg becomes photo.jpg.png.
    is_png = {place: name.suffix.lower() == ".png" for place, name in names.items()}
    targets = {place: name if is_png[place] else name.with_suffix(".png") for place, name in names.items()}
    # Compared without case, as many file systems do.
    folded = {place: str(target).casefold() for place, target in targets.items()}
    counts = Counter(folded.values())
    taken = set(counts)
    for place, name in names.items():
        if counts[folded[place]] > 1 and not is_png[place]:
            target = Path(f"{name}.png")
            while str(target).casefold() in taken:
                target = Path(f"{target}.png")
            targets[place] = target
            taken.add(str(target).casefold())
    return targets


def _clashing(names: dict[Path, Path]) -> list[Path]:
    counts = Counter(names.values())
    return [place for place, name in names.items() if counts[name] > 1]
