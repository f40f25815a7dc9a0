"""An explanation as one picture."""

import colorsys
import math

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from atdsr.imaging.color import quantize, swap_red_blue, to_channels
from atdsr.inference.explain import Explanation

_WIDTH, _GAP, _LINE = 1596, 12, 24
_LABEL_WIDTH = 190
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def draw(explanation: Explanation) -> np.ndarray:
    """RGB pixels: a grid of captioned maps, and below it a bar for each path's dilation shares."""
    panels = {"input": to_channels(quantize(explanation.image), 3)}
    if explanation.categories is not None:
        used = len(np.unique(explanation.categories))
        panels[f"categories: {used} tokens in use"] = _coloured(explanation.categories)
    for caption, values in explanation.heat_maps.items():
        low, high = np.percentile(values, [1, 99])  # a few extreme pixels would leave the rest black
        panels[f"{caption} ({low:.2g} to {high:.2g})"] = _heat((values - low) / max(high - low, 1e-12))
    height, width = explanation.image.shape[:2]
    columns = 3 if len(panels) % 3 == 0 else 4
    panel = (_WIDTH - _GAP) // columns - _GAP
    zoom = min(panel / width, 1.5 * panel / height)
    size = [max(1, round(side * zoom)) for side in (width, height)]
    row_height = _LINE + size[1] + _GAP
    top = 2 * _GAP + _LINE
    bottom = top + math.ceil(len(panels) / columns) * row_height
    share_lines = math.ceil(len(explanation.shares) / 2) + 1 if explanation.shares else 0

    sheet = Image.new("RGB", (_WIDTH, bottom + share_lines * _LINE + _GAP), "white")
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.load_default(15)
    what = "noise estimator's response by stage" if explanation.shares else "cosine similarity to each token"
    pen.text((_GAP, _GAP), f"{explanation.title}: {what}, from dark (low) to bright (high)", "black")
    for number, (caption, pixels) in enumerate(panels.items()):
        x, y = _GAP + number % columns * (panel + _GAP), top + number // columns * row_height
        pen.text((x, y), caption, "black")
        resampling = Image.Resampling.BOX if zoom < 1 else Image.Resampling.NEAREST
        sheet.paste(Image.fromarray(pixels).resize((size[0], size[1]), resampling), (x, y + _LINE))
    if explanation.shares:
        pen.text(
            (_GAP, bottom),
            "Learned share of each dilation rate (d), in the local and the global path",
            "black",
        )
        _draw_shares(pen, explanation.shares, bottom + _LINE)
    return np.asarray(sheet)


def _heat(values: np.ndarray) -> np.ndarray:
    return swap_red_blue(cv2.applyColorMap(quantize(values), cv2.COLORMAP_INFERNO))


def _colour(number: int, saturation: float, brightness: float) -> tuple[int, ...]:
    """Steps of the golden ratio keep the hues of any few numbers far apart."""
    return tuple(
        round(255 * part) for part in colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, saturation, brightness)
    )


def _coloured(categories: np.ndarray) -> np.ndarray:
    counts = np.bincount(categories.ravel())
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    palette = [_colour(rank, 0.7, (0.95, 0.75, 0.5)[rank % 3]) for rank in ranks]
    return np.array(palette, np.uint8)[categories]


def _draw_shares(
    pen: ImageDraw.ImageDraw, shares: dict[str, list[list[tuple[int, float]]]], top: int
) -> None:
    lines, column_width = math.ceil(len(shares) / 2), (_WIDTH - _GAP) // 2
    for number, (name, paths) in enumerate(shares.items()):
        left, y = _GAP + number // lines * column_width, top + number % lines * _LINE
        pen.text((left, y + _LINE / 2), name, "black", anchor="lm")
        x, bar_width = float(left + _LABEL_WIDTH), (column_width - _LABEL_WIDTH) / len(paths) - _GAP
        for path in paths:
            for dilation, share in path:
                length = share * bar_width
                pen.rectangle((x, y + 2, x + length, y + _LINE - 2), _colour(dilation, 0.35, 0.95))
                fitting = [
                    text
                    for text in (f"d{dilation} {share:.0%}", f"d{dilation}")
                    if pen.textlength(text) < length
                ]
                if fitting:
                    pen.text((x + length / 2, y + _LINE / 2), fitting[0], "black", anchor="mm")
                x += length
            x += _GAP
