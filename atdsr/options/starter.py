"""`atdsr init`: a commented option file for the user's own images."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from atdsr import archs, networks
from atdsr.checkpoints import open_model, spandrel
from atdsr.data.pairing import find_pairs, holds_sidd_scenes, open_degraded
from atdsr.data.sources import open_source
from atdsr.errors import AtdsrError, nearest
from atdsr.networks.counting import count_macs

DEFAULT_PRESETS = {
    "sr": "atd_light",
    "denoise": "akdt",
    "jpeg": "atd_u",
    "paired": "akdt",
    "photo": "atd_light_cvpr",
}

# For each task without degraded files: its dataset, and the lines that set its training and test levels.
_DEGRADATIONS = {
    "sr": ("BicubicDataset", [], []),
    "photo": (
        "DegradedDataset",
        [
            "degradations: photo  # To see what it does: atdsr samples -opt THIS_FILE -o samples.png",
            "drawn_share: 0.1  # Drawn shapes, text and flat colours among the photographs.",
        ],
        ["degradations: photo"],
    ),
    "denoise": (
        "GaussianNoiseDataset",
        [
            "sigma_range: [0, 50]  # The noise's deviation, 0-255. One number trains for one level.",
            "clipped_share: 0.5  # Saved pictures clip their noise, and benchmarks do not.",
        ],
        ["sigma_test: 25"],
    ),
    "jpeg": (
        "JPEGDataset",
        ["quality_factor: [10, 90]  # One number trains for one quality."],
        ["quality_factor: 30"],
    ),
}

_FILE = """\
# Train:   atdsr train -opt THIS_FILE --auto_resume
# Restore: atdsr restore PHOTO -m experiments/NAME/models/net_g_latest.pth -o restored
name: {name}  # The run is written to experiments/NAME, under the working directory.
model_type: RestorationModel
scale: {scale}
num_gpu: auto  # A GPU if there is one; 0 asks for the CPU.
manual_seed: 0

datasets:
  train:
{train_set}
    gt_size: {gt_size}  # The side of a clean patch.
    batch_size_per_gpu: 8  # Lower it if memory runs out.
    num_worker_per_gpu: 1  # Raise it if a GPU waits for data.
{val_set}

# {spandrel}
network_g:
{network}
{discriminator}
path:
  pretrain_network_g: {weights}  # A checkpoint to fine-tune.
  strict_load_g: {strict}  # With false, a checkpoint of another scale or window gives what fits.

train:
  total_iter: &steps {steps}  # The schedule below follows this number.
  warmup_iter: {warmup}
  optim_g: {optimizer}
  scheduler: {{type: CosineAnnealingRestartLR, periods: [*steps], eta_min: 1e-6}}
  pixel_opt: {{type: L1Loss}}
  ema_decay: {ema}  # A moving average of the weights is validated and used.
  use_bf16: false  # Faster on recent GPUs.
{gan}
val:
  val_freq: {interval}
  save_img: false
  metrics:{first_metric}
    psnr: {{type: psnr, {convention}}}
    ssim: {{type: ssim, {convention}}}

logger:
  print_freq: 100
  save_checkpoint_freq: {interval}
"""

_GAN_FILE = """\
# The second stage, which sharpens what the first has learned and may invent texture.
# Train, once the first stage has ended: atdsr train -opt THIS_FILE --auto_resume
# For a result between the two, give `atdsr blend` the net_g_latest.pth of each.
"""
_GAN_BLOCKS = """\
  losses:
    - {type: LPIPSLoss, loss_weight: 0.5}
  gan_opt: {type: GANLoss, gan_type: vanilla, loss_weight: 0.05}
  optim_d: {type: Adam, lr: 1e-4, betas: [0.9, 0.99]}
