"""Importing, in fresh processes."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

needs_basicsr = pytest.mark.skipif(find_spec("basicsr") is None, reason="BasicSR is not installed")

REGISTERED = """
import sys
from basicsr.utils import registry
from basicsr.utils.logger import initialized_logger
from atdsr import ATD
from atdsr.training.model import RestorationModel
assert registry.ARCH_REGISTRY.get("ATD") is ATD
assert registry.MODEL_REGISTRY.get("RestorationModel") is RestorationModel
assert "JPEGDataset" in registry.DATASET_REGISTRY and "ssim" in registry.METRIC_REGISTRY
assert "torchvision.transforms.functional_tensor" not in sys.modules
assert not initialized_logger
"""


def python(code, cwd, **environment):
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "could not register" not in result.stderr
    return result.stdout


@needs_basicsr
def test_any_import_order_registers(tmp_path):
    first_imports = [
        "basicsr.utils.options",
        "atdsr.data.datasets, basicsr",
        "atdsr.training.model",
        "atdsr.plugin.entry",
        "atdsr.plugin.registrations",
    ]
    # Each order gets a fork of one process, which has paid for the heavy libraries already.
    code = f"""
import os, sys, cv2, scipy.stats, torchvision
assert "atdsr" not in sys.modules
for modules in {first_imports!r}:
    if os.fork() == 0:
        exec(f"import {{modules}}")
        exec({REGISTERED!r})
        os._exit(0)
    assert os.wait()[1] == 0, modules
"""
    python(code, tmp_path)


def test_starting_python_and_asking_for_help_import_nothing_heavy(tmp_path):
    code = """
import sys
assert "atdsr" not in sys.modules
from atdsr.cli.main import app
for command in ([], ["train"], ["test"], ["init"]):
    try:
        app([*command, "--help"])
    except SystemExit as end:
        assert end.code == 0
print("torch" in sys.modules)
"""
    assert python(code, tmp_path).endswith("False\n")


@needs_basicsr
def test_the_off_switch_leaves_basicsr_alone_until_atdsr_is_imported(tmp_path):
    code = """
import sys, torchvision.transforms.functional as functional
sys.modules["torchvision.transforms.functional_tensor"] = functional  # The user's own remedy.
import basicsr
assert "atdsr" not in sys.modules
assert sys.modules.pop("torchvision.transforms.functional_tensor") is functional
import atdsr
"""
    python(code + REGISTERED, tmp_path, ATDSR_NO_HOOK="1")


@needs_basicsr
@pytest.mark.parametrize("version", ["1.4.2", "1.3.5"])
def test_a_fork_keeps_its_names(tmp_path, version):
    fork = shutil.copytree(Path(find_spec("basicsr").origin).parent, tmp_path / "basicsr")
    (fork / "version.py").write_text(f"__version__ = __gitsha__ = {version!r}")
    for kind, name in (("arch", "ATD"), ("model", "ATDModel")):
        registry = f"{kind.upper()}_REGISTRY"
        (fork / f"{kind}s" / f"atd_{kind}.py").write_text(
            f"from basicsr.utils.registry import {registry}\n@{registry}.register()\nclass {name}: pass"
        )
    (tmp_path / "theirs.yml").write_text(
        "{name: a, model_type: ATDModel, num_gpu: 0, datasets: {}, path: {}, network_g: {type: ATD, key: 1}}"
    )
    code = f"""
import sys
from basicsr.utils.options import parse_options
from basicsr.utils.registry import ARCH_REGISTRY, MODEL_REGISTRY
assert ARCH_REGISTRY.get("ATD").__module__ == "basicsr.archs.atd_arch"
assert ARCH_REGISTRY.get("ATD_atdsr").__module__ == "atdsr.networks"
assert "AKDT" in ARCH_REGISTRY
assert ("RestorationModel" in MODEL_REGISTRY) == {version == "1.4.2"}
sys.argv[1:] = ["-opt", "theirs.yml"]
opt, _ = parse_options(".")
assert (opt["model_type"], opt["network_g"]) == ("ATDModel", {{"type": "ATD", "key": 1}})
"""
    python(code, tmp_path)


def test_without_basicsr_training_says_what_it_needs(tmp_path):
    code = """
import sys
sys.modules["basicsr"] = None
from atdsr.cli.main import main
sys.argv[1:] = ["train", "-opt", "run.yml"]
try:
    main()
except SystemExit as error:
    print(error)
"""
    assert python(code, tmp_path).startswith("error: training and testing need BasicSR 1.4.2")
