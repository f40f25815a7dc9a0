"""Finding each clean image's partner by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from atdsr.data.sources import Source, StoredImage, open_source, read_lines, stem_of
from atdsr.errors import AtdsrError, refuse_if_any
from atdsr.imaging.files import IMAGE_SUFFIXES

_SCALE_ENDING = re.compile(r"[-_ ]?x\d+$")
_CLEAN_FOLDER = re.compile(r"(.*_)?(gt|hr|hq|clean|groundtruth|target)", re.IGNORECASE)
_DEGRADED_FOLDER = re.compile(r"(.*_)?(lq|lr|noisy|input)(_.*|bic.*)?", re.IGNORECASE)
_SIDD_CLEAN, _SIDD_NOISY = "GT_SRGB", "NOISY_SRGB"
_EXTENSION = re.compile("(?:{})(?![^\\s,;])".format("|".join(map(re.escape, IMAGE_SUFFIXES))), re.IGNORECASE)
_SHAPE_ENDING = re.compile(r"\s\([\d, ]+\)(?:\s+\d+)?$")

_Key = Callable[[str], str]
Entry = TypeVar("Entry")


class Pair(NamedTuple):
    gt: StoredImage
    lq: StoredImage


def open_degraded(root: str | Path, scale: int | None) -> Source:
    """`open_source`, but of DIV2K's `X2`, `X3` and `X4` folders it takes the one for `scale`."""
    for name in (f"X{scale}", f"x{scale}"):
        if (folder := Path(root, name).expanduser()).is_dir():
            return open_source(folder)
    return open_source(root)


def holds_sidd_scenes(source: Source) -> bool:
    """SIDD keeps each clean image beside its noisy one."""
    return all(any(marker in name for name in source.names) for marker in (_SIDD_CLEAN, _SIDD_NOISY))


def clean_images(source: Source, list_file: str | None = None) -> list[StoredImage]:
    """All the clean images of a source, or those that a meta-info file lists, sorted."""
    if list_file is not None:
        names = sorted(_listed_names(source, list_file))
    elif holds_sidd_scenes(source):
        names = [name for name in source.names if _SIDD_NOISY not in name]
    else:
        _refuse_mixed_folder(source)
        names = source.names
    return [StoredImage(source, name) for name in names]


def find_pairs(gt: Source, lq: Source, list_file: str | None = None, template: str = "{}") -> list[Pair]:
    """Pair by stem. An image with no partner is an error, unless a list has chosen a part of the set."""
    images = clean_images(gt, list_file)
    gt_left = dict.fromkeys(image.name for image in images)
    is_sidd = holds_sidd_scenes(lq)
    lq_left = dict.fromkeys(name for name in lq.names if not is_sidd or _SIDD_NOISY in name)
    is_flat = not any("/" in name for name in lq_left)
    partners: dict[str, str] = {}
    for gt_key, lq_key in _rules(template, is_flat):
        candidates = _by_unique_key(lq_left, lq_key)
        for key, name in _by_unique_key(gt_left, gt_key).items():
            if key in candidates:
                partners[name] = candidates[key]
                del gt_left[name], lq_left[candidates[key]]
    orphans = [gt.path(name) for name in gt_left]
    if list_file is None:
        orphans += [lq.path(name) for name in lq_left]
    # By name, so that a shortened list still shows how each side names its files.
    orphans.sort(key=lambda path: path.rpartition("/")[2])
    refuse_if_any(orphans, f"these images have no single partner of the same name in {gt.root} and {lq.root}")
    return [Pair(image, StoredImage(lq, partners[image.name])) for image in images]


def _refuse_mixed_folder(source: Source) -> None:
    """Searched to any depth, the parent of `HR` and `LR` would pass its LR images off as clean."""
    folders = {name.partition("/")[0] for name in source.names if "/" in name}
    clean = sorted(filter(_CLEAN_FOLDER.fullmatch, folders))
    degraded = sorted(filter(_DEGRADED_FOLDER.fullmatch, folders))
    if clean and degraded:
        raise AtdsrError(
            f"{source.root}: holds degraded images too, in {degraded[0]}; "
            f"give {source.path(clean[0])} as the clean images"
        )


