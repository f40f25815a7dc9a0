"""Each kernel against its PyTorch body in float64, at sizes on both sides of every tile, panel and block."""

import random

import numpy as np
import pytest
import torch

from atdsr.fast import ops
from atdsr.fast.cpu import launch
from atdsr.fast.cpu.attention import GroupAttention
from atdsr.fast.cpu.dense import convolve_dense
from atdsr.fast.cpu.depthwise import add_depthwise
from atdsr.fast.cpu.dilated import convolve_dilated
from atdsr.fast.cpu.gated import add_gated
from atdsr.fast.cpu.linear import Projection
from atdsr.fast.cpu.normalised import NormalisedProjection
from atdsr.fast.cpu.tokens import pool_similar, pool_weighted, read_tokens
from atdsr.fast.groups import by_category, by_window

SIZES = [1, 2, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 35, 67]
FENCE = 4096


@pytest.fixture(params=range(25))
def pick(request, monkeypatch):
    """Draws sizes. Kernels check no index, so meanwhile every array lies between two fences of NaN."""
    call = launch.Kernel.__call__

    def fenced_call(kernel, *arguments):
        compiled = kernel.compiled
        with monkeypatch.context() as patch:
            patch.setattr(kernel, "compiled", lambda _, *values: fenced(compiled, 0, *values))
            scratch = call(kernel, *arguments)
        assert scratch._base[:, scratch.shape[1] :].isnan().all()
        return scratch

    monkeypatch.setattr(launch.Kernel, "__call__", fenced_call)
    monkeypatch.setattr(launch, "OPENMP", 1)  # never called: one thread takes all the shares
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1 + request.param % 3)
    torch.manual_seed(request.param)
    generator = random.Random(request.param)
    torch.use_deterministic_algorithms(True)  # which fills new memory with NaN
    yield lambda choices=SIZES: generator.choice(choices)
    torch.use_deterministic_algorithms(False)


def fenced(compiled, *values):
    floats = [value for value in values if isinstance(value, np.ndarray) and value.dtype == np.float32]
    # By address, so that an output that is also an input stays so.
    yards = {
        (array.ctypes.data, array.size): np.pad(array.ravel(), FENCE, constant_values=np.nan)
        for array in floats
    }
    inside = {
        id(array): yards[array.ctypes.data, array.size][FENCE:-FENCE].reshape(array.shape) for array in floats
    }
    for yard in yards.values():
        yard[:FENCE].view(np.uint32)[:] = yard[-FENCE:].view(np.uint32)[:] = (
            0x7F800001  # arithmetic changes it
        )
    compiled(*(inside.get(id(value), value) for value in values))
    for yard in yards.values():
        assert (np.r_[yard[:FENCE], yard[-FENCE:]].view(np.uint32) == 0x7F800001).all()
    for array in floats:
        array[...] = inside[id(array)]


def assert_close(got, wanted):
    assert got.shape == wanted.shape
    assert (got - wanted).abs().max() <= 2e-5 * max(1, wanted.abs().max())


def assert_same_with_gradients(ours, plain, *inputs):
    results = []
    for function, dtype in ((ours, torch.float32), (plain, torch.float64)):
        own = [tensor.to(dtype, copy=True).requires_grad_() for tensor in inputs]
        output = function(*own)
        upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(dtype)
        results.append([output, *torch.autograd.grad(output, own, upstream, materialize_grads=True)])
    for got, wanted in zip(*results, strict=True):
        assert_close(got, wanted)


def doubled(*values):
    return [value.double() if isinstance(value, torch.Tensor) else value for value in values]


def random_matrix(rows, columns):
    return torch.randn(rows, columns + 1) / columns**0.5


@pytest.mark.parametrize("kind", ["windows", "categories"])
def test_attention(pick, kind):
    batch, heads, size, window = pick([1, 2]), pick([1, 3]), pick(), pick([2, 4, 6, 8])
    x = torch.randn(batch, window * pick([1, 2]), window * pick([1, 3]), 3 * heads * size)
    if kind == "windows":
        tables, places = by_window(x, window, shifted=pick([False, True]))
        biases = [torch.randn(heads, table.shape[1], table.shape[1]) for table in tables]
    else:
        (tables, places), biases = by_category(torch.randint(4, x.shape[:3]), pick()), []

    def plain(qkv, sharpness, *biases):
        return ops.attend(qkv, tables, places, sharpness, biases)

    def ours(qkv, *rest):
        return GroupAttention.apply(qkv, tables, places, *rest)

    assert_same_with_gradients(ours, plain, x.view(-1, 3, heads, size), torch.tensor(size**-0.5), *biases)


def test_reading_tokens(pick):
    batch, size, tokens = pick([1, 3]), pick(), pick()
    queries, dictionaries = torch.randn(batch, pick(), pick(), size), pick([1, batch])
    keys, values = (
        torch.randn(dictionaries, tokens, size) / size**0.5,
        torch.randn(dictionaries, tokens, pick()),
    )
    keys[:, -1] = keys[:, 0]  # the first of equals must win
    wanted, _, wanted_weights = ops.read_tokens(queries.double(), keys.double(), values.double(), False, True)
    for keep in (False, True):
        output, best, weights = read_tokens(queries, keys, values, keep)
        assert_close(output, wanted)
        assert torch.equal(best, wanted_weights[..., : max(1, tokens - 1)].argmax(dim=-1))
    assert_close(weights, wanted_weights)


