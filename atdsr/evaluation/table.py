"""Several entries' scores as one table, in Markdown, CSV and LaTeX."""

import csv
import io
import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from os.path import commonprefix
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from atdsr.errors import AtdsrError
from atdsr.evaluation.entries import Entry
from atdsr.evaluation.report import as_cell, as_line, as_text, format_score, markdown_table

_LATEX_WORDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless"}
_LATEX_WORDS |= {">": "textgreater", "|": "textbar"}


class Column(NamedTuple):
    set: str
    metric: str
    convention: str

    def __str__(self) -> str:
        return f"{self.set} {self.metric} ({self.convention})"


@dataclass
class Cell:
    by_run: np.ndarray  # runs x images
    place: int = 0  # 1 for the best of its column, 2 for the second
    difference: float | None = None  # from the baseline row
    margin: float | None = None  # half its 95% interval

    @property
    def mean(self) -> float:
        return float(self.by_run.mean())

    @property
    def spread(self) -> float | None:
        return float(self.by_run.mean(axis=1).std(ddof=1)) if len(self.by_run) > 1 else None

    def text(self, marks: Sequence[str], plus_minus: str) -> str:
        digits = len(format_score(self.mean).partition(".")[2])
        text = marks[self.place].replace("SCORE", format_score(self.mean))
        if self.spread is not None:
            text += f" {plus_minus} {self.spread:.{digits}f}"
        if self.difference is not None:
            margin = "" if self.margin is None else f" {plus_minus} {self.margin:.{digits}f}"
            text += f" ({self.difference:+.{digits}f}{margin})"
        return text


@dataclass
class Row:
    name: str
    runs: int
    parameters: int | None
    macs: int | None
    cells: dict[Column, Cell]

    def cost(self) -> list[str]:
        return [
            f"{self.parameters:,}" if self.parameters else "",
            f"{self.macs / 1e9:.2f}" if self.macs else "",
        ]


class Table:
    def __init__(self, entries: Sequence[Entry]) -> None:
        """The first entry's row is the baseline. The entries' sets must hold the same images."""
        families: dict[object, list[Entry]] = {}
        for entry in entries:
            families.setdefault((entry.family or id(entry), tuple(_scores(entry))), []).append(entry)
        self.rows = [_row(members) for members in families.values()]
        self.columns = list(dict.fromkeys(column for row in self.rows for column in row.cells))
        lower = set().union(*(entry.lower_is_better for entry in entries))
        with np.errstate(invalid="ignore"):  # equal images have an infinite PSNR
            for column in self.columns:
                self._rank(column, -1 if column.metric in lower else 1)

    def _rank(self, column: Column, sign: int) -> None:
        cells, baseline = (
            [row.cells[column] for row in self.rows if column in row.cells],
            self.rows[0].cells.get(column),
        )
        order = sorted({sign * cell.mean for cell in cells if not math.isnan(cell.mean)}, reverse=True)
        for cell in cells:
            if len(cells) > 1 and sign * cell.mean in order[:2]:
                cell.place = order.index(sign * cell.mean) + 1
            if baseline is not None and cell is not baseline:
                by_image = cell.by_run.mean(axis=0) - baseline.by_run.mean(axis=0)
                cell.difference, count = float(by_image.mean()), len(by_image)
                if count > 1:
                    cell.margin = float(stdtrit(count - 1, 0.975) * by_image.std(ddof=1) / math.sqrt(count))

    def _texts(self, escape: Callable[[str], str], marks: Sequence[str], plus_minus: str) -> list[list[str]]:
        rows = [["model", "parameters", "G MACs", *(escape(str(column)) for column in self.columns)]]
        for row in self.rows:
            scores = [
                row.cells[column].text(marks, plus_minus) if column in row.cells else ""
                for column in self.columns
            ]
            rows.append(
                [escape(row.name) + (f" ({row.runs} seeds)" if row.runs > 1 else ""), *row.cost(), *scores]
            )
        kept = [any(cells[1:]) for cells in zip(*rows, strict=True)]
        return [list(compress(row, kept)) for row in rows]

    def plain(self) -> list[list[str]]:
        return self._texts(as_line, ("SCORE", "SCORE ①", "SCORE ②"), "±")

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return as_cell(re.sub(r"([\\*`&]|\b_|_\b)", r"\\\1", text))

        return markdown_table(self._texts(escape, ("SCORE", "**SCORE**", "*SCORE*"), "±")) + "\n"

    def latex(self) -> str:
        header, *rows = self._texts(_as_latex, ("SCORE", r"\textbf{SCORE}", r"\underline{SCORE}"), r"$\pm$")
        # The braces keep a name that starts with a bracket or a star from being read with the line's end.
        first, *lines = ("{}" + " & ".join(row) + r" \\" for row in (header, *rows))
        opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
        return "\n".join([opening, r"\hline", first, r"\hline", *lines, r"\hline", r"\end{tabular}", ""])

    def csv(self) -> str:
        """A line for each score."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(
            [
                "model",
                "runs",
                "parameters",
                "macs",
                *Column._fields,
                "mean",
                "spread",
                "place",
                "difference",
                "margin",
            ]
        )
        for row in self.rows:
            for column, cell in row.cells.items():
                numbers = [cell.mean, cell.spread, cell.place or None, cell.difference, cell.margin]
                writer.writerow(
                    [as_text(row.name), row.runs, row.parameters, row.macs, *map(as_text, column), *numbers]
                )
        return text.getvalue()


def _scores(entry: Entry) -> dict[Column, list[float]]:
    return {
        Column(name, metric, convention): [
            image.scores[metric] for image in sorted(results.report.images, key=lambda x: x.name)
        ]
        for name, results in entry.sets.items()
        for metric, convention in results.report.conventions.items()
    }


def _row(members: list[Entry]) -> Row:
    scores = [_scores(member) for member in members]
    cells = {column: Cell(np.array([own[column] for own in scores])) for column in scores[0]}
    start = commonprefix([member.name for member in members])  # noqa: RUF071 (these are no paths)
    shared = re.sub(r"[-_ ]+(s|seed)?[-_ ]*\d*$", "", start)
    name = (shared or members[0].name) if members[1:] else members[0].name
    return Row(name, len(members), *_cost(members[0]), cells)


def _cost(entry: Entry) -> tuple[int | None, int | None]:
    if entry.network_g is None:
        return None, None
    from atdsr.checkpoints.registered import build_any
    from atdsr.networks.counting import cost_of

    try:
        return cost_of(build_any(entry.network_g))
    except AtdsrError as error:
        logging.getLogger(__name__).warning(f"{entry.folder}: its cost is not known, since it {error}")
        return None, None


def _as_latex(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return f"\\{_LATEX_WORDS[match[0]]}{{}}" if match[0] in _LATEX_WORDS else f"\\{match[0]}"

    return re.sub(r"[\\~^<>|&%$#_{}]", escape, as_line(text))
