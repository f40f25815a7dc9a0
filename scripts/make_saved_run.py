"""Write the small saved run with which the tests prove that a format version still resumes.

    python -m scripts.make_saved_run

Run it once for each new format version. The folders of earlier versions stay as they are.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from atdsr.checkpoints import save_checkpoint
from atdsr.training.saved import FORMAT_VERSION
from tests.training.runs import EVERYTHING, Run, make_images


def main() -> None:
    target = Path(__file__).resolve().parents[1] / "tests" / "training" / f"saved_run_v{FORMAT_VERSION}"
    if target.exists():
        raise SystemExit(f"{target} exists. Written again, it would no longer show that old runs resume.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_images("train", 5, seed=0)
        make_images("val", 3, seed=10)
        run = Run("saved", EVERYTHING | {"network_g.depths": [1]}).train()
        for name in ("models/net_g_4.pth", "training_states/4.state"):
            (target / "stopped" / name).parent.mkdir(parents=True)
            shutil.copyfile(run.root / name, target / "stopped" / name)
        shutil.copyfile(run.file, target / run.file)
        save_checkpoint(target / "finished.safetensors", {"params_ema": run.weights()["params_ema"]}, {})


if __name__ == "__main__":
    main()
