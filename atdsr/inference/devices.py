"""Choosing where a network runs, and in which number format."""

import logging

import torch

from atdsr.errors import AtdsrError


def choose_device(name: str | None = None) -> torch.device:
    """The named device, checked; by default a CUDA GPU if there is one."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.ones(1).to(name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise AtdsrError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from error


def cpu_computes_in(dtype: torch.dtype) -> bool:
    """Whether this CPU has vector code for a 16-bit format. Without it, products can be 90 times slower."""
    name = "bf16" if dtype == torch.bfloat16 else "fp16"
    return (
        torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, f"_is_mkldnn_{name}_supported")()
    )


def autocast_type(
    device: torch.device, wish: torch.dtype | None, logger: logging.Logger
) -> torch.dtype | None:
    """The 16-bit format to compute in, or None for float32."""
    if wish is None or device.type != "cpu" or cpu_computes_in(wish):
        return wish
    logger.warning(f"This CPU has no fast {str(wish).removeprefix('torch.')}, so float32 is used instead.")
    return None
