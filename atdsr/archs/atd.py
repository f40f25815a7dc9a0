"""ATD and ATD-light, the super-resolution networks."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.atd_block import ATDBlock
from atdsr.archs.base import Restorer
from atdsr.archs.config import ATDConfig, BlockConfig
from atdsr.archs.groups import relative_position_index
from atdsr.archs.ops import Conv, Named, PixelShuffle, favour_detail, silence
from atdsr.archs.presets import resolve

_HEAD_DIM = 64


class ResidualBlock(nn.Module):
    def __init__(self, config: BlockConfig, resi_connection: str) -> None:
        super().__init__()
        self.residual_group = ATDBlock(config)
        self.conv = _closing_conv(config.dim, resi_connection)
        self.norm = nn.LayerNorm(config.dim) if config.edition == "tpami" else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.conv(self.residual_group(x)))


class ATD(Restorer):
    """Adaptive Token Dictionary network. Takes the keys of `ATDConfig`, and `preset`."""

    config: ATDConfig

    def __init__(self, **keys: Any) -> None:
        super().__init__()
        config = resolve(keys, type="ATD")
        assert isinstance(config, ATDConfig)
        self.config = config
        dim = config.embed_dim
        # Other programs recognise a checkpoint, and its normalisation, by these two.
        self.register_buffer("relative_position_index_SA", relative_position_index(config.window_size))
        self.register_buffer("no_norm", None if config.norm else torch.zeros(1))
        self.conv_first = Conv(config.in_chans, dim)
        self.patch_embed = Named(norm=nn.LayerNorm(dim) if config.patch_norm else nn.Identity())
        self.layers = nn.Sequential(
            *(ResidualBlock(block, config.resi_connection) for block in config.blocks())
        )
        self.norm = nn.LayerNorm(dim)
        self.conv_after_body = _closing_conv(dim, config.resi_connection)
        self._add_head()
        if config.init == "identity":
            self._start_as_interpolation()

    def _add_head(self) -> None:
        dim, channels, scale = self.config.embed_dim, self.config.in_chans, self.config.upscale
        if self.config.upsampler == "pixelshuffledirect":
            self.upsample = nn.Sequential(Conv(dim, channels * scale**2), PixelShuffle(scale))
            return
        if self.config.upsampler:
            self.conv_before_upsample = nn.Sequential(Conv(dim, _HEAD_DIM), nn.LeakyReLU(inplace=True))
            dim = _HEAD_DIM
        if self.config.upsampler == "pixelshuffle":
            self.upsample = nn.Sequential()
            for factor in [3] if scale == 3 else [2] * (scale.bit_length() - 1):
                self.upsample.extend([Conv(dim, dim * factor**2), PixelShuffle(factor)])
        elif self.config.upsampler == "nearest+conv":
            self.conv_up1, self.conv_up2, self.conv_hr = Conv(dim, dim), Conv(dim, dim), Conv(dim, dim)
        self.conv_last = Conv(dim, channels)

    def _head(self, features: Tensor, image: Tensor) -> Tensor:
        if self.config.upsampler == "pixelshuffledirect":
            return self.upsample(features)
        if self.config.upsampler == "":
            return image + self.conv_last(features)
        features = self.conv_before_upsample(features)
        if self.config.upsampler == "pixelshuffle":
            return self.conv_last(self.upsample(features))
        for conv in (self.conv_up1, self.conv_up2):
            features = F.interpolate(features.permute(0, 3, 1, 2), scale_factor=2).permute(0, 2, 3, 1)
            features = F.leaky_relu_(conv(features), 0.2)
        return self.conv_last(F.leaky_relu_(self.conv_hr(features), 0.2))

    def restore_padded(self, image: Tensor, dtype: torch.dtype) -> Tensor:
        config = self.config
        mean, gain = (image.new_tensor(config.channel_means), config.img_range) if config.norm else (0, 1)
        image = (image - mean) * gain
        features = self.conv_first(image.to(dtype))
        features = features + self.conv_after_body(self.norm(self.layers(self.patch_embed(features))))
        return self._head(features, image).to(image.dtype) / gain + mean

    @torch.no_grad()
    def _start_as_interpolation(self) -> None:
        """Carry the image in the first channels, which the head enlarges by quadratic interpolation."""
        channels, scale = self.config.in_chans, self.config.upscale
        favour_detail(self.conv_first, channels, self.config.img_range if self.config.norm else 1)
        if self.config.upsampler == "":
            silence(self.conv_last)
            return
        closing = self.conv_after_body
        silence(closing[-1] if isinstance(closing, nn.Sequential) else closing)
        head = self.upsample[0]
        assert isinstance(head, Conv) and self.conv_first.bias is not None
        silence(head)
        nn.init.dirac_(self.conv_first.weight[:channels])
        self.conv_first.bias[:channels] = 0
        offset = (torch.arange(scale) + 0.5) / scale - 0.5
        taps = torch.stack([offset * (offset - 1) / 2, 1 - offset**2, offset * (offset + 1) / 2], dim=1)
        kernels = (taps[:, None, :, None] * taps[:, None]).flatten(0, 1)
        for channel, weights in enumerate(head.weight.split(scale**2)):
            weights[:, channel] = kernels


def _closing_conv(dim: int, resi_connection: str) -> nn.Module:
    if resi_connection == "1conv":
        return Conv(dim, dim)
    narrow = dim // 4
    return nn.Sequential(
        Conv(dim, narrow), nn.LeakyReLU(0.2), Conv(narrow, narrow, 1), nn.LeakyReLU(0.2), Conv(narrow, dim)
    )
