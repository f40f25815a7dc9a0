import copy

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from atdsr import archs, networks
from tests.archs.networks import MAIN, gradients, picture, psnr, scrambled

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
FUSED = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]


@pytest.mark.parametrize("size", [(3, 4), (13, 18)])
@pytest.mark.parametrize("name", MAIN)
def test_outputs_and_gradients_equal_the_cpus(name, size):
    net = scrambled(name).double()
    twin, image = copy.deepcopy(net).cuda(), picture(net, 2, *size)
    expected, output = net(image), twin(image.cuda())
    torch.testing.assert_close(output.cpu(), expected)
    torch.testing.assert_close(gradients(twin, output), gradients(net, expected), check_device=False)


@pytest.mark.parametrize("size", [16, 64])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("preset", archs.PRESETS)
def test_every_preset_trains_on_a_fused_attention_kernel(preset, dtype, size):
    torch.manual_seed(0)
    net = networks.build(preset).cuda()
    image = picture(net, 2, size, size)
    with sdpa_kernel(FUSED), torch.autocast("cuda", dtype):
        output = net(image)
    assert all(gradient.isfinite().all() for gradient in gradients(net, output / output.numel()))
    with torch.no_grad():
        assert psnr(output, net(image)) > 35


def test_more_windows_than_one_launch_takes():
    net = networks.build("atd_tiny", window_size=4, depths=[2], num_heads=[2])
    image = picture(net, 1, 1040, 1040)
    with torch.no_grad():
        assert psnr(net(image), net.cuda()(image.cuda()).cpu()) > 55
