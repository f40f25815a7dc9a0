import struct
import threading
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

import atdsr
from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_header, read_image, write_image
from atdsr.inference import folders, sizes
from atdsr.inference.naming import plan_jobs
from tests.imaging.samples import save
from tests.inference.small import small
from tests.inference.test_pixels import noise


@pytest.fixture(scope="module")
def net():
    return small()


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for number, name in enumerate(names):
        save(Path(name), noise(4 + number, 5, 3))


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_nested_folders_are_mirrored_and_other_files_passed_over(net, tmp_path):
    make("in/a.png", "in/b.v2.JPG", "in/deep/er/写真 1.bmp", "single.PNG")
    for name in ("in/Thumbs.db", "in/._a.png", "notes.txt"):
        (tmp_path / name).write_text("not an image")
    outcome = atdsr.restore(net, ["in", "single.PNG", "notes.txt", "in/a.png"], "out")
    assert files(tmp_path / "out") == ["a.png", "b.v2.png", "deep/er/写真 1.png", "single.PNG"]
    assert [path.name for path in outcome.passed_over] == ["notes.txt"]
    for source, target in outcome.written.items():
        np.testing.assert_array_equal(
            read_image(target).pixels, atdsr.restore(net, read_image(source).pixels)
        )


def test_depth_transparency_orientation_and_profile_survive(net, tmp_path):
    (tmp_path / "in").mkdir()
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photo, exif = Image.fromarray(noise(6, 10, 3)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.save("in/turned.jpg", exif=exif, icc_profile=profile)
    photo.convert("CMYK").save("in/cmyk.jpg")
    photo.convert("LA").save("in/grey_alpha.png")
    photo.quantize(4).save("in/palette.png", transparency=0)
    cv2.imwrite("in/deep.tif", noise(6, 10, 3, dtype=np.uint16))
    write_image("in/deep_grey.png", noise(6, 10, dtype=np.uint16))
    atdsr.restore(net, "in", "out")

    kinds = {path.stem: Image.open(path) for path in (tmp_path / "out").iterdir()}
    assert kinds["turned"].size == (12, 20) and ExifTags.Base.Orientation not in kinds["turned"].getexif()
    assert kinds["turned"].info["icc_profile"] == profile
    modes = [kinds[name].mode for name in ("cmyk", "grey_alpha", "palette", "deep_grey")]
    assert modes == ["RGB", "LA", "RGBA", "I;16"]
    assert kinds["palette"].getchannel("A").getextrema() == (0, 255)
    deep = read_image("out/deep.png").pixels
    assert deep.dtype == np.uint16 and (deep % 257).any()


def test_clashing_names_each_get_an_output(net, tmp_path):
    make("one/x.png", "one/x.jpg", "one/x.jpg.png", "one/y.bmp", "one/y.jpg", "one/z.png", "two/z.png")
    atdsr.restore(net, ["one", "two"], "out")
    expected = ["one/z.png", "two/z.png", "x.jpg.png", "x.jpg.png.png", "x.png", "y.bmp.png", "y.jpg.png"]
    assert files(tmp_path / "out") == expected


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    names=st.sets(
        st.tuples(
            st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join),
            st.sampled_from(["x.png", "x.jpg", "X.jpg", "x.jpg.png", "x.bmp"]),
        ),
        min_size=2,
    ),
    by_file=st.booleans(),
)
def test_two_inputs_never_share_an_output(tmp_path_factory, names, by_file):
    root = tmp_path_factory.mktemp("names")
    paths = sorted(root.joinpath(*name) for name in names)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    jobs, _ = plan_jobs(paths if by_file else [path.parent for path in reversed(paths)], root / "out")
    assert len({job.target for job in jobs}) == len(jobs) == len(paths)
    assert all(job.target.is_relative_to(root / "out") for job in jobs)


@pytest.mark.parametrize("output", ["in", "link", "hard"])
def test_inputs_are_never_overwritten(net, tmp_path, output):
    make("in/a.png", "in/b.jpg")
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "hard").mkdir()
    (tmp_path / "hard/a.png").hardlink_to("in/a.png")
    before = (tmp_path / "in/a.png").read_bytes()
    with pytest.raises(AtdsrError, match=r"would replace the input in/a\.png"):
        atdsr.restore(net, "in", output, existing="overwrite")
    assert (tmp_path / "in/a.png").read_bytes() == before and (tmp_path / output / "b.png").exists()


def test_two_results_that_are_one_file_on_disk_do_not_replace_each_other(net, tmp_path):
    make("in/a/x.png", "in/b/x.png")
    (tmp_path / "out/a").mkdir(parents=True)
    (tmp_path / "out/b").symlink_to("a")
    with pytest.raises(AtdsrError, match=r"would replace that of in/a/x\.png"):
        atdsr.restore(net, "in", "out", existing="overwrite")
    assert read_image("out/a/x.png").pixels.shape == (8, 10, 3)


def test_existing_outputs_are_replaced_only_on_request(net, tmp_path):
    make("in/a.png", "in/b.png", "out/a.png")
    old = (tmp_path / "out/a.png").read_bytes()
    with pytest.raises(AtdsrError, match=r"1 of 2 .*\n.*out/a\.png exists"):
        atdsr.restore(net, "in", "out")
    with pytest.raises(AtdsrError, match=r"1 of 2 .*\n.*out/a\.png exists, but was not made from"):
        atdsr.restore(net, "in", "out", existing="skip")
    assert (tmp_path / "out/a.png").read_bytes() == old
    atdsr.restore(net, "in", "out", existing="overwrite")
    assert (tmp_path / "out/a.png").read_bytes() != old
    assert len(atdsr.restore(net, "in", "out", existing="skip").skipped) == 2


