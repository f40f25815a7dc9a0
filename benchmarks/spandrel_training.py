"""The baseline of the training benchmarks: BasicSR without this plugin, training spandrel's ATD.

python -m benchmarks.spandrel_training -opt FILE

The file is changed to name none of our types, so the plugin leaves the run alone.
"""

import sys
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
    def SpandrelATD(**keys: Any) -> nn.Module:
        return as_spandrel(networks.build({"type": "ATD", **keys}))

    sys.argv += [] if "--force_yml" in sys.argv else ["--force_yml"]
    sys.argv += ["model_type=SRModel", "network_g:type=SpandrelATD"]
    train_pipeline(str(Path.cwd()))


if __name__ == "__main__":
    main()
