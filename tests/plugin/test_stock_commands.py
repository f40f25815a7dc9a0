"""BasicSR's own commands, models and networks, beside ours."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.options.runs import (
    TINY_ATD,
    latest,
    log_text,
    run,
    same_weights,
    small_options,
    stock_options,
    weights,
    write,
)

basicsr = pytest.importorskip("basicsr")
pytestmark = pytest.mark.usefixtures("workdir")

from basicsr.utils import registry  # noqa: E402

SITE_PACKAGES = Path(basicsr.__file__).parents[1]


def command(module, *arguments):
    return subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True)


@pytest.fixture
def launcher(monkeypatch):
    """Calls a pipeline as a project's own train.py does."""
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def launch(path, root=SITE_PACKAGES, flags=()):
        monkeypatch.setattr(sys, "argv", ["train.py", "-opt", path, *flags])
        sys.modules["basicsr.train"].train_pipeline(str(root))

    return launch


@pytest.fixture
def register(monkeypatch):
    """Registers as a user does, for one test."""

    def add(target, entry):
        monkeypatch.setattr(target, "_obj_map", dict(target._obj_map))
        target.register(entry)

    return add


def test_the_stock_commands_do_what_ours_do():
    write(small_options(logger={"use_tb_logger": True}), "options/base.yml")
    path = write({"base": "base.yml", "name": "stock"}, "options/run.yml")
    trained = command("basicsr.train", "-opt", path)
    assert trained.returncode == 0, trained.stderr
    run("train", path, "name=ours")
    assert same_weights(weights("stock"), weights("ours"))
    assert list(Path("tb_logger/stock").glob("events.*"))

    tested = command(
        "basicsr.test", "-opt", path, "--force_yml", f"path:pretrain_network_g={latest('stock')}"
    )
    assert tested.returncode == 0, tested.stderr
    assert "psnr" in log_text("results/stock").partition("Testing")[2]
    assert not any((SITE_PACKAGES / folder).exists() for folder in ("experiments", "results", "tb_logger"))


def test_a_failure_is_one_message():
    result = command(
        "basicsr.train", "-opt", write(small_options()), "--local-rank=0", "--force_yml", "scal=2"
    )
    assert result.returncode == 1
    assert result.stderr.endswith("error: run.yml: scal: unknown key; did you mean 'scale'?\n")
    assert "Traceback" not in result.stderr


def test_a_run_without_our_types_is_basicsrs_own_even_after_one_of_ours(launcher, workdir):
    launcher(write(small_options()))
    # Everything here would be refused, or read differently, in a file of ours.
    text = Path(write(stock_options(name="theirs", base="of their own"))).read_text()
    text += "note: 1\nnote: !!python/tuple [2e-4]\n"
    launcher(write(text), root=workdir / "root")
    assert Path("root/experiments/theirs/run.yml").read_text().endswith(text)
    assert not Path("experiments/theirs").exists()


def test_a_projects_launcher_keeps_its_root_and_resumes_there(launcher, workdir):
    for options in (small_options(name="ours"), stock_options(name="stock", network_g=TINY_ATD)):
        launcher(write(options), root=workdir / "root")
        launcher("run.yml", workdir / "root", ["--auto_resume", "--force_yml", "train:total_iter=3"])
        assert "Resuming training from epoch: 0, iter: 2" in log_text(f"root/experiments/{options['name']}")
    assert not Path("experiments").exists()


@pytest.mark.parametrize("model", ["SRModel", "SRGANModel"])
def test_our_network_and_dataset_train_under_stock_models(launcher, model):
    options = stock_options(model_type=model, network_g=TINY_ATD)
    options["datasets"]["train"] = small_options()["datasets"]["train"]
    options["val"]["metrics"]["ssim"] = {"type": "ssim", "crop_border": 2}
    options["network_d"] = {"type": "UNetDiscriminatorSN", "num_in_ch": 3, "num_feat": 4}
    options["train"] |= {
        "ema_decay": 0.9,
        "optim_d": {"type": "Adam", "lr": 1e-3},
        "gan_opt": {"type": "GANLoss", "gan_type": "vanilla", "loss_weight": 0.1},
    }
    launcher(write(options))
    assert not same_weights(weights(), weights(key="params_ema"))
    assert "# ssim: " in log_text()
    assert ("l_g_gan" in log_text()) == (model == "SRGANModel")


def test_build_network_takes_a_preset():
    net = basicsr.archs.build_network({"type": "ATD", "preset": "atd_tiny", "upscale": 3})
    assert net(torch.rand(1, 3, 5, 7)).shape == (1, 3, 15, 21)


def test_a_stock_network_trains_under_our_model():
    run("train", write(stock_options(model_type="RestorationModel")))
    assert "upconv1.weight" in weights()


def test_a_users_own_types_train_under_our_model(register):
    from atdsr.training.model import RestorationModel

    used = set()

    class ATD(torch.nn.Conv2d):  # Their own network of our name, registered after ours.
        def __init__(self, kernel):
            super().__init__(3, 3, kernel, padding="same")

    class OwnLoss(torch.nn.MSELoss):
        def __init__(self, label):
            super().__init__()
            used.add(label)

    class OwnDataset(torch.utils.data.Dataset):
        def __init__(self, opt):
            self.opt = opt
            used.add(opt["label"])

        def __len__(self):
            return 3

        def __getitem__(self, index):
            return {"lq": torch.rand(3, 8, 8), "gt": torch.rand(3, 8, 8)}

    class OwnModel(RestorationModel):
        def optimize_parameters(self, step):
            used.add(self.opt["custom"]["label"])
            super().optimize_parameters(step)

    register(registry.ARCH_REGISTRY, ATD)
    register(registry.LOSS_REGISTRY, OwnLoss)
    register(registry.DATASET_REGISTRY, OwnDataset)
    register(registry.MODEL_REGISTRY, OwnModel)
    options = small_options(
        model_type="OwnModel", scale=1, network_g={"type": "ATD", "kernel": 5}, custom={"label": "model"}
    )
    options["datasets"]["train"] = {"type": "OwnDataset", "label": "data", "batch_size_per_gpu": 2}
    options["train"]["pixel_opt"] = {"type": "OwnLoss", "label": "loss"}
    run("train", write(options))
    assert weights()["weight"].shape == (3, 3, 5, 5)
    assert used == {"data", "loss", "model"}
    with pytest.raises(AssertionError, match="already registered"):
        registry.ARCH_REGISTRY.register(ATD)


def test_spawned_workers_see_the_plugin():
    script = """
import torch.multiprocessing, basicsr.train

if __name__ == "__main__":
    torch.multiprocessing.set_start_method("spawn")
    basicsr.train_pipeline(".")
"""
    Path("launcher.py").write_text(script)
    options = stock_options(network_g=TINY_ATD)
    options["datasets"]["train"] |= {"type": "PairedDataset", "num_worker_per_gpu": 1}
    result = command("launcher", "-opt", write(options))
    assert result.returncode == 0, result.stderr
    assert "could not register" not in result.stderr
    assert Path(latest()).exists()
