"""What a network sees in an image: the maps that its paper draws."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from atdsr.archs import AKDT, Restorer
from atdsr.archs.akdt_block import NoiseEstimator
from atdsr.archs.atd_layer import DictionaryAttention, Reading
from atdsr.checkpoints.detection import describe
from atdsr.errors import AtdsrError
from atdsr.fast import backends
from atdsr.imaging.color import drop_alpha, to_channels, to_float
from atdsr.inference.budget import CPU_MEMORY_GB, GIB, bytes_per_pixel
from atdsr.inference.tiling import evaluating, network_step

_TOKENS_SHOWN = 6
_LONGEST_SIDE = 512


@dataclass
class Explanation:
    """Every map has the size of `image`, the part of the picture that the network was given."""

    title: str
    image: np.ndarray
    categories: np.ndarray | None = None
    heat_maps: dict[str, np.ndarray] = field(default_factory=dict)  # by caption
    # estimator -> the (dilation, share) pairs of each of its paths
    shares: dict[str, list[list[tuple[int, float]]]] = field(default_factory=dict)


def explain(
    net: Restorer,
    pixels: np.ndarray,
    *,
    layer: int | None = None,
    tokens: Sequence[int] = (),
    centre: tuple[int, int] | None = None,
) -> Explanation:
    """ATD's categories and similarity maps at one layer, or AKDT's noise estimates and dilation shares.

    The default layer is the one that spreads the pixels over its tokens most evenly.
    A large picture is cropped about `centre` (x, y) rather than shrunk, which would change its noise.
    """
    fitting = math.isqrt(int(CPU_MEMORY_GB * GIB) // bytes_per_pixel(net, net.config.scale, plain=True))
    image, where = _crop(drop_alpha(pixels), min(_LONGEST_SIDE, fitting), centre)
    image = to_channels(to_float(image), net.config.in_channels)
    explanation = Explanation(describe(net.config) + where, image)
    names = [
        name for name, part in net.named_modules() if isinstance(part, DictionaryAttention | NoiseEstimator)
    ]
    if not names:
        raise AtdsrError("this network has no dictionary or noise estimator to draw")
    if isinstance(net, AKDT):
        if layer is not None or tokens:
            raise AtdsrError("AKDT has no dictionary, so there is no layer or token to choose")
        _add_noise_estimates(explanation, net, names)
    else:
        _add_similarities(explanation, net, names, layer, tokens)
    return explanation


def _crop(image: np.ndarray, side: int, centre: tuple[int, int] | None) -> tuple[np.ndarray, str]:
    height, width = image.shape[:2]
    x, y = centre or (width // 2, height // 2)
    if not (0 <= x < width and 0 <= y < height):
        raise AtdsrError(f"the centre {x}, {y} is outside the image of {width}x{height}")
    if max(height, width) <= side:
        return image, ""
    top, left = (max(0, min(middle - side // 2, size - side)) for middle, size in ((y, height), (x, width)))
    part = image[top : top + side, left : left + side]
    return part, f", {part.shape[1]}x{part.shape[0]} pixels from x={left}, y={top}"


def _observe(
    net: Restorer, names: Sequence[str], image: np.ndarray, look: Callable[[str, Any], None]
) -> None:
    """Show `look` each named module's output as it is made: all of them at once would take gigabytes."""

    def hand_over(name: str, _module: Any, _inputs: Any, output: Any) -> None:
        look(name, output)

    with evaluating(net), ExitStack() as stack:
        # That our own hooks slow the layers down is no news to the user.
        stack.callback(setattr, backends.logger, "disabled", backends.logger.disabled)
        backends.logger.disabled = True
        for name in names:
            stack.enter_context(net.get_submodule(name).register_forward_hook(partial(hand_over, name)))
        result = network_step(net)(torch.from_numpy(image).permute(2, 0, 1)[None])
    if not result.isfinite().all():
        raise AtdsrError("the network's result is not finite; its weights are at fault")


