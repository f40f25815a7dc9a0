"""The product of a matrix and a panel, at the processor's full speed. Every kernel's arithmetic is this."""

from typing import TypeAlias

import numpy as np
from torch import Tensor

from atdsr.fast.cpu.launch import inlined, routine
from atdsr.fast.cpu.panels import fill, get, put, scatter
from atdsr.fast.cpu.vectors import LANES, Pointer, Vector, at, load, spread

# Six rows of sums, and what is multiplied into them, fill AVX2's sixteen registers.
TILE = 6

# Its numbers; its count of rows and their stride; its count of columns and their stride.
Matrix: TypeAlias = tuple[Pointer, int, int, int, int]


@inlined
def as_matrix(array: np.ndarray) -> Matrix:
    rows, columns = array.shape
    return at(array, 0), rows, columns, columns, 1


@routine
def multiply(
    out: Pointer,
    start: Pointer | None,
    matrix: Matrix,
    panel: Pointer,
    offsets: np.ndarray | None = None,
    lanewise: bool | None = None,
) -> None:
    """`out = start + matrix @ panel`. `start` may be `out`.

    With `offsets`, the panel's vectors lie that far from its address. With `lanewise`, each entry of the
    matrix is a vector too. Numba compiles a copy for each choice of None, so none of this costs a branch.
    """
    # Tiles of five rows make up the count. The compiler drops a row that is always given twice.
    count, last = matrix[1], matrix[1] - 1
    whole = max(0, count - (TILE - 1) * (-count % TILE))
    for row in range(0, whole, TILE):
        rows = (row, row + 1, row + 2, row + 3, row + 4, row + 5)
        _multiply_tile(out, start, matrix, panel, offsets, lanewise, rows)
    for row in range(whole, count, TILE - 1):
        end = min(row + 4, last)
        rows = (row, min(row + 1, last), min(row + 2, last), min(row + 3, last), end, end)
        _multiply_tile(out, start, matrix, panel, offsets, lanewise, rows)


@routine
def add_over_lanes(
    sums: Pointer, left: Pointer, length: int, right: Pointer, size: int, count: int, turned: Pointer
) -> None:
    """`sums += left @ right.T` over the first `count` lanes, as a panel for every so many of `right`'s rows.

    `turned` is room for a square panel.
    """
    for start in range(0, size, LANES):
        if size - start < LANES:
            fill(turned, LANES * LANES, 0)
        scatter(at(right, start * LANES), turned, LANES, min(LANES, size - start), count)
        part = at(sums, start * length)
        multiply(part, part, (left, length, LANES, count, 1), turned)


@routine
def room_for_sums(length: int, size: int) -> int:
    """The floats that `add_over_lanes` takes for its sums."""
    return length * -(-size // LANES) * LANES


def total_of_sums(scratch: Tensor, length: int, size: int) -> Tensor:
    """As a matrix, the total of the sums that `add_over_lanes` left at the start of each thread's scratch."""
    sums = scratch[..., : room_for_sums(length, size)].sum(dim=0)
    return sums.unflatten(-1, (-1, length, LANES)).transpose(-3, -2).flatten(-2)[..., :size]


@inlined
def _first_sum(start: Pointer | None, row: int) -> Vector:
    return spread(0) if start is None else get(start, row)


@inlined
def _entry(column: Pointer, offset: int, lanewise: bool | None) -> Vector:
    return spread(column[offset]) if lanewise is None else load(at(column, offset))


@inlined
def _multiply_tile(
    out: Pointer,
    start: Pointer | None,
    matrix: Matrix,
    panel: Pointer,
    offsets: np.ndarray | None,
    lanewise: bool | None,
    rows: tuple[int, ...],
) -> None:
    numbers, _, row_stride, columns, column_stride = matrix
    r0, r1, r2, r3, r4, r5 = rows
    s0, s1, s2 = _first_sum(start, r0), _first_sum(start, r1), _first_sum(start, r2)
    s3, s4, s5 = _first_sum(start, r3), _first_sum(start, r4), _first_sum(start, r5)
    for number in range(columns):
        vector = get(panel, number) if offsets is None else load(at(panel, offsets[number]))
        column = at(numbers, number * column_stride)
        s0 += _entry(column, r0 * row_stride, lanewise) * vector
        s1 += _entry(column, r1 * row_stride, lanewise) * vector
        s2 += _entry(column, r2 * row_stride, lanewise) * vector
        s3 += _entry(column, r3 * row_stride, lanewise) * vector
        s4 += _entry(column, r4 * row_stride, lanewise) * vector
        s5 += _entry(column, r5 * row_stride, lanewise) * vector
    put(out, r0, s0)
    put(out, r1, s1)
    put(out, r2, s2)
    put(out, r3, s3)
    put(out, r4, s4)
    put(out, r5, s5)