@pytest.mark.parametrize("format", ["png", "jpg", "webp", "tiff"])
def test_only_a_result_of_that_very_input_is_skipped(net, format):
    make("in/a.bmp")
    (first,) = atdsr.restore(net, "in", "out", format=format).written.values()
    save(Path(f"in/a.{format}"), noise(9, 9, 3))
    outcome = atdsr.restore(net, "in", "out", format=format, existing="skip")
    assert outcome.skipped == [Path("in/a.bmp")] and list(outcome.written.values()) == [first]
    assert (read_header(first).height, read_header(f"out/a.bmp.{format}").height) == (18, 8)


def test_an_image_in_a_format_that_cannot_be_read_is_a_failure(net, tmp_path):
    make("in/a.png")
    (tmp_path / "in/raw.NEF").touch()
    with pytest.raises(AtdsrError, match=r"raw\.NEF: this format cannot be read"):
        atdsr.restore(net, "in", "out")
    assert files(tmp_path / "out") == ["a.png"]


def test_files_without_inode_numbers_are_told_apart(net, tmp_path, no_inodes):
    make("in/a.png", "in/b.png")
    for _ in range(2):
        assert len(atdsr.restore(net, "in", "out", existing="overwrite").written) == 2
    with pytest.raises(AtdsrError, match="would replace the input"):
        atdsr.restore(net, "in", tmp_path / "in", existing="overwrite")


def test_an_interrupt_leaves_no_part_of_a_result(tmp_path):
    make("in/a.png", "in/b.png")
    net = small()

    def interrupt(_, inputs):
        if inputs[0].shape[2] == 5:
            raise KeyboardInterrupt

    net.register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        atdsr.restore(net, "in", "out")
    assert files(tmp_path / "out") == ["a.png"]


def test_an_output_folder_inside_the_input_is_not_restored_again(net, tmp_path):
    make("a.png")
    for _ in range(2):
        atdsr.restore(net, ".", "out", existing="overwrite")
    assert files(tmp_path) == ["a.png", "out/a.png"]


def test_bad_images_are_named_and_the_rest_are_done(tmp_path):
    make("in/a.png", "in/cut.png", "in/huge.png", "in/z.png", "in/blocked/x.png")
    write_image("in/nan.png", noise(3, 3, 3))
    (tmp_path / "in/cut.png").write_bytes((tmp_path / "in/cut.png").read_bytes()[:60])
    (tmp_path / "in/empty.jpg").touch()
    (tmp_path / "in/gone.png").symlink_to("nowhere.png")
    png = (tmp_path / "in/huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + png[24:29]
    (tmp_path / "in/huge.png").write_bytes(
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    )
    (tmp_path / "out").mkdir()
    (tmp_path / "out/blocked").write_text("a file where a folder is needed")
    net = small()
    net.register_forward_hook(
        lambda _, inputs, result: result * torch.nan if inputs[0].shape[-1] == 3 else None
    )
    with pytest.raises(AtdsrError, match="6 of 8") as error:
        atdsr.restore(net, "in", "out")
    for name in ("cut.png", "empty.jpg", "gone.png", "huge.png: 100000x100000", "nan.png", "blocked/x.png"):
        assert f"in/{name}" in str(error.value)
    assert files(tmp_path / "out") == ["a.png", "blocked", "z.png"]


def test_a_result_past_the_limit_is_refused_before_decoding(net, monkeypatch):
    make("in/a.png")
    monkeypatch.setattr(sizes, "MAX_RESULT_PIXELS", 79)
    monkeypatch.setattr(folders, "read_frames", None)
    with pytest.raises(AtdsrError, match=r"a\.png: its result, 10x8, would be over"):
        atdsr.restore(net, "in", "out")


@pytest.mark.parametrize(
    ("inputs", "output", "message"),
    [
        (["a.png", "typo"], "out", "no such file or folder: typo"),
        ("empty", "out", "no images in empty"),
        ("notes.txt", "out", r"no images in notes\.txt; these are read: .*\.jpg"),
        ("a.png", "large.bmp", "images are written as"),
        (".", "a.png", "must be a folder"),
    ],
)
def test_a_mistaken_call_is_refused_before_any_work(net, tmp_path, inputs, output, message):
    make("a.png")
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").touch()
    with pytest.raises(AtdsrError, match=message):
        atdsr.restore(net, inputs, output)
    assert not (tmp_path / "out").exists()


def test_files_are_decoded_and_encoded_while_the_network_runs(monkeypatch):
    make("in/a.png", "in/b.png", "in/c.png")
    meeting = threading.Barrier(3, timeout=60)  # reading c, restoring b and writing a must all be under way

    def meeting_at(name, function):
        def wrapped(path, *arguments):
            if path.name == name:
                meeting.wait()
            return function(path, *arguments)

        return wrapped

    def restoring(_, inputs):
        if inputs[0].shape[2] == 5:
            meeting.wait()

    monkeypatch.setattr(folders, "read_frames", meeting_at("c.png", folders.read_frames))
    monkeypatch.setattr(folders, "atomic_write", meeting_at("a.png", folders.atomic_write))
    net = small()
    net.register_forward_pre_hook(restoring)
    assert len(atdsr.restore(net, "in", "out").written) == 3
