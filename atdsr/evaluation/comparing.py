"""`atdsr compare`: tables, figures and a page for several folders of results, runs or tests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from atdsr.data.sources import FolderSource, StoredImage
from atdsr.errors import AtdsrError, nearest, refuse_if_any
from atdsr.evaluation.entries import Entry, Results, folder_entry, job_entry, stored_options
from atdsr.evaluation.figure import Box, Panel, draw_figure
from atdsr.evaluation.folders import choose_metrics
from atdsr.evaluation.page import Page
from atdsr.evaluation.report import format_score
from atdsr.evaluation.table import Column, Table
from atdsr.files import atomic_write
from atdsr.imaging.files import read_header, write_image

PAGE_NAME = "index.html"
ByEntry = dict[str, Results]


def compare(
    folders: Sequence[Path],
    output: Path,
    *,
    gt: Path | None = None,
    metrics: Sequence[str] = (),
    luma: bool = False,
    crop_border: int = 0,
    scale: int | None = None,
    image: str | None = None,
    crop: Box | None = None,
) -> Table:
    """The first folder is the baseline. Runs and tests bring their scores; other folders are scored here."""
    stored = [stored_options(folder) for folder in folders]
    if all(stored) and (gt or metrics or luma or crop_border):
        raise AtdsrError(
            "runs and tests bring their own scores; --gt and the metrics' options are for folders of images"
        )
    wishes = {"crop_border": crop_border, "test_y_channel": luma}
    chosen = choose_metrics(metrics or (("psnr", "ssim") if gt else ()), gt is not None, **wishes)
    entries = [
        job_entry(folder, options)
        if options
        else folder_entry(folder, gt, chosen, scale or max(crop_border, 1))
        for folder, options in zip(folders, stored, strict=True)
    ]
    _name_apart(entries)
    sets: dict[str, ByEntry] = {}
    for entry in entries:
        for name, results in entry.sets.items():
            sets.setdefault(name, {})[entry.name] = results
    refuse_if_any(
        [line for name in sets for line in _differences(name, sets[name])], "these cannot be compared"
    )
    figures = {name: _figure(sets[name], image, crop) for name in sets}
    if image and all(figure is None for figure in figures.values()):
        known = {
            name for by_entry in sets.values() for results in by_entry.values() for name in results.images
        }
        raise AtdsrError(
            f"--image: no result is called '{image}'; {nearest(image, sorted(known)[:1000])}"[:300]
        )

    table, page = Table(entries), Page(output / PAGE_NAME)
    if table.columns:
        page.add_table(table.plain())
        for suffix, text in {"md": table.markdown(), "csv": table.csv(), "tex": table.latex()}.items():
            with atomic_write(output / f"table.{suffix}") as file:
                file.write(text.encode(errors="backslashreplace"))
    for name, by_entry in sets.items():
        _add_to_page(page, name, by_entry, [column for column in table.columns if column.set == name])
        if (figure := figures[name]) is not None:
            write_image(output / (f"figure_{Path(name).name}.png" if len(sets) > 1 else "figure.png"), figure)
    page.write()
    return table


def write_restoration_page(path: Path, written: Mapping[Path, Path]) -> None:
    """For the inputs and results of `restore`. A TIFF of several pages is left out."""
    page = Page(path)
    pairs = [pair for pair in written.items() if all(_can_be_shown(side) for side in pair)]
    layers = [
        (
            label,
            {
                str(pair[0]): StoredImage(FolderSource(pair[side].parent, []), pair[side].name)
                for pair in pairs
            },
        )
        for side, label in enumerate(["input", "result"])
    ]
    page.add_set("images", layers)
    page.write()


def _can_be_shown(path: Path) -> bool:
    header = read_header(path, frames=True)
    return header.frames == 1 or header.format not in ("tiff", "heic")


def _name_apart(entries: list[Entry]) -> None:
    if repeated := [
        folder for folder, count in Counter(e.folder.resolve() for e in entries).items() if count > 1
    ]:
        raise AtdsrError(f"{repeated[0]}: is given twice")
    while clashing := [entry for entry in entries if sum(other.name == entry.name for other in entries) > 1]:
        for entry in clashing:
            entry.name = Path(*entry.folder.resolve().parts[-len(Path(entry.name).parts) - 1 :]).as_posix()


def _names(results: Results) -> set[str]:
    return {image.name for image in results.report.images} or set(results.images)


def _differences(set_name: str, by_entry: ByEntry) -> list[str]:
    (first, reference), *others = by_entry.items()
    problems, sizes = [], dict[str, tuple[str, str]]()
    for name, results in others:
        problems += [
            f"{set_name}: {name} lacks {image}" for image in sorted(_names(reference) - _names(results))
        ]
        problems += [
            f"{set_name}: {name} has {image}, which {first} lacks"
            for image in sorted(_names(results) - _names(reference))
        ]
        if reference.damage and results.damage:
            keys = [key for key, value in reference.damage.items() if results.damage[key] != value]
            problems += [f"{set_name}: {first} and {name} differ in {key}" for key in keys]
    for name, results in by_entry.items():
        for image, stored in results.images.items():
            size = "{0.width}x{0.height}".format(stored.header())
            if sizes.setdefault(image, (size, name))[0] != size:
                problems.append(f"{set_name}: {image} is {size} in {name}, but {' in '.join(sizes[image])}")
    return problems


def _scores(results: Results, metric: str) -> dict[str, float]:
    return {image.name: image.scores[metric] for image in results.report.images if metric in image.scores}


def _truths(by_entry: ByEntry) -> dict[str, StoredImage]:
    names = _names(next(iter(by_entry.values())))
    return {name: x for results in by_entry.values() for name, x in results.truths.items() if name in names}


def _figure(by_entry: ByEntry, image: str | None, crop: Box | None) -> np.ndarray | None:
    """Of the named image, or else of the one whose first score differs most."""
    pictured = {name: results for name, results in by_entry.items() if results.images}
    shared = (
        sorted(set.intersection(*(set(results.images) for results in pictured.values()))) if pictured else []
    )
    shared = [name for name in shared if image is None or name in (image, image.rpartition(".")[0])]
    if not shared:
        return None
    metric, convention = next(
        (pair for results in pictured.values() for pair in results.report.conventions.items()), ("", "")
    )
    scores = {
        name: _scores(r, metric)
        for name, r in pictured.items()
        if r.report.conventions.get(metric) == convention
    }
    extents = [np.nan_to_num([own[name] for own in scores.values()] or [0]) for name in shared]
    chosen = shared[int(np.argmax([np.ptp(values) for values in extents]))]
    panels = [
        Panel(
            name,
            f"{metric} {format_score(scores[name][chosen])}" if name in scores else "",
            results.images[chosen].read(),
        )
        for name, results in pictured.items()
    ]
    truth = _truths(by_entry).get(chosen)
    return draw_figure(chosen, panels, truth.read() if truth else None, crop)


def _add_to_page(page: Page, set_name: str, by_entry: ByEntry, columns: list[Column]) -> None:
    layers = [(name, results.images) for name, results in by_entry.items() if results.images]
    if layers and (truths := _truths(by_entry)):
        layers.insert(0, ("ground truth", truths))
    scores = []
    for column in columns:
        own = {
            n: r for n, r in by_entry.items() if r.report.conventions.get(column.metric) == column.convention
        }
        is_ambiguous = sum(other.metric == column.metric for other in columns) > 1
        label = f"{column.metric} ({column.convention})" if is_ambiguous else column.metric
        scores += [(f"{name} {label}", _scores(results, column.metric)) for name, results in own.items()]
        lines = [
            (name, [(p.step, p.seconds, p.scores[column.metric]) for p in r.curve])
            for name, r in own.items()
            if r.curve
        ]
        if lines:
            page.add_curves(str(column), lines)
    page.add_set(set_name, layers, scores)
