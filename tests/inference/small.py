"""The smallest network of every kind, with weights large enough for each of them to matter."""

import torch

import atdsr
from atdsr.checkpoints import save_checkpoint

_ATD = {
    "type": "ATD",
    "embed_dim": 8,
    "depths": [2],
    "num_heads": [2],
    "window_size": 4,
    "num_tokens": 6,
    "reducted_dim": 4,
    "upsampler": "pixelshuffledirect",
}
_ATD_U = {
    "type": "ATDUNet",
    "embed_dim": 4,
    "depths": [2, 1, 1, 1],
    "num_heads": [1, 1, 2, 2],
    "window_size": [4, 2, 2, 2],
    "num_tokens": [6] * 4,
    "reducted_dim": [4] * 4,
}
SMALL = {
    "original": _ATD,
    "cvpr": _ATD | {"category_size": 256},
    "tpami": _ATD | {"category_size": 256, "dim_ffn_td": 2},
    "u_original": _ATD_U,
    "u_tpami": _ATD_U | {"category_size": [128] * 4, "dim_ffn_td": [2] * 4},
    "akdt": {"type": "AKDT", "dim": 4, "num_blocks": [1] * 4, "num_refinement_blocks": 0, "heads": [1] * 4},
}


def small(kind="original", *, seed=0, disturbance=0.05, **overrides):
    torch.manual_seed(seed)
    net = atdsr.build(SMALL[kind], **overrides)
    with torch.no_grad():
        for parameter in net.parameters():
            parameter += disturbance * torch.randn_like(parameter)
    return net.eval()


def saved(net, path):
    save_checkpoint(path, {"params": net.state_dict()}, net.config.network_g())
    return path


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))
