import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from atdsr.fast.cpu import launch
from atdsr.fast.cpu.vectors import LANES
from tests.archs.networks import MAIN, gradients, picture, scrambled

ROOT = Path(__file__).parents[2]


def python(program, **environment):
    """Threads stay out of this process, whose forks could not use them again."""
    result = subprocess.run(
        [sys.executable, "-c", program],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def results(name):
    net = scrambled(name)
    image = picture(net, 2, 24, 40)
    with torch.no_grad():
        inferred = net(image)
    return torch.cat([tensor.flatten() for tensor in (inferred, *gradients(net, net(image)))])


def check_threads():
    alone = [results(name) for name in ("cvpr", "akdt")]
    torch.set_num_threads(3)
    for name, wanted in zip(("cvpr", "akdt"), alone, strict=True):
        shared = results(name)
        assert (shared - wanted).norm() < 1e-4 * wanted.norm()
        assert torch.equal(results(name), shared)


@pytest.mark.skipif(sys.platform != "linux", reason="other builds of PyTorch may use other threads")
def test_pytorchs_own_threads_are_found():
    assert launch.OPENMP


def test_threads_give_the_same_result_every_time_with_openmp_or_without():
    program = "from tests.fast.test_launch import *; check_threads()\n"
    python(
        program + "launch.OPENMP = 0; check_threads()",
        OMP_WAIT_POLICY="passive",
    )


def test_the_vector_width_of_other_processors():
    """LLVM splits or joins registers to suit, so both widths run anywhere."""
    python(f"""
import sys, pytest
from unittest import mock
with mock.patch("numba.core.codegen.get_host_cpu_features", lambda: {"+avx512f" * (LANES == 16)!r}):
    from atdsr.fast.cpu.vectors import LANES
assert LANES != {LANES}
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/fast/test_against_pytorch.py"]))
""")


ONE_KERNEL = """
import torch
from atdsr.fast.cpu.normalised import NormalisedProjection, _project
assert NormalisedProjection.apply(torch.zeros(1, 1, 1, 1), torch.ones(1, 2), 1.0) == 1
print("loaded" if _project.compiled.stats.cache_hits else "compiled", end="")
"""


def test_a_damaged_cache_is_written_again(tmp_path):
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "compiled"
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:30])
    assert [python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["compiled", "loaded"]


def test_kernels_run_where_the_cache_cannot_be_written(tmp_path):
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR="", XDG_CACHE_HOME="/dev/null/cache") == "compiled"
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert python(full_disk + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "compiled"


@pytest.mark.parametrize(
    "sabotage",
    [
        "sys.modules['numba'] = None",
        "import numba.extending; del numba.extending.intrinsic",
        "from atdsr.fast.cpu.attention import _attend as k; k.compiled = None",
    ],
)
def test_without_a_working_numba_the_network_runs_and_says_so_once(sabotage):
    said = python(f"""
import logging, sys
logging.basicConfig(stream=sys.stdout)
{sabotage}
from tests.archs.networks import *
net = scrambled("cvpr")
image = picture(net, 1, 16, 16)
assert psnr(net(image), plain_twin(net)(image)) > 100
""")
    assert said.count("kernels cannot be used") == 1


def test_numba_loads_only_when_a_kernel_runs():
    program = """
import sys
from tests.archs.networks import *
for name in MAIN:
    net = scrambled(name).to("meta")
    net(picture(net, 1, 16, 16))
print("numba" in sys.modules)
"""
    assert python(program).strip() == "False"


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize("training", [False, True])
def test_a_nan_reaches_the_output_of_its_own_image_only(name, training):
    """Training relies on it to notice a bad step."""
    net = scrambled(name)
    image = picture(net, 2, 16, 16)
    image[1, :, 8, 8] = torch.nan
    with torch.set_grad_enabled(training):
        output = net(image)
    assert output[0].isfinite().all()
    assert output[1].isnan().float().mean() > 0.9


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.filterwarnings("ignore")
def test_a_trace_records_the_network_and_not_a_kernels_result(name):
    net = scrambled(name)
    image = picture(net, 1, 16, 16)
    with torch.no_grad():
        traced = torch.jit.trace(net, image.flip(2), check_trace=False)
        torch.testing.assert_close(traced(image), net(image), atol=1e-4, rtol=1e-4)
