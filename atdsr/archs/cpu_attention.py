"""Attention within groups on a CPU, in pieces that stay in the cache.

PyTorch's fused CPU kernel is slow for heads this narrow, and is not used at all once the bias needs
a gradient. Here every product has the long side of the group as its rows, where BLAS is quickest,
and the backward pass recomputes the scores in place of keeping them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from atdsr.archs.groups import Grouping
from atdsr.archs.ops import CACHE_NUMBERS, full_precision

_LOG2_E = math.log2(math.e)
# Values and gradients can be scaled by powers of two up to this one without leaving float32's range.
_SAFE_EXPONENT = 64.0


class _Piece(NamedTuple):
    """Some groups of one table: their pixels, and where they lie with all tables laid end to end."""

    table: int
    members: Tensor
    span: slice

    def gather(self, rows: Tensor) -> Tensor:
        """groups x length x ..."""
        return rows.index_select(0, self.members.flatten()).unflatten(0, self.members.shape)

    def part_of(self, laid_out: Tensor) -> Tensor:
        return laid_out[self.span].unflatten(0, self.members.shape)


def _pieces(grouping: Grouping) -> Iterator[_Piece]:
    start = 0
    for table, members in enumerate(grouping.members):
        for part in members.split(max(1, CACHE_NUMBERS // members.shape[1] ** 2)) if len(members) else ():
            yield _Piece(table, part, slice(start, start + part.numel()))
            start += part.numel()


def _store_by_pixel(by_head: Tensor, out: Tensor) -> None:
    """From heads x groups x size x length to groups x length x heads x size, twice as fast as one copy."""
    torch.stack(by_head.mT.unbind(), dim=2, out=out)


class _Softmax:
    """The numerators of the softmax, keys x queries, in base two because that power is the cheapest."""

    def __init__(self, scale: float, biases: Sequence[Tensor], dtype: torch.dtype) -> None:
        self.scale = scale * _LOG2_E
        self.biases = [(bias * _LOG2_E).to(dtype) for bias in biases]
        # Subtracting each query's largest score only guards against overflow. So it starts with the
        # first piece that turns out to need it.
        self.guarded_from = math.inf
        self.scores = torch.empty(0, dtype=dtype)  # reused, so that it stays in the cache

    def __call__(self, q: Tensor, k: Tensor, piece: _Piece, head: int) -> Tensor:
        """The result is overwritten by the next call."""
        scores = self.scores.resize_(len(k), k.shape[1], q.shape[1])
        if self.biases:
            torch.baddbmm(self.biases[piece.table][head], k, q.mT, alpha=self.scale, out=scores)
        else:
            scores.baddbmm_(k, q.mT, beta=0, alpha=self.scale)
        if piece.span.start >= self.guarded_from:
            # The floor keeps out subnormal numbers, which stall some processors.
            scores.sub_(scores.amax(dim=1, keepdim=True)).clamp_(min=-_SAFE_EXPONENT)
        return scores.exp2_()

    def weigh_values(self, qkv: Tensor, piece: _Piece) -> tuple[Tensor, Tensor]:
        """The weighted sums of values, heads x groups x size x queries, and the sums of their weights."""
        count, length, _, heads, size = qkv.shape
        sums, totals = qkv.new_empty(heads, count, size, length), qkv.new_empty(heads, count, 1, length)
        for head, own in enumerate(qkv.unbind(3)):
            q, k, v = own.unbind(2)
            weights = self(q, k, piece, head)
            torch.sum(weights, dim=1, keepdim=True, out=totals[head])
            torch.bmm(v.mT, weights, out=sums[head])
        if piece.span.start < self.guarded_from:
            least, most = map(float, totals.aminmax())
            if not 2**-_SAFE_EXPONENT < least <= most < 2**_SAFE_EXPONENT:
                self.guarded_from = piece.span.start
                return self.weigh_values(qkv, piece)
        return sums, totals


class CpuAttention(torch.autograd.Function):
    """`qkv` is pixels x 3 x heads x size; each bias is heads x keys x queries."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, grouping: Grouping, scale: Tensor | float, *biases: Tensor) -> Tensor:
        _, _, heads, size = qkv.shape
        results = qkv.new_empty(sum(table.numel() for table in grouping.members), heads, size)
        totals = qkv.new_empty(len(results), heads, 1)
        softmax = _Softmax(float(scale), biases, qkv.dtype)
        with full_precision(qkv):
            for piece in _pieces(grouping):
                sums, total = softmax.weigh_values(piece.gather(qkv), piece)
                _store_by_pixel(sums.div_(total), piece.part_of(results))
                piece.part_of(totals).copy_(total.permute(1, 3, 0, 2))
        result = results.index_select(0, grouping.places)
        ctx.grouping, ctx.scale, ctx.guarded_from = grouping, float(scale), softmax.guarded_from
        ctx.save_for_backward(qkv, result, totals, *biases)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, result_grad: Tensor) -> tuple[Tensor | None, ...]:
        qkv, result, totals, *biases = ctx.saved_tensors
        grouping, (_, _, heads, size) = ctx.grouping, qkv.shape
        order = torch.cat([table.flatten() for table in grouping.members])
        # A pixel that also fills up a last group counts there as a key, but its result is dropped.
        fillers = (grouping.places[order] != torch.arange(len(order))).nonzero().flatten()
        upstream = result_grad.index_select(0, order).div_(totals).index_fill_(0, fillers, 0)
        offsets = (upstream * result.index_select(0, order)).sum(dim=-1).T.contiguous().neg_()
        grads = qkv.new_empty(len(order), 3, heads, size)
        bias_grads = [torch.zeros_like(bias, memory_format=torch.contiguous_format) for bias in biases]
        softmax = _Softmax(ctx.scale, biases, qkv.dtype)
        softmax.guarded_from = ctx.guarded_from
        with full_precision(qkv):
            for piece in _pieces(grouping):
                count, length = piece.members.shape
                piece_grads = qkv.new_empty(3, heads, count, size, length)
                score_grads = qkv.new_empty(count, length, length)
                for head, own in enumerate(piece.gather(qkv).unbind(3)):
                    (q, k, v), out_grad = own.unbind(2), piece.part_of(upstream)[:, :, head]
                    weights = softmax(q, k, piece, head)
                    torch.bmm(out_grad.mT, weights.mT, out=piece_grads[2, head])
                    offset = piece.part_of(offsets[head])[:, None]
                    torch.baddbmm(offset, v, out_grad.mT, out=score_grads).mul_(weights)
                    torch.bmm(k.mT, score_grads, out=piece_grads[0, head])
                    torch.bmm(q.mT, score_grads.mT, out=piece_grads[1, head])
                    if biases:
                        bias_grads[piece.table][head] += score_grads.sum(dim=0)
                _store_by_pixel(piece_grads.flatten(0, 1), piece.part_of(grads).flatten(2, 3))
        qkv_grad = grads.index_select(0, grouping.places).index_add_(0, order[fillers], grads[fillers])
        scale_grad = (qkv_grad[:, 0] * qkv[:, 0]).sum() if ctx.needs_input_grad[2] else None
        qkv_grad[:, :2] *= ctx.scale
        return qkv_grad, None, scale_grad, *bias_grads
