"""What spandrel, the loader in chaiNNer and ComfyUI, makes of our files. It reads tensors and no settings."""

import dataclasses

from torch import Tensor

from atdsr.archs import ATDConfig
from atdsr.checkpoints.shapes import published_category_size

# spandrel recognises no file without this tensor, which we compute anyway.
_MARK = "relative_position_index_SA"


def _folded(config: ATDConfig) -> ATDConfig:
    """The same function with a factor of 1 on its input. A folded mean would change the borders."""
    if not config.norm:
        return config
    return dataclasses.replace(config, img_range=1.0, norm=config.in_chans != 3 or any(config.channel_means))


def _obstacle(config: object) -> str | None:
    """Why even an exported file will not do."""
    if not isinstance(config, ATDConfig) or config.edition != "cvpr":
        return "of our networks it knows only ATD in edition cvpr"
    if config.margin:
        return "it mirrors no margin"
    if config.depths[0] == 1:
        return "it needs two layers in the first block"
    if config.category_size != (assumed := published_category_size(config.embed_dim, config.upsampler)):
        return f"it assumes category_size {assumed}"
    if _folded(config).norm and config.channel_means != dataclasses.replace(config, mean=None).channel_means:
        return "it assumes the published mean"
    return None


def verdict(config: object, *, exported: bool = False) -> str:
    """One sentence for the user."""
    subject = "spandrel (chaiNNer, ComfyUI)"
    if obstacle := _obstacle(config):
        route = "`atdsr export` to .onnx gives a file for chaiNNer"
        return f"{subject} cannot run this network: {obstacle}. {route}."
    assert isinstance(config, ATDConfig)
    if exported or _folded(config) == config:
        return f"{subject} can run this network."
    return f"{subject} runs this network rightly only from a file that `atdsr export` wrote."


def for_export(config: ATDConfig, weights: dict[str, Tensor]) -> tuple[ATDConfig, dict[str, Tensor]]:
    """The same function, in a form that spandrel computes rightly or else does not load."""
    if config.edition != "cvpr":
        return config, weights
    if _obstacle(config):
        return config, {name: tensor for name, tensor in weights.items() if name != _MARK}
    folded, weights = _folded(config), dict(weights)
    if config.norm:
        last = "upsample.0" if config.upsampler == "pixelshuffledirect" else "conv_last"
        weights["conv_first.weight"] = weights["conv_first.weight"] * config.img_range
        for name in (f"{last}.weight", f"{last}.bias"):
            weights[name] = weights[name] / config.img_range
    if not folded.norm:
        weights["no_norm"] = weights["conv_first.bias"].new_zeros(1)
    return folded, weights
