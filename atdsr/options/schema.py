"""The typed schema of an option file. It checks the file and generates the reference page."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from atdsr.options.training import Block, LoggerOptions, TrainOptions, ValOptions

# NumPy takes 32-bit seeds, and each rank and worker adds its number.
_SEED_LIMIT = 2**32 - 2**20


class PathOptions(Block):
    """Weights to start from, and where the run is written."""

    pretrain_network_g: str | None = Field(
        None, description="A checkpoint to fine-tune or test, in any layout that `atdsr.load` reads."
    )
    param_key_g: str | None = Field(
        None, description="Which of its weights to take, such as `params`. Left out, EMA weights come first."
    )
    strict_load_g: bool = Field(
        True, description="With false, whatever fits is carried over, and the log lists the rest."
    )
    pretrain_network_d: str | None = Field(None, description="A discriminator to start from.")
    param_key_d: str | None = Field(None, description="As `param_key_g`.")
    strict_load_d: bool = Field(True, description="As `strict_load_g`.")
    resume_state: str | None = Field(
        None, description="A `.state` file to resume from. `--auto_resume` finds the newest by itself."
    )
    experiments_root: str | None = Field(
        None, description="The folder that holds training runs. Left out, it is `experiments`."
    )
    results_root: str | None = Field(
        None, description="The folder that holds test results. Left out, it is `results`."
    )


class DistOptions(Block):
    """How processes find each other under `--launcher`."""

    backend: Literal["nccl", "gloo"] | None = Field(
        None, description="Left out, it is `nccl` on GPUs and `gloo` on CPUs."
    )
    port: int | None = Field(None, ge=1, le=65535, description="The first task's port under Slurm.")
    timeout: PositiveFloat | None = Field(
        None, description="Seconds to wait for another process. Left out, it is PyTorch's."
    )


class RunOptions(Block):
    """The top-level keys that runs of any model share."""

    name: str = Field(description="The run's folder under `experiments/`, `results/` and `tb_logger/`.")
    model_type: str = Field(description="`RestorationModel`, or another model of BasicSR's registry.")
    scale: PositiveInt | None = Field(
        None, description="Output size over input size. For our networks, it or `upscale` is enough."
    )
    num_gpu: NonNegativeInt | Literal["auto"] = Field(
        "auto",
        description="The number of GPUs that the file was written for; 0 asks for the CPU. On fewer devices, "
        "accumulation keeps the effective batch. `auto` means one batch for each device in use.",
    )
    manual_seed: int | None = Field(
        None, ge=0, lt=_SEED_LIMIT, description="Left out, one is drawn and stored with the run."
    )
    datasets: dict[str, dict[str, Any] | None] = Field(
        description="`train` and any `val`, `val_*` for training; `test`, `test_*` or `val*` for a test."
    )
    network_g: dict[str, Any] = Field(description="The network: a `type`, and a `preset` or its arguments.")

    @field_validator("name")
    @classmethod
    def _is_one_folder(cls, name: str) -> str:
        # BasicSR moves an existing folder of this name aside.
        if not name.strip(". ") or set(name) & set("/\\\0"):
            raise ValueError(f"must be a plain folder name, not {name!r}")
        return name


class Options(RunOptions):
    """A whole file for `RestorationModel`."""

    network_d: dict[str, Any] | None = Field(
        None, description="A discriminator, such as `{type: UNetDiscriminatorSN, num_in_ch: 3}`."
    )
    path: PathOptions = Field(default_factory=PathOptions, description="Weights and folders.")
    train: TrainOptions | None = Field(None, description="Optimisation. A test does not read it.")
    val: ValOptions | None = Field(None, description="Validation and testing.")
    logger: LoggerOptions = Field(default_factory=LoggerOptions, description="Logs and saves.")
    dist_params: DistOptions = Field(default_factory=DistOptions, description="Several processes.")
    compile: bool = Field(
        False, description="Compile the network with `torch.compile`. For GPUs: on a CPU it is slower."
    )
    find_unused_parameters: bool = Field(
        False, description="Passed to DistributedDataParallel. None of our networks needs it."
    )
    custom: dict[str, Any] | None = Field(
        None, description="Not checked: settings for your own subclass of `RestorationModel`."
    )
