"""How many pixels a network may be given at once."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import nn

from atdsr.archs import AKDTConfig, ATDConfig, ATDUNetConfig
from atdsr.archs.atd_layer import ATDBlock
from atdsr.fast import plain_layers

GIB = 2**30
# Fixed rather than taken from the free memory, so that the same command always gives the same picture.
CPU_MEMORY_GB = 2.0
_GPU_SHARE = 0.5
_MOST_OF_MACHINE = 0.6
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def budget_bytes(device: torch.device, memory_gb: float | None) -> int:
    """What was asked for, as far as the device has it."""
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
        return int(total * _GPU_SHARE if memory_gb is None else min(memory_gb * GIB, total))
    return int(min((memory_gb or CPU_MEMORY_GB) * GIB, _MOST_OF_MACHINE * machine_bytes()))


def machine_bytes() -> int:
    total = psutil.virtual_memory().total
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such limit
            total = min(total, int(Path(path).read_text()))
    return total


def bytes_per_pixel(net: nn.Module, scale: int, *, plain: bool = False) -> int:
    """An upper estimate of a float32 forward pass's peak memory, per input pixel.

    The factors count the maps that are alive at once, and the holes that they leave in the heap.
    `scripts/check_restore_memory.py` measures the truth.
    """
    config = getattr(net, "config", None)
    wide_head = (3 * 64 + 16) * scale**2  # three maps, and a convolution's table of pixels
    if isinstance(config, AKDTConfig):
        numbers = 20 * config.dim
    elif isinstance(config, ATDConfig | ATDUNetConfig):
        block = config.blocks()[0] if isinstance(config, ATDConfig) else config.block(0, width_factor=2)
        numbers = 18 * block.dim + 3 * block.hidden_dim + 5 * block.tokens
        if isinstance(config, ATDConfig):
            is_wide = config.upsampler in ("pixelshuffle", "nearest+conv")
            numbers = max(numbers, 4 * block.dim + (wide_head if is_wide else 6 * config.in_chans * scale**2))
    else:  # someone else's network, judged by the width of its first convolution
        numbers = 24 * next((len(p) for p in net.parameters() if p.ndim == 4), 64) + wide_head
    if plain or plain_layers(net):  # which stores the attention's scores, or AKDT's unfolded maps
        blocks = [module.config for module in net.modules() if isinstance(module, ATDBlock)]
        scores = [
            block.heads * max(block.window**2, block.category_size) for block in blocks[:1] + blocks[-1:]
        ]
        numbers += 4 * max(scores) if scores else 2 * numbers
    return 4 * numbers
