"""Running any network on an image of any size in bounded memory."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from atdsr.allocator import release_freed_memory
from atdsr.errors import AtdsrError
from atdsr.fast.backends import say_once
from atdsr.inference.blending import Span, blended_blocks, split
from atdsr.inference.budget import GIB, budget_bytes, bytes_per_pixel

logger = logging.getLogger(__name__)

OVERLAP = 32
SMALLEST_TILE = 2 * OVERLAP

Step = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Tiling:
    """The rule by which images are cut."""

    max_pixels: int
    grid: int = 8  # tiles start on multiples of this
    padding: int = 1  # the network pads each side to a multiple of this

    @classmethod
    def for_network(
        cls, net: nn.Module, scale: int, memory_gb: float | None, tile: int | None, multiple: int = 1
    ) -> "Tiling":
        if memory_gb is not None and not 0 < memory_gb < math.inf:
            raise AtdsrError(f"the memory budget must be a positive number of GB, not {memory_gb}")
        if tile is not None and tile < SMALLEST_TILE:
            raise AtdsrError(f"the tile size must be at least {SMALLEST_TILE} pixels, not {tile}")
        padding = getattr(getattr(net, "config", None), "size_multiple", 1)
        # 8 keeps the phase of JPEG's blocks. Matching a U-Net's coarsest windows too would cost more overlap.
        grid = math.lcm(8, multiple, math.gcd(padding, OVERLAP))
        if tile:
            return cls(tile**2, grid, padding)
        device, each = next(net.parameters(), torch.empty(0)).device, bytes_per_pixel(net, scale)
        max_pixels = budget_bytes(device, memory_gb) // each
        if max_pixels < SMALLEST_TILE**2:
            say_once(
                f"The smallest tile needs {SMALLEST_TILE**2 * each / GIB:.2g} GB, which is over the budget."
            )
        return cls(max(max_pixels, 1), grid, padding)

    def plan(self, height: int, width: int, most_rows: int | None = None) -> tuple[list[Span], list[Span]]:
        """The rows and columns of tiles; one of each if the image fits. `most_rows` bounds their height."""
        overlap = _round_up(OVERLAP, self.grid)
        unit = math.lcm(self.grid, self.padding)

        def longest(other_side: int) -> int:
            fitting = self.max_pixels // _round_up(other_side, self.padding) // unit * unit
            return max(fitting, _round_up(2 * overlap, unit))

        if _round_up(height, self.padding) * _round_up(width, self.padding) <= self.max_pixels:
            return split(height, height, overlap, self.grid), split(width, width, overlap, self.grid)
        # The short side is cut first, so that a strip gets long tiles instead of square ones.
        across = split(min(height, width), longest(math.isqrt(self.max_pixels)), overlap, self.grid)
        along = split(max(height, width), longest(_longest(across)), overlap, self.grid)
        rows, columns = (across, along) if height <= width else (along, across)
        if most_rows is not None and _longest(rows) > most_rows:
            rows = split(
                height, max(most_rows // unit * unit, _round_up(2 * overlap, unit)), overlap, self.grid
            )
            columns = split(width, longest(_longest(rows)), overlap, self.grid)
        return rows, columns


def _longest(spans: list[Span]) -> int:
    return max(span.stop - span.start for span in spans)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def run_network(
    net: nn.Module,
    tensor: Tensor,
    *,
    scale: int,
    memory_gb: float | None = None,
    tile: int | None = None,
    multiple: int = 1,
    self_ensemble: bool = False,
) -> tuple[Tensor, bool]:
    """`net(tensor)` in eval mode without gradients, and whether it had to be done in tiles.

    `tensor` is NCHW on any device; the result is float32 on the same one, neither clamped nor rounded.
    `tile`, the side of a square, replaces the number of pixels that `memory_gb` allows.
    `multiple` is for networks that do not pad: if the image's sides are multiples of it, so are the tiles'.
    """
    tiling = Tiling.for_network(net, scale, memory_gb, tile, multiple)
    step = network_step(net, self_ensemble=self_ensemble)
    with evaluating(net):
        results = [run_in_tiles(step, image, scale, tiling) for image in tensor.split(1)]
    return torch.cat([result for result, _ in results]).contiguous(), any(tiled for _, tiled in results)


@contextmanager
def evaluating(net: nn.Module) -> Iterator[None]:
    training = [module for module in net.modules() if module.training]
    if training:
        net.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def network_step(net: nn.Module, *, self_ensemble: bool = False) -> Step:
    """`net` as a function from floats on any device to float32 on its own."""
    parameter = next(net.parameters(), None)

    def once(image: Tensor) -> Tensor:
        return net((image if parameter is None else image.to(parameter)).contiguous()).float()

    def averaged(image: Tensor) -> Tensor:
        total = once(image).clone()
        for turns, mirrored in [(turns, mirrored) for turns in range(4) for mirrored in (False, True)][1:]:
            flipped = [-1] if mirrored else []
            total += once(image.rot90(turns, (-2, -1)).flip(flipped)).flip(flipped).rot90(-turns, (-2, -1))
        return total.div_(8)

    return averaged if self_ensemble else once


def run_in_tiles(step: Step, image: Tensor, scale: int, tiling: Tiling) -> tuple[Tensor, bool]:
    """Apply `step` to one image, whole or in tiles. The result is on the image's device."""

    def checked(piece: Tensor) -> Tensor:
        result = step(piece)
        if result.shape[-2:] != (piece.shape[-2] * scale, piece.shape[-1] * scale):
            sizes = f"{list(piece.shape[-2:])} into {list(result.shape[-2:])}"
            raise AtdsrError(f"the network turns {sizes} pixels, which is not the scale {scale}")
        return result

    height, width = image.shape[-2:]
    rows, columns = tiling.plan(height, width)
    while True:
        count = len(rows) * len(columns)
        try:
            if count == 1:
                return checked(image).to(image.device), False
            blocks = blended_blocks(
                checked, lambda start, stop: image[..., start:stop, :], rows, columns, scale
            )
            for top, left, block in blocks:
                if top == left == 0:
                    result = block.new_empty(
                        1, block.shape[1], height * scale, width * scale, device=image.device
                    )
                result[..., top : top + block.shape[-2], left : left + block.shape[-1]] = block
                if block.is_cpu:
                    release_freed_memory()
            return result, True
        except torch.OutOfMemoryError:
            pass  # leaving the handler frees the tensors that its traceback holds
        torch.cuda.empty_cache()
        rows, columns = _finer_plan(tiling, rows, columns)
        logger.warning("Out of GPU memory; trying again in %d x %d tiles.", len(rows), len(columns))


def _finer_plan(tiling: Tiling, rows: list[Span], columns: list[Span]) -> tuple[list[Span], list[Span]]:
    largest = _longest(rows) * _longest(columns)
    finer = Tiling(max(1, largest // 2), tiling.grid, tiling.padding).plan(rows[-1].stop, columns[-1].stop)
    if len(finer[0]) * len(finer[1]) <= len(rows) * len(columns):
        raise AtdsrError("the GPU has no memory for even the smallest tile; free it, or use the CPU")
    return finer
