"""The vector functions, through the smallest kernels that show them."""

import torch
import torch.nn.functional as F

from atdsr.fast.cpu.gated import add_gated
from atdsr.fast.cpu.tokens import read_tokens


def gelu(x):
    widen, narrow = torch.eye(2), torch.tensor([[1.0, 0.0]])
    return add_gated(torch.zeros(1, 1, len(x), 1), x.view(1, 1, -1, 1), widen, narrow).flatten()


def test_the_gelu_and_its_slope_are_the_exact_ones():
    x = torch.cat([torch.linspace(-20, 20, 100_001), torch.tensor([-1e30, 1e30])]).requires_grad_()
    exact = x.detach().double().requires_grad_()
    ours, wanted = gelu(x), F.gelu(exact)
    assert ((ours - wanted).abs() < 1e-6 * exact.abs().clamp(min=1)).all()
    slope, wanted_slope = torch.autograd.grad(ours.sum(), x)[0], torch.autograd.grad(wanted.sum(), exact)[0]
    assert (slope - wanted_slope).abs().max() < 2e-6


def test_small_softmax_weights_keep_their_digits():
    scores = torch.linspace(-4, 4, 100_001).view(1, 1, -1, 1)
    weights = read_tokens(scores, torch.tensor([[[1.0], [0.0]]]), torch.ones(1, 2, 1), keep=True)[2]
    assert (weights[..., :1] / scores.double().sigmoid() - 1).abs().max() < 1e-6
