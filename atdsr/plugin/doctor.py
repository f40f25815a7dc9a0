"""`atdsr doctor`: what is installed, and what is wrong with it."""

import platform
import sys
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import torch

from atdsr.fast import SWITCH, backends, is_switched_off
from atdsr.inference.devices import computes_in, gpu_trouble

_PACKAGES = ("atdsr", "torch", "basicsr", "numba", "numpy", "pillow")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def tensorboard_trouble() -> str | None:
    """BasicSR depends on `tb-nightly`, which no packaging of ours can prevent."""
    if _version("tensorboard") and _version("tb-nightly"):
        pip = f"{sys.executable} -m pip"
        return (
            "TensorBoard is installed twice, as tensorboard and as tb-nightly, and will not open. "
            f"To mend it: {pip} uninstall --yes tensorboard tb-nightly && {pip} install tensorboard"
        )
    return None


def warn_before_run(opt: Mapping[str, Any]) -> None:
    """There is no log yet."""
    if opt["is_train"] and (trouble := tensorboard_trouble()):
        print(f"warning: {trouble}", file=sys.stderr)
    if opt["num_gpu"] != 0 and (trouble := gpu_trouble()):
        print(f"warning: THE GPU CANNOT BE USED: {trouble}", file=sys.stderr)
    elif opt["num_gpu"] not in (0, 1, "auto") and not torch.cuda.is_available():
        print(
            f"warning: num_gpu is {opt['num_gpu']}, but NO GPU WAS FOUND: this runs on the CPU.",
            file=sys.stderr,
        )


def examine() -> tuple[dict[str, str], list[str]]:
    """Facts by name, and problems."""
    facts = {"python": f"{platform.python_version()} on {platform.platform()}"}
    facts |= {package: _version(package) or "not installed" for package in _PACKAGES}
    half = "with" if computes_in(torch.device("cpu"), torch.bfloat16) else "without"
    facts["cpu"] = (
        f"{torch.backends.cpu.get_cpu_capability()}, {half} bfloat16, {torch.get_num_threads()} thread(s)"
    )
    for number in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(number)
        facts[f"cuda:{number}"] = f"{card.name}, {card.total_memory / 2**30:.0f} GB"
    backend = None if is_switched_off() else backends.name_for(torch.device("cpu"))
    fault = backend and backends.fault_of(backend)
    switch = SWITCH if is_switched_off() else "NUMBA_DISABLE_JIT"
    facts["kernels"] = (
        "not working" if fault else "Numba, on the CPU" if backend else f"turned off by {switch}"
    )
    problems = [
        tensorboard_trouble(),
        gpu_trouble() and f"The GPU cannot be used: {gpu_trouble()}",
        fault and f"The CPU kernels do not work, so networks run more slowly. {fault}",
        _version("basicsr") != "1.4.2"
        and "Training and testing need BasicSR 1.4.2, and so Python 3.11 or 3.12.",
    ]
    return facts, [problem for problem in problems if problem]
