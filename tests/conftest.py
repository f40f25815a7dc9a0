import os
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest

# The tests run in several processes, and some fork, which hangs once OpenMP has started threads.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = os.environ.get("ATDSR_TEST_THREADS", "1")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `conformance/` and `data/`."""
    folder = os.environ.get("ATDSR_TEST_DATA")
    if not folder:
        pytest.skip("ATDSR_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def half_precision(monkeypatch):
    """Compute in 16 bits when asked to, even on a CPU that is slow at it."""
    monkeypatch.setattr("atdsr.inference.devices.computes_in", lambda device, dtype: True)


@pytest.fixture
def no_half_precision(monkeypatch):
    monkeypatch.setattr("atdsr.inference.devices.computes_in", lambda device, dtype: False)


@pytest.fixture(scope="session", autouse=True)
def forkable_autograd():
    """The first backward pass starts a thread for each device, and with any, forks cannot train.

    Exporting registers a pretend CUDA device, so that pass has to come before it.
    """
    import torch

    torch.ones(1, requires_grad=True).sum().backward()


@pytest.fixture
def no_inodes(monkeypatch):
    """As on some network and FUSE file systems."""
    real = Path.stat

    def stat(path, **keywords):
        status = real(path, **keywords)
        return os.stat_result((status[0], 0, *status[2:]))

    monkeypatch.setattr(Path, "stat", stat)


@pytest.fixture
def own_registries(monkeypatch):
    """What `--import` adds is gone after the test."""
    from atdsr.imaging.degradations import STEPS
    from atdsr.plugin.registries import REGISTRIES

    monkeypatch.setattr(sys, "path", list(sys.path))
    with ExitStack() as stack:
        for table in (STEPS, *(registry._obj_map for registry in REGISTRIES.values())):
            stack.enter_context(mock.patch.dict(table))
        yield
    sys.modules.pop("mine", None)


@pytest.fixture(scope="session")
def vgg_folder(tmp_path_factory):
    import torch
    from safetensors.torch import save_file
    from torchvision.models import vgg

    folder = tmp_path_factory.mktemp("weights")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        features = vgg.make_layers(vgg.cfgs["D"])
        for weight in features.parameters():
            if weight.ndim == 4:
                torch.nn.init.kaiming_normal_(weight)
    save_file(features.state_dict(prefix="features."), folder / "vgg16.safetensors")
    return folder


@pytest.fixture
def random_vgg(vgg_folder, monkeypatch):
    """Stands in for the pretrained weights, so that no test downloads them."""
    monkeypatch.setenv("ATDSR_WEIGHTS", str(vgg_folder))
    return vgg_folder / "vgg16.safetensors"
