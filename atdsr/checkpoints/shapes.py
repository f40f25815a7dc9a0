"""What the names and shapes of a checkpoint's tensors reveal of its network."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from atdsr.archs import PRESETS, AKDTConfig, ATDConfig

_ATD_LEVELS = ("encoders.0.block", "encoders.1.block", "encoders.2.block", "middle_blks.block")
_AKDT_LEVELS = tuple(
    f"transformer.{name}" for name in ("encoder_level1", "encoder_level2", "encoder_level3", "latent")
)
_PUBLISHED_RATIOS = (AKDTConfig.ffn_expansion_factor, AKDTConfig.inner_ratio)
UNKNOWN = object()


@dataclass(frozen=True)
class Ratio:
    """A factor seen only through the widths `int(width * factor)`, which a range of factors gives alike."""

    widths: list[tuple[int, int]]

    def fits(self, factor: Any) -> bool:
        is_number = isinstance(factor, int | float) and math.isfinite(factor)
        return is_number and all(int(width * factor) == scaled for width, scaled in self.widths)

    def simplest(self) -> float:
        least = max(scaled / width for width, scaled in self.widths)
        decimals = [math.ceil(least * 10**digits) / 10**digits for digits in range(8)]
        exact = [least] if least in decimals[:4] else []
        return next(filter(self.fits, [*_PUBLISHED_RATIOS, *exact, *decimals]), least)


@dataclass
class Reading:
    revealed: dict[str, Any]
    # The settings that matter but are in no tensor, with the published value or UNKNOWN.
    hidden: dict[str, Any] = field(default_factory=dict)


class Shapes:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._shapes = {name: tuple(tensor.shape) for name, tensor in weights.items()}
        self._modules = {
            name.rsplit(".", depth)[0] for name in weights for depth in range(name.count(".") + 1)
        }

    def __getitem__(self, name: str) -> tuple[int, ...]:
        return self._shapes[name]

    def __contains__(self, name: str) -> bool:
        """Whether there is a tensor, or a module with tensors, of this name."""
        return name in self._modules

    def count(self, sequence: str) -> int:
        count = 0
        while f"{sequence}.{count}" in self:
            count += 1
        return count


def read_shapes(weights: Mapping[str, Tensor]) -> Reading | None:
    """None for the weights of another network. A tensor that should be there and is not is a KeyError."""
    shapes = Shapes(weights)
    readers: dict[str, Callable[[Shapes], Reading]] = {
        "layers.0.residual_group.layers.0.wqkv": _read_atd,
        "middle_blks.block.layers.0.wqkv": _read_atd_unet,
        "transformer.latent.0.attn.temperature": _read_akdt,
    }
    return next((read(shapes) for mark, read in readers.items() if mark in shapes), None)


def _read_blocks(shapes: Shapes, blocks: list[str]) -> tuple[Reading, dict[str, list[int]]]:
    """What ATD and ATD-U share: the settings of the whole network, and those that each block may have."""
    layers = [f"{block}.layers.0" for block in blocks]
    first = layers[0]
    edition = "original"
    if f"{first}.fc_td" in shapes:
        edition = "tpami"
    elif f"{first}.attn_aca.logit_scale" in shapes:
        edition = "cvpr"
    dictionary = "none" if f"{first}.attn_atd" not in shapes else "adaptive"
    if f"{first}.td" in shapes:
        dictionary = "per_layer"

    def sizes(name: str, axis: int = 0, owners: Iterable[str] = layers) -> list[int]:
        return [shapes[f"{owner}.{name}"][axis] for owner in owners]

    table = "attn_win.relative_position_bias_table"
    reading = Reading(
        {
            "edition": edition,
            "dictionary": dictionary,
            "in_chans": shapes["conv_first.weight"][1],
            "embed_dim": shapes["conv_first.weight"][0],
            "depths": [shapes.count(f"{block}.layers") for block in blocks],
            "num_heads": sizes(table, 1),
            "convffn_kernel_size": shapes[f"{first}.convffn.dwconv.depthwise_conv.0.weight"][-1],
            "mlp_ratio": Ratio(list(zip(sizes("norm1.weight"), sizes("convffn.fc1.weight"), strict=True))),
        }
    )
    by_block = {"window_size": [(math.isqrt(rows) + 1) // 2 for rows in sizes(table)]}
    if dictionary != "none":
        by_block["num_tokens"] = sizes("td", owners=layers if dictionary == "per_layer" else blocks)
        by_block["reducted_dim"] = sizes("attn_atd.wq.weight")
    if edition == "tpami":
        by_block["dim_ffn_td"] = sizes("fc_td.weight")
    if (edition, dictionary) == ("original", "adaptive"):
        reading.hidden["threshold"] = ATDConfig.threshold
    return reading, by_block


def _read_atd(shapes: Shapes) -> Reading:
    blocks = [f"layers.{number}.residual_group" for number in range(shapes.count("layers"))]
    reading, by_block = _read_blocks(shapes, blocks)
    keys = reading.revealed
    keys |= {key: values[0] for key, values in by_block.items()}
    keys["upsampler"], keys["upscale"] = _read_head(shapes, keys["in_chans"])
    keys |= {
        "type": "ATD",
        "qkv_bias": f"{blocks[0]}.layers.0.wqkv.bias" in shapes,
        "patch_norm": "patch_embed.norm" in shapes,
        "resi_connection": "1conv" if "layers.0.conv.weight" in shapes else "3conv",
        "norm": "no_norm" not in shapes,
    }
    if keys["edition"] != "original":
        reading.hidden["category_size"] = published_category_size(keys["embed_dim"], keys["upsampler"])
    if keys["norm"]:
        reading.hidden["img_range"] = ATDConfig.img_range
        reading.hidden["mean"] = ATDConfig.mean
    return reading


def published_category_size(embed_dim: int, upsampler: str) -> int:
    light = PRESETS["atd_light_cvpr"]
    is_light = (embed_dim, upsampler) == (light["embed_dim"], light["upsampler"])
    return (light if is_light else PRESETS["atd_cvpr"])["category_size"]


def _read_head(shapes: Shapes, channels: int) -> tuple[str, int]:
    if "conv_up1" in shapes:
        return "nearest+conv", 4
    if "conv_before_upsample" in shapes:
        scale, number = 1, 0
        while f"upsample.{number}" in shapes:  # every other module is a shuffle, which has no tensor
            outputs, inputs, *_ = shapes[f"upsample.{number}.weight"]
            scale, number = scale * math.isqrt(outputs // inputs), number + 2
        return "pixelshuffle", scale
    if "conv_last" in shapes:
        return "", 1
    return "pixelshuffledirect", math.isqrt(shapes["upsample.0.weight"][0] // channels)


def _read_atd_unet(shapes: Shapes) -> Reading:
    reading, by_level = _read_blocks(shapes, list(_ATD_LEVELS))
    reading.revealed |= {"type": "ATDUNet", "bias": "conv_first.bias" in shapes, **by_level}
    if reading.revealed["edition"] != "original":
        reading.hidden["category_size"] = PRESETS["atd_u_tpami"]["category_size"]
    return reading


def _read_akdt(shapes: Shapes) -> Reading:
    dim, channels, *_ = shapes["transformer.patch_embed.proj.weight"]
    blocks = {dim << level: f"{stage}.0" for level, stage in enumerate(_AKDT_LEVELS)}
    first = blocks[dim]
    estimators = [name for name in ("attn.ldr_qkv", "ffn.ldr") if f"{first}.{name}" in shapes]
    doubled = [(width, shapes[f"{block}.ffn.project_in.weight"][0]) for width, block in blocks.items()]
    reading = Reading(
        {
            "type": "AKDT",
            "inp_channels": channels,
            "out_channels": shapes["transformer.output.weight"][0],
            "dim": dim,
            "num_blocks": [shapes.count(stage) for stage in _AKDT_LEVELS],
            "num_refinement_blocks": shapes.count("transformer.refinement"),
            "heads": [shapes[f"{block}.attn.temperature"][0] for block in blocks.values()],
            "ffn_expansion_factor": Ratio([(width, both // 2) for width, both in doubled]),
            "bias": "transformer.output.bias" in shapes,
            "LayerNorm_type": "WithBias" if f"{first}.norm1.body.bias" in shapes else "BiasFree",
            "attention": "noise_guided" if "attn.ldr_qkv" in estimators else "plain",
            "ffn": "noise_guided" if "ffn.ldr" in estimators else "plain",
            "gate": shapes[f"{first}.ffn.project_out.weight"][1] < doubled[0][1],
        }
    )
    for reach in ("local", "global") if estimators else ():
        key, path = f"{reach}_dilations", f"{estimators[0]}.noise_est_{reach}"
        count, published = shapes.count(f"{first}.{path}.conv_layers"), getattr(AKDTConfig, key)
        if not count:
            reading.revealed[key] = []
            continue
        reading.hidden[key] = list(published) if count == len(published) else UNKNOWN
        inner = [(width, shapes[f"{block}.{path}.input_conv.weight"][0]) for width, block in blocks.items()]
        reading.revealed["inner_ratio"] = Ratio(inner)
    return reading