def _rules(template: str, is_flat: bool) -> list[tuple[_Key, _Key]]:
    """What must agree between two names, from the strictest reading to the loosest."""
    before, after = template.split("{}", 1)

    def expected(name: str) -> str:
        folder, slash, file = name.replace(_SIDD_CLEAN, _SIDD_NOISY).rpartition("/")
        stem = stem_of(file)
        return f"{folder}{slash}{before}{stem}{after}{file[len(stem) :]}"

    def actual(name: str) -> str:
        return name.replace(_SIDD_CLEAN, _SIDD_NOISY)

    def without_scale(name: str) -> str:
        return _SCALE_ENDING.sub("", _loose_stem(actual(name)))

    lq_keys: list[_Key] = [lambda name: _loose_stem(actual(name)), without_scale]
    rules: list[tuple[_Key, _Key]] = [
        (expected, actual),
        (lambda name: stem_of(expected(name)), lambda name: stem_of(actual(name))),
        *((lambda name: _loose_stem(expected(name)), key) for key in lq_keys),
    ]
    if is_flat:  # As BasicSR reads a list of nested clean images.
        rules += [(lambda name: _loose_stem(expected(name)).rpartition("/")[2], key) for key in lq_keys]
    return rules


def _loose(text: str) -> str:
    # macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", text).casefold()


def _loose_stem(name: str) -> str:
    return _loose(stem_of(name))


def _by_unique_key(names: Iterable[str], key: _Key) -> dict[str, str]:
    keyed = [(key(name), name) for name in names]
    counts = Counter(key for key, _ in keyed)
    return {key: name for key, name in keyed if counts[key] == 1}


def listed_pairs(gt: Source, lq: Source, list_file: str) -> list[Pair]:
    """The pairs of a file whose lines are `clean.png, degraded.png`, as Real-ESRGAN's are."""
    finders = _name_finder(gt), _name_finder(lq)

    def find(line: str) -> Pair | None:
        for comma in re.finditer(",", line):  # a name may have commas too
            clean, degraded = finders[0](line[: comma.start()]), finders[1](line[comma.end() :])
            if clean and degraded:
                return Pair(StoredImage(gt, clean), StoredImage(lq, degraded))
        return None

    return _read_list(list_file, find, f"an image in {gt.root}, and after a comma one in {lq.root}")


def _listed_names(source: Source, list_file: str) -> list[str]:
    return _read_list(list_file, _name_finder(source), f"one image in {source.root}")


def _name_finder(source: Source) -> Callable[[str], str | None]:
    exact, by_stem = set(source.names), _by_unique_key(source.names, _loose_stem)
    prefixes = [f"{root.as_posix()}/" for root in (Path(source.root).absolute(), Path(source.root), Path())]

    def find(line: str) -> str | None:
        text = _SHAPE_ENDING.sub("", line.strip()).strip().strip('"').replace("\\", "/")
        for prefix in prefixes:
            text = text if text in exact else text.removeprefix(prefix)
        extensions = list(_EXTENSION.finditer(text))
        # A shape or a label may follow the name. A second name may not: partners are found by name alone.
        stem = text[: extensions[0].start()] if len(extensions) == 1 else text
        return text if text in exact else by_stem.get(_loose(stem))

    return find


def _read_list(list_file: str, find: Callable[[str], Entry | None], expected: str) -> list[Entry]:
    entries, problems = [], []
    for number, line in enumerate(read_lines(Path(list_file).expanduser()), start=1):
        if entry := find(line):
            entries.append(entry)
        elif (text := line.strip().strip('"')) and not text.startswith("#"):
            problems.append(f"line {number}: {line.strip()[:200]!r}")
    refuse_if_any(problems, f"{list_file} has lines that do not name {expected}")
    if not entries:
        raise AtdsrError(f"{list_file}: lists no images")
    return entries
