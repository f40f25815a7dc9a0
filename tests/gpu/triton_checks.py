"""Run by test_triton.py in a process of its own, since Triton reads `TRITON_INTERPRET` as it is imported."""

import random

import pytest
import torch

from atdsr.fast import backends, ops
from atdsr.fast.groups import by_category, by_window
from atdsr.fast.triton import attention
from atdsr.fast.triton.operations import KERNELS
from tests.archs.networks import gradients, picture, plain_twin, psnr, scrambled
from tests.gpu import DEVICE, HAS_GPU

FENCE = 4096


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """Kernels check no address, so each works on copies that have NaN before and after them."""
    launch, names = attention.launch, []

    def fenced(kernel, grid, *arguments, **settings):
        floats = [own for own in arguments if isinstance(own, torch.Tensor) and own.is_floating_point()]
        wholes = {
            own.untyped_storage().data_ptr(): own.new_empty(0).set_(own.untyped_storage()) for own in floats
        }
        yards = {
            key: torch.nn.functional.pad(own, (FENCE, FENCE), value=torch.nan) for key, own in wholes.items()
        }
        inside = {
            id(own): yards[own.untyped_storage().data_ptr()].as_strided(
                own.shape, own.stride(), FENCE + own.storage_offset()
            )
            for own in floats
        }
        launch(kernel, grid, *(inside.get(id(own), own) for own in arguments), **settings)
        for key, yard in yards.items():
            assert yard[:FENCE].isnan().all() and yard[-FENCE:].isnan().all()
            wholes[key].copy_(yard[FENCE:-FENCE])
        names.append(kernel.__name__)

    monkeypatch.setattr(attention, "launch", fenced)
    monkeypatch.setattr(attention, "_BIAS_PROGRAMS", 4)
    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new memory with NaN
    yield names
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("seed", range(6) if HAS_GPU else [1, 2, 3])
@pytest.mark.parametrize("kind", ["windows", "categories"])
def test_against_the_body(kind, seed):
    torch.manual_seed(seed)
    pick, size = random.Random(seed).choice, [1, 12, 16, 35, 54, 7][seed]
    dtype, tolerance = (torch.float16, 4e-3) if seed == 2 else (torch.float32, 2e-5)
    batch, heads, window = pick([1, 2]), pick([1, 3]), [2, 6, 10][seed % 3]
    x = torch.randn(batch, window * pick([1, 2]), window, 3 * heads * size, device=DEVICE).to(dtype)
    if kind == "windows":
        tables, places = by_window(x, window, shifted=seed % 2 == 1)
        biases = [torch.randn(heads, table.shape[1], table.shape[1], device=DEVICE) for table in tables]
    else:
        (tables, places), biases = (
            by_category(torch.randint(4, x.shape[:3], device=DEVICE), [3, 33, 70][seed % 3]),
            [],
        )
    inputs, results = [x.view(-1, 3, heads, size), torch.tensor(size**-0.5, device=DEVICE), *biases], []
    upstream = torch.randn(len(places), heads, size, device=DEVICE).to(dtype)
    for attend, own in ((KERNELS["attend"], inputs), (ops.attend, [tensor.double() for tensor in inputs])):
        qkv, scale, *rest = own = [tensor.detach().requires_grad_() for tensor in own]
        output = attend(qkv, tables, places, scale, rest)
        results.append(
            [output, *torch.autograd.grad(output, own, upstream.to(output), materialize_grads=True)]
        )
    for got, wanted in zip(*results, strict=True):
        assert (got - wanted).abs().max() <= tolerance * max(1, wanted.abs().max())


@pytest.mark.parametrize(("name", "compiled"), [("cvpr", True), ("original", False)])
def test_against_the_plain_network(monkeypatch, launches, name, compiled):
    monkeypatch.setattr(backends, "name_for", lambda device: "triton")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    net = scrambled(name, depths=[2], num_heads=[2]).to(DEVICE)
    if compiled:
        net.compile_blocks(fullgraph=True, backend="inductor" if DEVICE == "cuda" else "aot_eager")
    image = picture(net, 1, 8, 8).to(DEVICE)
    output = net(image)
    ours = torch.cat([gradient.flatten() for gradient in gradients(net, output)])
    assert set(launches) == {"attend", "query_grads", "key_grads", "bias_grads"}
    expected = plain_twin(net.double())(image.double())
    literal = torch.cat([gradient.flatten() for gradient in gradients(net, expected)])
    assert psnr(output, expected) > 100
    assert (ours - literal).norm() < 1e-4 * literal.norm()
