"""Decoded images kept in memory: decoding a whole PNG for one patch costs a hundred times the patch."""

import logging
import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np

from atdsr.data.sources import StoredImage
from atdsr.errors import AtdsrError

_ALIGNMENT = 64

logger = logging.getLogger(__name__)


class DecodedCache:
    """Keeps the first images that fit the budget; under uniform sampling no other choice is hit more often.

    Each image has a fixed slot in memory that forked workers share. Whoever reads it first fills the slot,
    and two who do so at once write the same bytes, so there is no lock for a dying worker to hold.
    """

    def __init__(self, images: Sequence[StoredImage], budget: int, workers: int, set_name: str) -> None:
        self._slots: dict[StoredImage, tuple[int, int]] = {}
        self._size, self._workers = 0, max(workers, 1)
        encoded = [image for image in dict.fromkeys(images) if image.source.needs_decoding(image.name)]
        for image in encoded:
            height, width, channels, bits, *_ = image.header()
            size = _ALIGNMENT + -(-height * width * channels * bits // 8 // _ALIGNMENT) * _ALIGNMENT
            if self._size + size > budget:
                break
            self._slots[image] = (self._size, self._size + size)
            self._size += size
        if budget and len(self._slots) < len(encoded):
            logger.warning(
                f"{set_name}: {len(self._slots)} of {len(encoded)} images fit in cache_gb, and the rest are "
                "decoded for every patch. If loading is slow, raise cache_gb or run `atdsr prepare`."
            )
        self._map_memory()

    def __getstate__(self) -> dict[str, Any]:
        # Spawned workers share no memory, so they share out the budget.
        size = self._size // self._workers
        slots = {image: slot for image, slot in self._slots.items() if slot[1] <= size}
        return {"_slots": slots, "_size": size, "_workers": 1}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._map_memory()

    def _map_memory(self) -> None:
        # The system gives pages only as they are filled.
        try:
            self._memory = np.frombuffer(mmap.mmap(-1, self._size or 1), np.uint8)
        except OSError as error:
            raise AtdsrError(f"cache_gb: {self._size / 1e9:.1f} GB of memory is not available") from error

    def read(self, image: StoredImage) -> np.ndarray:
        if image not in self._slots:
            return image.read()
        start, end = self._slots[image]
        layout = self._memory[start : start + 32].view(np.int64)  # height, width, channels, bytes in a value
        content = self._memory[start + _ALIGNMENT : end]
        if layout[3]:
            height, width, channels, itemsize = layout.tolist()
            return np.ndarray((height, width, channels), f"u{itemsize}", content)
        pixels = image.read()
        if pixels.nbytes <= len(content):
            np.ndarray(pixels.shape, pixels.dtype, content)[...] = pixels
            layout[:3] = pixels.shape
            layout[3] = pixels.itemsize  # Last, because it marks the slot as filled.
        return pixels
