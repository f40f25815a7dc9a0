"""What a step does, seen through whole runs."""

import math
from functools import partialmethod
from pathlib import Path

import pytest
import torch
from basicsr.archs import build_network
from basicsr.models import build_model

from atdsr import networks
from atdsr.checkpoints import save_checkpoint
from atdsr.errors import AtdsrError
from tests.training.custom import CubeLoss, DrawnDataset, NormNet, largest_error
from tests.training.runs import ATD, EVERYTHING, OPTIONS, Run, assert_same, distance

EACH_STEP = {"logger.save_checkpoint_freq": 1}


def test_steps_equal_a_plain_loop_with_adamw_clipping_and_ema(before_step):
    fed = []
    before_step(lambda model, step: fed.append((model.lq, model.gt)))
    torch.manual_seed(1)
    net, average = networks.build(ATD), networks.build(ATD)
    average.load_state_dict(net.state_dict())
    save_checkpoint("start.pth", {"params": net.state_dict()}, ATD)
    run = Run("run", {"path.pretrain_network_g": "start.pth", "train.use_grad_clip": True}).train()

    optimizer = torch.optim.AdamW(net.parameters(), foreach=False)
    for factor, (lq, gt) in zip([1 / 3, 2 / 3, 1, 1, 1, 0.5, 0.5, 0.5], fed, strict=True):
        optimizer.param_groups[0]["lr"] = 0.002 * factor
        optimizer.zero_grad()
        ((net(lq) - gt) ** 2 + 1e-4).sqrt().mean().backward()
        assert torch.nn.utils.clip_grad_norm_(net.parameters(), 0.01) > 0.01
        optimizer.step()
        for mean, weight in zip(average.parameters(), net.parameters(), strict=True):
            mean.data = 0.8 * mean.data + 0.2 * weight.data
    assert_same(run.weights()["params"], net.state_dict(), 1e-5)
    assert_same(run.weights()["params_ema"], average.state_dict(), 1e-5)


@pytest.mark.parametrize("batch", [3, 7], ids=["does not divide the set", "exceeds the set"])
def test_a_run_makes_exactly_its_steps(batch, before_step):
    sizes = []
    before_step(lambda model, step: sizes.append((step, len(model.lq))))
    run = Run("run", {"datasets.train.batch_size_per_gpu": batch, "train.total_iter": 11}).train()
    assert sizes == [(step, batch) for step in range(1, 12)]
    assert run.steps() == [4, 8, 11]
    assert_same(run.weights(11), run.weights("latest"))


@pytest.mark.parametrize("phase", ["train", "val"])
def test_an_empty_set_is_refused_before_the_first_step(phase, register):
    block = {"type": register("DATASET", DrawnDataset), "length": 0, "batch_size_per_gpu": 1}
    run = Run("run", {f"datasets.{phase}": block})
    with pytest.raises(AtdsrError, match=f"datasets.{phase}: has no images"):
        run.train()


def test_stages_change_patch_and_batch(before_step):
    shapes = []
    before_step(lambda model, step: shapes.append(tuple(model.gt.shape)))
    Run("run", EVERYTHING).train()
    assert shapes == [(4, 3, 8, 8)] * 3 + [(3, 3, 16, 16)] * 5


def test_a_file_for_eight_gpus_keeps_its_batch_and_says_so(before_step):
    whole = Run("whole", {"datasets.train.batch_size_per_gpu": 16}).train()
    passes = []

    def watch(model, step):
        if step == 8:
            model.net_g.register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0])))

    before_step(watch)
    gpu_keys = {
        "batch_size_per_gpu": 2,
        "prefetch_mode": "cuda",
        "pin_memory": True,
        "persistent_workers": True,
    }
    run = Run(
        "eight", {"num_gpu": 8, **{f"datasets.train.{key}": value for key, value in gpu_keys.items()}}
    ).train()
    assert passes == [2] * 8
    assert (
        "set up for 8 devices and has 1. Gradient accumulation keeps its effective batch of 16" in run.log()
    )
    assert_same(run.weights()["params"], whole.weights()["params"], 1e-5)


