"""Which images a run covers, and the one output that each of them gets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from atdsr.errors import AtdsrError
from atdsr.imaging.encoding import FORMATS, format_of
from atdsr.imaging.files import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES, find_names, read_header

_PICTURES = IMAGE_SUFFIXES | UNREADABLE_SUFFIXES
_MAY_HAVE_FRAMES = (".gif", ".webp", ".tif", ".tiff")


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path


def plan_jobs(
    inputs: Iterable[str | Path], output: Path, format: str | None = None
) -> tuple[list[Job], list[Path]]:
    """A job for every image, mirroring the folders under `output`; and the named files that are no images."""
    paths = [Path(path) for path in inputs]
    if missing := [str(path) for path in paths if not path.exists()]:
        raise AtdsrError(f"no such file or folder: {', '.join(missing)}")
    if not output.is_dir() and output.suffix.lower() in IMAGE_SUFFIXES:
        if len(paths) != 1 or paths[0].is_dir():
            raise AtdsrError(f"{output}: the output must be a folder, unless the input is one file")
        if format_of(output) != FORMATS.get(format or "", format_of(output)):
            raise AtdsrError(f"{output}: is not a name for the format {format}")
        return [Job(paths[0], output)], []
    if output.exists() and not output.is_dir():
        raise AtdsrError(f"{output}: the output must be a folder, but this is a file")
    passed_over = [path for path in paths if not path.is_dir() and path.suffix.lower() not in _PICTURES]
    found: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        if path not in passed_over:
            for source, name in _images(path, output):
                # An image that is reached twice is done once. Links to one file are images of their own.
                found.setdefault(source.parent.resolve() / source.name, (source, name))
    if not found:
        places = ", ".join(map(str, paths)) or "an empty list"
        raise AtdsrError(f"no images in {places}; these are read: {' '.join(sorted(IMAGE_SUFFIXES))}")
    names = _unique_names({place: name for place, (_, name) in found.items()}, format)
    return [Job(source, output / names[place]) for place, (source, _) in found.items()], passed_over


def _images(path: Path, output: Path) -> Iterator[tuple[Path, Path]]:
    if not path.is_dir():
        yield path, Path(path.name)
        return
    root, output = path.resolve(), output.resolve()
    holds_output = root in output.parents
    for name in map(Path, find_names(path, _PICTURES)):
        if not (holds_output and (root / name).is_relative_to(output)):  # results of an earlier run
            yield path / name, name


def _suffixes(source: Path, format: str | None) -> tuple[str, ...]:
    """Those that a result may have, the usual one first. A file of several frames keeps its kind."""
    if format is None and source.suffix.lower() in _MAY_HAVE_FRAMES:
        with suppress(AtdsrError):  # it is reported when its turn comes
            if (header := read_header(source, frames=True)).frames > 1 and header.format in FORMATS:
                format = header.format
    return FORMATS[format or "png"].suffixes


def _unique_names(names: dict[Path, Path], format: str | None) -> dict[Path, Path]:
    """Results' names for the images at these absolute places. Only names that clash are made longer."""
    names = dict(names)
    # The same name from several inputs: add as many of the folders above as it takes.
    while clashing := _clashing(names):
        longer = {place: Path(*place.parts[1:][-len(names[place].parts) - 1 :]) for place in clashing}
        if longer.items() <= names.items():
            break
        names |= longer
    # The same stem in several formats: photo.png keeps its name and photo.jpg becomes photo.jpg.png.
    suffixes = {place: _suffixes(place, format) for place in names}
    fits = {place: name.suffix.lower() in suffixes[place] for place, name in names.items()}
    targets = {
        place: name if fits[place] else name.with_suffix(suffixes[place][0]) for place, name in names.items()
    }
    # Compared without case, as many file systems do.
    folded = {place: str(target).casefold() for place, target in targets.items()}
    counts = Counter(folded.values())
    taken = set(counts)
    for place, name in names.items():
        if counts[folded[place]] > 1 and not fits[place]:
            target = Path(f"{name}{suffixes[place][0]}")
            while str(target).casefold() in taken:
                target = Path(f"{target}{suffixes[place][0]}")
            targets[place] = target
            taken.add(str(target).casefold())
    return targets


def _clashing(names: dict[Path, Path]) -> list[Path]:
    counts = Counter(names.values())
    return [place for place, name in names.items() if counts[name] > 1]
