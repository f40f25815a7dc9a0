"""One message, not a traceback, for the failures of a run that are no fault of the code."""

import sys
from typing import Any

import torch
import torch.distributed as dist

from atdsr.errors import AtdsrError

_RESUME = "--auto_resume continues a training run from its last checkpoint"


def explained(error: BaseException) -> AtdsrError | None:
    """What to tell the user, or None for an error whose traceback is worth seeing."""
    if isinstance(error, AtdsrError):
        return error
    if not isinstance(error, RuntimeError):
        return None
    # PyTorch raises these wherever the process happens to be, and most as a plain RuntimeError.
    cause = str(error).partition("\n")[0].strip()
    if isinstance(error, torch.OutOfMemoryError):
        advice = (
            "the device is out of memory. Lower datasets.train.batch_size_per_gpu and raise "
            "train.accumulation_steps alike, or set network_g.use_checkpoint; to score, lower val.memory_gb"
        )
    elif cause.startswith("DataLoader worker (pid"):
        advice = (
            "a loader process died. If memory ran out, lower datasets.train.num_worker_per_gpu "
            f"or cache_gb. {_RESUME}"
        )
    elif isinstance(error, dist.DistError) or "gloo/transport" in cause:
        advice = f"another process of the run has ended or cannot be reached; see its output. {_RESUME}"
    else:
        return None
    if last_error := str(error).partition("Last error:")[2].strip():  # where NCCL gives its reason
        cause += f"\n  NCCL: {last_error}"
    return AtdsrError(f"{advice}\n  PyTorch: {cause}")


def print_errors_plainly() -> None:
    """For the stock commands, where no command of ours can catch an error."""
    default = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if plain := explained(error):
            print(f"error: {plain}", file=sys.stderr)
        else:
            default(kind, error, traceback)

    sys.excepthook = report
