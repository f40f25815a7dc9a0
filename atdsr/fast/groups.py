"""Which pixels attend to each other: windows, shifted windows and categories."""

from functools import lru_cache
from typing import NamedTuple, cast

import torch
from torch import Tensor

from atdsr.fast.backends import is_eager_cpu
from atdsr.fast.keeping import of_weights


class Grouping(NamedTuple):
    """Pixels, numbered through the whole batch, cut into groups."""

    # One groups x length table of pixel numbers for each shape of group.
    members: list[Tensor]
    # Where each pixel's result lies when the tables are laid end to end.
    places: Tensor


def window_shapes(window: int, shifted: bool) -> list[tuple[int, int]]:
    sides = (window, window // 2) if shifted else (window,)
    return [(rows, columns) for rows in sides for columns in sides]


def by_window(x: Tensor, window: int, shifted: bool) -> Grouping:
    """Swin's windows, a table for each of `window_shapes`.

    Swin rolls the image and masks the pixels that the roll brings together. That leaves half and
    quarter windows along the borders, so here those are groups of their own, and nothing is masked.
    """
    if torch.compiler.is_compiling():
        return _windows(x.shape[:3], window, shifted, x.device)
    with torch.inference_mode(False):  # or training could not use the same tables
        return _kept_windows(x.shape[:3], window, shifted, x.device, getattr(x, "fake_mode", None))


def _windows(size: torch.Size, window: int, shifted: bool, device: torch.device) -> Grouping:
    batch, height, width = size
    pixels = torch.arange(batch * height * width, device=device)

    def runs(size: int, side: int) -> Tensor:
        if side == window:
            starts = torch.arange(size // window - int(shifted), device=device) * window
            starts = starts + shifted * (window // 2)
        else:
            starts = torch.arange(2, device=device) * (size - side)
        return starts[:, None] + torch.arange(side, device=device)

    images = torch.arange(batch, device=device)[:, None, None, None, None] * (height * width)
    members = []
    for rows, columns in window_shapes(window, shifted):
        numbers = images + runs(height, rows)[:, None, :, None] * width + runs(width, columns)[:, None]
        members.append(numbers.flatten(0, 2).flatten(1))
    order = torch.cat([table.flatten() for table in members])
    return Grouping(members, torch.empty_like(pixels).scatter(0, order, pixels))


@lru_cache(8)  # both kinds of window at each of a U's four levels
def _kept_windows(size: torch.Size, window: int, shifted: bool, device: torch.device, _: object) -> Grouping:
    """The last argument keeps the tables of fake tensors apart."""
    return _windows(size, window, shifted, device)


def by_category(category: Tensor, size: int) -> Grouping:
    """Each image's pixels in stable order of category; the last group is filled with its own mirror."""
    batch, count = category.shape[0], category.shape[1] * category.shape[2]
    # PyTorch 2.11 compiles only the first, and only the second keeps an exported graph's sizes free.
    size = min(size, count) if torch.compiler.is_dynamo_compiling() else cast(int, torch.sym_min(size, count))
    filled = (count + size - 1) // size * size
    position = torch.arange(filled, device=category.device)
    pixels = position[:count].expand(batch, count)
    if is_eager_cpu(category) and type(category) is Tensor and (category < 2**15).all():
        # NumPy sorts short integers by counting them, ten times as fast.
        order = torch.from_numpy(category.flatten(1).short().numpy().argsort(kind="stable"))
    else:
        # Keys that never tie make the order stable in any runtime's sort.
        order = (category.flatten(1) * count + pixels).argsort(dim=1)
    images = torch.arange(batch, device=category.device)[:, None]
    members = order.index_select(1, torch.minimum(position, 2 * count - 1 - position)) + images * count
    places = torch.empty_like(order).scatter(1, order, pixels) + images * filled
    return Grouping([members.view(-1, size)], places.flatten())


@of_weights
def window_biases(table: Tensor, window: int, shifted: bool) -> list[Tensor]:
    """A heads x keys x queries bias for each of `window_shapes`."""
    side = torch.arange(window, device=table.device)
    offsets = (side - side[:, None] + window - 1).flatten()
    # One axis at a time: unlike a two-dimensional lookup, its gradient is quick and repeatable.
    grid = table.T.unflatten(1, (2 * window - 1, 2 * window - 1))
    bias = grid.index_select(2, offsets).index_select(1, offsets)
    bias = bias.view(-1, window, window, window, window).transpose(2, 3)
    return [
        bias[:, :rows, :columns, :rows, :columns].reshape(-1, rows * columns, rows * columns)
        for rows, columns in window_shapes(window, shifted)
    ]
