"""What a test leaves behind: a CSV of every image, a summary table and a comparison sheet."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from atdsr.errors import AtdsrError
from atdsr.files import atomic_write
from atdsr.imaging.color import drop_alpha, to_channels, to_uint8
from atdsr.imaging.files import write_image
from atdsr.imaging.resize import enlarge

SHEET_ROWS = 8
_CELL, _ZOOM, _GAP, _CAPTION = 256, 4, 4, 22
_PAPER, _INK, _FRAME = (255, 255, 255), (0, 0, 0), (255, 40, 40)


@dataclass(frozen=True)
class ImageScore:
    """One image's scores by metric, and those of the degraded input where it has been scored."""

    name: str
    scores: Mapping[str, float]
    input_scores: Mapping[str, float] = field(default_factory=dict)
    tiled: bool = False
    checksum: int = 0  # of the input and the ground truth


@dataclass(frozen=True)
class SetReport:
    """One set's scores. `conventions` names each metric's; `paper` may hold their figures and a `note`."""

    name: str
    conventions: Mapping[str, str]
    images: Sequence[ImageScore]
    paper: Mapping[str, Any] | None = None

    def means(self) -> dict[str, float]:
        return {metric: fmean(image.scores[metric] for image in self.images) for metric in self.conventions}

    def checksum(self) -> int:
        """Changes with the images, but not with their names or order."""
        return sum(image.checksum for image in self.images)

    def input_means(self) -> dict[str, float]:
        return {
            metric: fmean(image.input_scores[metric] for image in self.images)
            for metric in self.conventions
            if all(metric in image.input_scores for image in self.images)
        }


def write_csv(path: str | Path, report: SetReport) -> None:
    """A row for each image. The last columns name each metric's convention."""
    metrics, inputs = list(report.conventions), list(report.input_means())
    text = io.StringIO()
    writer = csv.writer(text)
    header = ["image", *metrics, *(f"input_{metric}" for metric in inputs), "tiled"]
    writer.writerow(map(as_text, [*header, *(f"{metric}_convention" for metric in metrics)]))
    for image in report.images:
        scores = [
            *(image.scores[metric] for metric in metrics),
            *(image.input_scores[metric] for metric in inputs),
        ]
        numbers = [f"{score:.6f}" for score in scores]
        writer.writerow([as_text(image.name), *numbers, int(image.tiled), *report.conventions.values()])
    with atomic_write(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def read_csv(path: Path, name: str) -> SetReport:
    """The results' scores, of a file from `write_csv`."""
    try:
        rows = list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")))
        conventions = {
            key.removesuffix("_convention"): rows[0][key] for key in rows[0] if key.endswith("_convention")
        }
        images = [
            ImageScore(
                re.sub(r"^'(?=[=+@\s-])", "", row["image"]), {key: float(row[key]) for key in conventions}
            )
            for row in rows
        ]
    except (csv.Error, AttributeError, LookupError, TypeError, ValueError) as error:
        raise AtdsrError(f"{path}: is not a table of scores as atdsr writes them") from error
    return SetReport(name, conventions, images)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Columns with nothing below it are left out."""
    columns = [list(column) for column in zip(*rows, strict=True) if any(column[1:])]
    for column in columns:
        width = max(3, *map(len, column))
        column[:] = [cell.ljust(width) for cell in (column[0], "-" * width, *column[1:])]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def summary_table(reports: Sequence[SetReport]) -> str:
    """A Markdown table with a row for each set and metric. Columns with nothing to say are left out."""
    rows = [["set", "images", "metric", "input", "result", "paper", "convention", "notes"]]
    for report in reports:
        inputs, paper = report.input_means(), report.paper or {}
        tiled = sum(image.tiled for image in report.images)
        for metric, mean in report.means().items():
            published = paper.get(metric)
            notes = [
                f"{tiled} tiled" if tiled else None,
                paper.get("note") if published is not None else None,
            ]
            figures = [
                format_score(inputs.get(metric)),
                format_score(mean),
                f"{published:g}" if published else "",
            ]
            remarks = [report.conventions[metric], "; ".join(filter(None, notes))]
            rows.append([report.name, str(len(report.images)), metric, *figures, *remarks])
    return markdown_table([[as_cell(cell) for cell in row] for row in rows])


def as_json_text(report: SetReport) -> str:
    images = [{"name": image.name, **image.scores} for image in report.images]
    content = {**report.means(), "conventions": dict(report.conventions), "images": images}
    # JSON has no word for the infinite PSNR of equal images, but its readers take this number for it.
    return re.sub(r"Infinity(?=,?$)", "1e999", json.dumps(content, indent=2), flags=re.MULTILINE)


def format_score(score: float | None) -> str:
    return "" if score is None else f"{score:.4f}" if abs(score) <= 1 else f"{score:.3f}"


def sheet_row(name: str, lq: np.ndarray, result: np.ndarray, gt: np.ndarray | None = None) -> np.ndarray:
    """The input, the result and the truth, then each zoomed where the result changes the input most."""
    panels = {"input": lq, "result": result} | ({} if gt is None else {"truth": gt})
    images = [to_channels(to_uint8(drop_alpha(image)), 3) for image in panels.values()]
    height, width = images[1].shape[:2]
    if height > len(images[0]):
        images[0] = enlarge(images[0], height // len(images[0]))
    side = min(_CELL // _ZOOM, height, width)
    top, left = busiest_corner(to_channels(cv2.absdiff(images[0], images[1]), 1), side)
    factor = _CELL / max(height, width)
    frame = [round(edge * factor) for edge in (left, top, left + side, top + side)]
    cells = [Image.fromarray(zoomed(image, factor)) for image in images]
    for cell in cells:
        ImageDraw.Draw(cell).rectangle((frame[0], frame[1], frame[2], frame[3]), outline=_FRAME)
    cells += [
        Image.fromarray(zoomed(image[top : top + side, left : left + side], _CELL / side)) for image in images
    ]

    row = Image.new("RGB", (len(cells) * (_CELL + _GAP) + _GAP, _CAPTION + _CELL + _GAP), _PAPER)
    draw, font = ImageDraw.Draw(row), ImageFont.load_default(14)
    captions = [
        f"input: {as_line(name)[-26:]}",
        *list(panels)[1:],
        *(f"{panel}, zoomed" for panel in panels),
    ]
    for number, (cell, caption) in enumerate(zip(cells, captions, strict=True)):
        x = _GAP + number * (_CELL + _GAP)
        row.paste(cell, (x, _CAPTION))
        draw.text((x, 3), caption, fill=_INK, font=font)
    return np.array(row)


def write_sheet(path: str | Path, rows: Sequence[np.ndarray]) -> None:
    write_image(path, np.concatenate(rows))


def busiest_corner(change: np.ndarray, side: int) -> tuple[int, int]:
    """The top and left of the square in which a map's sum is largest."""
    totals = cv2.boxFilter(change, cv2.CV_32F, (side, side), anchor=(0, 0))
    inside = totals[: totals.shape[0] - side + 1, : totals.shape[1] - side + 1]
    top, left = divmod(int(inside.argmax()), inside.shape[1])
    return top, left


def zoomed(image: np.ndarray, factor: float) -> np.ndarray:
    size = (max(1, round(image.shape[1] * factor)), max(1, round(image.shape[0] * factor)))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_NEAREST)


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell


def as_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


def as_cell(text: str) -> str:
    return as_line(text).replace("|", "\\|").replace("<", "\\<").replace("[", "\\[")
