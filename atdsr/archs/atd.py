"""ATD and ATD-light, the super-resolution networks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from atdsr.archs.atd_layer import ATDBlock, relative_position_index
from atdsr.archs.base import Restorer
from atdsr.archs.config import ATDConfig, BlockConfig
from atdsr.archs.parts import Conv3x3, Named, favour_detail, silence, to_pixels, to_planes

_HEAD_DIM = 64


class ResidualBlock(nn.Module):
    def __init__(self, config: BlockConfig, resi_connection: str) -> None:
        super().__init__()
        self.residual_group = ATDBlock(config)
        self.conv = _closing_conv(config.dim, resi_connection)
        self.norm = nn.LayerNorm(config.dim) if config.edition == "tpami" else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + to_pixels(self.conv(to_planes(self.residual_group(x)))))


class ATD(Restorer):
    """Adaptive Token Dictionary network."""

    config: ATDConfig

    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.config = config
        dim = config.embed_dim
        # Other programs recognise a checkpoint, and its normalisation, by these two.
        self.register_buffer("relative_position_index_SA", relative_position_index(config.window_size))
        self.register_buffer("no_norm", None if config.norm else torch.zeros(1))
        self.conv_first = Conv3x3(config.in_chans, dim)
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
            self.upsample = nn.Sequential(Conv3x3(dim, channels * scale**2), nn.PixelShuffle(scale))
            return
        if self.config.upsampler:
            self.conv_before_upsample = nn.Sequential(Conv3x3(dim, _HEAD_DIM), nn.LeakyReLU())
            dim = _HEAD_DIM
        if self.config.upsampler == "pixelshuffle":
            self.upsample = nn.Sequential()
            for factor in [3] if scale == 3 else [2] * (scale.bit_length() - 1):
                self.upsample.extend([Conv3x3(dim, dim * factor**2), nn.PixelShuffle(factor)])
        elif self.config.upsampler == "nearest+conv":
            self.conv_up1, self.conv_up2, self.conv_hr = (
                Conv3x3(dim, dim),
                Conv3x3(dim, dim),
                Conv3x3(dim, dim),
            )
        self.conv_last = Conv3x3(dim, channels)

    def _body(self, x: Tensor) -> Tensor:
        return self.norm(self.layers(self.patch_embed(x)))

    def _head(self, features: Tensor, image: Tensor) -> Tensor:
        if self.config.upsampler == "pixelshuffledirect":
            return self.upsample(features)
        if self.config.upsampler == "":
            return image + self.conv_last(features)
        features = self.conv_before_upsample(features)
        if self.config.upsampler == "pixelshuffle":
            return self.conv_last(self.upsample(features))
        for conv in (self.conv_up1, self.conv_up2):
            features = F.interpolate(features, scale_factor=2)
            features = F.leaky_relu(conv(features), 0.2)
        return self.conv_last(F.leaky_relu(self.conv_hr(features), 0.2))

    def restore_padded(self, image: Tensor) -> Tensor:
        config = self.config
        means = torch.cat([image.new_full((1, 1, 1), value) for value in config.channel_means])
        mean, gain = (means, config.img_range) if config.norm else (0, 1)
        image = (image - mean) * gain
        features = self.conv_first(image.to(self.like_weights.dtype))
        features = features + self.conv_after_body(to_planes(self._body(to_pixels(features))))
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
        assert isinstance(head, Conv3x3) and self.conv_first.bias is not None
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
        return Conv3x3(dim, dim)
    narrow = dim // 4
    return nn.Sequential(
        Conv3x3(dim, narrow),
        nn.LeakyReLU(0.2),
        nn.Conv2d(narrow, narrow, 1),
        nn.LeakyReLU(0.2),
        Conv3x3(narrow, dim),
    )