def _on_image(values: Tensor, net: Restorer, image: np.ndarray) -> np.ndarray:
    """A height x width map of some level, which covers the padded image, on the image's own pixels."""
    height, width = image.shape[:2]
    multiple, margin = net.config.size_multiple, net.config.margin
    factor = math.ceil((height + 2 * margin) / multiple) * multiple // len(values)
    return (
        values.cpu()
        .numpy()
        .repeat(factor, 0)
        .repeat(factor, 1)[margin : margin + height, margin : margin + width]
    )


def _add_similarities(
    explanation: Explanation, net: Restorer, names: list[str], layer: int | None, tokens: Sequence[int]
) -> None:
    if layer is not None and not 0 <= layer < len(names):
        raise AtdsrError(f"layer must be from 0 to {len(names) - 1}, not {layer}")
    best: list[tuple[float, int, Tensor, Tensor]] = []

    def keep_most_varied(name: str, reading: Reading) -> None:
        category = reading.weights[0].argmax(dim=-1)
        counts = category.flatten().bincount()
        entropy = torch.special.entr(counts / counts.sum()).sum().item()
        if not best or entropy > best[0][0]:
            best[:] = [(entropy, names.index(name), reading.similarity[0], category)]

    _observe(net, names if layer is None else [names[layer]], explanation.image, keep_most_varied)
    _, layer, similarity, category = best[0]
    count = similarity.shape[-1]
    if strangers := [token for token in tokens if not 0 <= token < count]:
        raise AtdsrError(f"token must be from 0 to {count - 1}, not {strangers[0]}")
    explanation.title += f", layer {layer} of 0-{len(names) - 1}"
    explanation.categories = _on_image(category, net, explanation.image)
    owned = np.bincount(explanation.categories.ravel(), minlength=count) / explanation.categories.size
    for token in tokens or _unlike_tokens(similarity, owned):
        caption = f"token {token}: nearest for {owned[token]:.0%}"
        explanation.heat_maps[caption] = _on_image(similarity[..., token], net, explanation.image)


def _unlike_tokens(similarity: Tensor, owned: np.ndarray) -> list[int]:
    """The most used token, then each time the well-used one whose map is least like those chosen."""
    well_used = max(_TOKENS_SHOWN, np.count_nonzero(owned >= 0.01))
    candidates = np.argsort(-owned, kind="stable")[:well_used].tolist()
    maps = similarity.flatten(0, 1)[:, candidates]
    maps = torch.nn.functional.normalize(maps - maps.mean(dim=0), dim=0)
    correlation, chosen = maps.T @ maps, [0]
    while len(chosen) < min(_TOKENS_SHOWN, len(candidates)):
        likeness = correlation[chosen].amax(dim=0)
        likeness[chosen] = math.inf
        chosen.append(int(likeness.argmin()))
    return [candidates[index] for index in chosen]


def _add_noise_estimates(explanation: Explanation, net: AKDT, names: list[str]) -> None:
    # Names run transformer.<stage>.<block>.<attn or ffn>...; the first estimator stands for its stage.
    firsts: dict[str, str] = {}
    for name in names:
        firsts.setdefault(name.split(".")[1], name)

    def add_map(name: str, output: Tensor) -> None:
        response = output[0].permute(1, 2, 0)
        # A channel's mean is mostly its bias, which says nothing of the image.
        strength = (response - response.mean(dim=(0, 1))).square().mean(dim=-1).sqrt()
        explanation.heat_maps[name.split(".")[1]] = _on_image(strength, net, explanation.image)

    _observe(net, list(firsts.values()), explanation.image, add_map)
    for name in names:
        estimator = net.get_submodule(name)
        assert isinstance(estimator, NoiseEstimator)
        explanation.shares[" ".join(name.split(".")[1:4])] = [
            list(zip(path.dilations, path.shares().tolist(), strict=True)) for path in estimator.paths()
        ]
