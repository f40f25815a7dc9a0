"""Our files in the programs that people already use."""

import functools

import pytest
import torch

import atdsr
from atdsr.checkpoints import save_checkpoint
from tests.inference.small import same_weights, saved, small


@pytest.mark.parametrize("param_key", ["params", "params_ema"])
def test_stock_basicsr_loads_our_checkpoints(tmp_path, param_key):
    base_model = pytest.importorskip("basicsr.models.base_model")
    nets = {"params": small(seed=1), "params_ema": small(seed=2)}
    path, target = tmp_path / "net.pth", small()
    save_checkpoint(path, {key: net.state_dict() for key, net in nets.items()}, target.config.network_g())
    base_model.BaseModel({"num_gpu": 0, "is_train": False}).load_network(target, path, param_key=param_key)
    assert same_weights(target, nets[param_key])


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("classical.pth", {"upsampler": "pixelshuffle"}),
        ("light.safetensors", {"embed_dim": 48, "category_size": 128, "upscale": 4}),
        ("no_norm.pth", {"norm": False, "upsampler": "", "upscale": 1}),
    ],
)
def test_spandrel_loads_cvpr_checkpoints_and_agrees(tmp_path, monkeypatch, name, overrides):
    spandrel = pytest.importorskip("spandrel")
    path = saved(small("cvpr", **overrides), tmp_path / name)
    theirs = spandrel.ModelLoader().load_from_file(path).model.eval().double()
    sort = functools.partial(torch.sort, stable=True)
    monkeypatch.setattr(torch, "sort", lambda values, dim, **_: sort(values, dim=dim))
    image = torch.rand(1, 3, 21, 26, dtype=torch.float64)
    with torch.no_grad():
        torch.testing.assert_close(atdsr.load(path).double()(image), theirs(image), atol=1e-5, rtol=0)
