import basicsr.models.lr_scheduler as stock
import pytest
import torch
from pydantic import ValidationError

from atdsr import networks
from atdsr.options.training import MetricOptions, TrainOptions
from atdsr.training.muon import Muon
from atdsr.training.optimizers import build_optimizers
from atdsr.training.schedules import learning_rate


def options(**keys):
    base = {"total_iter": 20, "optim_g": {"type": "Adam", "lr": 1}, "pixel_opt": {"type": "L1Loss"}}
    return TrainOptions.model_validate(base | keys)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("MultiStepRestartLR", {"milestones": [4, 9, 9], "gamma": 0.5}),
        ("MultiStepRestartLR", {"milestones": [3, 8, 12], "restarts": [0, 8], "restart_weights": [1, 0.5]}),
        ("CosineAnnealingRestartLR", {"periods": [8, 12], "restart_weights": [1, 0.5], "eta_min": 0.01}),
    ],
)
def test_schedules_equal_basicsrs(kind, keys):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.3)
    scheduler, ours = getattr(stock, kind)(optimizer, **keys), options(scheduler={"type": kind, **keys})
    for step in range(1, 21):
        assert learning_rate(ours, 0.3, step) == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-12)
        optimizer.step()
        scheduler.step()


def test_the_akdt_schedule_is_flat_and_then_falls_to_its_floor():
    schedule = {
        "type": "CosineAnnealingRestartCyclicLR",
        "periods": [92000, 208000],
        "eta_mins": [3e-4, 1e-6],
    }
    recipe = options(total_iter=300000, scheduler=schedule)
    rates = [learning_rate(recipe, 3e-4, step) for step in (1, 50000, 92001, 196001, 300000)]
    assert rates == pytest.approx([3e-4, 3e-4, 3e-4, (3e-4 + 1e-6) / 2, 1e-6])


def test_warm_up_reaches_the_peak():
    recipe = options(warmup_iter=4, scheduler={"type": "MultiStepLR", "milestones": [10]})
    assert [learning_rate(recipe, 1, step) for step in range(1, 6)] == [0.25, 0.5, 0.75, 1, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scheduler": {"type": "CosineAnnealingRestartLR", "periods": [5, 5]}}, "shorter than total_iter"),
        (
            {"scheduler": {"type": "CosineAnnealingRestartCyclicLR", "periods": [20], "eta_mins": []}},
            "eta_mins",
        ),
        ({"scheduler": {"type": "MultiStepLR", "milestones": [], "restarts": [0, 4]}}, "equally long"),
        ({"use_bf16": True, "use_fp16": True}, "exclude each other"),
        ({"pixel_opt": None}, "no loss"),
    ],
)
def test_contradictions_are_refused_at_the_start(keys, message):
    with pytest.raises(ValidationError, match=message):
        options(**keys)


def test_only_our_metrics_have_their_keys_checked():
    with pytest.raises(ValidationError, match="did you mean 'test_y_channel'"):
        MetricOptions(type="psnr", test_y_chanel=True)
    assert MetricOptions(type="psnr", test_y_channel="false").arguments() == {"test_y_channel": False}
    assert MetricOptions(type="mine", anything=1).arguments() == {"anything": 1}


def test_muon_equals_pytorchs_on_kernels_seen_as_matrices():
    torch.manual_seed(0)
    kernels = [torch.randn(shape) for shape in [(6, 2, 3, 3), (6, 2, 3, 3), (24, 8), (12, 1, 3, 3)]]
    matrices = [kernel.flatten(1).clone() for kernel in kernels]
    starts = [matrix.clone() for matrix in matrices]
    ours = Muon(kernels, lr=0.02, momentum=0.95, weight_decay=0.5)
    theirs = torch.optim.Muon(matrices, lr=0.02, momentum=0.95, weight_decay=0.5)
    for _ in range(4):
        for kernel, matrix in zip(kernels, matrices, strict=True):
            kernel.grad = torch.randn_like(kernel)
            matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    for kernel, matrix, start in zip(kernels, matrices, starts, strict=True):
        # PyTorch's iterates in bfloat16.
        assert (kernel.flatten(1) - matrix).norm() < 0.02 * (matrix - start).norm()


@pytest.mark.parametrize(
    ("preset", "first"),
    [
        ("atd_tiny", "conv_first.weight"),
        ("atd_u_tiny", "conv_first.weight"),
        ("akdt_tiny", "transformer.patch_embed.proj.weight"),
    ],
)
def test_muon_leaves_the_first_convolution_and_the_vectors_to_adam(preset, first):
    net = networks.build(preset)
    muon, adam = build_optimizers(net, options(optim_g={"type": "MUON", "lr": [0.01, 0.002]}).optim_g)
    names = {weight: name for name, weight in net.named_parameters()}
    assert [names[weight] for weight in adam.param_groups[0]["params"] if weight.ndim >= 2] == [first]
    assert all(weight.ndim >= 2 for weight in muon.param_groups[0]["params"])
    assert sum(len(optimizer.param_groups[0]["params"]) for optimizer in (muon, adam)) == len(names)
    assert (muon.defaults["lr"], adam.defaults["lr"], adam.defaults["betas"]) == (0.01, 0.002, (0.9, 0.95))
    assert muon.defaults["weight_decay"] == adam.defaults["weight_decay"] == 0.01
