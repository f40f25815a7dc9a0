"""Joining the processes of a run, in place of BasicSR's `init_dist`.

That function needs a GPU, picks the device by the global rank, which is wrong on uneven nodes, reads
`dist_params` only under Slurm, and switches the whole process to spawning its workers.
"""

import atexit
import os
import subprocess
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from atdsr.errors import AtdsrError

DEFAULT_PORT = 29500


def init_distributed(launcher: str, dist_params: Mapping[str, Any] | None, *, use_gpu: bool = True) -> None:
    """Join the group that torchrun (`pytorch`) or srun (`slurm`) started: NCCL on GPUs, gloo on CPUs."""
    if dist.is_initialized():
        return
    params = dist_params or {}
    if launcher == "slurm":
        os.environ.update(slurm_environment(params.get("port")))
    _require("pytorch", "torchrun", "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
    backend = "gloo"  # also for a file that names nccl, as the authors' do, so that it runs on a CPU
    if use_gpu and torch.cuda.is_available():
        if dist.is_nccl_available():  # not on Windows
            backend = params.get("backend") or "nccl"
        torch.cuda.set_device(_local_gpu())
    timeout = timedelta(seconds=params["timeout"]) if params.get("timeout") else None
    dist.init_process_group(backend, timeout=timeout)
    if backend == "gloo":  # NCCL's shutdown can wait for the others, which a failing rank must not
        atexit.register(_leave)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _local_gpu() -> int:
    local_rank, visible = int(os.environ.get("LOCAL_RANK", os.environ["RANK"])), torch.cuda.device_count()
    by_torchrun = int(os.environ.get("LOCAL_WORLD_SIZE", 0))
    if visible == 1 and not by_torchrun:  # a scheduler that binds GPUs to tasks shows each task only its own
        return 0
    if max(by_torchrun, local_rank + 1) > visible:
        raise AtdsrError(f"this node has {visible} GPU(s), but more processes were started on it")
    return local_rank


def _require(launcher: str, command: str, *names: str) -> None:
    if missing := [name for name in names if name not in os.environ]:
        raise AtdsrError(f"--launcher {launcher}: {', '.join(missing)} not set. Start the run with {command}")


def slurm_environment(port: int | None) -> dict[str, str]:
    """torchrun's variables, from srun's."""
    _require("slurm", "srun", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_NODELIST")
    return {
        "RANK": os.environ["SLURM_PROCID"],
        "WORLD_SIZE": os.environ["SLURM_NTASKS"],
        "LOCAL_RANK": os.environ.get("SLURM_LOCALID", "0"),
        "MASTER_ADDR": _first_node(os.environ.get("SLURM_STEP_NODELIST") or os.environ["SLURM_NODELIST"]),
        "MASTER_PORT": str(port or os.environ.get("MASTER_PORT", DEFAULT_PORT)),
    }


def _first_node(nodes: str) -> str:
    try:
        listing = subprocess.run(
            ["scontrol", "show", "hostname", nodes], capture_output=True, text=True, check=True
        )
        return listing.stdout.split()[0]
    except (OSError, subprocess.CalledProcessError, IndexError) as error:
        raise AtdsrError(
            f"--launcher slurm: scontrol cannot expand the node list {nodes}: {error}"
        ) from error
