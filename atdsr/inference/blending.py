"""Cutting an image into overlapping tiles, and joining their results without a seam."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Span:
    """One tile along one axis, in input pixels.

    The network sees `start:stop`. Its result is poor beside a cut, so only `keep_start:keep_stop` is used,
    of which the last `shared` pixels fade into the next tile.
    """

    start: int
    stop: int
    keep_start: int
    keep_stop: int
    shared: int


def split(length: int, longest: int, overlap: int, multiple: int) -> list[Span]:
    """The fewest spans of at most `longest` pixels that cover `length`, as equal as they can be.

    They start on multiples of `multiple`, so that a tile has the attention windows of the whole image.
    `overlap` is such a multiple too, and at most half of `longest`.
    """
    if length <= longest:
        return [Span(0, length, 0, length, 0)]
    cells = math.ceil((length - overlap) / multiple)
    count = math.ceil(cells / ((longest - overlap) // multiple))
    cuts = [multiple * (cells * index // count) for index in range(count + 1)]
    margin = (overlap + 2) // 4
    fade = overlap - 2 * margin
    spans = []
    for index in range(count):
        first, last = index == 0, index == count - 1
        start, stop = cuts[index], length if last else cuts[index + 1] + overlap
        keep = (start if first else start + margin, stop if last else stop - margin)
        spans.append(Span(start, stop, *keep, 0 if last else fade))
    return spans


def blended_blocks(
    forward: Callable[[Tensor], Tensor],
    take: Callable[[int, int], Tensor],
    rows: list[Span],
    columns: list[Span],
    scale: int,
) -> Iterator[tuple[int, int, Tensor]]:
    """Yield `(top, left, block)`: finished pieces that cover the result once each.

    `take(start, stop)` gives those rows of the image.
    Only the strips that still await a neighbour are held, so the result need never exist in floating point.
    """
    above: list[Tensor | None] = [None] * len(columns)
    for row in rows:
        beside, band = None, take(row.start, row.stop)
        for index, column in enumerate(columns):
            block = forward(band[..., column.start : column.stop])
            block = _trim(_trim(block, row, scale, dim=-2), column, scale, dim=-1)
            block, beside = _cross_fade(block, beside, column.shared * scale, dim=-1)
            block, above[index] = _cross_fade(block, above[index], row.shared * scale, dim=-2)
            yield row.keep_start * scale, column.keep_start * scale, block


def _trim(block: Tensor, span: Span, scale: int, dim: int) -> Tensor:
    return block.narrow(
        dim, (span.keep_start - span.start) * scale, (span.keep_stop - span.keep_start) * scale
    )


def _cross_fade(block: Tensor, earlier: Tensor | None, shared: int, dim: int) -> tuple[Tensor, Tensor | None]:
    """Fade from the `earlier` tile's strip into `block`, and split off the strip `shared` with the next."""
    if earlier is not None:
        width = earlier.shape[dim]
        ramp = (torch.arange(width, device=block.device, dtype=block.dtype) + 0.5) / width
        head = block.narrow(dim, 0, width)
        faded = torch.lerp(earlier, head, ramp if dim == -1 else ramp[:, None])
        block = torch.cat([faded, block.narrow(dim, width, block.shape[dim] - width)], dim)
    if not shared:
        return block, None
    finished, strip = block.split([block.shape[dim] - shared, shared], dim)
    return finished, strip.clone()