"""


@dataclass(frozen=True)
class _Images:
    gt: Path
    lq: Path | None


def starter_options(
    task: str,
    data: Path,
    *,
    preset: str | None = None,
    lq: Path | None = None,
    val: Path | None = None,
    val_lq: Path | None = None,
    scale: int | None = None,
    weights: str | None = None,
    grey: bool = False,
    name: str | None = None,
) -> dict[str, str]:
    """By the run's name, the option file that trains on `data` as it stands, and for `photo` a second."""
    if task not in DEFAULT_PRESETS:
        raise AtdsrError(f"--task: unknown task '{task}'; {nearest(task, DEFAULT_PRESETS)}")
    if task != "paired" and (lq or val_lq):
        raise AtdsrError(f"--task {task} makes its own inputs; degraded images need --task paired")
    if task in ("denoise", "jpeg") and scale not in (None, 1):
        raise AtdsrError(f"--task {task} keeps the size, so --scale must be 1")
    if task == "sr" and scale == 1:
        raise AtdsrError("--task sr needs a --scale of 2 or more; at 1 there is nothing to undo")
    if val_lq and not val:
        raise AtdsrError("--val-lq needs --val, the clean images that it pairs with")
    images = _find_images(data, lq, paired=task == "paired", flag="--lq")
    held_out = _find_images(val, val_lq, paired=task == "paired", flag="--val-lq") if val else None
    model = open_model(weights) if weights else None
    if task == "paired":
        scale = _measure_scale(images, scale)
    elif scale is None and task == "photo":
        scale = model.net.config.scale if model else 4
    elif scale is None:
        scale = 1 if task != "sr" else max(model.net.config.scale if model else 2, 2)

    if model and model.net.built_from:
        raise AtdsrError(
            f"{weights}: holds a {model.net.built_from['type']}; init knows only ATD, ATDUNet and AKDT"
        )
    if model and not preset:
        network = model.net.config.network_g()
    else:
        preset = preset or DEFAULT_PRESETS["sr" if scale > 1 and task == "paired" else task]
        network = {"type": networks.resolve(preset).type, "preset": preset}
    network = _fit_network(network, scale, grey=grey, from_scratch=model is None)
    config = networks.resolve(network)

    with torch.device("meta"):
        ghost = networks.build_plain(network)
    # Counted in multiply-accumulates for each input pixel. Small networks take a high rate and few steps.
    is_small = (count_macs(ghost, config.in_channels, 64, 64) or 0) < 300_000 * 64 * 64
    steps = 2500 if is_small else 20000 if model else 200000
    patch = max(config.size_multiple, (32 if is_small else 64) * (2 if scale == 1 else 1))
    name = name or f"my_{task}{f'_x{scale}' if scale > 1 else ''}{'_finetuned' if model else ''}"
    first: dict[str, Any] = {
        "name": _quoted(name),
        "spandrel": spandrel.verdict(config),
        "gan": "",
        "discriminator": "",
        "first_metric": "",
        "scale": scale,
        "train_set": _indent(_dataset_lines(task, images, training=True), 4),
        "gt_size": patch * scale,
        "val_set": _validation_block(task, held_out),
        "network": _indent([f"{key}: {_quoted(value)}" for key, value in network.items()], 2),
        "weights": _quoted(str(model.path.absolute())) if model else "~",
        "strict": _quoted(model is None or model.net.config == config),
        "steps": steps,
        "warmup": steps // 50,
        "optimizer": _optimizer(is_small=is_small, fine_tuning=model is not None),
        "ema": 0.98 if is_small else 0.999,
        "interval": min(steps // 5, 5000),
        "convention": f"crop_border: {scale}, test_y_channel: true" if scale > 1 else "crop_border: 0",
    }
    if task != "photo":
        return {name: _FILE.format(**first)}
    second = first | {
        "name": _quoted(f"{name}_gan"),
        "weights": _quoted(f"experiments/{name}/models/net_g_latest.pth"),
        "strict": "true",
        "steps": steps // 2,
        "optimizer": "{type: Adam, lr: 1e-4, betas: [0.9, 0.99]}",
        "gan": _GAN_BLOCKS,
        "discriminator": f"\nnetwork_d: {{type: UNetDiscriminatorSN, num_in_ch: {config.in_channels}}}\n",
        "first_metric": "\n    lpips: {type: lpips}  # The first metric chooses net_g_best.pth.",
    }
    return {name: _FILE.format(**first), f"{name}_gan": _GAN_FILE + _FILE.format(**second).partition("\n")[2]}


def _optimizer(*, is_small: bool, fine_tuning: bool) -> str:
    if is_small and not fine_tuning:
        return "{type: MUON, lr: [5e-3, 2e-3]}"
    rate = "2e-4" if is_small or not fine_tuning else "5e-5"
    return f"{{type: AdamW, lr: {rate}, betas: [0.9, 0.99], weight_decay: 0}}"


def _find_images(folder: Path, lq: Path | None, *, paired: bool, flag: str) -> _Images:
    """`folder` holds the clean images, or `gt` and `lq` as `atdsr prepare` writes them."""
    folder = folder.expanduser().absolute()

    def part(name: str) -> Path | None:
        return next((path for path in (folder / f"{name}.lmdb", folder / name) if path.is_dir()), None)

    gt = part("gt") or folder
    source = open_source(gt)
    if not paired:
        return _Images(gt, None)
    lq = lq.expanduser().absolute() if lq else gt if holds_sidd_scenes(source) else part("gt") and part("lq")
    if lq is None:
        raise AtdsrError(f"{folder}: needs the folders gt and lq in it, or the degraded images under {flag}")
    return _Images(gt, lq)


def _measure_scale(images: _Images, asked: int | None) -> int:
    assert images.lq is not None
    pair = find_pairs(open_source(images.gt), open_degraded(images.lq, asked))[0]
    scale = max(1, pair.gt.header().width // pair.lq.header().width)
    if asked not in (None, scale):
        raise AtdsrError(f"--scale is {asked}, but {pair.gt.path} is {scale} times as wide as {pair.lq.path}")
    return scale


def _fit_network(network: dict[str, Any], scale: int, *, grey: bool, from_scratch: bool) -> dict[str, Any]:
    network, config = dict(network), networks.resolve(network)
    can_interpolate = True
    if isinstance(config, archs.ATDConfig):
        network["upscale"] = scale
        if scale == 1 and config.scale > 1:
            network["upsampler"] = ""
        elif scale > 1 and not config.upsampler:
            network["upsampler"] = "pixelshuffledirect"
        can_interpolate = network.get("upsampler", config.upsampler) in ("", "pixelshuffledirect")
    elif scale > 1:
        raise AtdsrError(
            f"{config.type} keeps the size; for x{scale} choose --preset atd_light or another ATD"
        )
    if grey:
        network |= {"inp_channels": 1, "out_channels": 1} if config.type == "AKDT" else {"in_chans": 1}
    if from_scratch and can_interpolate:
        network["init"] = "identity"
    return network


def _dataset_lines(task: str, images: _Images, *, training: bool) -> list[str]:
    gt = f"dataroot_gt: {_quoted(str(images.gt))}"
    if task == "paired":
        return ["type: PairedDataset", gt, f"dataroot_lq: {_quoted(str(images.lq))}"]
    kind, training_level, test_level = _DEGRADATIONS[task]
    return [f"type: {kind}", gt, *(training_level if training else test_level)]


def _validation_block(task: str, images: _Images | None) -> str:
    example = _Images(Path("held_out/gt"), Path("held_out/lq"))
    lines = ["val:", *(f"  {line}" for line in _dataset_lines(task, images or example, training=False))]
    if images is None:
        advice = "To see scores and keep the best checkpoint, name a few images that are not trained on."
        lines = [f"# {line}" for line in (advice, *lines)]
    return _indent(lines, 2)


def _indent(lines: list[str], spaces: int) -> str:
    return "\n".join(" " * spaces + line for line in lines)


def _quoted(value: Any) -> str:
    """JSON is YAML, and keeps a path's '#' or ': ' a part of the path."""
    return json.dumps(value, ensure_ascii=False)
