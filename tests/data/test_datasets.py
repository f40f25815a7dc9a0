import pickle

import cv2
import numpy as np
import pytest
import torch
from numpy.random import default_rng
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader

from atdsr.data import BicubicDataset, GaussianNoiseDataset, JPEGDataset, PairedDataset
from atdsr.data.options import DATASET_OPTIONS
from atdsr.errors import AtdsrError
from atdsr.imaging.resize import shrink
from tests.data.helpers import levels
from tests.imaging.samples import literal_png, noise, orientation_chunk, photo, save

TRAIN = {"phase": "train", "gt_size": 8}
FIXED = {"use_hflip": False, "use_rot": False}


def clean(tmp_path, pixels, **keys):
    return {"dataroot_gt": str(save(tmp_path / "gt/a.png", pixels).parent), "phase": "val", **keys}


def samples(dataset, size, count=60):
    return [dataset.sample(0, size, default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("keys", [{}, {"color": "y"}, {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}])
def test_items_equal_the_stock_datasets(pairs, tmp_path, keys):
    stock = pytest.importorskip("basicsr.data.paired_image_dataset")
    save(tmp_path / "gt/a.png", noise(25, 33, 1))  # grey, and with a remainder
    opt = {**pairs, **keys, "io_backend": {"type": "disk"}}
    ours = PairedDataset(opt)
    assert ours.opt is opt
    expected = sorted(stock.PairedImageDataset(opt), key=lambda item: item["gt_path"])
    for mine, theirs in zip(ours, expected, strict=True):
        assert (mine["gt_path"], mine["lq_path"]) == (theirs["gt_path"], theirs["lq_path"])
        for side in ("gt", "lq"):
            torch.testing.assert_close(mine[side], theirs[side], atol=1e-6, rtol=0)


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [(50, 61), (7, 30), (4, 4)])
def test_patches_are_aligned_even_when_padded(tmp_path, scale, size):
    lq = noise(size[0] // scale, size[1] // scale)
    save(tmp_path / "lq/a.png", lq)
    opt = clean(tmp_path, lq.repeat(scale, 0).repeat(scale, 1), scale=scale, dataroot_lq=str(tmp_path / "lq"))
    for item in samples(PairedDataset(opt), 12, count=20):
        assert item["gt"].shape == (3, 12, 12)
        assert_array_equal(levels(item["gt"]), levels(item["lq"]).repeat(scale, 0).repeat(scale, 1))


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("size", [(50, 61), (9, 30), (4, 5)])
@pytest.mark.parametrize("in_ch", [1, 3])
def test_bicubic_equals_stored_lr_images(tmp_path, scale, size, in_ch):
    opt = clean(tmp_path, noise(*size), scale=scale, in_ch=in_ch)
    save(tmp_path / "lq/a.png", shrink(noise(*size), scale))
    made, stored = BicubicDataset(opt), PairedDataset({**opt, "dataroot_lq": str(tmp_path / "lq")})
    for first, second in zip(
        *([dataset[0], *samples(dataset, 24, 20)] for dataset in (made, stored)), strict=True
    ):
        assert torch.equal(first["lq"], second["lq"]) and torch.equal(first["gt"], second["gt"])


@pytest.mark.parametrize(
    ("keys", "count"),
    [({}, 8), (FIXED, 1), ({"use_rot": False}, 2), ({"use_hflip": False}, 4), ({"geometric_augs": False}, 1)],
)
def test_flips_and_rotations(tmp_path, keys, count):
    dataset = BicubicDataset(clean(tmp_path, noise(8, 8), **keys))
    assert len({item["gt"].numpy().tobytes() for item in samples(dataset, 8)}) == count


def test_patches_reach_every_position(tmp_path):
    dataset = BicubicDataset(clean(tmp_path, np.arange(30, dtype=np.uint8).reshape(5, 6), **FIXED))
    assert {levels(item["gt"])[0, 0, 0] for item in samples(dataset, 4)} == {0, 1, 2, 6, 7, 8}


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (BicubicDataset, {"scale": 2}),
        (GaussianNoiseDataset, {"sigma_range": [0, 50]}),
        (JPEGDataset, {"quality_factor": [10, 90]}),
    ],
)
def test_a_sample_depends_on_its_arguments_alone(tmp_path, kind, keys):
    opt = clean(tmp_path, noise(40, 40), **TRAIN, **keys)
    dataset = kind(opt)
    copies = [dataset, dataset, kind({**opt, "cache_gb": 0}), pickle.loads(pickle.dumps(dataset))]
    first, *others = (torch.stack([item["lq"] for item in samples(copy, 16, 5)]) for copy in copies)
    assert all(torch.equal(first, other) for other in others)


def test_stock_loaders_get_new_patches_in_every_epoch(pairs):
    data = pytest.importorskip("basicsr.data")
    opt = {**pairs, **TRAIN, "batch_size_per_gpu": 3, "num_worker_per_gpu": 1}
    loader = data.build_dataloader(PairedDataset(opt), opt, num_gpu=0, sampler=range(3), seed=0)
    assert not torch.equal(next(iter(loader))["gt"], next(iter(loader))["gt"])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("phase", [{}, TRAIN])
