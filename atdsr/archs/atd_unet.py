"""ATD-U, the encoder-decoder for denoising and JPEG artefact removal."""

import torch
from torch import Tensor, nn

from atdsr.archs.atd_layer import ATDBlock, WindowAttention, relative_position_index
from atdsr.archs.base import Restorer
from atdsr.archs.config import ATDUNetConfig, BlockConfig
from atdsr.archs.parts import (
    Conv3x3,
    Named,
    doubling,
    favour_detail,
    halving,
    linear,
    silence,
    to_pixels,
    to_planes,
)


class ATDUNet(Restorer):
    """ATD's blocks in a U of four levels."""

    config: ATDUNetConfig

    def __init__(self, config: ATDUNetConfig) -> None:
        super().__init__()
        self.config = config
        dim, bias = config.embed_dim, config.bias
        self.conv_first = Conv3x3(config.in_chans, dim, bias=bias)
        self.encoders = nn.ModuleList(_stage(config.block(level)) for level in (0, 1, 2))
        self.downs = nn.ModuleList(Named(down=halving(dim << level)) for level in (0, 1, 2))
        self.middle_blks = _stage(config.block(3))
        self.ups = nn.ModuleList(Named(up=doubling(dim << level)) for level in (3, 2, 1))
        self.reduces = nn.ModuleList(
            [linear(8 * dim, 4 * dim, bias), linear(4 * dim, 2 * dim, bias), nn.Identity()]
        )
        self.decoders = nn.ModuleList(
            map(_stage, [config.block(2), config.block(1), config.block(0, width_factor=2)])
        )
        self.refine_blks = _stage(config.block(0, width_factor=2, head_factor=2))
        self.conv_after_body = Conv3x3(2 * dim, dim, bias=bias)
        self.conv_last = Conv3x3(dim, config.in_chans, bias=bias)
        if config.init == "identity":
            favour_detail(self.conv_first, config.in_chans)
            silence(self.conv_last)

    def restore_padded(self, image: Tensor) -> Tensor:
        x = shallow = self.conv_first(image.to(self.like_weights.dtype))
        skips = []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(to_pixels(x)))
            x = down(to_planes(skips[-1]))
        x = self.middle_blks(to_pixels(x))
        for up, reduce, decoder in zip(self.ups, self.reduces, self.decoders, strict=True):
            x = decoder(reduce(torch.cat([to_pixels(up(to_planes(x))), skips.pop()], dim=-1)))
        return image + self.conv_last(self.conv_after_body(to_planes(self.refine_blks(x))) + shallow)


def _stage(config: BlockConfig) -> nn.Module:
    stage = Named(block=ATDBlock(config))
    # Published checkpoints store this index in every layer.
    for module in stage.modules():
        if isinstance(module, WindowAttention):
            module.register_buffer("relative_position_index_SA", relative_position_index(config.window))
    return stage
