"""Drawn training patches: what people's pictures hold and sets of photographs lack.

A network that has never seen a flat saturated colour, lettering or dithering damages them.
"""

import string
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

# Shapes are drawn this much larger and shrunk, which gives their edges a photograph's soft steps.
_OVERSAMPLING = 3
_LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + ".,-/()" + " " * 14)

Colour = tuple[int, ...]


def draw_patch(size: int, rng: np.random.Generator) -> np.ndarray:
    """A square of uint8 RGB, of a kind chosen at random."""
    kinds = list(_SHARES)
    return kinds[rng.choice(len(kinds), p=list(_SHARES.values()))](size, rng)


def _colour(rng: np.random.Generator) -> Colour:
    """Any colour, but often a grey or one on the surface of the RGB cube."""
    levels = rng.uniform(-90, 345, 1 if rng.random() < 0.25 else 3).clip(0, 255)
    return tuple(int(level) for level in np.broadcast_to(levels, 3))


def _paper_and_ink(rng: np.random.Generator) -> tuple[Colour, Colour]:
    if rng.random() < 0.5:
        return _colour(rng), _colour(rng)
    light, dark = (min(int(rng.integers(215, 300)), 255),) * 3, (max(int(rng.integers(-50, 60)), 0),) * 3
    return (light, dark) if rng.random() < 0.75 else (dark, light)


def _flat(size: int, rng: np.random.Generator) -> np.ndarray:
    return np.full((size, size, 3), _colour(rng), np.uint8)


def _gradient(size: int, rng: np.random.Generator) -> np.ndarray:
    corners = _colour(rng) + rng.normal(0, rng.uniform(3, 50), (2, 2, 1)) + rng.normal(0, 8, (2, 2, 3))
    weights = np.linspace((1, 0), (0, 1), size)
    return np.rint(weights @ np.tensordot(weights, corners, 1)).clip(0, 255).astype(np.uint8)


def _shrunk(canvas: np.ndarray, size: int) -> np.ndarray:
    return cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA)


def _shapes(size: int, rng: np.random.Generator) -> np.ndarray:
    """Ellipses and polygons that hide each other, large ones first. Some are outlined, as in a cartoon."""
    side, base = size * _OVERSAMPLING, np.array(_colour(rng))
    canvas = cv2.resize(_gradient(size, rng), (side, side), interpolation=cv2.INTER_NEAREST)
    contrast, outline = rng.uniform(0.2, 1), int(rng.integers(2, 12)) * (rng.random() < 0.3)
    ink = _paper_and_ink(rng)[1]
    for radius in np.sort(side * np.exp(rng.uniform(-3.2, -0.5, rng.integers(3, 40))))[::-1]:
        count = (3, 4, 4, 90, 90)[rng.integers(5)]
        angles = (np.arange(count) + 0.5) * 2 * np.pi / count
        points = (np.cos(angles) + 1j * rng.uniform(0.1, 1) * np.sin(angles)) * radius
        points = points * np.exp(1j * rng.uniform(0, 7) * (rng.random() < 0.8))
        corners = (np.stack([points.real, points.imag], 1) + rng.uniform(0, side, 2)).astype(np.int32)
        cv2.fillConvexPoly(canvas, corners, (base + contrast * (_colour(rng) - base)).tolist())
        if outline:
            cv2.polylines(canvas, [corners], True, ink, outline)
    return _shrunk(canvas, size)


def _line_art(size: int, rng: np.random.Generator) -> np.ndarray:
    factor = _OVERSAMPLING if rng.random() < 0.8 else 1
    side, (paper, ink) = size * factor, _paper_and_ink(rng)
    canvas = np.full((side, side, 3), paper, np.uint8)
    along = np.linspace(0, 1, 40)[:, None]
    for _ in range(rng.integers(2, 12)):
        start, bend, end = rng.uniform(-0.3, 1.3, (3, 2)) * side
        if rng.random() < 0.3:  # a rule, as in a table or a chart
            axis = rng.integers(2)
            bend[axis] = end[axis] = start[axis]
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        width = max(round(factor * np.exp(rng.uniform(-0.4, 1.7))), 1)
        hatching = rng.normal(0, 4 * width, 2)
        for copy in range(rng.integers(2, 9) if rng.random() < 0.25 else 1):
            points = ((curve + copy * hatching) * 16).astype(np.int32)
            cv2.polylines(canvas, [points], False, ink, width, shift=4)
    return _shrunk(canvas, size)


@cache
def _font(height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(height)


def _text(size: int, rng: np.random.Generator) -> np.ndarray:
    paper, ink = _paper_and_ink(rng)
    page = Image.new("RGB", (size, size), paper)
    pen, height = ImageDraw.Draw(page), round(9 * max(size / 20, 3) ** rng.random())
    pen.fontmode = "1" if rng.random() < 0.1 else "L"
    boldness = rng.uniform(0, height / 25) * (rng.random() < 0.4)
    for top in np.arange(-rng.uniform(0, height), size, height * rng.uniform(1.1, 1.8)):
        line = "".join(rng.choice(_LETTERS, 2 * size // height + 3))
        pen.text((-rng.uniform(0, height), top), line, ink, _font(height), stroke_width=boldness)
    return np.array(page)


def _dithering(size: int, rng: np.random.Generator) -> np.ndarray:
    grey = cv2.cvtColor((_gradient if rng.random() < 0.6 else _shapes)(size, rng), cv2.COLOR_RGB2GRAY)
    if rng.random() < 0.6:
        is_light = np.array(Image.fromarray(grey).convert("1"))  # by error diffusion
    else:
        order = np.zeros((1, 1))
        for _ in range(rng.integers(1, 4)):  # Bayer's matrix
            order = np.block([[4 * order, 4 * order + 2], [4 * order + 3, 4 * order + 1]])
        is_light = grey > np.tile((order + 0.5) * 255 / order.size, (size, size))[:size, :size]
    return np.where(is_light[..., None], *_paper_and_ink(rng)).astype(np.uint8)


_SHARES: dict[Callable[[int, np.random.Generator], np.ndarray], float] = {
    _flat: 0.22,
    _gradient: 0.06,
    _shapes: 0.3,
    _line_art: 0.16,
    _text: 0.2,
    _dithering: 0.06,
}
