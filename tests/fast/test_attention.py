"""The CPU's attention against PyTorch's fused one, which GPUs and exports use."""

import pytest
import torch

from atdsr.fast import ops
from atdsr.fast.groups import by_category, by_window


def run(qkv, grouping, scale, biases):
    inputs = [tensor.detach().requires_grad_() for tensor in (qkv, scale, *biases)]
    output = ops.attend(inputs[0].view(-1, 3, 2, 4), *grouping, inputs[1], inputs[2:])
    weights = torch.linspace(-1e-6, 1e-6, output.numel()).view_as(output).to(output)
    return [output, *torch.autograd.grad((output * weights).sum(), inputs)]


@pytest.mark.parametrize("kind", ["windows", "categories"])
@pytest.mark.parametrize("scores", ["mild", "huge", "huge_in_one_place", "all_far_below_zero"])
def test_both_paths_agree_whatever_the_size_of_the_scores(kind, scores):
    torch.manual_seed(0)
    qkv = torch.randn(2, 48, 64, 24)
    if scores == "huge":
        qkv *= 8
    elif scores == "huge_in_one_place":
        qkv[1, 30:34, 40:44] *= 12
    elif scores == "all_far_below_zero":
        qkv[..., :8] += 9
        qkv[..., 8:16] -= 9
    if kind == "windows":
        grouping = by_window(qkv, 16, shifted=True)
        biases = [torch.randn(2, table.shape[1], table.shape[1]) for table in grouping.members]
    else:
        grouping, biases = by_category(torch.randint(5, (2, 48, 64)), 250), []
    scale = torch.tensor(0.5)
    ours = run(qkv, grouping, scale, biases)
    expected = run(qkv.double(), grouping, scale.double(), [bias.double() for bias in biases])
    for got, wanted in zip(ours, expected, strict=True):
        assert (got - wanted).norm() < 1e-3 * wanted.norm()