@pytest.mark.parametrize(("key", "dtype"), [("use_bf16", torch.bfloat16), ("use_fp16", torch.float16)])
@pytest.mark.usefixtures("half_precision")
def test_autocast_covers_the_forward_pass_but_not_validation(key, dtype, before_step):
    seen = set()

    def note(net, _):
        seen.add(
            (net.training, torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None)
        )

    exact = Run("exact", {"train.ema_decay": 0}).train()
    before_step(lambda model, step: model.net_g.register_forward_pre_hook(note))
    run = Run("run", {f"train.{key}": True, "train.ema_decay": 0}).train()
    assert seen == {(True, dtype), (False, None)}
    assert run.weights()["params"]["conv_first.weight"].dtype == torch.float32
    assert 0 < distance(run.weights()["params"], exact.weights()["params"]) < 0.02
    assert bool(run.state(8)["scaler"]) == (key == "use_fp16")


@pytest.mark.usefixtures("no_half_precision")
@pytest.mark.parametrize("key", ["use_bf16", "use_fp16"])
def test_a_cpu_without_16_bit_arithmetic_trains_in_float32(key):
    run = Run("run", {f"train.{key}": True}).train()
    assert "so float32 is used instead" in run.log()
    assert_same(run.weights()["params"], Run("exact", {}).train().weights()["params"])


@pytest.mark.usefixtures("half_precision")
def test_float16_overflows_lower_the_scale_without_ending_the_run():
    changes = {"train.use_fp16": True, "train.max_skipped_steps": 1, "train.pixel_opt.loss_weight": 400}
    run = Run("run", changes).train()
    assert "overflowed float16" in run.log()
    assert run.state(8)["scaler"]["scale"] < 65536
    assert all(weight.isfinite().all() for weight in run.weights()["params"].values())


@pytest.mark.parametrize("spoilt", ["lq", "gt"])
def test_a_non_finite_step_changes_nothing(spoilt, register, before_step):
    before_step(lambda model, step: step == 3 and getattr(model, spoilt)[0].fill_(math.nan))
    network = {"network_g": {"type": register("ARCH", NormNet)}, "train.pixel_opt": {"type": "L1Loss"}}
    run = Run("run", EACH_STEP | network).train()
    assert_same(run.weights(3), run.weights(2) | {"iter": 3})
    assert_same(run.state(3)["optimizers"], run.state(2)["optimizers"])
    assert distance(run.weights(4)["params_ema"], run.weights(3)["params_ema"]) > 0
    assert "Step 3 is skipped" in run.log()


@pytest.mark.parametrize(("first", "limit", "last"), [(2, 3, 4), (1, 100, 8)])
def test_a_streak_of_non_finite_steps_ends_the_run(first, limit, last, before_step):
    before_step(lambda model, step: step >= first and model.lq.fill_(math.inf))
    run = Run("run", {"train.max_skipped_steps": limit})
    with pytest.raises(AtdsrError, match=f"stopped at step {last}: .* not finite"):
        run.train()
    assert all(weight.isfinite().all() for weight in run.weights(last)["params_ema"].values())
    assert not (run.root / "models/net_g_latest.pth").exists()


def test_the_average_has_the_networks_running_statistics(register):
    weights = Run("run", {"network_g": {"type": register("ARCH", NormNet)}}).train().weights()
    assert weights["params"]["body.1.running_mean"].abs().max() > 0
    for name in ("body.1.running_mean", "body.1.running_var", "body.1.num_batches_tracked"):
        assert torch.equal(weights["params_ema"][name], weights["params"][name])


def test_fine_tuning_to_another_scale_starts_network_and_average_alike(before_step):
    source = Run("x2").train()
    starts = {}

    def note(model, step):
        if step == 1:
            for key, net in (("params", model.net_g), ("params_ema", model.net_g_ema)):
                starts[key] = {name: value.clone() for name, value in net.state_dict().items()}

    before_step(note)
    x4 = {"scale": 4, "network_g.upscale": 4, "path.strict_load_g": False}
    x4["path.pretrain_network_g"] = str(source.root / "models/net_g_latest.pth")
    assert "upsample.0.weight" in Run("x4", x4).train().log()
    assert_same(starts["params"], starts["params_ema"])
    assert torch.equal(
        starts["params"]["conv_first.weight"], source.weights()["params_ema"]["conv_first.weight"]
    )

    Run("raw", {**x4, "path.param_key_g": "params"}).train()
    assert torch.equal(starts["params"]["upsample.0.weight"], starts["params_ema"]["upsample.0.weight"])
    for key, start in starts.items():
        assert torch.equal(start["conv_first.weight"], source.weights()[key]["conv_first.weight"])


