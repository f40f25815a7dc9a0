"""What is compared: a folder of results, or what a run or a test left in its folder."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from atdsr.data.pairing import Pair, clean_images
from atdsr.data.sources import FolderSource, StoredImage, open_source
from atdsr.errors import AtdsrError
from atdsr.evaluation.folders import pair_results, score_pairs
from atdsr.evaluation.report import SetReport, read_csv
from atdsr.evaluation.scoring import LOWER_IS_BETTER, Metric

_STORED_OPTIONS = b"# The resolved options of"
_DAMAGE_KEYS = ("sigma_test", "quality_factor", "degradations")
_LOG_LINE = re.compile(
    r"^(\d{4}-\S+ \d\d:\d\d:\d\d,\d+) \w+: (?:Validation (.*) at step (\d+)$)?", re.MULTILINE
)


class Point(NamedTuple):
    step: int
    seconds: float | None  # of running, without the pauses between resumes
    scores: dict[str, float]


@dataclass
class Results:
    """One entry's, on one set. Images go by the name of their ground truth."""

    report: SetReport
    images: dict[str, StoredImage]
    truths: dict[str, StoredImage]
    damage: dict[str, Any] | None = None  # what made the inputs, where that is known
    curve: list[Point] = field(default_factory=list)


@dataclass
class Entry:
    name: str
    folder: Path
    sets: dict[str, Results]
    lower_is_better: set[str]
    network_g: dict[str, Any] | None = None
    family: str | None = None  # equal for runs that differ only in their seed


def folder_entry(folder: Path, gt: Path | None, metrics: Mapping[str, Metric], multiple: int) -> Entry:
    pairs = pair_results(folder, gt, "{}") if gt else [Pair(x, x) for x in clean_images(open_source(folder))]
    name = _set_name(gt.resolve()) if gt else "images"
    report = score_pairs(name, pairs, metrics, multiple)[0] if metrics else SetReport(name, {}, [])
    images, truths = (
        {pair.gt.stem: pair.lq for pair in pairs},
        {pair.gt.stem: pair.gt for pair in pairs if gt},
    )
    if len(images) < len(pairs):
        raise AtdsrError(f"{gt or folder}: has images that differ only in their extension")
    lower = {key for key, metric in metrics.items() if metric.type in LOWER_IS_BETTER}
    return Entry(folder.resolve().name, folder, {name: Results(report, images, truths)}, lower)


def _set_name(gt: Path) -> str:
    return gt.parent.name if gt.stem.lower() in ("hr", "gt") and gt.parent.name else gt.name


def stored_options(folder: Path) -> dict[str, Any] | None:
    """The options that a run or a test keeps in its folder; None for any other folder."""
    paths = [path for path in folder.glob("*.y*ml") if path.read_bytes().startswith(_STORED_OPTIONS)]
    if not paths:
        return None
    newest = max(paths, key=lambda path: path.stat().st_mtime)
    try:
        return dict(yaml.safe_load(newest.read_bytes()))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise AtdsrError(f"{newest}: is damaged") from error


def job_entry(folder: Path, options: dict[str, Any]) -> Entry:
    """A run counts with its last validation."""
    is_run, sets = (folder / "models").is_dir(), {}
    for key, block in options["datasets"].items():
        name = block.get("name", key)
        if key != "train" and (results := (_validated if is_run else _tested)(folder, name, options)):
            results.truths = _truths(folder, block.get("dataroot_gt"))
            results.damage = {"scale": options.get("scale")} | {key: block.get(key) for key in _DAMAGE_KEYS}
            sets[name] = results
    if not sets:
        raise AtdsrError(f"{folder}: has no scores yet. They need a set to score on, and val.metrics")
    metrics = (options.get("val") or {}).get("metrics") or {}
    lower = {key for key, metric in metrics.items() if metric.get("better") == "lower"}
    return Entry(
        folder.resolve().name, folder, sets, lower, options["network_g"], _family(folder, options, is_run)
    )


def _family(folder: Path, options: dict[str, Any], is_run: bool) -> str | None:
    weights = options.get("path", {}).get("pretrain_network_g")
    if is_run:
        return json.dumps(options | {"name": None, "manual_seed": None}, sort_keys=True, default=str)
    path = _located(folder, weights) if weights else None
    trained = path and stored_options(path.parent.parent)
    return f"{path.name} {_family(path.parent.parent, trained, True)}" if path and trained else None


def _located(folder: Path, name: str) -> Path | None:
    """A job's paths start from where it ran, which is usually two folders above its own."""
    return next((path for path in (folder.resolve().parent.parent / name, Path(name)) if path.exists()), None)


def _truths(folder: Path, root: Any) -> dict[str, StoredImage]:
    path = _located(folder, root) if isinstance(root, str) else None
    return {image.stem: image for image in clean_images(open_source(path))} if path else {}


def _saved(folder: Path, files: dict[str, str]) -> dict[str, StoredImage]:
    source = FolderSource(folder, [])
    return {name: StoredImage(source, file) for name, file in files.items() if (folder / file).is_file()}


def _tested(folder: Path, name: str, options: dict[str, Any]) -> Results | None:
    if not (folder / f"{name}.csv").is_file():
        return None
    report, suffix = read_csv(folder / f"{name}.csv", name), options["val"].get("suffix") or options["name"]
    files = {image.name: f"{image.name}_{suffix}.png" for image in report.images}
    return Results(report, _saved(folder / "visualization" / name, files), {})


def _validated(folder: Path, name: str, options: dict[str, Any]) -> Results | None:
    matches = (
        re.fullmatch(rf"{re.escape(name)}_(\d+)\.csv", path.name) for path in folder.glob("validation/*")
    )
    reports = {int(match[1]): read_csv(folder / "validation" / match[0], name) for match in matches if match}
    if not reports:
        return None
    last, seconds = max(reports), _seconds_by_step(folder, name)

    def basis(step: int) -> Any:
        return reports[step].conventions, [image.name for image in reports[step].images]

    curve = [
        Point(step, seconds.get(step), reports[step].means())
        for step in sorted(reports)
        if basis(step) == basis(last)
    ]
    files = {image.name: f"{image.name}/{Path(image.name).name}_{last}.png" for image in reports[last].images}
    pictures = folder / "visualization" / (name if len(options["datasets"]) > 2 else "")
    return Results(reports[last], _saved(pictures, files), {}, curve=curve)


def _seconds_by_step(folder: Path, set_name: str) -> dict[int, float]:
    seconds, earlier = {}, 0.0
    for log in sorted(folder.glob("train_*.log")):
        lines = _LOG_LINE.findall(log.read_text("utf-8", "replace"))
        times = [datetime.fromisoformat(stamp).timestamp() for stamp, _, _ in lines]
        for time, (_, name, step) in zip(times, lines, strict=True):
            if step and name == set_name:
                seconds[int(step)] = earlier + time - times[0]
        earlier += times[-1] - times[0] if times else 0
    return seconds
