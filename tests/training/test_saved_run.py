"""`saved_run_v1` was written by the first release (scripts/make_saved_run.py). Never write it again."""

import shutil
from pathlib import Path

from safetensors.torch import load_file

from atdsr.checkpoints import read_torch_file
from atdsr.plugin import launch
from tests.training.runs import Run, assert_same, distance

SAVED = Path(__file__).with_name("saved_run_v1")


def test_a_run_of_format_version_1_resumes_to_the_same_end():
    run = Run("saved")
    shutil.copytree(SAVED / "stopped", run.root)
    launch.train(["-opt", str(SAVED / "saved.yml"), "--auto_resume"])
    expected = load_file(SAVED / "finished.safetensors")
    assert "Resuming training from epoch: 0, iter: 4." in run.log()
    assert "from here on" not in run.log()
    # Other processors round differently. The four steps move the weights a hundred times as far.
    assert_same(run.weights()["params_ema"], expected, 2e-5)
    assert distance(run.weights(4)["params_ema"], expected) > 2e-3


def test_new_states_have_the_keys_of_version_1():
    old, new = read_torch_file(SAVED / "stopped/training_states/4.state"), Run().train().state(4)
    assert new["format_version"] == 1
    assert new.keys() == old.keys() | {"modules"}
