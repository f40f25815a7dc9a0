import multiprocessing
import os
import resource
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock
from numpy.testing import assert_array_equal
from scipy.io import savemat

from atdsr.data import writers
from atdsr.data.plan import Settings, make_plan
from atdsr.data.prepare import build
from atdsr.data.sources import open_source
from atdsr.data.threads import map_in_threads
from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_image
from atdsr.imaging.resize import shrink
from tests.data.helpers import run
from tests.imaging.samples import literal_png, noise, photo, save


def contents(root):
    source = open_source(root)
    return {name: source.read(name).copy() for name in source.names}


def test_set5_gives_the_published_lr_images(shared, tmp_path):
    result = run("prepare", shared / "data/Set5/HR", "-o", tmp_path, "--scale", 3, "--format", "folder")
    assert "are trimmed" in result.output
    made, published = contents(tmp_path / "lq"), contents(shared / "data/Set5/LR_bicubic/X3")
    assert list(made) == [name.replace("x3", "") for name in published]
    assert all(map(np.array_equal, made.values(), published.values()))


@pytest.mark.parametrize("form", ["lmdb", "folder"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_sub_images_are_aligned_and_cover_the_image(tmp_path, form, dtype):
    gt, small = noise(21, 27, 3, dtype), noise(6, 16, 1)
    save(tmp_path / "in/small.png", small)
    (tmp_path / "in/a.png").write_bytes(literal_png(gt))
    run("prepare", tmp_path / "in", "-o", tmp_path, "--scale", 2, "--crop", 16, "--step", 8, "--format", form)
    gts, lqs = (contents(tmp_path / (f"{side}.lmdb" if form == "lmdb" else side)) for side in ("gt", "lq"))
    corners = [(top, left) for top in (0, 4) for left in (0, 8, 10)]
    assert list(gts) == list(lqs) == [*(f"a_s00{number}.png" for number in range(1, 7)), "small_s001.png"]
    for name, (top, left) in zip(gts, corners, strict=False):
        assert_array_equal(gts[name], gt[top : top + 16, left : left + 16], strict=True)
        assert_array_equal(lqs[name], shrink(gt, 2)[top // 2 :, left // 2 :][:8, :8], strict=True)
    assert_array_equal(gts["small_s001.png"][..., 0], small)


def test_div2k_layout(tmp_path):
    save(tmp_path / "HR/0001.png", noise(25, 24))
    for scale in (2, 3):
        save(tmp_path / f"LR/X{scale}/0001x{scale}.png", noise(24 // scale, 24 // scale))
    for out, flags in (("a", ["--lq", tmp_path / "LR/X3"]), ("b", ["--lq", tmp_path / "LR", "--scale", 3])):
        assert "scale 3" in run("prepare", tmp_path / "HR", "-o", tmp_path / out, *flags).output
        assert_array_equal(contents(tmp_path / out / "lq.lmdb")["0001.png"], noise(8, 8))
        assert_array_equal(contents(tmp_path / out / "gt.lmdb")["0001.png"], noise(25, 24)[:24])


@pytest.mark.parametrize("prefix", ["", "0001_"])
def test_sidd_scene_folders(tmp_path, prefix):
    for seed, scene in enumerate(["0001_001_S6", "0002_001_GP"]):
        save(tmp_path / f"SIDD/Data/{scene}/{prefix}GT_SRGB_010.PNG", noise(8, 8, seed=seed))
        save(tmp_path / f"SIDD/Data/{scene}/{prefix}NOISY_SRGB_010.PNG", noise(8, 8, seed=seed) // 2)
    run("prepare", tmp_path / "SIDD", "-o", tmp_path)
    gts, lqs = contents(tmp_path / "gt.lmdb"), contents(tmp_path / "lq.lmdb")
    assert len(gts) == 2 and all(np.array_equal(gts[name] // 2, lqs[name]) for name in gts)


def test_sidd_validation_blocks(tmp_path):
    blocks = noise(2 * 3 * 8, 10).reshape(2, 3, 8, 10, 3)
    gt, noisy = (tmp_path / f"Validation{kind}BlocksSrgb.mat" for kind in ("Gt", "Noisy"))
    savemat(gt, {gt.stem: blocks})
    savemat(noisy, {noisy.stem: blocks // 2})
    for out, arguments in (("a", [tmp_path]), ("b", [gt, "--lq", noisy])):
        run("prepare", *arguments, "-o", tmp_path / out)
        assert_array_equal(list(contents(tmp_path / out / "gt.lmdb").values()), blocks.reshape(6, 8, 10, 3))
        assert_array_equal(contents(tmp_path / out / "lq.lmdb")["0002-0001.png"], blocks[1, 0] // 2)


def test_jpegs_are_kept_unless_they_must_change(tmp_path):
    kept = save(tmp_path / "in/n01/kept.JPEG", photo(16, 24))
    odd = save(tmp_path / "in/n02/odd.JPEG", photo(17, 24))
    turned = save(tmp_path / "in/n02/turned.JPEG", photo(16, 24), orientation=6)
    run("prepare", tmp_path / "in", "-o", tmp_path, "--scale", 2, "--format", "folder")
    run("prepare", tmp_path / "in", "-o", tmp_path)
    assert (tmp_path / "gt/n01/kept.JPEG").read_bytes() == kept.read_bytes()
    assert_array_equal(read_image(tmp_path / "gt/n02/odd.png").pixels, read_image(odd).pixels[:16])
    assert_array_equal(read_image(tmp_path / "gt/n02/turned.png").pixels, read_image(turned).pixels)
    database = (tmp_path / "gt.lmdb/data.mdb").read_bytes()
    assert kept.read_bytes() in database and odd.read_bytes() in database
    assert not (tmp_path / "lq.lmdb").exists()


def test_the_map_grows_and_the_stated_size_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "MAP_STEP_BYTES", 1 << 16)
    save(tmp_path / "in/a.png", noise(2, 2))
    save(tmp_path / "in/b.png", noise(600, 600))
    plan = make_plan(tmp_path / "in", None, Settings(scale=2, crop=200, step=100))
    assert build(plan, tmp_path).count == plan.output_count() == 26
    written = sum(path.stat().st_size for path in tmp_path.glob("*.lmdb/*"))
    assert plan.disk_bytes() == pytest.approx(written, rel=0.05)


def test_too_little_disk_is_refused_at_once(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(AtdsrError, match=r"needs .* is free"):
        run("prepare", tmp_path / "gt", "-o", tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_an_existing_set_is_left_alone(pairs, tmp_path):
    run("prepare", tmp_path / "gt", "-o", tmp_path, "--scale", 2)
    before = (tmp_path / "lq.lmdb/data.mdb").read_bytes()
    for flags in (["--scale", 4], ["--format", "folder"]):
        with pytest.raises(AtdsrError, match="exists already"):
            run("prepare", tmp_path / "gt", "-o", tmp_path, *flags)
    assert (tmp_path / "lq.lmdb/data.mdb").read_bytes() == before


def test_a_running_build_is_left_alone(pairs, tmp_path):
    (tmp_path / "out/.prepare.partial").mkdir(parents=True)
    with FileLock(tmp_path / "out/.prepare.lock"), pytest.raises(AtdsrError, match="another"):
        run("prepare", tmp_path / "gt", "-o", tmp_path / "out")
    assert (tmp_path / "out/.prepare.partial").exists()


@pytest.mark.parametrize(
    ("end", "exit_code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 2), ("full disk", 3)]
)
def test_an_interrupted_build_never_looks_finished_and_can_be_run_again(pairs, tmp_path, end, exit_code):
    out, plan = tmp_path / "out", make_plan(tmp_path / "gt", None, Settings(scale=2))

    def interrupted_build():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if end == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        else:
            writers.LmdbWriter.add_to_index = lambda *_: signal.raise_signal(end)
        try:
            build(plan, out)
        except (KeyboardInterrupt, AtdsrError) as error:
            os._exit(3 if isinstance(error, AtdsrError) else 2)

    process = multiprocessing.get_context("fork").Process(target=interrupted_build)
    process.start()
    process.join()
    assert process.exitcode == exit_code
    assert not list(out.glob("[!.]*" if end == signal.SIGKILL else "*"))
    build(plan, out)
    assert sorted(path.name for path in out.iterdir()) == ["gt.lmdb", "lq.lmdb"]
    assert len(contents(out / "lq.lmdb")) == 3


def test_damaged_images_stop_a_build_unless_they_are_skipped(pairs, tmp_path):
    arguments = ["prepare", tmp_path / "gt", "-o", tmp_path / "out"]
    assert "Every image" in run(*arguments, "--check").output
    os.truncate(save(tmp_path / "gt/cut.jpg", noise(64, 64)), 2000)
    with pytest.raises(AtdsrError, match=r"cut\.jpg"):
        run(*arguments)
    (tmp_path / "gt/empty.png").touch()
    with pytest.raises(AtdsrError, match=r"(?s)empty\.png.*cut\.jpg"):
        run(*arguments, "--check")
    assert not list((tmp_path / "out").iterdir())
    named = run(*arguments, "--skip-damaged").stderr
    assert "cut.jpg" in named and "empty.png" in named
    assert list(contents(tmp_path / "out/gt.lmdb")) == ["a.png", "b.png", "c.png"]


@pytest.mark.parametrize(
    ("extra", "flags", "message"),
    [
        ("a.bmp", [], r"a\.bmp and .*a\.png"),
        ("é" * 100 + ".png", [], "LMDB key"),
        ("d.png", ["--scale", 8], r"too small.*\n.*d\.png"),
        ("d.png", ["--scale", 3, "--crop", 16], "--crop 16 is not a multiple"),
        ("d.png", ["--crop", 8, "--step", 9], "leave pixels out"),
        ("d.png", ["--step", 8], "needs --crop"),
        ("d.png", ["--scale", 0], "at least 1"),
    ],
)
def test_impossible_builds_write_nothing(pairs, tmp_path, extra, flags, message):
    save(tmp_path / "gt" / extra, noise(4, 4))
    with pytest.raises(AtdsrError, match=message):
        run("prepare", tmp_path / "gt", "-o", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("side", ["gt", "lq"])
def test_folders_are_not_written_among_the_images_that_they_come_from(tmp_path, side):
    gt, lq = (save(tmp_path / name / "a.png", noise(4, 4)).parent for name in ("gt", "lq"))
    with pytest.raises(AtdsrError, match=f"is inside .*{side}, whose images"):
        run("prepare", gt, "--lq", lq, "-o", tmp_path / side / "set", "--format", "folder")
    assert not (tmp_path / side / "set").exists()


def test_threads_keep_order_and_do_not_run_far_ahead():
    jobs = iter(range(1000))
    results = map_in_threads(lambda job: 2 * job, jobs, threads=2)
    assert [next(results) for _ in range(3)] == [0, 2, 4]
    results.close()
    assert next(jobs) < 20
