"""Files in the authors' vocabulary, through the real pipeline: each key does what it does for them."""

from pathlib import Path

import pytest
import torch

from atdsr.options import load_options
from tests.options.runs import TINY_ATD, latest, log_text, run, same_weights, scores, weights, write

pytestmark = pytest.mark.usefixtures("workdir")

DENOISING = """
name: run
model_type: ImageCleanModel
scale: 1
num_gpu: 1
manual_seed: 100
datasets:
  train:
    name: clean
    type: Dataset_GaussianDenoising
    dataroot_gt: ./gt
    dataroot_lq: none
    filename_tmpl: '{}'
    io_backend: {type: disk}
    in_ch: 3
    sigma_type: random
    sigma_range: [0, 50]
    geometric_augs: true
    use_shuffle: true
    dataset_enlarge_ratio: 1
    iters: [2, 2]
    gt_sizes: [8, 16]
    mini_batch_sizes: [3, 2]
    gt_size: 16
    batch_size_per_gpu: 3
    num_worker_per_gpu: 0
    prefetch_mode: cuda
    pin_memory: True
    persistent_workers: True
    dataset_enlarge_ratio: 100
  val:
    {name: held, type: Dataset_GaussianDenoising, sigma_test: 25, in_ch: 3, dataroot_gt: lq,
     dataroot_lq: none}
network_g:
  {type: AKDT, dim: 4, num_blocks: [1, 1, 1, 1], num_refinement_blocks: 0, heads: [1, 1, 1, 1],
   bias: False, LayerNorm_type: BiasFree, dual_pixel_task: False}
path: {pretrain_network_g: ~, strict_load_g: yes, resume_state: ~, param_key_g: ~}
train:
  total_iter: 4
  warmup_iter: -1
  use_grad_clip: true
  mixing_augs: {mixup: true, mixup_beta: 1.2, use_identity: true}
  optim_g: {type: AdamW, lr: !!float 3e-4, weight_decay: !!float 1e-4, betas: [0.9, 0.999]}
  scheduler:
    {type: CosineAnnealingRestartCyclicLR, periods: [2, 2], restart_weights: [1, 1],
     eta_mins: [0.0003, 0.000001]}
  pixel_opt: {type: L1Loss, loss_weight: 1, reduction: mean}
val:
  {val_freq: !!float 2e3, save_img: false, suffix: ~, window_size: 8, rgb2bgr: true, use_image: false,
   max_minibatch: 8, metrics: {psnr: {type: calculate_psnr, crop_border: 0, test_y_channel: yes}}}
logger: {print_freq: 1, save_checkpoint_freq: !!float 2e3, use_tb_logger: false,
         wandb: {project: ~, resume_id: ~}}
dist_params: {backend: nccl, port: 29500}
"""

ATD_U = """network_g={
    type: ATDUNet, upscale: 1, img_range: 1., in_chans: 1, embed_dim: 4, depths: [1, 1, 1, 1],
    num_heads: [1, 1, 1, 1], window_size: [2, 2, 2, 2], dim_ffn_td: [2, 2, 2, 2], category_size: [8, 8, 8, 8],
    num_tokens: [4, 4, 4, 4], reducted_dim: [2, 2, 2, 2], bias: false, mlp_ratio: 2.66, use_checkpoint: true}
"""


@pytest.fixture
def steps(monkeypatch):
    """The batch and the learning rates of each step that the model takes."""
    model = pytest.importorskip("atdsr.training.model").RestorationModel
    seen, optimize = [], model.optimize_parameters

    def record(self, step):
        seen.append({"lq": self.lq, "gt": self.gt, "rates": self.get_current_learning_rate()})
        optimize(self, step)
        seen[-1]["types"] = [type(optimizer).__name__ for optimizer in self.optimizers]

    monkeypatch.setattr(model, "optimize_parameters", record)
    return seen


def outcome(name, *overrides):
    run("train", write(DENOISING), f"name={name}", *overrides)
    return weights(name), scores(f"experiments/{name}")


def test_stages_and_schedule(steps):
    outcome("run")
    assert [tuple(step["gt"].shape) for step in steps] == [(3, 3, 8, 8)] * 2 + [(2, 3, 16, 16)] * 2
    assert [step["rates"][0] for step in steps] == pytest.approx([3e-4, 3e-4, 3e-4, (3e-4 + 1e-6) / 2])


