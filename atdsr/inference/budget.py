"""How many pixels a network may be given at once."""

from torch import nn

GIB = 2**30
# Fixed rather than taken from the free memory, so that the same command always gives the same picture.
DEFAULT_MEMORY_GB = 2.0


def bytes_per_pixel(net: nn.Module, scale: int) -> int:
    """An upper estimate of a float32 forward pass's peak memory, per input pixel."""
    width = max((p.shape[0] for p in net.parameters() if p.ndim == 4), default=64)
    return 4 * (40 * min(width, 256) + 3 * 64 * scale**2)
