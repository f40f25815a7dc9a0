"""Other people's networks, and subclasses of our model."""

import os
import signal

import numpy as np
import pytest
import torch
from basicsr.archs import build_network
from torch import nn

import atdsr
from atdsr.errors import AtdsrError
from atdsr.imaging.files import write_image
from atdsr.inference.export import export
from atdsr.options.facts import facts_of
from atdsr.training.model import RestorationModel
from tests.training.custom import DrawnDataset
from tests.training.runs import ATD, Run, assert_same

SWINIR = {"type": "SwinIR", "upscale": 2, "img_size": 4, "window_size": 4, "embed_dim": 4, "depths": [2]}
SWINIR |= {"num_heads": [1], "upsampler": "pixelshuffledirect"}
EDSR = {"type": "EDSR", "num_in_ch": 3, "num_out_ch": 3, "num_feat": 4, "num_block": 1, "upscale": 2}


class Darker(atdsr.ATD):
    def forward(self, image):
        return super().forward(image) / 2


class OwnStep(RestorationModel):
    """Written as BasicSR's models are, with a second optimiser."""

    def init_training_settings(self):
        super().init_training_settings()
        self.tone = nn.Conv2d(3, 3, 1)
        self.optimizers.append(torch.optim.Adam(self.tone.parameters(), 0.01))

    def optimize_parameters(self, current_iter):
        if current_iter == (self.opt.get("custom") or {}).get("stop_at"):
            os.kill(os.getpid(), signal.SIGTERM)
        loss = (self.tone(self.net_g(self.lq)) - self.gt).abs().mean()
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        self.log_dict = self.reduce_loss_dict({"l_own": loss})


@pytest.mark.parametrize("network", [SWINIR, EDSR, ATD | {"type": "Darker"}], ids=lambda keys: keys["type"])
def test_any_saved_network_restores_is_described_tested_and_exported(network, register, tmp_path):
    register("ARCH", Darker)
    run = Run("run", {"network_g": network, "train.total_iter": 2, "datasets.val": None, "val": None}).train()
    path, original = str(run.root / "models" / "net_g_latest.pth"), build_network(network).eval()
    original.load_state_dict(run.weights()["params_ema"])
    export(atdsr.load(path), tmp_path / "net.safetensors")
    net, image = atdsr.load("net.safetensors"), torch.rand(1, 3, 8, 12)
    torch.testing.assert_close(net(image), original(image))
    assert atdsr.restore(net, np.zeros((5, 7), np.uint8)).shape == (10, 14)
    facts = facts_of(path, None, {})
    assert facts["type"] == network["type"] and facts["macs"] > 0
    write_image("val/odd.png", np.zeros((18, 22, 3), np.uint8))
    Run("test", {"network_g": network, "path.pretrain_network_g": path}).test()


def test_a_subclass_without_its_code_is_refused_by_name(register, monkeypatch):
    run = Run("run", {"network_g.type": register("ARCH", Darker), "train.total_iter": 1}).train()
    path = run.root.resolve() / "models" / "net_g_latest.pth"
    monkeypatch.undo()
    with pytest.raises(AtdsrError, match=r"Darker, which is not registered.*--import"):
        atdsr.load(path)


def test_a_step_of_ones_own_stops_on_a_signal_and_resumes_exactly(register):
    model = {"model_type": register("MODEL", OwnStep)}
    whole = Run("whole", model).train()
    assert Run("run", model | {"custom": {"stop_at": 3}}).start().wait() == [143]
    run = Run("run", model).train("--auto_resume")
    assert (run.steps(), run.state(3)["samples"]) == ([3, 4, 8], 12)
    assert_same([run.weights(), run.state(8)["modules"]], [whole.weights(), whole.state(8)["modules"]])


def test_a_step_of_ones_own_averages_over_ranks(register):
    model = {"model_type": register("MODEL", OwnStep), "train.total_iter": 2}
    whole, run = Run("whole", model).train(), Run("run", model | {"datasets.train.batch_size_per_gpu": 2})
    run.start(ranks=2).succeed()
    assert_same(run.state(2)["modules"], whole.state(2)["modules"], 1e-5)


def test_a_datasets_extra_keys_reach_the_losses(register):
    seen = []

    class Masked(DrawnDataset):
        def __getitem__(self, index):
            return super().__getitem__(index) | {"mask": torch.ones(1, 16, 16)}

    class Masking(RestorationModel):
        def losses(self, output, batch):
            seen.append(batch["mask"].shape)
            return super().losses(output * batch["mask"], batch)

    dataset = {"type": register("DATASET", Masked), "batch_size_per_gpu": 2}
    Run(
        "run", {"model_type": register("MODEL", Masking), "datasets.train": dataset, "train.total_iter": 1}
    ).train()
    assert seen == [(2, 1, 16, 16)]
