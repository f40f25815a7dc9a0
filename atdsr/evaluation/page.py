"""One page that shows several models' results side by side. It links to the images where they lie."""

import json
import math
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from atdsr.data.sources import FolderSource, StoredImage
from atdsr.files import atomic_write
from atdsr.imaging.files import write_image

_IN_BROWSERS = (".png", ".apng", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".avif")


class Page:
    def __init__(self, path: Path) -> None:
        self.path, self._copies = path, 0
        self._data: dict[str, Any] = {"table": [], "sets": [], "curves": []}

    def add_table(self, rows: list[list[str]]) -> None:
        self._data["table"] = rows

    def add_set(
        self,
        name: str,
        layers: Sequence[tuple[str, dict[str, StoredImage]]],
        scores: Sequence[tuple[str, dict[str, float]]] = (),
    ) -> None:
        """`layers` are the models, and `scores` the table's columns: each a label, and values by image."""
        names = sorted(set[str]().union(*dict(layers).values(), *dict(scores).values()))
        self._data["sets"].append(
            {
                "name": name,
                "images": names,
                "layers": [
                    {"name": label, "urls": [self._url(images[x]) if x in images else None for x in names]}
                    for label, images in layers
                ],
                "scores": [
                    {"name": label, "values": [_number(values.get(x)) for x in names]}
                    for label, values in scores
                ],
            }
        )

    def add_curves(
        self, title: str, lines: Sequence[tuple[str, list[tuple[int, float | None, float]]]]
    ) -> None:
        """Each line has a label, and points of step, seconds and score."""
        drawn = [
            {"name": name, "points": [p for p in points if math.isfinite(p[2])]} for name, points in lines
        ]
        self._data["curves"].append({"name": title, "lines": drawn})

    def _url(self, image: StoredImage) -> str:
        path, folder = Path(image.path), self.path.parent
        if not (isinstance(image.source, FolderSource) and path.suffix.lower() in _IN_BROWSERS):
            self._copies += 1
            path = folder / f".{self.path.stem}_images" / f"{self._copies}.png"
            write_image(path, image.read())
        relative = Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
        return quote(relative, errors="surrogateescape")

    def write(self) -> None:
        # Without a "<", no name can end the script that holds it.
        parts = {"DATA": json.dumps(self._data, separators=(",", ":")).replace("<", "\\u003c")}
        parts |= {
            kind.upper(): files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
            for kind in ("css", "js")
        }
        with atomic_write(self.path) as file:
            file.write(files(__package__).joinpath("page.html").read_text("utf-8").format(**parts).encode())


def _number(score: float | None) -> float | str | None:
    return score if score is None else round(score, 5) if math.isfinite(score) else json.dumps(score)
