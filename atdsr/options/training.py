"""The `train`, `val` and `logger` blocks of an option file."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from atdsr.data.options import MixingOptions
from atdsr.errors import nearest
from atdsr.evaluation.scoring import LOWER_IS_BETTER

Fraction = Annotated[float, Field(ge=0, lt=1)]


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class AdamOptions(Block):
    """Adam, or AdamW with its decoupled weight decay."""

    type: Literal["Adam", "AdamW"] = Field(description="The optimiser.")
    lr: PositiveFloat = Field(description="The peak learning rate.")
    betas: tuple[Fraction, Fraction] = Field((0.9, 0.999), description="Decay of the two moments.")
    eps: PositiveFloat = Field(1e-8, description="Added to the denominator.")
    weight_decay: NonNegativeFloat | None = Field(
        None, description="Left out, it is PyTorch's: 0 for Adam and 0.01 for AdamW."
    )
    amsgrad: bool = Field(False, description="Use the AMSGrad variant.")


class MuonOptions(Block):
    """Muon for matrices and kernels, and AdamW for the first convolution and everything else."""

    type: Literal["MUON"] = Field(description="The optimiser.")
    lr: tuple[PositiveFloat, PositiveFloat] = Field(description="Peak learning rates: Muon's, then AdamW's.")
    betas: tuple[Fraction, Fraction] = Field((0.9, 0.95), description="Decay of AdamW's two moments.")
    momentum: Fraction = Field(0.95, description="Muon's Nesterov momentum.")
    weight_decay: NonNegativeFloat = Field(0.01, description="Decoupled weight decay of both.")


class MultiStepOptions(Block):
    """A learning rate that drops at given iterations."""

    type: Literal["MultiStepLR", "MultiStepRestartLR"] = Field(description="The schedule.")
    milestones: list[NonNegativeInt] = Field(description="Iterations after which the rate drops.")
    gamma: PositiveFloat = Field(0.1, description="The factor at each milestone.")
    restarts: list[NonNegativeInt] = Field([0], description="Iterations after which the rate starts again.")
    restart_weights: list[NonNegativeFloat] = Field([1.0], description="The peak's factor at each restart.")

    @model_validator(mode="after")
    def _one_weight_per_restart(self) -> Self:
        if len(self.restarts) != len(self.restart_weights):
            raise ValueError("restarts and restart_weights must be equally long")
        return self


class _Periods(Block):
    periods: list[PositiveInt] = Field(min_length=1, description="The length of each cosine, in iterations.")
    restart_weights: list[NonNegativeFloat] | None = Field(
        None, description="The peak's factor in each period. Left out, it is 1."
    )

    @model_validator(mode="after")
    def _one_value_per_period(self) -> Self:
        for key, values in self:
            if isinstance(values, list) and len(values) != len(self.periods):
                raise ValueError(f"{key} has {len(values)} values for {len(self.periods)} periods")
        return self


class CosineOptions(_Periods):
    """Cosines that each fall from the peak to one floor."""

    type: Literal["CosineAnnealingRestartLR"] = Field(description="The schedule.")
    eta_min: NonNegativeFloat = Field(0, description="The floor.")


class CyclicCosineOptions(_Periods):
    """Cosines with a floor for each period. A floor equal to the peak makes its period flat."""

    type: Literal["CosineAnnealingRestartCyclicLR"] = Field(description="The schedule.")
    eta_mins: list[NonNegativeFloat] = Field(description="The floor of each period.")


class LossOptions(BaseModel):
    """A loss of BasicSR's registry. Every other key goes to its constructor."""

    model_config = ConfigDict(extra="allow")

    type: str = Field(description="The registered name, such as `L1Loss` or `CharbonnierLoss`.")
    sharpen_gt: bool = Field(False, description="Give it the ground truth sharpened, as Real-ESRGAN does.")

    @model_validator(mode="after")
    def _weights_are_numbers(self) -> Self:
        for key, value in (self.model_extra or {}).items():
            if key.endswith("_weight") and isinstance(value, str):
                raise ValueError(f"{key} must be a number, not {value!r}")
        return self


