"""Settings that no tensor shows: in other programs' files, and in ours as spandrel reads them."""

from functools import partial

import pytest
import spandrel
import torch

import atdsr
from atdsr.checkpoints import open_model
from atdsr.inference.export import export
from tests.inference.small import saved, small


def foreign(tmp_path, mean):
    """The bundled x2 network, as if it had been trained with that mean and saved by another program."""
    net = atdsr.load("sr-x2")
    shift = torch.tensor(net.config.channel_means) - (net.config.channel_means[0] if mean is None else mean)
    first, last = net.conv_first, net.upsample[0]
    with torch.no_grad():
        first.weight *= 16
        last.weight /= 16
        last.bias /= 16
        if mean is not None:
            first.bias -= first.weight.sum(dim=(2, 3)) @ shift
            last.bias += shift.repeat_interleave(4)
    torch.save({"params": net.state_dict()}, tmp_path / "theirs.pth")
    return tmp_path / "theirs.pth"


def test_a_foreign_files_mean_is_the_published_one_unless_another_clearly_wins(tmp_path, caplog):
    model = open_model(foreign(tmp_path, None))
    assert (model.sources["mean"], model.net.config.img_range) == ("published value", 1)
    assert len(caplog.records) == 1 and "as published" in caplog.text


def test_a_mean_that_restores_clearly_better_is_taken(tmp_path, caplog, monkeypatch):
    # A network whose result suffers by as much as the mean is off zero.
    forward = atdsr.ATD.restore_padded
    monkeypatch.setattr(
        atdsr.ATD, "restore_padded", lambda net, x: forward(net, x) + net.config.channel_means[0] / 5
    )
    model = open_model(foreign(tmp_path, 0.0))
    assert (model.sources["mean"], model.net.config.channel_means) == ("trial", (0, 0, 0))
    assert "dB better" in caplog.text


def test_our_own_file_keeps_every_setting(tmp_path):
    net = small("cvpr", img_range=3, mean=0.2, category_size=9, use_checkpoint=True)
    assert atdsr.load(saved(net, tmp_path / "net.pth")).config == net.config


@pytest.mark.parametrize(
    "keys", [{"img_range": 16}, {"img_range": 16, "mean": 0}, {"img_range": 4, "upsampler": "pixelshuffle"}]
)
def test_an_export_folds_what_spandrel_cannot_be_told(tmp_path, monkeypatch, keys):
    net, image = small("cvpr", **keys).double(), torch.rand(1, 3, 20, 20).double()
    export(net, tmp_path / "net.pth")
    stable_sort = partial(torch.sort, stable=True)
    monkeypatch.setattr(torch, "sort", lambda tensor, dim, stable: stable_sort(tensor, dim=dim))
    for other in (
        spandrel.ModelLoader().load_from_file(tmp_path / "net.pth").model,
        atdsr.load(tmp_path / "net.pth"),
    ):
        torch.testing.assert_close(other.double().eval()(image), net(image), atol=1e-5, rtol=0)


@pytest.mark.parametrize("keys", [{"category_size": 64}, {"mean": 0.5}])
def test_an_export_that_spandrel_would_compute_wrongly_does_not_load_there(tmp_path, keys):
    net, image = small("cvpr", **keys), torch.rand(1, 3, 20, 20)
    export(net, tmp_path / "net.pth")
    with pytest.raises(spandrel.UnsupportedModelError):
        spandrel.ModelLoader().load_from_file(tmp_path / "net.pth")
    assert torch.equal(atdsr.load(tmp_path / "net.pth")(image), net(image))