def test_sixteen_bits_survive_and_alpha_is_ignored(tmp_path, channels, phase):
    pixels = noise(8, 8, channels, np.uint16)
    (tmp_path / "a.png").write_bytes(literal_png(pixels))
    dataset = BicubicDataset({"dataroot_gt": str(tmp_path), **FIXED, **phase})
    expected = pixels[..., :3] if channels > 2 else np.atleast_3d(pixels)[..., [0, 0, 0]]
    for _from_file_then_cache in range(2):
        assert_array_equal(levels(dataset[0]["gt"], 65535), expected)


def test_several_roots_give_unique_names(pairs):
    twice = {key: [pairs[key]] * 2 for key in ("dataroot_gt", "dataroot_lq")}
    assert len({item["name"] for item in PairedDataset({**pairs, **twice})}) == 6
    assert [item["name"] for item in PairedDataset(pairs)] == ["a", "b", "c"]


def test_all_bad_pairs_are_named_before_training(pairs, tmp_path):
    save(tmp_path / "gt/a.png", noise(48, 64))
    save(tmp_path / "lq/b.png", noise(13, 17))
    (tmp_path / "lq/c.png").write_bytes(b"")
    with pytest.raises(AtdsrError, match=r"(?s)a\.png is 64x48.*b\.png is 17x13.*c\.png: the file is empty"):
        PairedDataset({**pairs, **TRAIN})


def test_an_empty_or_missing_set_is_named(tmp_path):
    (tmp_path / "Thumbs.db").touch()
    with pytest.raises(AtdsrError, match=f"{tmp_path.name}: holds no images"):
        BicubicDataset({"dataroot_gt": str(tmp_path)})
    with pytest.raises(AtdsrError, match="absent: no such"):
        BicubicDataset({"dataroot_gt": str(tmp_path / "absent")})


def test_a_damaged_image_is_named_when_met(pairs, tmp_path):
    path = tmp_path / "gt/b.png"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(AtdsrError, match=r"gt/b\.png: damaged"):
        PairedDataset({**pairs, **TRAIN})[1]


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
@pytest.mark.parametrize("width", [32, 48])
def test_both_images_must_be_the_same_way_up(tmp_path, orientation, turns, width):
    stored, upright = photo(32, width), np.rot90(photo(32, width), turns)
    opt = clean(tmp_path, stored, scale=2, dataroot_lq=str(tmp_path / "lq"))
    save(tmp_path / "gt/a.png", stored, orientation)
    for lq, tag in ((upright, None), (stored, orientation)):
        save(tmp_path / "lq/a.png", shrink(lq, 2), tag)
        assert_array_equal(levels(PairedDataset(opt)[0]["gt"]), upright)
    save(tmp_path / "lq/a.png", shrink(stored, 2))
    with pytest.raises(AtdsrError, match=r"gt/a\.png.*EXIF"):
        PairedDataset(opt)


def test_an_orientation_stored_after_the_pixels(pairs, tmp_path):
    (tmp_path / "gt/a.png").write_bytes(literal_png(noise(32, 24), after=orientation_chunk(8)))
    assert_array_equal(levels(PairedDataset(pairs)[0]["gt"]), np.rot90(noise(32, 24)))


@pytest.mark.parametrize("in_ch", [1, 3])
def test_test_noise_is_the_benchmarks(tmp_path, in_ch):
    item = GaussianNoiseDataset(clean(tmp_path, noise(9, 7), sigma_test=25, in_ch=in_ch))[0]
    expected = np.random.RandomState(0).normal(0, 25 / 255, (9, 7, in_ch))
    np.testing.assert_allclose((item["lq"] - item["gt"]).permute(1, 2, 0), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "tens"),
    [
        ({"sigma_type": "constant", "sigma_range": 20}, {2}),
        ({"sigma_range": 0, "sigma_test": 20}, {0}),
        ({"sigma_type": "choice", "sigma_range": [10, 50]}, {1, 5}),
        ({"sigma_type": "random", "sigma_range": [10, 50]}, {1, 2, 3, 4, 5}),
        ({"sigma_range": 20, "clean_share": 0.5}, {0, 2}),
    ],
)
def test_training_noise_levels(tmp_path, keys, tens):
    dataset = GaussianNoiseDataset(clean(tmp_path, noise(40, 40), dataroot_lq="none", **TRAIN, **keys))
    assert {round(float((item["lq"] - item["gt"]).std()) * 25.5) for item in samples(dataset, 32)} == tens


def test_a_share_of_noisy_patches_is_as_a_file_would_hold_it(tmp_path):
    opt = clean(tmp_path, noise(40, 40), sigma_range=50, clipped_share=0.25, **TRAIN)
    inputs = [item["lq"] for item in samples(GaussianNoiseDataset(opt), 16, count=200)]
    clipped = [lq for lq in inputs if 0 <= lq.min() <= lq.max() <= 1]
    assert 35 < len(clipped) < 65
    assert all(torch.allclose(lq * 255, (lq * 255).round(), atol=1e-4) for lq in clipped)


