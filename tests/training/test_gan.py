"""Adversarial training and several losses keep every promise of a plain run."""

from pathlib import Path

import pytest
import torch
from basicsr.losses import build_loss
from basicsr.utils.registry import ARCH_REGISTRY

from atdsr.errors import AtdsrError
from atdsr.options import load_options
from tests.training.runs import ATD, Run, assert_same, distance

GAN = {
    "network_d": {"type": "UNetDiscriminatorSN", "num_in_ch": 3, "num_feat": 2},
    # A large eps keeps a step from following the sign of a gradient's rounding.
    "train.optim_g": {"type": "AdamW", "lr": 0.05, "eps": 1.0},
    "train.optim_d": {"type": "Adam", "lr": 0.05, "eps": 1.0},
    "train.gan_opt": {"type": "GANLoss", "gan_type": "vanilla", "loss_weight": 0.1},
    "train.losses": [{"type": "FrequencyLoss"}, {"type": "ColorLoss"}],
    "datasets.train.gt_size": 16,
}


def both(run, step=8):
    return [run.weights(step)["params"], run.state(step)["modules"]]


@pytest.mark.usefixtures("half_precision")
@pytest.mark.parametrize("precision", ["use_bf16", "use_fp16", None])
def test_a_resumed_gan_ends_bit_for_bit_as_a_whole_one(precision):
    changes = GAN | {"train.net_d_iters": 2, "train.losses": [{"type": "LDLLoss"}, {"type": "MSSSIMLoss"}]}
    changes |= {f"train.{precision}": True} if precision else {}
    whole = Run("whole", changes).train()
    Run("run", changes | {"train.total_iter": 3}).train()
    run = Run("run", changes).train("--auto_resume")
    assert_same(both(run), both(whole))
    assert all(
        name in run.log() for name in ("l_pix", "l_ldl", "l_msssim", "l_g_gan", "l_d_real", "l_d_fake")
    )
    assert (run.root / "models" / "net_d_latest.pth").exists()


def test_ranks_and_accumulation_give_the_same_gan():
    changes = GAN | {"train.total_iter": 4}
    whole = Run("whole", changes).train()
    parts = Run("parts", changes | {"datasets.train.batch_size_per_gpu": 1, "train.accumulation_steps": 2})
    parts.start(ranks=2).succeed()
    assert_same(both(parts, 4), both(whole, 4), 1e-5)


def test_the_generator_waits_for_the_discriminator():
    run = Run(
        "run", GAN | {"train.net_d_init_iters": 2, "train.total_iter": 3, "logger.save_checkpoint_freq": 1}
    ).train()
    (g1, d1), (g2, d2), (g3, _) = (both(run, step) for step in (1, 2, 3))
    assert distance(g1, g2) == 0 < min(distance(g2, g3), distance(d1["net_d"], d2["net_d"]))


def test_a_run_cannot_become_a_gan_as_it_resumes():
    Run("run", {"train.total_iter": 2}).train()
    with pytest.raises(AtdsrError, match="network_d: a run cannot gain"):
        Run("run", GAN).train("--auto_resume")


@pytest.mark.usefixtures("random_vgg")
@pytest.mark.parametrize("name", ["RMSELoss", "MSSSIMLoss", "FrequencyLoss", "ColorLoss", "LPIPSLoss"])
def test_a_loss_grows_with_the_error_and_has_a_gradient_without_one(name):
    torch.manual_seed(0)
    loss, gt, error = build_loss({"type": name}), torch.rand(2, 3, 48, 48), torch.randn(2, 3, 48, 48)
    exact = gt.clone().requires_grad_()
    assert loss(exact, gt) < 2e-3 and loss(exact, gt) < loss(gt + 0.05 * error, gt) < loss(
        gt + 0.2 * error, gt
    )
    assert torch.autograd.grad(loss(exact, gt), exact)[0].isfinite().all()
    assert build_loss({"type": name, "loss_weight": 2})(gt + error, gt) == 2 * loss(gt + error, gt)


def real_esrgan_file(model_type):
    """The keys of Real-ESRGAN's files, in the places where they have them."""
    stage = {"resize_prob": [0.2, 0.7, 0.1], "resize_range": [0.5, 1.5], "gaussian_noise_prob": 0.5}
    stage |= {
        "noise_range": [1, 30],
        "poisson_scale_range": [0.05, 3],
        "gray_noise_prob": 0.4,
        "jpeg_range": [30, 95],
    }
    blur = {"blur_kernel_size": 21, "kernel_list": ["iso", "plateau_aniso"], "kernel_prob": [0.5, 0.5]}
    blur |= {"sinc_prob": 0.1, "blur_sigma": [0.2, 3], "betag_range": [0.5, 4], "betap_range": [1, 2]}
    stage, blur = (
        {key + end: value for key, value in keys.items() for end in ("", "2")} for keys in (stage, blur)
    )
    Path("list.txt").write_text("0.png\n1.png\n")
    dataset = {"name": "own", "type": "RealESRGANDataset", "dataroot_gt": "train", "meta_info": "list.txt"}
    dataset |= {"io_backend": {"type": "disk"}, "final_sinc_prob": 0.8, "gt_size": 64, "use_hflip": True}
    dataset |= {"use_rot": False, "use_shuffle": True, "num_worker_per_gpu": 0, "batch_size_per_gpu": 2}
    top = {
        "l1_gt_usm": True,
        "percep_gt_usm": True,
        "gan_gt_usm": False,
        "second_blur_prob": 0.8,
        "gt_size": 64,
    }
    changes = {key: value for key, value in GAN.items() if "." not in key or "opt" in key}
    changes |= {"model_type": model_type, "queue_size": 4, "datasets": {"train": dataset | blur}, "val": None}
    return Run("run", changes | stage | top | {"train.total_iter": 2})


def test_real_esrgans_files_train_with_our_model():
    run = real_esrgan_file("RestorationModel").train()
    options = load_options(run.file)
    assert options["datasets"]["train"]["degradations"][-1]["kernel_list2"] == ["iso", "plateau_aniso"]
    assert options["train"]["pixel_opt"]["sharpen_gt"] and run.steps() == [2]


def test_basicsrs_real_esrgan_model_gets_one_line_on_a_cpu():
    with pytest.raises(AtdsrError, match="RealESRGANModel runs only on a GPU"):
        real_esrgan_file("RealESRGANModel").train()


def test_our_output_suits_the_filter_that_real_esrgan_views_it_for():
    from basicsr.utils.img_process_util import filter2D

    net = ARCH_REGISTRY.get("ATD")(**{key: value for key, value in ATD.items() if key != "type"})
    assert filter2D(net(torch.rand(2, 3, 7, 9)), torch.ones(2, 3, 3)).shape == (2, 3, 14, 18)
