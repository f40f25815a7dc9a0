from functools import partial

import pytest
import spandrel
import torch

from atdsr import networks


@pytest.mark.parametrize("preset", ["atd_light_cvpr", "atd_cvpr"])
def test_full_size_cvpr_equals_spandrels(monkeypatch, preset):
    torch.manual_seed(0)
    net = networks.build(preset, upscale=4).eval()
    theirs = spandrel.ModelLoader().load_from_state_dict(net.state_dict()).model
    stable_sort = partial(torch.sort, stable=True)
    monkeypatch.setattr(torch, "sort", lambda tensor, dim, stable: stable_sort(tensor, dim=dim))
    image = torch.rand(1, 3, 16, 27, dtype=torch.float64)
    with torch.no_grad():
        # Spandrel keeps the channel means in float32.
        torch.testing.assert_close(net.double()(image), theirs.double()(image), atol=1e-6, rtol=0)
