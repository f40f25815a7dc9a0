"""Pictures that pass through networks and filters from top to bottom, and are never whole in floats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from atdsr.allocator import release_freed_memory
from atdsr.errors import AtdsrError
from atdsr.imaging.resize import Filter, resized_rows
from atdsr.inference.blending import Span, blended_blocks
from atdsr.inference.tiling import Step


@dataclass(frozen=True)
class Rows:
    height: int
    width: int
    take: Callable[[int, int], np.ndarray]  # float32 HxWxC, from a first row to before a last

    @classmethod
    def of(cls, pixels: np.ndarray, white: int) -> "Rows":
        def take(start: int, stop: int) -> np.ndarray:
            return np.divide(pixels[start:stop], white, dtype=np.float32, order="C")

        return cls(pixels.shape[0], pixels.shape[1], take)

    def resized(self, size: tuple[int, int], kind: Filter) -> "Rows":
        if size == (self.height, self.width):
            return self
        return Rows(
            *size, lambda start, stop: resized_rows(self.take, self.height, size, range(start, stop), kind)
        )

    def restored(self, step: Step, scale: int, tiles: tuple[list[Span], list[Span]]) -> "Rows":
        """Its rows must be taken in order."""
        return Rows(self.height * scale, self.width * scale, _Window(self._bands(step, scale, *tiles)).take)

    def _bands(self, step: Step, scale: int, rows: list[Span], columns: list[Span]) -> Iterator[np.ndarray]:
        def take(start: int, stop: int) -> torch.Tensor:
            return torch.from_numpy(self.take(start, stop)).permute(2, 0, 1)[None]

        for _, left, block in blended_blocks(step, take, rows, columns, scale):
            # The sum is non-finite if any value is, and costs far less than a mask of them all.
            if not block.sum().isfinite():
                raise AtdsrError("the network's result is not finite; its weights or precision are at fault")
            if left == 0:
                band = [torch.empty(block.shape[2], self.width * scale, block.shape[1], dtype=torch.float32)]
            right = left + block.shape[3]
            band[0][:, left:right] = block[0].clamp_(0, 1).permute(1, 2, 0)
            del block
            if len(rows) * len(columns) > 1:
                release_freed_memory()
            if right == self.width * scale:
                yield band.pop().numpy()  # popped, so that it is freed before the next is made


class _Window:
    """The rows that may still be asked for."""

    def __init__(self, bands: Iterator[np.ndarray]) -> None:
        self._bands, self._top = bands, 0
        self._held: list[np.ndarray] = []

    def take(self, start: int, stop: int) -> np.ndarray:
        assert start >= self._top
        while self._top + sum(map(len, self._held)) < stop:
            self._forget_before(start)
            self._held.append(next(self._bands))
        tops = self._top + np.cumsum([0, *map(len, self._held)])
        parts = [
            band[max(start - top, 0) : max(stop - top, 0)]
            for top, band in zip(tops, self._held, strict=False)
        ]
        parts = [part for part in parts if len(part)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _forget_before(self, start: int) -> None:
        while self._held and start > self._top:
            band = self._held.pop(0)
            gone = min(start - self._top, len(band))
            self._top += gone
            if gone < len(band):
                self._held.insert(0, band[gone:].copy())
