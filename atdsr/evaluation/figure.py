"""The papers' figure: a picture with a box, and that box from each model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from atdsr.errors import AtdsrError
from atdsr.evaluation.report import as_line, busiest_corner, zoomed
from atdsr.imaging.color import to_channels, to_uint8

_CELL, _GAP, _CAPTION = 256, 8, 44
Box = tuple[int, int, int]  # left, top, side


class Panel(NamedTuple):
    name: str
    score: str
    pixels: np.ndarray


def draw_figure(title: str, panels: Sequence[Panel], truth: np.ndarray | None, box: Box | None) -> np.ndarray:
    height, width = panels[0].pixels.shape[:2]
    shown = [*panels] if truth is None else [Panel("ground truth", "", truth[:height, :width]), *panels]
    images = [to_channels(to_uint8(panel.pixels), 3) for panel in shown]
    left, top, side = box or _where_they_differ(images[-max(len(panels), 2) :])
    if min(left, top, side - 1) < 0 or left + side > width or top + side > height:
        raise AtdsrError(
            f"--crop {left} {top} {side}: does not lie inside {title}, which is {width}x{height}"
        )

    rows = 1 if len(shown) < 4 else max(2, math.ceil(len(shown) / 5))
    columns, tall = math.ceil(len(shown) / rows), rows * (_CELL + _CAPTION) - _CAPTION
    factor = min(tall / height, 2 * tall / width)
    whole = Image.fromarray(zoomed(images[0], factor))
    frame = tuple(round(edge * factor) for edge in (left, top, left + side, top + side))
    ImageDraw.Draw(whole).rectangle(frame, outline="red", width=2)
    start = max(whole.width, _CELL) + 2 * _GAP
    sheet = Image.new("RGB", (start + columns * (_CELL + _GAP), _GAP + tall + _CAPTION), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    sheet.paste(whole, (_GAP, _GAP))
    pen.text((_GAP, _GAP + whole.height + 3), as_line(title)[-30:], "black", font)
    for number, (panel, image) in enumerate(zip(shown, images, strict=True)):
        x, y = start + number % columns * (_CELL + _GAP), _GAP + number // columns * (_CELL + _CAPTION)
        sheet.paste(
            Image.fromarray(zoomed(image[top : top + side, left : left + side], _CELL / side)), (x, y)
        )
        pen.text((x, y + _CELL + 3), f"{as_line(panel.name)[-30:]}\n{panel.score}", "black", font)
    return np.array(sheet)


def _where_they_differ(images: Sequence[np.ndarray]) -> Box:
    side = min(64 if min(images[0].shape[:2]) >= 256 else 32, *images[0].shape[:2])
    extent = cv2.absdiff(np.maximum.reduce(images), np.minimum.reduce(images))
    top, left = busiest_corner(to_channels(extent, 1), side)
    return left, top, side
