# mypy: ignore-errors
"""Attention within groups of pixels, a tile of scores at a time. No score is ever stored.

`q`, `k`, `v` and their gradients are views of a pixels x 3 x heads x size tensor. A position is a place in
the table `members`, which begins `start` places into all the tables laid end to end. Every sum is made by
one program in a fixed order, so results are repeatable.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

LOG2_E = constexpr(1.4426950408889634)


@triton.jit
def _task(HEADS: constexpr, LENGTH: constexpr, BLOCK: constexpr) -> tuple[tensor, tensor, tensor]:
    """This program's group, head and members."""
    number, blocks = tl.program_id(0), tl.cdiv(LENGTH, BLOCK)
    own = number % blocks * BLOCK + tl.arange(0, BLOCK)
    return (number // (blocks * HEADS)).to(tl.int64), number // blocks % HEADS, own


@triton.jit
def _pixels(members: tensor, group: tensor, own: tensor, LENGTH: constexpr) -> tensor:
    """-1 past the group's end."""
    return tl.load(members + group * LENGTH + own, own < LENGTH, -1)


@triton.jit
def _unless_filler(pixels: tensor, places: tensor, positions: tensor) -> tensor:
    """-1 for a pixel that only fills up this group, and has its result from another place."""
    return tl.where(tl.load(places + pixels, pixels >= 0, -1) == positions, pixels, -1)


@triton.jit
def _rows(
    rows: tensor, pixels: tensor, head: tensor, STRIDE: constexpr, SIZE: constexpr, WIDTH: constexpr
) -> tuple[tensor, tensor]:
    channels = tl.arange(0, WIDTH)[None, :]
    return rows + pixels[:, None] * STRIDE + head * SIZE + channels, (pixels[:, None] >= 0) & (
        channels < SIZE
    )


@triton.jit
def _read(
    rows: tensor, pixels: tensor, head: tensor, STRIDE: constexpr, SIZE: constexpr, WIDTH: constexpr
) -> tensor:
    addresses, is_inside = _rows(rows, pixels, head, STRIDE, SIZE, WIDTH)
    return tl.load(addresses, is_inside, 0.0)


@triton.jit
def _write(
    rows: tensor, pixels: tensor, head: tensor, values: tensor, STRIDE: constexpr, SIZE: constexpr
) -> None:
    addresses, is_inside = _rows(rows, pixels, head, STRIDE, SIZE, values.shape[1])
    tl.store(addresses, values, is_inside)


@triton.jit
def _biases(
    bias: tensor, head: tensor, queries: tensor, keys: tensor, LENGTH: constexpr
) -> tuple[tensor, tensor]:
    is_inside = (queries[:, None] < LENGTH) & (keys[None, :] < LENGTH)
    return bias + (head * LENGTH + keys[None, :]) * LENGTH + queries[:, None], is_inside


@triton.jit
def _key_side(
    k: tensor, v: tensor, members: tensor, group: tensor, head: tensor, keys: tensor,
    HEADS: constexpr, SIZE: constexpr, WIDTH: constexpr, LENGTH: constexpr,
) -> tuple[tensor, tensor]:  # fmt: skip
    """Some members' keys and values."""
    pixels = _pixels(members, group, keys, LENGTH)
    own_k = _read(k, pixels, head, 3 * HEADS * SIZE, SIZE, WIDTH)
    return own_k, _read(v, pixels, head, 3 * HEADS * SIZE, SIZE, WIDTH)


@triton.jit
def _scores(
    q: tensor, k: tensor, scale: tensor, bias: tensor, head: tensor, queries: tensor, keys: tensor,
    LENGTH: constexpr, PRECISION: constexpr,
) -> tensor:  # fmt: skip
    """queries x keys, in base two."""
    scores = tl.dot(q, tl.trans(k), input_precision=PRECISION) * scale
    if bias is not None:
        addresses, is_inside = _biases(bias, head, queries, keys, LENGTH)
        scores += tl.load(addresses, is_inside, 0.0)
    return tl.where(keys[None, :] < LENGTH, scores * LOG2_E, -float("inf"))


@triton.jit
def _statistic(
    values: tensor, group: tensor, head: tensor, own: tensor, HEADS: constexpr, LENGTH: constexpr
) -> tensor:
    return values + (group * HEADS + head) * LENGTH + own


@triton.jit(do_not_specialize=["start"])
def attend(
    q: tensor, k: tensor, v: tensor, scale: tensor, bias: tensor, members: tensor, places: tensor,
    start: int, log_sums: tensor, out: tensor,
    HEADS: constexpr, SIZE: constexpr, WIDTH: constexpr, LENGTH: constexpr, BLOCK: constexpr,
    PRECISION: constexpr,
) -> None:  # fmt: skip
    """`log_sums` gets the logarithm of each softmax's denominator."""
    group, head, queries = _task(HEADS, LENGTH, BLOCK)
    pixels, factor = _pixels(members, group, queries, LENGTH), tl.load(scale)
    own_q = _read(q, pixels, head, 3 * HEADS * SIZE, SIZE, WIDTH)
    peak, total = tl.full([BLOCK], -float("inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    sums = tl.zeros([BLOCK, WIDTH], tl.float32)
    for first in range(0, LENGTH, BLOCK):
        keys = first + tl.arange(0, BLOCK)
        own_k, own_v = _key_side(k, v, members, group, head, keys, HEADS, SIZE, WIDTH, LENGTH)
        scores = _scores(own_q, own_k, factor, bias, head, queries, keys, LENGTH, PRECISION)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, kept = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        sums = tl.dot(weights.to(own_v.dtype), own_v, sums * kept[:, None], input_precision=PRECISION)
        peak, total = new_peak, total * kept + tl.sum(weights, 1)
    pixels = _unless_filler(pixels, places, start + group * LENGTH + queries)
    _write(out, pixels, head, sums / total[:, None], HEADS * SIZE, SIZE)
    tl.store(
        _statistic(log_sums, group, head, queries, HEADS, LENGTH), peak + tl.log2(total), queries < LENGTH
    )


@triton.jit
def _query_side(
    q: tensor, upstream: tensor, members: tensor, places: tensor, start: tensor, log_sums: tensor,
    group: tensor, head: tensor, queries: tensor,
    HEADS: constexpr, SIZE: constexpr, WIDTH: constexpr, LENGTH: constexpr,
) -> tuple[tensor, tensor, tensor, tensor]:  # fmt: skip
    """Some queries' pixels, vectors, results' gradients and log sums. Those of no result get no weights."""
    pixels = _unless_filler(
        _pixels(members, group, queries, LENGTH), places, start + group * LENGTH + queries
    )
    log_sum = tl.load(_statistic(log_sums, group, head, queries, HEADS, LENGTH), pixels >= 0, float("inf"))
    own_q = _read(q, pixels, head, 3 * HEADS * SIZE, SIZE, WIDTH)
    return pixels, own_q, _read(upstream, pixels, head, HEADS * SIZE, SIZE, WIDTH), log_sum


@triton.jit
def _weights_and_score_grads(
    scores: tensor, log_sum: tensor, mean: tensor, upstream: tensor, v: tensor, PRECISION: constexpr
) -> tuple[tensor, tensor]:
    weights = tl.exp2(scores - log_sum[:, None])
    return weights, weights * (tl.dot(upstream, tl.trans(v), input_precision=PRECISION) - mean[:, None])


@triton.jit(do_not_specialize=["start"])
def query_grads(
    q: tensor, k: tensor, v: tensor, scale: tensor, bias: tensor, members: tensor, places: tensor,
    start: int, log_sums: tensor, upstream: tensor, means: tensor, out: tensor, q_grad: tensor,
    scale_grads: tensor,
    HEADS: constexpr, SIZE: constexpr, WIDTH: constexpr, LENGTH: constexpr, BLOCK: constexpr,
    PRECISION: constexpr,
) -> None:  # fmt: skip
    """Runs first: `means` gets the mean of each query's weights' gradients, which the others read."""
    group, head, queries = _task(HEADS, LENGTH, BLOCK)
    pixels, own_q, own_upstream, log_sum = _query_side(
        q, upstream, members, places, start, log_sums, group, head, queries, HEADS, SIZE, WIDTH, LENGTH
    )
    result = _read(out, pixels, head, HEADS * SIZE, SIZE, WIDTH)
    mean, factor = tl.sum(result.to(tl.float32) * own_upstream.to(tl.float32), 1), tl.load(scale)
    tl.store(_statistic(means, group, head, queries, HEADS, LENGTH), mean, queries < LENGTH)
    sums = tl.zeros([BLOCK, WIDTH], tl.float32)
    for first in range(0, LENGTH, BLOCK):
        keys = first + tl.arange(0, BLOCK)
        own_k, own_v = _key_side(k, v, members, group, head, keys, HEADS, SIZE, WIDTH, LENGTH)
        scores = _scores(own_q, own_k, factor, bias, head, queries, keys, LENGTH, PRECISION)
        _, grads = _weights_and_score_grads(scores, log_sum, mean, own_upstream, own_v, PRECISION)
        sums = tl.dot(grads.to(own_k.dtype), own_k, sums, input_precision=PRECISION)
    _write(q_grad, pixels, head, sums * factor, 3 * HEADS * SIZE, SIZE)
    if scale_grads is not None:
        tl.store(scale_grads + tl.program_id(0), tl.sum(sums * own_q.to(tl.float32)))


@triton.jit(do_not_specialize=["start"])
def key_grads(
    q: tensor, k: tensor, v: tensor, scale: tensor, bias: tensor, members: tensor, places: tensor,
    start: int, log_sums: tensor, upstream: tensor, means: tensor, k_grad: tensor, v_grad: tensor,
    HEADS: constexpr, SIZE: constexpr, WIDTH: constexpr, LENGTH: constexpr, BLOCK: constexpr,
    PRECISION: constexpr, FILLERS: constexpr,
) -> None:  # fmt: skip
    """A second launch, with `FILLERS`, adds what a pixel gets as a filler. None is one more than once."""
    group, head, keys = _task(HEADS, LENGTH, BLOCK)
    others, factor = _pixels(members, group, keys, LENGTH), tl.load(scale)
    targets = _unless_filler(others, places, start + group * LENGTH + keys)
    if FILLERS:
        targets = tl.where(targets < 0, others, -1)
    if tl.max(targets) >= 0:
        own_k, own_v = _key_side(k, v, members, group, head, keys, HEADS, SIZE, WIDTH, LENGTH)
        k_sums, v_sums = tl.zeros([BLOCK, WIDTH], tl.float32), tl.zeros([BLOCK, WIDTH], tl.float32)
        for first in range(0, LENGTH, BLOCK):
            queries = first + tl.arange(0, BLOCK)
            _pixel, own_q, own_upstream, log_sum = _query_side(
                q,
                upstream,
                members,
                places,
                start,
                log_sums,
                group,
                head,
                queries,
                HEADS,
                SIZE,
                WIDTH,
                LENGTH,
            )
            mean = tl.load(_statistic(means, group, head, queries, HEADS, LENGTH), queries < LENGTH, 0.0)
            scores = _scores(own_q, own_k, factor, bias, head, queries, keys, LENGTH, PRECISION)
            weights, grads = _weights_and_score_grads(scores, log_sum, mean, own_upstream, own_v, PRECISION)
            v_sums = tl.dot(
                tl.trans(weights.to(own_q.dtype)), own_upstream, v_sums, input_precision=PRECISION
            )
            k_sums = tl.dot(tl.trans(grads.to(own_q.dtype)), own_q, k_sums, input_precision=PRECISION)
        k_sums *= factor
        if FILLERS:
            k_sums += _read(k_grad, targets, head, 3 * HEADS * SIZE, SIZE, WIDTH)
            v_sums += _read(v_grad, targets, head, 3 * HEADS * SIZE, SIZE, WIDTH)
        _write(k_grad, targets, head, k_sums, 3 * HEADS * SIZE, SIZE)
        _write(v_grad, targets, head, v_sums, 3 * HEADS * SIZE, SIZE)


@triton.jit(do_not_specialize=["start", "groups"])
def bias_grads(
    q: tensor, k: tensor, v: tensor, scale: tensor, bias: tensor, members: tensor, places: tensor,
    start: int, log_sums: tensor, upstream: tensor, means: tensor, groups: int, partial_sums: tensor,
    HEADS: constexpr, SIZE: constexpr, WIDTH: constexpr, LENGTH: constexpr, BLOCK: constexpr,
    PRECISION: constexpr,
) -> None:  # fmt: skip
    """A program sums one tile's gradient over its share of the groups."""
    share, head, queries = _task(HEADS, LENGTH, BLOCK)
    keys, factor = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), tl.load(scale)
    shares = tl.num_programs(0) // (HEADS * tl.cdiv(LENGTH, BLOCK))
    sums, group = tl.zeros([BLOCK, BLOCK], tl.float32), share
    while group < groups:
        _pixel, own_q, own_upstream, log_sum = _query_side(
            q, upstream, members, places, start, log_sums, group, head, queries, HEADS, SIZE, WIDTH, LENGTH
        )
        mean = tl.load(_statistic(means, group, head, queries, HEADS, LENGTH), queries < LENGTH, 0.0)
        own_k, own_v = _key_side(k, v, members, group, head, keys, HEADS, SIZE, WIDTH, LENGTH)
        scores = _scores(own_q, own_k, factor, bias, head, queries, keys, LENGTH, PRECISION)
        _weights, grads = _weights_and_score_grads(scores, log_sum, mean, own_upstream, own_v, PRECISION)
        sums += grads
        group += shares
    addresses, is_inside = _biases(partial_sums, share * HEADS + head, queries, keys, LENGTH)
    tl.store(addresses, sums, is_inside)