def test_pooling_similar_pixels(pick):
    batch, tokens, size = pick([1, 3]), pick(), pick()
    x = torch.randn(batch, pick(), pick(), pick())
    keys = torch.randn(pick([1, batch]), tokens, size) / size**0.5
    arguments = torch.randn(*x.shape[:3], size), keys, torch.rand(1) * 4, pick([0.0, 0.5, 2.0]), x
    (means, is_reached), wanted = pool_similar(*arguments), ops.pool_similar(*doubled(*arguments))
    assert torch.equal(is_reached, wanted[1])
    assert_close(means * is_reached, wanted[0] * is_reached)


def test_pooling_weighted_pixels(pick):
    x, tokens = torch.randn(pick([1, 3]), 1 + pick(), pick(), pick()), pick()
    arguments = torch.rand(*x.shape[:3], tokens), torch.randn(tokens), torch.randn(tokens), 1e-2, x
    assert_close(pool_weighted(*arguments), ops.pool_weighted(*doubled(*arguments)))


def test_projecting(pick):
    x = torch.randn(batch := pick([1, 3]), pick(), pick(), inputs := pick())
    weights = torch.randn(pick([1, batch]), pick(), inputs) / inputs**0.5
    assert_same_with_gradients(Projection.apply, ops.project, x, weights, torch.randn(weights.shape[:2]))


def test_depthwise(pick):
    x, size = (
        torch.randn(pick([1, 2]), pick(), pick([*SIZES, 66, 133]), channels := pick()),
        pick([1, 3, 5, 7, 11]),
    )
    weight, bias = torch.randn(channels, 1, size, size) / size, pick([None, torch.randn(channels)])
    activated = pick([channels, channels // 2])

    def plain(x, weight, bias=None):
        return ops.add_depthwise(x[..., :activated], x[..., activated:], weight, bias)

    def ours(x, weight, bias=None):
        return add_depthwise(x, activated, weight, bias)

    assert_same_with_gradients(ours, plain, x, weight, *([] if bias is None else [bias]))
    with torch.no_grad():
        assert_close(ours(x, weight, bias), plain(*doubled(x, weight, bias)))


def test_dense(pick):
    x = torch.randn(pick([1, 2]), pick(), pick(), inputs := pick())
    weight = torch.randn(pick(), inputs, 3, 3) / inputs**0.5
    if pick([False, True]):
        assert_same_with_gradients(convolve_dense, ops.convolve_3x3, x, weight, torch.randn(len(weight)))
    else:
        assert_same_with_gradients(
            lambda *own: convolve_dense(*own, None), lambda *own: ops.convolve_3x3(*own, None), x, weight
        )


def test_dilated(pick):
    dilations, inner = pick([[(1,)], [(2, 2)], [(1, 2, 3), (5, 7, 9)], [(20,), (1, 4)]]), pick(SIZES[:10])
    x = torch.randn(pick([1, 2]), pick(), pick(), inner * len(dilations))

    def plain(x, *kernels):
        return ops.convolve_dilated(x, kernels, dilations)

    kernels = [torch.randn(len(rates), inner, inner, 3, 3) / inner for rates in dilations]
    assert_same_with_gradients(lambda x, *own: convolve_dilated(x, own, dilations), plain, x, *kernels)


def test_convolutions_ignore_autocast():
    x, kernels = torch.randn(1, 9, 9, 4, requires_grad=True), torch.randn(1, 4, 4, 3, 3, requires_grad=True)

    def results():
        output = convolve_dilated(x, [kernels], [(2,)]) + convolve_dense(x, kernels[0], None)
        return output, *torch.autograd.grad(output.sum(), (x, kernels))

    wanted = results()
    with torch.autocast("cpu"):
        assert all(map(torch.equal, results(), wanted))


def test_gated(pick):
    size, hidden = (pick([1, 2]), pick(), pick()), pick()
    x, source = torch.randn(*size, pick()), torch.randn(*size, pick())
    inputs = x, source, random_matrix(2 * hidden, source.shape[3]), random_matrix(x.shape[3], hidden)

    assert_same_with_gradients(add_gated, ops.add_gated, *inputs)
    wanted = ops.add_gated(*doubled(*inputs))
    with torch.no_grad():
        assert_close(add_gated(*inputs), wanted)


def test_normalised(pick):
    x = torch.randn(pick([1, 2]), pick(), pick(), pick()) + pick([0, 3])

    def plain(x, matrix):
        return ops.project_normalised(x, matrix, 0.01)

    matrix = random_matrix(pick(), x.shape[3])
    assert_same_with_gradients(lambda *own: NormalisedProjection.apply(*own, 0.01), plain, x, matrix)
