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
from atdsr.inference.blending import Span, blended_blocks, split
from atdsr.inference.budget import DEFAULT_MEMORY_GB, GIB, bytes_per_pixel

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
        memory_gb = DEFAULT_MEMORY_GB if memory_gb is None else memory_gb
        if not 0 < memory_gb < math.inf:
            raise AtdsrError(f"the memory budget must be a positive number of GB, not {memory_gb}")
        if tile is not None and tile < SMALLEST_TILE:
            raise AtdsrError(f"the tile size must be at least {SMALLEST_TILE} pixels, not {tile}")
        padding = getattr(getattr(net, "config", None), "size_multiple", 1)
        # 8 keeps the phase of JPEG's blocks. Matching a U-Net's coarsest windows too would cost more overlap.
        grid = math.lcm(8, multiple, math.gcd(padding, OVERLAP))
        max_pixels = tile**2 if tile else int(memory_gb * GIB) // bytes_per_pixel(net, scale)
        return cls(max_pixels, grid, padding)

    def plan(self, height: int, width: int) -> tuple[list[Span], list[Span]]:
        """The rows and columns of tiles; one of each if the image fits."""
        overlap = _round_up(OVERLAP, self.grid)
        unit = math.lcm(self.grid, self.padding)

        def longest(other_side: int) -> int:
            fitting = self.max_pixels // _round_up(other_side, self.padding) // unit * unit
            return max(fitting, _round_up(2 * overlap, unit))

        if _round_up(height, self.padding) * _round_up(width, self.padding) <= self.max_pixels:
            return split(height, height, overlap, self.grid), split(width, width, overlap, self.grid)
        # The short side is cut first, so that a strip gets long tiles instead of square ones.
        across = split(min(height, width), longest(math.isqrt(self.max_pixels)), overlap, self.grid)
        thickness = max(span.stop - span.start for span in across)
        along = split(max(height, width), longest(thickness), overlap, self.grid)
        return (across, along) if height <= width else (along, across)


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
        results = [
            run_in_tiles(step, image, scale, tiling, finish=lambda block: block.to(tensor.device))
            for image in tensor.split(1)
        ]
    return torch.cat([result for result, _ in results]).contiguous(), any(tiled for _, tiled in results)


@contextmanager
def evaluating(net: nn.Module) -> Iterator[None]:
    training = [module for module in net.modules() if module.training]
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


def run_in_tiles(
    step: Step,
    image: Tensor,
    scale: int,
    tiling: Tiling,
    finish: Step,
    on_progress: Callable[[float], None] | None = None,
) -> tuple[Tensor, bool]:
    """Apply `step` to one image, whole or in tiles. `finish` turns each blended piece into what is stored."""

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
            blocks = blended_blocks(checked, image, rows, columns, scale)
            for index, (top, left, block) in enumerate(blocks):
                block = finish(block)
                if index == 0:
                    # Channels last, so that a picture is a view of the result rather than a second copy.
                    result = block.new_empty(1, height * scale, width * scale, block.shape[1]).movedim(3, 1)
                result[..., top : top + block.shape[-2], left : left + block.shape[-1]] = block
                if count > 1 and image.device.type == "cpu":
                    release_freed_memory()
                if on_progress:
                    on_progress((index + 1) / count)
            return result, count > 1
        except torch.OutOfMemoryError:
            pass  # leaving the handler frees the tensors that its traceback holds
        torch.cuda.empty_cache()
        rows, columns = _finer_plan(tiling, rows, columns)
        logger.warning("Out of GPU memory; trying again in %d x %d tiles.", len(rows), len(columns))


def _finer_plan(tiling: Tiling, rows: list[Span], columns: list[Span]) -> tuple[list[Span], list[Span]]:
    largest = math.prod(max(span.stop - span.start for span in spans) for spans in (rows, columns))
    finer = Tiling(max(1, largest // 2), tiling.grid, tiling.padding).plan(rows[-1].stop, columns[-1].stop)
    if len(finer[0]) * len(finer[1]) <= len(rows) * len(columns):
        raise AtdsrError("the GPU has no memory for even the smallest tile; free it, or use the CPU")
    return finer
