"""AKDT's norm and noise estimator, with their chains of linear maps folded into single matrices."""

from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from atdsr.archs.base import Recordable
from atdsr.archs.config import AKDTConfig
from atdsr.archs.ops import Conv, added, convolve, full_precision, has_kernels, project, widened

_EPSILON = 1e-5


class Affine(NamedTuple):
    """A linear map on pixels that has not been applied yet."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def of(cls, conv: nn.Conv2d) -> Self:
        weight = widened(conv.weight).flatten(1)
        return cls(weight, weight.new_zeros(weight.shape[0]) if conv.bias is None else widened(conv.bias))

    def after(self, first: "Affine | None") -> "Affine":
        if first is None:
            return self
        with full_precision(self.weight):
            return Affine(self.weight @ first.weight, self.weight @ first.bias + self.bias)

    def __call__(self, x: Tensor) -> Tensor:
        return project(x, self.weight.to(x.dtype), self.bias.to(x.dtype))

    def matrix(self) -> Tensor:
        """The weight, with the bias as its last column."""
        return torch.cat([self.weight, self.bias[:, None]], dim=1)


class ChannelNorm(nn.Module):
    """A layer norm in two halves: a factor for each pixel, and the rest folded into the next matrix."""

    def __init__(self, dim: int, centred: bool) -> None:
        super().__init__()
        self.centred = centred
        self.body = nn.ParameterDict({"weight": torch.ones(dim)})
        if centred:
            self.body["bias"] = torch.zeros(dim)

    def forward(self, x: Tensor) -> Tensor:
        """The factor for each pixel."""
        # `var` is many times slower on a CPU, and subtracting the mean first would copy the whole map.
        count, dtype = x.shape[-1], torch.promote_types(x.dtype, torch.float32)
        with full_precision(x):
            length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=dtype)
            mean = x.sum(dim=-1, keepdim=True, dtype=dtype) / count
            variance = (length * length / count - mean * mean).clamp(min=0)
            return torch.rsqrt(variance + _EPSILON).to(x.dtype)

    def project(self, x: Tensor, following: Affine) -> Tensor:
        """The map on the norm of `x`."""
        folded = self.fold_into(following)
        if has_kernels(x):
            from atdsr.kernels.normalised import NormalisedProjection

            return NormalisedProjection.apply(x, folded.matrix(), _EPSILON)
        # The result is narrower than `x`, and so cheaper to scale.
        return torch.addcmul(folded.bias.to(x.dtype), project(x, folded.weight.to(x.dtype)), self(x))

    def fold_into(self, following: Affine) -> Affine:
        weight, bias = following
        scaled = weight * self.body["weight"]
        if not self.centred:
            return Affine(scaled, bias)
        return Affine(
            scaled - scaled.mean(dim=1, keepdim=True), bias + (weight * self.body["bias"]).sum(dim=1)
        )


class LearnableDilation(nn.Module):
    """A softmax-weighted sum of dilated convolutions. The estimator folds the two 1x1 maps around it."""

    def __init__(self, inputs: int, inner: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.dilations = dilations
        self.input_conv = Conv(inputs, inner, 1, bias=False)
        self.conv_layers = nn.ModuleList(Conv(inner, inner, bias=False) for _ in dilations)
        self.combine_weights = nn.Parameter(torch.randn(len(dilations)))
        self.output_conv = Conv(inner, inner, 1, bias=False)

    def kernels(self) -> Tensor:
        """One for each dilation, times its share."""
        kernels = torch.stack([cast(Conv, conv).weight for conv in self.conv_layers])
        return self.combine_weights.softmax(dim=0).view(-1, 1, 1, 1, 1) * kernels

    def forward(self, x: Tensor) -> Tensor:
        kernels = self.kernels()
        total = convolve(x, kernels[0], dilation=self.dilations[0])
        for kernel, dilation in zip(kernels[1:], self.dilations[1:], strict=True):
            total = added(total, convolve(x, kernel, dilation=dilation))
        return total


class NoiseEstimator(Recordable):
    def __init__(self, config: AKDTConfig, dim: int, inputs: int, outputs: int) -> None:
        super().__init__()
        inner = int(dim * config.inner_ratio)
        rates = {"noise_est_local": config.local_dilations, "noise_est_global": config.global_dilations}
        for name, dilations in rates.items():
            if dilations:
                self.add_module(name, LearnableDilation(inputs, inner, dilations))
        self.out_conv = Conv(inner * len(self.paths()), outputs, 1)

    def paths(self) -> list[LearnableDilation]:
        return [child for child in self.children() if isinstance(child, LearnableDilation)]

    def forward(self, x: Tensor, norm: ChannelNorm, first: Affine | None = None) -> tuple[Tensor, Affine]:
        """Narrow features, and the map that would widen them to the estimate of `first(norm(x))`."""
        paths = self.paths()
        entry = Affine(*map(torch.cat, zip(*(Affine.of(path.input_conv) for path in paths), strict=True)))
        narrow = _along(paths, norm.project(x, entry.after(first)))
        weight, bias = Affine.of(self.out_conv)
        with full_precision(weight):
            parts = zip(weight.chunk(len(paths), dim=1), paths, strict=True)
            weight = torch.cat([part @ Affine.of(path.output_conv).weight for part, path in parts], dim=1)
        widen = Affine(weight, bias)
        if self.record is not None:
            self.record.update(response=widen(narrow), shares=self._shares())
        return narrow, widen

    def _shares(self) -> dict[int, float]:
        """The weight of each dilation rate. Each path's weights sum to one."""
        shares: dict[int, float] = {}
        for path in self.paths():
            for dilation, share in zip(path.dilations, path.combine_weights.softmax(0).tolist(), strict=True):
                shares[dilation] = shares.get(dilation, 0.0) + share
        return shares


def _along(paths: list[LearnableDilation], x: Tensor) -> Tensor:
    """Each path on its own share of the channels."""
    if has_kernels(x):
        from atdsr.kernels.dilated import convolve_dilated

        return convolve_dilated(x, [path.kernels() for path in paths], [path.dilations for path in paths])
    return torch.cat(
        [path(own) for path, own in zip(paths, x.chunk(len(paths), dim=-1), strict=True)], dim=-1
    )
