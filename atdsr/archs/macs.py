"""Multiply-accumulates of the networks as the papers write them, before any folding."""

from atdsr.archs.config import LEVELS, AKDTConfig, ATDConfig, ATDUNetConfig, BlockConfig, NetworkConfig


def count_macs(config: NetworkConfig, height: int, width: int) -> int:
    """MACs of the convolutions and matrix products for one input of this size, its padding included."""
    multiple = config.size_multiple
    pixels = -(-height // multiple) * -(-width // multiple) * multiple**2
    if isinstance(config, ATDConfig):
        return _atd(config, pixels)
    if isinstance(config, ATDUNetConfig):
        return _atd_unet(config, pixels)
    return _akdt(config, pixels)


def _atd_block(block: BlockConfig, pixels: int) -> int:
    dim, tokens, ffn_dim = block.dim, block.tokens, block.hidden_dim + block.category_dim
    per_pixel = 4 * dim**2 + 2 * block.window**2 * dim
    per_pixel += dim * block.hidden_dim + ffn_dim * (block.kernel_size**2 + dim)
    layer = pixels * per_pixel
    if block.dictionary != "none":
        layer += pixels * (dim * block.similarity_dim + tokens * (block.similarity_dim + dim))
        layer += tokens * dim * (block.similarity_dim + dim + block.category_dim) + pixels * dim**2
    if block.category_size:
        group = min(block.category_size, pixels)
        layer += -(-pixels // group) * group * 2 * group * dim
    refines = block.dictionary == "adaptive" and block.edition != "tpami"
    return block.depth * layer + refines * (block.depth - 1) * tokens * pixels * dim


def _atd(config: ATDConfig, pixels: int) -> int:
    dim, channels, scale = config.embed_dim, config.in_chans, config.upscale
    closing = 9 * dim**2 if config.resi_connection == "1conv" else (18 * dim + dim // 4) * (dim // 4)
    # A head's 64-channel convolutions, counted in units of the input's area.
    areas = 9 if scale == 3 else (scale**2 - 1) * 4 // 3
    head = {
        "": dim * channels,
        "pixelshuffledirect": dim * channels * scale**2,
        "pixelshuffle": 64 * (dim + 64 * areas + channels * scale**2),
        "nearest+conv": 64 * (dim + 64 * (4 + 16 + 16) + channels * 16),
    }[config.upsampler]
    convolutions = 9 * (channels * dim + head) + (len(config.depths) + 1) * closing
    return pixels * convolutions + sum(_atd_block(block, pixels) for block in config.blocks())


def _between_levels(dim: int, pixels: int) -> int:
    """Three steps down, three up and two reductions; each kind costs the same at every level."""
    return pixels * (3 * 9 * dim * (dim // 2) + 3 * 18 * dim**2 + 2 * 2 * dim**2)


def _atd_unet(config: ATDUNetConfig, pixels: int) -> int:
    dim = config.embed_dim
    total = _between_levels(dim, pixels) + 9 * pixels * dim * (2 * config.in_chans + 2 * dim)
    total += 2 * _atd_block(config.block(0, width_factor=2), pixels)
    for level, stages in enumerate((1, 2, 2, 1)):
        total += stages * _atd_block(config.block(level), pixels >> 2 * level)
    return total


def _akdt_block(config: AKDTConfig, dim: int, heads: int) -> int:
    inner, hidden = int(dim * config.inner_ratio), int(dim * config.ffn_expansion_factor)

    def estimator(inputs: int, outputs: int) -> int:
        paths = filter(None, (config.local_dilations, config.global_dilations))
        return sum(inner * (inputs + (9 * len(rates) + 1) * inner + outputs) for rates in paths)

    qkv = estimator(dim, 3 * dim) if config.attention == "noise_guided" else 3 * dim**2
    guidance = estimator(2 * hidden, 2 * hidden) if config.ffn == "noise_guided" else 0
    return qkv + 2 * dim**2 // heads + dim**2 + guidance + (3 if config.gate else 4) * dim * hidden


def _akdt(config: AKDTConfig, pixels: int) -> int:
    dim = config.dim
    total = _between_levels(dim, pixels) + 27 * pixels * dim * config.inp_channels
    wide_blocks = config.num_blocks[0] + config.num_refinement_blocks
    total += wide_blocks * pixels * _akdt_block(config, 2 * dim, config.heads[0])
    for level, stages in zip(range(LEVELS), (1, 2, 2, 1), strict=True):
        block = _akdt_block(config, dim << level, config.heads[level])
        total += stages * config.num_blocks[level] * (pixels >> 2 * level) * block
    return total
