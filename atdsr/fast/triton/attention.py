"""Launching the attention kernels, for autograd and for `torch.compile`."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from atdsr.fast.backends import KernelError, first_order
from atdsr.fast.triton import kernels

# A larger one's tiles do not fit the shared memory.
LARGEST_HEAD = 256
# Enough to fill a large GPU a few times over.
_BIAS_PROGRAMS = 512


class GroupAttention(torch.autograd.Function):
    """Takes what `ops.attend` does, with the scale and the biases as float32 tensors."""

    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, tables: Sequence[Tensor], places: Tensor, scale: Tensor, *biases: Tensor
    ) -> Tensor:
        qkv, own_biases = qkv.contiguous(), [bias.contiguous() for bias in biases]
        run = _traced_forward if torch.compiler.is_compiling() else _forward
        out, log_sums = run(qkv, list(tables), places, scale, own_biases)
        ctx.save_for_backward(qkv, places, scale, out, log_sums, *tables, *own_biases)
        ctx.table_count = len(tables)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        qkv, places, scale, out, log_sums, *rest = ctx.saved_tensors
        tables, biases = rest[: ctx.table_count], rest[ctx.table_count :]
        run = _traced_backward if torch.compiler.is_compiling() else _backward
        learns_scale, kept = ctx.needs_input_grad[3], (out, log_sums, upstream.contiguous())
        grad, *others = run(qkv, tables, places, scale, biases, *kept, learns_scale)
        return grad, None, None, others[-1] if learns_scale else None, *others[: len(biases)]


class _Table(NamedTuple):
    arguments: tuple[Any, ...]  # those that every kernel starts with
    settings: dict[str, Any]
    groups: int
    blocks: int
    bias: Tensor | None
    statistics: slice


def _each_table(
    qkv: Tensor, tables: list[Tensor], places: Tensor, scale: Tensor, biases: list[Tensor], log_sums: Tensor
) -> Iterator[_Table]:
    (heads, size), start = qkv.shape[2:], 0
    for members, bias in zip_longest(tables, biases):
        (groups, length), statistics = members.shape, slice(start * heads, (start + members.numel()) * heads)
        arguments = *qkv.unbind(1), scale, bias, members.contiguous(), places, start, log_sums[statistics]
        settings = _settings(heads, size, length, qkv.dtype)
        yield _Table(arguments, settings, groups, triton.cdiv(length, settings["BLOCK"]), bias, statistics)
        start += members.numel()


def _settings(heads: int, size: int, length: int, dtype: torch.dtype) -> dict[str, Any]:
    """Tiles that keep to the registers. A product's sides are at least 16."""
    width = max(16, triton.next_power_of_2(size))
    row_bytes = width * dtype.itemsize
    block = 64 if row_bytes <= 64 and dtype.itemsize == 2 else 32 if row_bytes <= 256 else 16
    is_rounded = dtype != torch.float32 or torch.backends.cuda.matmul.fp32_precision == "tf32"
    return {
        "HEADS": heads,
        "SIZE": size,
        "WIDTH": width,
        "LENGTH": length,
        "BLOCK": min(block, max(16, triton.next_power_of_2(length))),
        "PRECISION": "tf32" if is_rounded else "tf32x3",
        "num_warps": 4 if row_bytes <= 128 else 8,
        "num_stages": 1,
    }


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **settings: Any) -> None:
    try:
        with torch.cuda.device_of(arguments[0]):
            kernel[grid](*arguments, **settings)
    except Exception as error:  # compiling and loading can fail in any way
        raise KernelError from error


def _results(qkv: Tensor, tables: list[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    positions, (pixels, _three, heads, size) = sum(table.numel() for table in tables), qkv.shape
    return qkv.new_empty(pixels, heads, size), qkv.new_empty(positions * heads, dtype=torch.float32)


def _forward(
    qkv: Tensor, tables: list[Tensor], places: Tensor, scale: Tensor, biases: list[Tensor]
) -> tuple[Tensor, Tensor]:
    out, log_sums = _results(qkv, tables)
    for table in _each_table(qkv, tables, places, scale, biases, log_sums):
        if tasks := table.groups * qkv.shape[2] * table.blocks:
            launch(kernels.attend, (tasks,), *table.arguments, out, **table.settings)
    return out, log_sums


def _backward(
    qkv: Tensor,
    tables: list[Tensor],
    places: Tensor,
    scale: Tensor,
    biases: list[Tensor],
    out: Tensor,
    log_sums: Tensor,
    upstream: Tensor,
    learns_scale: bool,
) -> list[Tensor]:
    """The gradients of `qkv`, of each bias and, if it is learnt, of the scale."""
    grads, means, heads = [torch.empty_like(qkv)], torch.empty_like(log_sums), qkv.shape[2]
    (q_grad, k_grad, v_grad), scale_grads, filler_launches = grads[0].unbind(1), [], []
    for table in _each_table(qkv, tables, places, scale, biases, log_sums):
        arguments, settings = (*table.arguments, upstream, means[table.statistics]), table.settings
        if tasks := table.groups * heads * table.blocks:
            scale_grads.append(scale.new_empty(tasks) if learns_scale else None)
            launch(kernels.query_grads, (tasks,), *arguments, out, q_grad, scale_grads[-1], **settings)
            launch(kernels.key_grads, (tasks,), *arguments, k_grad, v_grad, **settings, FILLERS=False)
            filler_launches.append(((tasks,), arguments, settings))
        if table.bias is not None:
            shares = min(table.groups, triton.cdiv(_BIAS_PROGRAMS, heads * table.blocks**2))
            partial_sums, grid = (
                scale.new_empty(shares, *table.bias.shape),
                (shares * heads * table.blocks, table.blocks),
            )
            if shares:
                launch(kernels.bias_grads, grid, *arguments, table.groups, partial_sums, **settings)
            grads.append(partial_sums.sum(dim=0))
    for size, arguments, settings in filler_launches if len(log_sums) > len(qkv) * heads else []:
        launch(kernels.key_grads, size, *arguments, k_grad, v_grad, **settings, FILLERS=True)
    return [*grads, torch.cat(scale_grads).sum()] if learns_scale else grads  # type: ignore[arg-type]


def _gradients(qkv: Tensor, _: Any, __: Any, scale: Tensor, biases: list[Tensor], *rest: Any) -> list[Tensor]:
    return [torch.empty_like(own) for own in (qkv, *biases, *[scale] * rest[-1])]


_traced_forward = torch.library.custom_op("atdsr::attend", _forward, mutates_args=())
_traced_forward.register_fake(_results)
_traced_backward = torch.library.custom_op("atdsr::attend_backward", _backward, mutates_args=())
_traced_backward.register_fake(_gradients)