class TrainOptions(Block):
    """How the network is optimised."""

    total_iter: PositiveInt = Field(description="The number of optimiser steps.")
    optim_g: AdamOptions | MuonOptions = Field(discriminator="type", description="The optimiser.")
    scheduler: MultiStepOptions | CosineOptions | CyclicCosineOptions | None = Field(
        None, discriminator="type", description="The learning-rate schedule. Left out, the rate is constant."
    )
    warmup_iter: int = Field(-1, ge=-1, description="Steps of linear warm-up; -1 or 0 for none.")
    pixel_opt: LossOptions | None = Field(None, description="The loss between output and ground truth.")
    perceptual_opt: LossOptions | None = Field(None, description="A perceptual and style loss.")
    losses: list[LossOptions] = Field([], description="Any number of [further losses](training.md#losses).")
    optim_d: AdamOptions | MuonOptions | None = Field(
        None, discriminator="type", description="The discriminator's optimiser. It follows the same schedule."
    )
    gan_opt: LossOptions | None = Field(None, description="The adversarial loss, such as `GANLoss`.")
    net_d_iters: PositiveInt = Field(1, description="The generator learns in one step out of this many.")
    net_d_init_iters: NonNegativeInt = Field(
        0, description="First steps in which only the discriminator does."
    )
    ema_decay: Fraction = Field(0, description="Decay of the weights' moving average; 0 for none.")
    use_grad_clip: bool = Field(False, description="Clip the gradient's norm at `grad_clip_norm`.")
    grad_clip_norm: PositiveFloat = Field(0.01, description="The largest norm under `use_grad_clip`.")
    mixing_augs: MixingOptions | None = Field(None, description="Mixup.")
    use_bf16: bool = Field(False, description="Run the forward pass under bfloat16 autocast.")
    use_fp16: bool = Field(False, description="Run it under float16 autocast, with loss scaling.")
    use_tf32: bool = Field(
        True, description="On a GPU, round the inputs of float32 products to TF32. Validation never does."
    )
    accumulation_steps: PositiveInt = Field(
        1, description="Batches per device and step. It multiplies the effective batch."
    )
    max_skipped_steps: PositiveInt = Field(
        10, description="The run stops after this many non-finite steps in a row."
    )

    @model_validator(mode="after")
    def _no_contradictions(self) -> Self:
        problems = []
        if not (self.pixel_opt or self.perceptual_opt or self.losses or self.gan_opt):
            problems.append("there is no loss: set pixel_opt, for example to {type: L1Loss}")
        if self.gan_opt and self.total_iter // self.net_d_iters <= self.net_d_init_iters // self.net_d_iters:
            problems.append("net_d_init_iters and net_d_iters leave the generator no step before total_iter")
        if self.use_bf16 and self.use_fp16:
            problems.append("use_bf16 and use_fp16 exclude each other")
        if isinstance(self.scheduler, _Periods) and sum(self.scheduler.periods) < self.total_iter:
            problems.append(
                f"scheduler.periods add up to {sum(self.scheduler.periods)}, "
                f"which is shorter than total_iter ({self.total_iter})"
            )
        if problems:
            raise ValueError("; ".join(problems))
        return self


class _MetricArguments(Block):
    crop_border: NonNegativeInt = 0
    input_order: Literal["HWC"] = "HWC"


class _PsnrArguments(_MetricArguments):
    test_y_channel: bool = False


class _SsimArguments(_PsnrArguments):
    volumetric: bool = False


_ARGUMENTS = {
    "psnr": _PsnrArguments,
    "ssim": _SsimArguments,
    "lpips": _MetricArguments,
    "dists": _MetricArguments,
}


class MetricOptions(BaseModel):
    """A metric of BasicSR's registry. Every other key goes to its function.

    `psnr`, `ssim`, `lpips` and `dists` take `crop_border`, and the first two `test_y_channel`. `ssim` also
    takes `volumetric`, for SIDD.
    """

    model_config = ConfigDict(extra="allow")

    type: str = Field(description="The registered name, such as `psnr` or `ssim`.")
    better: Literal["higher", "lower"] | None = Field(
        None,
        description="Which way a score improves. Left out: lower for LPIPS, DISTS and NIQE, else higher.",
    )

    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _check_our_arguments(self) -> Self:
        self.better = self.better or ("lower" if self.type in LOWER_IS_BETTER else "higher")
        schema = _ARGUMENTS.get(self.type)
        if schema is not None:
            known = [*schema.model_fields, *MetricOptions.model_fields]
            if unknown := [key for key in self.arguments() if key not in known]:
                raise ValueError("; ".join(f"unknown key '{key}'; {nearest(key, known)}" for key in unknown))
            for key, value in schema(**self.arguments()).model_dump(exclude_unset=True).items():
                setattr(self, key, value)
        return self


class ValOptions(Block):
    """Validation during training, and testing."""

    val_freq: PositiveInt = Field(5000, description="Validate every so many steps, and after the last.")
    metrics: dict[str, MetricOptions] | None = Field(
        None, description="Scores by name. The first, on the first set, chooses `net_g_best.pth`."
    )
    save_img: bool = Field(False, description="Save the restored images.")
    suffix: str | None = Field(None, description="Ends a test's image names. Left out, it is the run's name.")
    pbar: bool = Field(True, description="Draw a progress bar while testing on a terminal.")
    window_size: NonNegativeInt = Field(
        0, description="Pad inputs by reflection to a multiple of this. With 0, to what the network needs."
    )
    memory_gb: PositiveFloat | None = Field(
        None,
        description="An image that needs more memory than this is scored in tiles, and marked so. "
        "Left out, it is the budget of `atdsr restore`.",
    )
    rgb2bgr: bool = Field(True, description="Hand the metrics BGR images, as they expect; false hands RGB.")
    use_image: bool = Field(True, description="Score 8-bit images; false scores the unrounded output.")
    max_minibatch: int | None = Field(None, description="Has no effect.")


class LoggerOptions(Block):
    """What a run prints and saves."""

    print_freq: PositiveInt = Field(100, description="Log a line every so many steps.")
    save_checkpoint_freq: PositiveInt = Field(5000, description="Save every so many steps.")
    keep_checkpoints: PositiveInt | None = Field(
        None, description="Delete all but this many of the newest numbered checkpoints. Left out, all stay."
    )
    use_tb_logger: bool = Field(True, description="Write TensorBoard events to `tb_logger/<name>`.")
    wandb: dict[Literal["project", "resume_id"], str | None] | None = Field(
        None, description="Mirror TensorBoard to this Weights & Biases project, as BasicSR does."
    )
