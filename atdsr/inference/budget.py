"""How many pixels a network may be given at once."""

from torch import nn

from atdsr.archs import AKDTConfig, ATDConfig, ATDUNetConfig
from atdsr.archs.atd_layer import ATDBlock
from atdsr.fast import plain_layers

GIB = 2**30
# Fixed rather than taken from the free memory, so that the same command always gives the same picture.
DEFAULT_MEMORY_GB = 2.0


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
        scores = [block.heads * max(block.window**2, block.category_size) for block in blocks[:1] + blocks[-1:]]
        numbers += 4 * max(scores) if scores else 2 * numbers
    return 4 * numbers
