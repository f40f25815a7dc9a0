"""AKDT, the Adaptive Kernel Dilation Transformer for denoising."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from atdsr.archs.akdt_block import AKDTBlock
from atdsr.archs.base import Restorer, run
from atdsr.archs.config import AKDTConfig
from atdsr.archs.parts import Conv3x3, Named, doubling, halving, silence


class Stage(nn.ModuleList):
    def __init__(self, config: AKDTConfig, dim: int, heads: int, depth: int) -> None:
        super().__init__(AKDTBlock(config, dim, heads) for _ in range(depth))
        self.use_checkpoint = config.use_checkpoint

    def forward(self, x: Tensor) -> Tensor:
        for block in self:
            x = run(block, x, recompute=self.use_checkpoint)
        return x


class Transformer(nn.Module):
    """The U of four levels, which estimates what to add to the image."""

    def __init__(self, config: AKDTConfig) -> None:
        super().__init__()
        dim, bias = config.dim, config.bias

        def stage(level: int, width_factor: int = 1) -> Stage:
            return Stage(config, (dim << level) * width_factor, config.heads[level], config.num_blocks[level])

        self.patch_embed = Named(proj=Conv3x3(config.inp_channels, dim, bias=False))
        self.encoder_level1, self.down1_2 = stage(0), Named(body=halving(dim))
        self.encoder_level2, self.down2_3 = stage(1), Named(body=halving(2 * dim))
        self.encoder_level3, self.down3_4 = stage(2), Named(body=halving(4 * dim))
        self.latent, self.up4_3 = stage(3), Named(body=doubling(8 * dim))
        self.reduce_chan_level3 = nn.Conv2d(8 * dim, 4 * dim, 1, bias=bias)
        self.decoder_level3, self.up3_2 = stage(2), Named(body=doubling(4 * dim))
        self.reduce_chan_level2 = nn.Conv2d(4 * dim, 2 * dim, 1, bias=bias)
        self.decoder_level2, self.up2_1 = stage(1), Named(body=doubling(2 * dim))
        self.decoder_level1 = stage(0, width_factor=2)
        self.refinement = Stage(config, 2 * dim, config.heads[0], config.num_refinement_blocks)
        self.output = Conv3x3(2 * dim, config.out_channels, bias=bias)

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.encoder_level1(self.patch_embed(image))]
        skips.append(self.encoder_level2(self.down1_2(skips[-1])))
        skips.append(self.encoder_level3(self.down2_3(skips[-1])))
        x = self.latent(self.down3_4(skips[-1]))
        x = self.decoder_level3(self.reduce_chan_level3(torch.cat([self.up4_3(x), skips.pop()], dim=1)))
        x = self.decoder_level2(self.reduce_chan_level2(torch.cat([self.up3_2(x), skips.pop()], dim=1)))
        x = self.decoder_level1(torch.cat([self.up2_1(x), skips.pop()], dim=1))
        return self.output(self.refinement(x))


class AKDT(Restorer):
    """Adaptive Kernel Dilation Transformer."""

    config: AKDTConfig
    repeats_edge: ClassVar[bool] = False

    def __init__(self, config: AKDTConfig) -> None:
        super().__init__()
        self.config = config
        self.transformer = Transformer(config)
        if config.init == "identity":
            silence(self.transformer.output)

    def restore_padded(self, image: Tensor) -> Tensor:
        return image + self.transformer(image.to(self.like_weights.dtype))
