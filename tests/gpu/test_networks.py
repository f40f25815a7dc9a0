import copy

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import atdsr
from atdsr import archs, networks
from atdsr.fast.tensors import tf32
from atdsr.imaging.color import to_float
from tests.archs.networks import MAIN, gradients, picture, psnr, scrambled
from tests.gpu import DEVICE, HAS_GPU, cases
from tests.imaging.samples import noise

FUSED = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]


@pytest.mark.parametrize("size", cases((13, 18), (3, 4)))
@pytest.mark.parametrize("name", cases(*MAIN))
def test_outputs_and_gradients_equal_the_cpus(name, size):
    net = scrambled(name).double()
    twin, image = copy.deepcopy(net).to(DEVICE), picture(net, 2, *size)
    expected, output = net(image), twin(image.to(DEVICE))
    torch.testing.assert_close(output.cpu(), expected)
    torch.testing.assert_close(gradients(twin, output), gradients(net, expected), check_device=False)


@pytest.mark.parametrize("size", cases(16, 64))
@pytest.mark.parametrize("dtype", cases(torch.bfloat16, torch.float16))
@pytest.mark.parametrize("preset", archs.PRESETS if HAS_GPU else ["atd_tiny"])
def test_every_preset_trains_on_a_fused_attention_kernel(preset, dtype, size):
    torch.manual_seed(0)
    net = networks.build(preset).to(DEVICE)
    image = picture(net, 2, size, size)
    with sdpa_kernel(FUSED), torch.autocast(DEVICE, dtype):
        output = net(image)
    assert all(gradient.isfinite().all() for gradient in gradients(net, output / output.numel()))
    with torch.no_grad():
        assert psnr(output, net(image)) > 35


def test_more_windows_than_one_launch_takes():
    net = networks.build("atd_tiny", window_size=4, depths=[2], num_heads=[2])
    image = picture(net, 1, *[1040 if HAS_GPU else 16] * 2)
    with torch.no_grad():
        assert psnr(net(image), net.to(DEVICE)(image.to(DEVICE)).cpu()) > 55


@pytest.mark.skipif(not HAS_GPU, reason="a CPU has no graphs")
@pytest.mark.parametrize("name", MAIN)
def test_a_cuda_graph_captures_a_forward_and_backward_pass(name):
    net = scrambled(name).cuda()
    image = picture(net, 2, 16, 16)
    with tf32(allowed=False):
        expected = net(image).detach()
        output = torch.cuda.make_graphed_callables(net, (image.clone(),))(image)
    output.sum().backward()
    assert psnr(output, expected) > 80


@pytest.mark.parametrize("precision", cases("tf32", "fp32", "bf16", "fp16"))
def test_restoring_agrees_with_the_cpu(precision):
    image = noise(100, 70, 3)
    on_gpu = atdsr.restore("sr-x2", image, tile=64, precision=precision, device=DEVICE)
    on_cpu = atdsr.restore("sr-x2", image, tile=64, device="cpu")
    assert abs(to_float(on_gpu) - to_float(on_cpu)).mean() < 0.01
