"""The GPU's way through the fast passes, with no GPU."""

import pytest
import torch

from atdsr.fast import plain_layers
from atdsr.fast.tensors import Variance
from benchmarks.gpu_costs import CASES, costs_of
from tests.archs.networks import MAIN, gradients, picture, plain_twin, scrambled


@pytest.mark.parametrize("name", MAIN)
def test_outputs_and_gradients(monkeypatch, name):
    net = scrambled(name).double()
    image = picture(net, 2, 13, 18).requires_grad_()
    expected = plain_twin(net)(image)
    assert not plain_layers(net)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr("atdsr.fast.ops._LEAST_RUN", 16)
    monkeypatch.setattr("atdsr.fast.ops._MOST_GROUPS", 5)
    output = net(image)
    with torch.no_grad():
        torch.testing.assert_close([output, net(image)], [expected] * 2, atol=1e-9, rtol=0)
    torch.testing.assert_close(gradients(net, output, image), gradients(net, expected, image))


def test_variances_have_first_and_second_derivatives():
    x = torch.randn(3, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(Variance.apply, x) and torch.autograd.gradgradcheck(Variance.apply, x)


# The baseline's launches, and a share of its GB, from `python -m benchmarks.gpu_costs`.
LIMITS = {
    "atd_light_cvpr": ("triton", 1880, 60.4 / 4),
    "atd_cvpr": ("triton", 1857, 82.6 / 3),
    "akdt": ("ours", 5452, 53.6 * 0.4),
    "atd_u": ("ours", 7099, 50.0 / 2),
}


@pytest.mark.parametrize("case", CASES, ids=LIMITS)
def test_modelled_costs_of_a_training_step(case):
    way, launches, gigabytes = LIMITS[case.preset]
    if way == "triton":
        pytest.importorskip("triton")
    costs = costs_of(case, way)
    assert costs.launches.total() < launches
    assert costs.moved_bytes.total() <= gigabytes * 1e9
    assert costs.synchronisations == 0