def test_compiling_keeps_the_names_and_the_weights(register, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch.nn.Module, "compile", partialmethod(torch.nn.Module.compile, backend=backend))
    network = {"network_g": {"type": register("ARCH", NormNet)}, "train.ema_decay": 0}
    assert_same(
        Run("compiled", {**network, "compile": True}).train().weights(),
        Run("eager", network).train().weights(),
    )
    assert len(graphs) == 1  # validation compiled nothing for its own sizes


def test_every_stage_stays_compiled(register, monkeypatch):
    graphs = []
    options = {"backend": lambda graph, _: graphs.append(graph) or graph.forward, "dynamic": False}
    monkeypatch.setattr(torch.nn.Module, "compile", partialmethod(torch.nn.Module.compile, **options))
    stages = {"iters": [1] * 10, "gt_sizes": [8] * 10, "mini_batch_sizes": list(range(10, 0, -1))}
    changes = {f"datasets.train.{key}": value for key, value in stages.items()}
    changes |= {"datasets.train.batch_size_per_gpu": 10, "train.total_iter": 10, "compile": True}
    torch.compiler.reset()
    Run("run", changes | {"network_g": {"type": register("ARCH", NormNet)}}).train()
    assert len(graphs) == 10
    torch.compiler.reset()


def test_a_users_dataset_loss_and_metric_train_a_stock_network(register):
    network = {"type": "MSRResNet", "num_feat": 4, "num_block": 1, "upscale": 2}
    changes = {
        "network_g": network,
        "datasets.train": {"type": register("DATASET", DrawnDataset), "batch_size_per_gpu": 2},
        "datasets.val": {"name": "drawn", "type": "DrawnDataset"},
        "train.pixel_opt": {"type": register("LOSS", CubeLoss), "gain": 2},
        "val.metrics": {"worst": {"type": register("METRIC", largest_error), "better": "lower"}},
    }
    run = Run("run", changes).train()
    build_network(network).load_state_dict(run.weights()["params"])
    assert distance(run.weights(8)["params"], run.weights(4)["params"]) > 0
    assert 0 < run.state(8)["best"]["drawn"]["worst"]["val"] < 255


def test_perceptual_terms_are_added_and_logged(register):
    class Features(torch.nn.Module):
        def forward(self, output, gt):
            return (output - gt).square().mean(), None

    run = Run("run", {"train.perceptual_opt": {"type": register("LOSS", Features)}}).train()
    assert "l_percep" in run.log()
    assert "l_style" not in run.log()
    assert distance(run.weights()["params"], Run("pixel").train().weights()["params"]) > 0


def test_a_misspelt_argument_of_a_loss_names_its_block():
    with pytest.raises(AtdsrError, match=r"train\.pixel_opt: .*loss_wieght"):
        Run("run", {"train.pixel_opt.loss_wieght": 2}).train()


def test_a_network_of_another_scale_is_refused(register):
    with pytest.raises(AtdsrError, match="Check scale"):
        Run("run", {"network_g": {"type": register("ARCH", NormNet), "upscale": 3}}).train()


def test_the_model_serves_a_loop_of_ones_own():
    path = {"experiments_root": "own"}
    model = build_model({**OPTIONS, "is_train": True, "dist": False, "path": path})
    pair = {"lq": torch.rand(2, 3, 4, 4), "gt": torch.rand(2, 3, 8, 8)}
    losses = []
    for step in range(1, 5):
        model.update_learning_rate(step)
        model.feed_data(pair)
        model.optimize_parameters(step)
        losses.append(model.get_current_log()["l_pix"])
    assert losses[-1] < losses[0]
    model.test()
    assert model.get_current_visuals()["result"].shape == (2, 3, 8, 8)
    model.save(0, 4)
    assert Path("own/training_states/4.state").exists()
