"""Restoring one array of pixels, whatever its channels and depth."""

import math
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from atdsr.errors import AtdsrError
from atdsr.imaging.color import drop_alpha, white_level
from atdsr.imaging.pictures import STRIP_ROWS, Frame, Metadata
from atdsr.inference.bands import Rows
from atdsr.inference.chain import Chain

_DEPTHS = (np.uint8, np.uint16, np.float16, np.float32, np.float64)
_BARELY = 1.5 / 255


class PixelRestorer:
    def __init__(self, chain: Chain, strength: float = 1, input_bits: int | None = None) -> None:
        if not 0 <= strength <= 1:
            raise AtdsrError(f"strength must be from 0 to 1, not {strength}")
        if input_bits not in (None, *range(8, 17)):
            raise AtdsrError(f"input_bits must be from 8 to 16, not {input_bits}")
        self.chain, self.strength, self.input_bits = chain, strength, input_bits

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The restored image, of the kind that came in."""
        result = Restoration(self, checked(image)).frame(Metadata()).whole()
        return result[..., 0] if image.ndim == 2 else result


class Restoration:
    """One picture's. The networks run as the strips of `frame` are taken."""

    def __init__(self, restorer: PixelRestorer, image: np.ndarray) -> None:
        self._pixels, self._strength = np.atleast_3d(image), restorer.strength
        self.route = restorer.chain.route(*image.shape[:2])
        self._white, self._changes = white_level(image.dtype), list[float]()
        peak = drop_alpha(image).max() if image.dtype == np.uint16 else None
        self.looks_shallow = peak is not None and 0 < peak < 2**14 and not restorer.input_bits
        if peak is not None and restorer.input_bits:
            self._white = 2**restorer.input_bits - 1
            if peak > self._white:
                raise AtdsrError(
                    f"its values reach {peak}, which is more than {restorer.input_bits} bits hold"
                )

    @property
    def barely_changed(self) -> bool:
        """Whether the finished result is much like the plainly resized input."""
        return bool(self._changes) and math.sqrt(np.mean(self._changes)) < _BARELY

    def frame(self, metadata: Metadata, on_progress: Callable[[float], None] = lambda done: None) -> Frame:
        shape = (*self.route.size, self._pixels.shape[2])
        return Frame(shape, self._pixels.dtype, metadata, self._strips(on_progress))

    def _strips(self, on_progress: Callable[[float], None]) -> Iterator[np.ndarray]:
        size, colour, dtype = self.route.size, drop_alpha(self._pixels), self._pixels.dtype
        opacity = self._pixels[..., colour.shape[2] :]
        alpha = Rows.of(opacity, white_level(dtype)).resized(size, "bicubic") if opacity.size else None
        seen = Rows.of(_bled(colour, opacity[..., 0] <= 0) if alpha else colour, self._white)
        plain, hidden = seen.resized(size, "lanczos"), Rows.of(colour, self._white).resized(size, "lanczos")
        restored = self.route.follow(seen, on_progress) if self._strength else plain
        for number, top in enumerate(range(0, size[0], STRIP_ROWS)):
            span = top, min(top + STRIP_ROWS, size[0])
            floats = restored.take(*span)
            if self._strength and number % 16 == min(size[0] // STRIP_ROWS // 2, 8):  # a sample is enough
                self._changes.append(
                    cv2.norm(floats, plain.take(*span).clip(0, 1), cv2.NORM_L2SQR) / floats.size
                )
            if 0 < self._strength < 1:
                floats = self._strength * floats + (1 - self._strength) * plain.take(*span)
            strip = _stored(floats, self._white, dtype)
            if alpha:
                cover = _stored(alpha.take(*span), white_level(dtype), dtype)
                if not cover.all():  # what cannot be seen may still be wanted, as in a game's texture
                    np.copyto(strip, _stored(hidden.take(*span), self._white, dtype), where=cover == 0)
                strip = np.dstack([strip, cover])
            del floats  # a view, which would keep its whole band
            yield strip


def _stored(floats: np.ndarray, white: int, dtype: np.dtype) -> np.ndarray:
    levels = floats.clip(0, 1)
    if dtype.kind != "f":
        np.rint(np.multiply(levels, white, out=levels), out=levels)
    return levels.astype(dtype, copy=False)


def _bled(colour: np.ndarray, is_hidden: np.ndarray) -> np.ndarray:
    """With the nearest visible colour under full transparency, which would otherwise show as an outline."""
    if is_hidden.all() or not is_hidden.any():
        return colour
    _, nearest = cv2.distanceTransformWithLabels(
        is_hidden.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return colour[~is_hidden][nearest - 1]


def checked(image: np.ndarray) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        raise AtdsrError(f"expected a NumPy array, not a {type(image).__name__}")
    if image.ndim not in (2, 3) or not image.size or np.atleast_3d(image).shape[2] > 4:
        raise AtdsrError(f"an image is height x width, with up to 4 channels last, not {image.shape}")
    if image.dtype.type not in _DEPTHS:
        raise AtdsrError(f"an image is uint8, uint16 or floats from 0 to 1, not {image.dtype}")
    if image.dtype.kind == "f" and not _is_unit_range(image.astype(np.float32)):
        raise AtdsrError(f"a float image runs from 0 to 1, not from {image.min():g} to {image.max():g}")
    return image.astype(image.dtype.type, copy=False)


def _is_unit_range(floats: np.ndarray) -> bool:
    """Unclipped noise takes single values past 0..1, but not many far, and not a whole area."""
    if not -4 < floats.min() <= floats.max() < 4:
        return False
    areas = cv2.resize(
        floats, [max(side // 12, 1) for side in floats.shape[1::-1]], interpolation=cv2.INTER_AREA
    )
    return bool(np.abs(areas - 0.5).max() < 0.62 and np.mean(np.abs(floats - 0.5) > 1) < 0.04)
