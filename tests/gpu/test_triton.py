"""The Triton kernels: interpreted where there is no GPU, and compiled for two generations of GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from atdsr.fast.groups import by_window
from atdsr.fast.tensors import tf32
from tests.gpu import HAS_GPU

triton = pytest.importorskip("triton")

_TYPES = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.int64: "*i64"}
_SHARED_BYTES = 48 << 10  # what every GPU grants


def test_results():
    environment = os.environ | ({} if HAS_GPU else {"TRITON_INTERPRET": "1"})
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("triton_checks.py")]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def compiled(architecture, kernel, arguments, settings):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    options = {name: settings.pop(name) for name in ("num_warps", "num_stages")}
    values = dict(zip(kernel.arg_names, arguments, strict=False)) | settings
    constants = {name: value for name, value in values.items() if value is None or name.isupper()}
    signature = {
        name: "constexpr" if name in constants else _TYPES.get(getattr(values[name], "dtype", None), "i32")
        for name in kernel.arg_names
    }
    return triton.compile(
        ASTSource(kernel, signature, constants), GPUTarget("cuda", architecture, 32), options
    )


def builds(monkeypatch, architecture, size, dtype):
    """Each kernel as a training step on 16x16 windows launches it."""
    from atdsr.fast.triton import attention, operations

    built = []
    monkeypatch.setattr(
        attention,
        "launch",
        lambda kernel, _, *own, **named: built.append(compiled(architecture, kernel, own, named)),
    )
    qkv = torch.zeros(256, 3, 4, size, dtype=dtype, requires_grad=True)
    groups, bias = by_window(torch.zeros(1, 16, 16, 1), 16, False), torch.zeros(4, 256, 256)
    with tf32(allowed=True):
        operations.KERNELS["attend"](qkv, *groups, 1.0, [bias]).sum().backward()
    return built


@pytest.mark.parametrize(
    ("architecture", "size", "dtype"), [(80, 12, torch.float32), (90, 35, torch.bfloat16)]
)
def test_kernels_fit_registers_and_shared_memory(monkeypatch, tmp_path, architecture, size, dtype):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    built = builds(monkeypatch, architecture, size, dtype)
    assert [kernel.name for kernel in built] == ["attend", "query_grads", "key_grads", "bias_grads"]
    for kernel in built:
        (binary := tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary], text=True)
        assert re.search(r"STACK:(\d+)", usage)[1] == "0", f"{kernel.name} spills registers: {usage}"
        assert kernel.metadata.shared <= _SHARED_BYTES
