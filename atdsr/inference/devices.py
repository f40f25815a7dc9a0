"""Choosing where a network runs."""

import torch

from atdsr.errors import AtdsrError


def choose_device(name: str | None = None) -> torch.device:
    """The named device, checked; by default a CUDA GPU if there is one."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.ones(1).to(name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise AtdsrError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from error
