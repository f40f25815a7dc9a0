"""The fast networks against the plain ones."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd.function import BackwardCFunction
from torch.utils.flop_counter import FlopCounterMode

from atdsr import networks
from atdsr.archs.parts import Conv3x3
from atdsr.fast import accelerate, plain_layers
from atdsr.fast.keeping import Keeper
from atdsr.networks.counting import count_macs
from tests.archs.networks import ALL, MAIN, gradients, picture, plain_twin, psnr, scrambled


@pytest.mark.parametrize("name", ALL)
def test_outputs_and_gradients(name):
    net = scrambled(name).double()
    assert not plain_layers(net)
    image = picture(net, 2, 13, 18).requires_grad_()
    output, expected = net(image), plain_twin(net)(image)
    torch.testing.assert_close(output, expected, atol=1e-9, rtol=0)
    # This also fails if a parameter is left out of the graph, which would stall distributed training.
    pairs = zip(gradients(net, output, image), gradients(net, expected, image), strict=True)
    for ours, literal in pairs:
        torch.testing.assert_close(ours, literal, atol=1e-7, rtol=1e-7)


@pytest.mark.parametrize("name", [*MAIN, "high_threshold"])
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("kernels", [True, False])
def test_float32_outputs_and_gradients(monkeypatch, name, batch, kernels):
    if not kernels:
        monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    monkeypatch.setattr("atdsr.fast.tensors.CACHE_NUMBERS", 3000)
    net = scrambled(name)
    image = picture(net, batch, 32, 48)
    with torch.no_grad():
        inferred = net(image)
    output = net(image)
    ours = torch.cat([gradient.flatten() for gradient in gradients(net, output)])
    expected = plain_twin(net.double())(image.double())
    literal = torch.cat([gradient.flatten() for gradient in gradients(net, expected)])
    assert psnr(output, expected) > 100
    assert psnr(inferred, expected) > 100
    assert (ours - literal).norm() < 1e-4 * literal.norm()


@pytest.mark.parametrize("autocast", [False, True])
def test_a_wide_convolution_takes_the_kernel_except_under_autocast(autocast):
    torch.manual_seed(0)
    conv, x = Conv3x3(40, 33), torch.randn(2, 40, 30, 61)
    accelerate(conv)
    expected = F.conv2d(x.double(), conv.weight.double(), conv.bias.double(), padding=1)
    with torch.autocast("cpu", enabled=autocast):
        output = conv(x)
    assert isinstance(output.grad_fn.next_functions[0][0], BackwardCFunction) != autocast
    assert output.dtype == (torch.bfloat16 if autocast else torch.float32)
    assert (output - expected).abs().max() < (0.05 if autocast else 1e-5)


@pytest.mark.parametrize("size", [(1, 1), (1, 7), (2, 3), (4, 4), (17, 4)])
@pytest.mark.parametrize("name", MAIN)
def test_any_size(name, size):
    net = scrambled(name).double()
    image = picture(net, 1, *size)
    with torch.no_grad():
        output = net(image)
        assert output.shape[2:] == (size[0] * net.config.scale, size[1] * net.config.scale)
        torch.testing.assert_close(output, plain_twin(net)(image), atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", ALL)
def test_macs_are_those_of_the_plain_network(name):
    net = scrambled(name)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        plain_twin(net)(picture(net, 1, 13, 18))
    assert count_macs(net, net.config.in_channels, 13, 18) == counter.get_total_flops() // 2


def test_akdt_has_the_papers_macs():
    assert count_macs(networks.build("akdt"), 3, 256, 256) / 2**30 == pytest.approx(56.15, rel=0.02)


@pytest.mark.parametrize("name", MAIN)
def test_work_on_weights_is_kept_only_within_a_keeper(name):
    net, keeper = scrambled(name).requires_grad_(False), Keeper()
    images = [picture(net, 1, 16, width) for width in (16, 24, 16)]
    with torch.no_grad():
        with keeper.keeping():
            kept = [net(image) for image in images]
        assert all(map(torch.equal, kept, map(net, images)))
        for weight in net.parameters():
            weight.data *= 0.9
        assert psnr(net(images[0]), plain_twin(net)(images[0])) > 100
        with keeper.keeping():
            assert not torch.equal(stale := net(images[0]), kept[0])
        assert not torch.equal(stale, net(images[0]))
