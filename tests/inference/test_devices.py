import warnings

import pytest
import torch

from atdsr.inference import devices


@pytest.mark.parametrize(
    ("build", "available", "cause"),
    [
        (None, False, "built for CPUs only"),
        ("13.0", False, "driver is too old"),
        ("13.0", True, "GTX is too old"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_said_with_its_cause(
    tmp_path, monkeypatch, caplog, build, available, cause
):
    def is_available():
        warnings.warn("The driver is too old. Visit a page.", stacklevel=1)
        return available

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_NVIDIA_DEVICE", tmp_path)
    monkeypatch.setattr(devices, "gpu_trouble", devices.gpu_trouble.__wrapped__)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    for name, value in {
        "device_capability": (6, 1),
        "arch_list": ["sm_75", "sm_90a"],
        "device_name": "GTX",
    }.items():
        monkeypatch.setattr(torch.cuda, f"get_{name}", lambda value=value: value)
    assert devices.choose_device().type == "cpu"
    assert cause in caplog.text and "pytorch.org" in caplog.text
