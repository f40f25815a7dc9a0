"""Small networks of every edition and ablation, with weights far from their initial values."""

import math
import zlib
from pathlib import Path

import torch

from atdsr import networks

OWN_CASES = Path(__file__).with_name("expected_outputs.safetensors")

_ATD = {
    "type": "ATD",
    "embed_dim": 12,
    "depths": [3, 2],
    "num_heads": [2, 3],
    "window_size": 4,
    "num_tokens": 7,
    "reducted_dim": 3,
    "upsampler": "pixelshuffledirect",
}
_U = {
    "type": "ATDUNet",
    "embed_dim": 4,
    "depths": [2, 1, 1, 2],
    "num_heads": [1, 2, 2, 4],
    "window_size": [4, 4, 2, 2],
    "num_tokens": [5, 5, 6, 6],
    "reducted_dim": [3, 3, 4, 4],
}
_AKDT = {"type": "AKDT", "dim": 8, "num_blocks": [1, 1, 1, 1], "num_refinement_blocks": 1}

MAIN = {
    "original": _ATD,
    "cvpr": _ATD | {"category_size": 20, "upscale": 3},
    "tpami": _ATD | {"category_size": 20, "dim_ffn_td": 2, "upscale": 4},
    "u_original": _U | {"in_chans": 1},
    "u_tpami": _U | {"category_size": [24, 8, 8, 8], "dim_ffn_td": [2] * 4, "bias": False},
    "akdt": _AKDT,
}
ALL = MAIN | {
    "no_dictionary": _ATD | {"dictionary": "none", "upsampler": "", "upscale": 1, "norm": False},
    "per_layer": _ATD | {"dictionary": "per_layer", "upsampler": "pixelshuffle", "upscale": 3},
    "two_shuffles": _ATD | {"upsampler": "pixelshuffle", "upscale": 4},
    "high_threshold": _ATD | {"threshold": 0.95, "qkv_bias": False, "patch_norm": False, "mean": 0.5},
    "nearest_3conv": _ATD
    | {"upsampler": "nearest+conv", "upscale": 4, "resi_connection": "3conv", "img_range": 2},
    "akdt_biases": _AKDT | {"bias": True, "LayerNorm_type": "WithBias", "inner_ratio": 0.5},
    "akdt_local": _AKDT | {"global_dilations": [], "local_dilations": [1, 4]},
    "akdt_global": _AKDT | {"local_dilations": [], "inner_ratio": 2},
    "akdt_plain": _AKDT | {"attention": "plain", "ffn": "plain", "LayerNorm_type": "WithBias"},
    "akdt_no_gate": _AKDT | {"gate": False, "inner_ratio": 0.125, "num_refinement_blocks": 0},
}


def scrambled(name, **overrides):
    torch.manual_seed(0)
    net = networks.build(ALL[name], **overrides)
    with torch.no_grad():
        for parameter in net.parameters():
            parameter += torch.randn_like(parameter) * 0.3 / max(1, parameter[0].numel() / 4) ** 0.5
    return net


def picture(net, batch, height, width):
    generator = torch.Generator().manual_seed(1)
    image = torch.rand(batch, net.config.in_channels, height, width, generator=generator)
    return image.to(next(net.parameters()))


def gradients(net, output, *inputs):
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(2)).to(output)
    return torch.autograd.grad((output * weights).sum(), [*inputs, *net.parameters()])


def psnr(first, second):
    return -10 * torch.log10((first.double() - second.double()).square().mean()).item()


def plain_twin(net):
    """The network as `atdsr.archs` has it, on the very same weights."""
    twin = networks.build_plain(net.config.network_g()).to(next(net.parameters())).train(net.training)
    twin.load_state_dict(net.state_dict(keep_vars=True), assign=True)
    return twin


def wave(shape, seed):
    """Numbers from -1 to 1 that look random, and are the same in every release of PyTorch."""
    count = torch.arange(math.prod(shape), dtype=torch.int64) + seed % 9973
    return ((count * count * 7919 + count * 104729) % 10007 / 5003.0 - 1).double().view(shape)


def by_formula(net):
    for name, weight in net.double().named_parameters():
        gain = 1 / weight[0].numel() ** 0.5 if weight.ndim > 1 else 0.3
        is_scale = weight.ndim == 1 and name.endswith("weight")
        weight.data = is_scale + gain * wave(weight.shape, zlib.crc32(name.encode()))
    return net