def opencv_jpeg(rgb, quality):
    data = cv2.imencode(".jpg", rgb[..., ::-1].astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.atleast_3d(cv2.imdecode(data, cv2.IMREAD_UNCHANGED))[..., ::-1]


@pytest.mark.parametrize("in_ch", [1, 3])
def test_jpeg_tests_use_opencv_and_luma(tmp_path, in_ch):
    gt = photo(30, 41)
    item = JPEGDataset(clean(tmp_path, gt, quality_factor=10, in_ch=in_ch))[0]
    if in_ch == 1:
        gt = np.rint(16 + gt @ [[65.481], [128.553], [24.966]] / 255)
    assert_array_equal(levels(item["gt"]), gt)
    assert_array_equal(levels(item["lq"]), opencv_jpeg(gt, 10))


def test_jpeg_patches_lie_on_and_off_the_block_grid(tmp_path):
    items = samples(JPEGDataset(clean(tmp_path, photo(80, 80), quality_factor=30, **TRAIN)), 32)
    on_grid = [np.array_equal(levels(item["lq"]), opencv_jpeg(levels(item["gt"]), 30)) for item in items]
    assert 20 < sum(on_grid) < 40
    assert all(0 < (item["lq"] - item["gt"]).abs().mean() < 0.04 for item in items)


@pytest.mark.parametrize(("qualities", "drawn"), [([20, 22], {20, 21, 22}), ([90, 10, 10], {10, 90})])
def test_two_qualities_are_a_range_and_more_are_a_choice(tmp_path, monkeypatch, qualities, drawn):
    seen = set()
    monkeypatch.setattr("atdsr.data.datasets.compress_jpeg", lambda gt, quality: seen.add(quality) or gt)
    samples(JPEGDataset(clean(tmp_path, noise(40, 40), quality_factor=qualities, **TRAIN)), 16)
    assert seen == drawn


def test_clean_and_grey_shares(tmp_path):
    opt = clean(tmp_path, noise(40, 40), quality_factor=30, clean_share=0.25, grey_share=0.75, **TRAIN)
    items = samples(JPEGDataset(opt), 16, count=200)
    assert 35 < sum(torch.equal(item["lq"], item["gt"]) for item in items) < 65
    assert 135 < sum(torch.equal(item["gt"][0], item["gt"][2]) for item in items) < 165


def test_forked_workers_fill_one_cache(pairs, tmp_path):
    dataset = PairedDataset({**pairs, **TRAIN})
    expected = PairedDataset({**pairs, **TRAIN}).sample(2, 8, default_rng(0))
    list(DataLoader(dataset, num_workers=2, multiprocessing_context="fork"))
    for path in tmp_path.glob("*/*.png"):
        path.unlink()
    assert torch.equal(dataset.sample(2, 8, default_rng(0))["gt"], expected["gt"])


def test_the_cache_keeps_to_its_budget(pairs, tmp_path, caplog):
    dataset = BicubicDataset({"dataroot_gt": pairs["dataroot_gt"], "cache_gb": 6e-6, **TRAIN})
    assert "2 of 3 images fit" in caplog.text
    list(dataset)
    for path in tmp_path.glob("gt/*.png"):
        path.unlink()
    assert dataset[1]["gt"].shape == (3, 8, 8)
    with pytest.raises(AtdsrError, match=r"c\.png"):
        dataset[2]


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        (BicubicDataset, {"gt_sise": 8}, "gt_sise"),
        (BicubicDataset, {"scale": 2, "gt_size": 33}, "33 is not a multiple"),
        (BicubicDataset, {"phase": "train"}, "needs gt_size"),
        (BicubicDataset, {"dataroot_lq": "lq"}, "remove dataroot_lq"),
        (BicubicDataset, {"iters": [1, 2], "gt_sizes": [8], "mini_batch_sizes": [1]}, "every stage"),
        (PairedDataset, {"dataroot_lq": "none"}, "dataroot_lq"),
        (PairedDataset, {"dataroot_lq": ["a", "b"]}, "dataroot_lq has 2"),
        (GaussianNoiseDataset, {"sigma_range": [15, 25, 50]}, "sigma_type: choice"),
        (GaussianNoiseDataset, {"sigma_range": [0, 50], "phase": "val"}, "sigma_test"),
        (GaussianNoiseDataset, {"sigma_range": 25, "scale": 2}, "scale must be 1"),
        (JPEGDataset, {"quality_factor": 101}, "quality_factor"),
        (JPEGDataset, {"quality_factor": [10, 90], "phase": "test"}, "one number"),
    ],
)
def test_bad_options_are_named(kind, keys, message):
    with pytest.raises(AtdsrError, match=message):
        kind({"dataroot_gt": "gt", **keys})


def test_every_key_is_described():
    assert all(
        field.description for model in DATASET_OPTIONS.values() for field in model.model_fields.values()
    )
