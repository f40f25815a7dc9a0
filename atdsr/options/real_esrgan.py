"""Real-ESRGAN's option files. Its model degrades the images; with ours, the dataset does."""

from typing import Any

from atdsr.imaging.degradations import Degradation
from atdsr.imaging.degradations.real_esrgan import SHARPENING, RealESRGAN

_STEP_KEYS = [key for key in RealESRGAN.model_fields if key not in Degradation.model_fields]
_SHARPENED_LOSSES = {"l1_gt_usm": "pixel_opt", "percep_gt_usm": "perceptual_opt", "gan_gt_usm": "gan_opt"}


def translate_training_set(values: dict[str, Any], block: dict[str, Any], *, paired: bool) -> None:
    """Move the keys that are spread over the file to where ours has them."""
    is_gan_file = not _SHARPENED_LOSSES.keys().isdisjoint(values)
    train = values.get("train")
    for key, loss in _SHARPENED_LOSSES.items():
        if values.pop(key, False) and isinstance(train, dict) and isinstance(train.get(loss), dict):
            train[loss]["sharpen_gt"] = True
    # Its queue mixes batches that share one degradation. Ours differ from sample to sample.
    for key in ("queue_size", "high_order_degradation"):
        values.pop(key, None)
    if "meta_info" in block:
        block["pairs_file" if paired else "meta_info_file"] = block.pop("meta_info")
    sharpens_gt, gt_size = values.pop("gt_usm", False), values.pop("gt_size", None)
    keys = {key: source.pop(key) for source in (values, block) for key in _STEP_KEYS if key in source}
    if not paired:
        block["gt_size"] = gt_size or block.get("gt_size")
        sharpening = [SHARPENING | {"on_gt": sharpens_gt}] if sharpens_gt or is_gan_file else []
        block["degradations"] = [*sharpening, {"type": "real_esrgan", **keys}]
    elif sharpens_gt and isinstance(train, dict) and isinstance(train.get("pixel_opt"), dict):
        train["pixel_opt"]["sharpen_gt"] = True
