"""The baseline of benchmarks.training: BasicSR without this plugin, training spandrel's ATD.

ATDSR_NO_HOOK=1 python -m benchmarks.spandrel_training -opt FILE
"""

import sys
from importlib import import_module
from pathlib import Path

from torch import nn

from atdsr.allocator import reuse_freed_memory
from benchmarks.network_cases import Case, build


def main() -> None:
    reuse_freed_memory()
    # BasicSR imports a function from where torchvision no longer has it.
    sys.modules["torchvision.transforms.functional_tensor"] = import_module(
        "torchvision.transforms.functional"
    )
    from basicsr.train import train_pipeline
    from basicsr.utils.registry import ARCH_REGISTRY

    @ARCH_REGISTRY.register()
    def ATD(preset: str, upscale: int) -> nn.Module:
        return build(Case(preset, (0, 0)), "baseline")

    train_pipeline(str(Path.cwd()))


if __name__ == "__main__":
    main()