@pytest.mark.usefixtures("half_precision")
def test_each_key_changes_what_it_should_and_nothing_else():
    training = [
        "datasets:train:geometric_augs=false",
        "datasets:train:use_shuffle=false",
        "datasets:train:sigma_type=choice",
        "train:use_grad_clip=false",
        "train:use_fp16=true",
        "train:mixing_augs:mixup=false",
        "train:mixing_augs:mixup_beta=8",
        "train:mixing_augs:use_identity=false",
    ]
    scoring = ["datasets:val:sigma_test=15", "val:window_size=32", "val:rgb2bgr=false", "val:use_image=true"]
    inert = ["val:max_minibatch=1", "network_g:use_checkpoint=true", "datasets:train:dataset_enlarge_ratio=1"]
    usual_weights, usual_scores = outcome("usual")
    for number, override in enumerate(training + scoring + inert):
        new_weights, new_scores = outcome(f"run{number}", override)
        assert same_weights(new_weights, usual_weights) == (override not in training), override
        assert (new_scores == usual_scores) == (override in inert), override


@pytest.mark.parametrize(
    ("kind", "levels", "seen"), [("constant", "15", {15}), ("choice", "[0, 50]", {0, 50})]
)
def test_noise_levels_are_on_the_8_bit_scale(steps, kind, levels, seen):
    noise = [f"datasets:train:sigma_type={kind}", f"datasets:train:sigma_range={levels}"]
    outcome("run", *noise, "train:mixing_augs=~", "datasets:train:gt_sizes=[32, 32]")
    deviations = torch.cat([(step["lq"] - step["gt"]).flatten(1).std(1) * 255 for step in steps])
    assert {round(deviation / 5) * 5 for deviation in deviations.tolist()} == seen


def test_a_file_for_eight_gpus_keeps_its_batch(steps):
    outcome("run", "num_gpu=8", "train:total_iter=1")
    assert len(steps[0]["gt"]) == 8 * 3
    assert "accumulation keeps its effective batch of 24" in log_text()


def test_grey_jpeg_with_muon(steps):
    jpeg = [
        f"datasets:{phase}:{setting}"
        for phase in ("train", "val")
        for setting in ("type=Dataset_JPEGCAR", "quality_factor=10", "in_ch=1")
    ]
    no_noise = ["datasets:train:sigma_type=~", "datasets:train:sigma_range=~", "datasets:val:sigma_test=~"]
    training = [
        "train:optim_g={type: MUON, lr: [!!float 8e-4, !!float 2e-4]}",
        "train:scheduler={type: MultiStepLR, milestones: [2], gamma: 0.5}",
        "train:pixel_opt={type: CharbonnierLoss, loss_weight: 1, reduction: mean, eps: !!float 1e-3}",
        "train:use_fp16=true",
        "train:ema_decay=0.999",
    ]
    outcome("run", "model_type=ATDUNetModel", ATD_U, *jpeg, *no_noise, *training)
    assert steps[0]["lq"].shape == (3, 1, 8, 8)
    assert not steps[0]["lq"].equal(steps[0]["gt"])
    assert "Muon" in steps[0]["types"]
    assert [set(step["rates"]) for step in steps] == [{8e-4, 2e-4}] * 2 + [{4e-4, 1e-4}] * 2
    assert not same_weights(weights(), weights(key="params_ema"))


@pytest.mark.parametrize(("model", "rounded"), [("ATDUNetModel", False), ("ATDModel", True)])
def test_their_u_net_model_scores_unrounded_output(model, rounded):
    options = load_options(write(DENOISING), [f"model_type={model}", "val:use_image=~"])
    assert options["val"]["use_image"] is rounded


@pytest.mark.parametrize("kind", ["PairedImageDataset", "Dataset_PairedImage"])
def test_super_resolution_is_trained_and_tested(kind):
    for image in Path("lq").iterdir():
        image.rename(image.with_stem(f"{image.stem}_small"))
    pairs = {"type": kind, "dataroot_gt": "gt", "dataroot_lq": "lq", "filename_tmpl": "{}_small"}
    patches = {"gt_size": 16, "use_hflip": True, "use_rot": True, "batch_size_per_gpu": 1}
    write(DENOISING, "base.yml")
    options = {
        "base": "base.yml",
        "model_type": "ATDModel",
        "scale": 2,
        "datasets": {"train": pairs | patches, "val": pairs},
        "network_g": TINY_ATD | {"upscale": 2, "img_size": 64, "category_size": 16, "img_range": 1.0},
    }
    run("train", write(options))
    assert any(key.endswith("logit_scale") for key in weights())
    run("test", "run.yml", f"path:pretrain_network_g={latest()}", "val:save_img=true")
    assert scores("results/run") == scores("experiments/run")
