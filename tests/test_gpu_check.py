import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("basicsr")


def test_every_part_of_make_gpu_runs(tmp_path):
    script = Path(__file__).parents[1] / "scripts" / "check_gpu.py"
    subprocess.run([sys.executable, script, "--rehearse", "--results", tmp_path], check=True)
    results = {path.stem: path.read_text() for path in tmp_path.iterdir()}
    assert "1 passed" in results["tests"] and "the whole run" in results["training"]
    assert results["speed"].count(" ms, ") >= 2 and results["compiled"].count(" ms, ") >= 2
