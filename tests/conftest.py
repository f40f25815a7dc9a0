import os
from pathlib import Path

import pytest

# Two test processes share two cores; more threads than cores makes OpenMP crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")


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
    monkeypatch.setattr("atdsr.inference.devices.cpu_computes_in", lambda dtype: True)


@pytest.fixture
def no_half_precision(monkeypatch):
    monkeypatch.setattr("atdsr.inference.devices.cpu_computes_in", lambda dtype: False)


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
