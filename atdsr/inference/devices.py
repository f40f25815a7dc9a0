"""Choosing where a network runs, and in which number format."""

import logging
import os
import re
import warnings
from functools import cache
from pathlib import Path

import torch

from atdsr.errors import AtdsrError

logger = logging.getLogger(__name__)

_NVIDIA_DEVICE = Path("/dev/nvidiactl")
_OTHER_BUILD = "Install a build of PyTorch that suits this machine: https://pytorch.org/get-started"


@cache
def gpu_trouble() -> str | None:
    """The cause and the cure, if this machine has an NVIDIA GPU that PyTorch cannot use."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")  # PyTorch gives its reason only as a warning
        is_available = torch.cuda.is_available()
    if is_available and torch.version.cuda:
        major, minor = torch.cuda.get_device_capability()
        built_for = [int(number) for number in re.findall(r"\d+", " ".join(torch.cuda.get_arch_list()))]
        if built_for and 10 * major + minor < min(built_for):
            return f"{torch.cuda.get_device_name()} is too old for this PyTorch. {_OTHER_BUILD}"
    if is_available or not _NVIDIA_DEVICE.exists() or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None
    if torch.version.cuda is None:
        return f"this PyTorch, {torch.__version__}, is built for CPUs only. {_OTHER_BUILD}"
    reason = str(caught[0].message).partition(". ")[0] if caught else "CUDA does not start"
    return f"{reason}. Update the NVIDIA driver to one for CUDA {torch.version.cuda}. Or: {_OTHER_BUILD}"


def choose_device(name: str | None = None) -> torch.device:
    """The named device, checked; by default a GPU if there is one."""
    if name is None and (trouble := gpu_trouble()):
        logger.warning(f"THE GPU CANNOT BE USED, so this runs on the CPU: {trouble}")
        name = "cpu"
    name = name or ("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    try:
        return torch.ones(1).to(name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise AtdsrError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from error


def computes_in(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether the device is fast at a 16-bit format. On a CPU that is not, products can be 90 times slower.

    A GPU before Ampere emulates bfloat16, with an attention that stores every score.
    """
    if device.type == "cuda":
        return dtype == torch.float16 or torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return True
    name = "bf16" if dtype == torch.bfloat16 else "fp16"
    return (
        torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, f"_is_mkldnn_{name}_supported")()
    )


def autocast_type(
    device: torch.device, wish: torch.dtype | None, logger: logging.Logger
) -> torch.dtype | None:
    """The 16-bit format to compute in, or None for float32."""
    if wish is None or computes_in(device, wish):
        return wish
    kind, cure = ("GPU", " It is fast at float16.") if device.type == "cuda" else ("CPU", "")
    logger.warning(
        f"This {kind} has no fast {str(wish).removeprefix('torch.')}, so float32 is used instead.{cure}"
    )
    return None
