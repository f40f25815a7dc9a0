"""Real-ESRGAN's second-order degradation (Wang et al., 2021) in our steps, under the keys of its files."""

from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from atdsr.imaging.degradations.editing import Quality
from atdsr.imaging.degradations.steps import (
    Degradation,
    Group,
    PositiveRange,
    Range,
    Sample,
    Share,
    register_degradation,
)

Kernel = Literal["iso", "aniso", "generalized_iso", "generalized_aniso", "plateau_iso", "plateau_aniso"]
_KERNELS: list[Kernel] = [
    "iso",
    "aniso",
    "generalized_iso",
    "generalized_aniso",
    "plateau_iso",
    "plateau_aniso",
]
_KERNEL_SHARES = [0.45, 0.25, 0.12, 0.03, 0.12, 0.03]
_AGAIN = "As above, for the second round."
_RESIZE = {"type": "resize", "filters": ["area", "aliased_bilinear", "aliased_bicubic"]}

SHARPENING = {"type": "sharpen", "amount": 0.5, "sigma": 8, "threshold": 10}
"""What Real-ESRGAN does to a clean image before it degrades it."""


def _one_of(*steps: dict[str, Any], prob: float = 1) -> dict[str, Any]:
    return {"type": "one_of", "prob": prob, "steps": list(steps)}


def _around_one(key: str, limits: tuple[float, float], probs: tuple[float, ...]) -> list[dict[str, Any]]:
    """The part of a range above 1, the part below, and 1 itself, as far as there are `probs` for them."""
    parts = (sorted((1, limits[1])), sorted((limits[0], 1)), 1)
    return [{key: part, "prob": prob} for part, prob in zip(parts, probs, strict=False)]


@register_degradation("real_esrgan")
class RealESRGAN(Degradation):
    """Blur, resizing, noise and JPEG, twice over, and ringing. Keys that end in 2 are the second round's."""

    kernel_list: list[Kernel] = Field(_KERNELS, description="Kinds of blur.")
    kernel_prob: list[Share] = Field(_KERNEL_SHARES, description="Their shares.")
    sinc_prob: Share = Field(0.1, description="The chance of ringing in place of blur.")
    blur_sigma: Range = Field((0.2, 3), description="The blur's deviation.")
    betag_range: PositiveRange = Field((0.5, 4), description="The exponent of a generalized kernel.")
    betap_range: PositiveRange = Field((1, 2), description="The exponent of a plateau.")
    resize_prob: tuple[Share, Share, Share] = Field((0.2, 0.7, 0.1), description="Up, down, and neither.")
    resize_range: PositiveRange = Field((0.15, 1.5), description="The smallest and largest factor.")
    gaussian_noise_prob: Share = Field(0.5, description="The chance of Gaussian, not Poisson, noise.")
    noise_range: Range = Field((1, 30), description="Gaussian noise's deviation.")
    poisson_scale_range: Range = Field((0.05, 3), description="Poisson noise's strength.")
    gray_noise_prob: Share = Field(0.4, description="The chance of grey noise.")
    jpeg_range: Quality = Field((30, 95), description="JPEG's quality.")
    second_blur_prob: Share = Field(0.8, description="The chance of any blur in the second round.")
    kernel_list2: list[Kernel] = Field(_KERNELS, description=_AGAIN)
    kernel_prob2: list[Share] = Field(_KERNEL_SHARES, description=_AGAIN)
    sinc_prob2: Share = Field(0.1, description=_AGAIN)
    blur_sigma2: Range = Field((0.2, 1.5), description=_AGAIN)
    betag_range2: PositiveRange = Field((0.5, 4), description=_AGAIN)
    betap_range2: PositiveRange = Field((1, 2), description=_AGAIN)
    resize_prob2: tuple[Share, Share, Share] = Field((0.3, 0.4, 0.3), description=_AGAIN)
    resize_range2: PositiveRange = Field((0.3, 1.2), description=_AGAIN)
    gaussian_noise_prob2: Share = Field(0.5, description=_AGAIN)
    noise_range2: Range = Field((1, 25), description=_AGAIN)
    poisson_scale_range2: Range = Field((0.05, 2.5), description=_AGAIN)
    gray_noise_prob2: Share = Field(0.4, description=_AGAIN)
    jpeg_range2: Quality = Field((30, 95), description=_AGAIN)
    final_sinc_prob: Share = Field(0.8, description="The chance of ringing at the end.")

    @model_validator(mode="after")
    def _makes_steps(self) -> Self:
        if (len(self.kernel_list), len(self.kernel_list2)) != (len(self.kernel_prob), len(self.kernel_prob2)):
            raise ValueError("kernel_prob needs one share for each of kernel_list")
        _ = self._group
        return self

    def change(self, sample: Sample) -> None:
        self._group.change(sample)

    @cached_property
    def _group(self) -> Group:
        first = dict(self)
        second = {key.removesuffix("2"): value for key, value in self if key.endswith("2")}
        shrink = {"type": "group", "steps": [_RESIZE, {"type": "ringing", "prob": self.final_sinc_prob}]}
        steps = [
            *_round(first, blur_prob=1, resize_of="current"),
            {"type": "jpeg", "quality": self.jpeg_range},
            *_round(second, blur_prob=self.second_blur_prob, resize_of="final"),
            {
                "type": "group",
                "shuffle": True,
                "steps": [shrink, {"type": "jpeg", "quality": self.jpeg_range2}],
            },
        ]
        return Group.model_validate({"type": "group", "steps": steps})


def _round(keys: dict[str, Any], *, blur_prob: float, resize_of: str) -> list[dict[str, Any]]:
    blurs = []
    for kind, prob in zip(keys["kernel_list"], keys["kernel_prob"], strict=True):
        blur = {"type": "blur", "sigma": keys["blur_sigma"], "anisotropic": "aniso" in kind, "reach": (3, 10)}
        betas = keys["betap_range"] if "plateau" in kind else keys["betag_range"] if "_" in kind else (1, 1)
        blur["plateau"] = "plateau" in kind
        blurs += [blur | part for part in _around_one("beta", betas, (prob / 2, prob / 2))]
    ringing = _one_of(
        {"type": "ringing", "reach": (3, 5), "prob": 3 / 8},
        {"type": "ringing", "reach": (6, 10), "cutoff": (0.2, 1), "prob": 5 / 8},
        prob=keys["sinc_prob"],
    )
    factors = _around_one("factor", keys["resize_range"], keys["resize_prob"])
    gaussian, grey = keys["gaussian_noise_prob"], {"grey_prob": keys["gray_noise_prob"]}
    return [
        _one_of(_one_of(*blurs, prob=1 - keys["sinc_prob"]), ringing, prob=blur_prob),
        _one_of(*(_RESIZE | {"of": resize_of} | factor for factor in factors)),
        _one_of(
            {"type": "gaussian_noise", "sigma": keys["noise_range"], "prob": gaussian, **grey},
            {"type": "poisson_noise", "strength": keys["poisson_scale_range"], "prob": 1 - gaussian, **grey},
        ),
    ]
