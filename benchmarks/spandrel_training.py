"""The baseline of the training benchmarks: BasicSR without this plugin, training spandrel's ATD.

ATDSR_NO_HOOK=1 python -m benchmarks.spandrel_training -opt FILE
"""

from pathlib import Path
from typing import Any

from torch import nn

from atdsr import networks
from atdsr.allocator import reuse_freed_memory
from atdsr.plugin.hook import removed_module_supplied
from benchmarks.network_cases import as_spandrel


def main() -> None:
    reuse_freed_memory()
    with removed_module_supplied():
        from basicsr.train import train_pipeline
        from basicsr.utils.registry import ARCH_REGISTRY

    @ARCH_REGISTRY.register()
    def ATD(**keys: Any) -> nn.Module:
        return as_spandrel(networks.build({"type": "ATD", **keys}))

    train_pipeline(str(Path.cwd()))


if __name__ == "__main__":
    main()
