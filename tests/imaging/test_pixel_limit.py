import multiprocessing
import struct
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_header, read_image
from atdsr.imaging.pixel_limit import MAX_PIXELS, pillows_limit_raised
from tests.imaging.samples import literal_png, noise, save

pytestmark = pytest.mark.filterwarnings("error")


def claiming(path, width, height):
    """A tiny file whose header claims a size."""
    if path.suffix == ".png":
        path.write_bytes(literal_png(noise(1, 1), size=(width, height)))
        return path
    content = save(path, noise(21, 23)).read_bytes()
    if path.suffix == ".jpg":
        content = content.replace(struct.pack(">BHH", 8, 21, 23), struct.pack(">BHH", 8, height, width))
    else:
        for old, new in (23, width), (21, height):
            content = content.replace(struct.pack("<HII", 4, 1, old), struct.pack("<HII", 4, 1, new))
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_the_limit_is_ours_and_needs_only_the_header(tmp_path, name):
    path = tmp_path / name
    assert read_header(claiming(path, 23264, 17448))[:2] == (17448, 23264)  # a pixel-shift camera's
    with pytest.raises(AtdsrError, match=f"{name}: 30000x30000 is over the 500-megapixel limit"):
        read_image(claiming(path, 30000, 30000))
    for side in 40000, 60000:
        with pytest.raises(AtdsrError, match=f"{name}: .*over the 500-megapixel limit"):
            read_image(claiming(path, side, side))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp", "avif", "gif", "ppm"])
@pytest.mark.parametrize("limit", [100, 500, 700, None])  # where Pillow refuses, warns, and fails an AVIF
def test_pillows_own_limit_changes_nothing_and_is_kept(tmp_path, monkeypatch, suffix, limit):
    path = save(tmp_path / f"a.{suffix}", noise(20, 30))
    header, pixels = read_header(path), read_image(path).pixels
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert read_header(path) == header
    assert_array_equal(read_image(path).pixels, pixels, strict=True)
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("channels", [3, 4])
def test_a_turned_tiff_past_pillows_own_limit_is_read(tmp_path, monkeypatch, channels):
    pixels = noise(20, 30, channels)
    path = save(tmp_path / "a.tif", pixels, orientation=6)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_array_equal(read_image(path).pixels, np.rot90(pixels, -1), strict=True)


def test_pillows_limit_returns_when_the_last_reader_ends_however_it_ends(tmp_path):
    usual = Image.MAX_IMAGE_PIXELS
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(pillows_limit_raised())
        second.enter_context(pillows_limit_raised())
        first.close()
        assert Image.MAX_IMAGE_PIXELS >= MAX_PIXELS
    (tmp_path / "a.png").touch()
    with pytest.raises(AtdsrError, match="empty"):
        read_image(tmp_path / "a.png")
    assert usual == Image.MAX_IMAGE_PIXELS


def test_a_limit_that_the_program_sets_during_a_read_stays(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pillows_limit_raised():
        Image.MAX_IMAGE_PIXELS = 200
    assert Image.MAX_IMAGE_PIXELS == 200


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_worker_forked_during_a_read_starts_afresh(tmp_path):
    usual, path = Image.MAX_IMAGE_PIXELS, save(tmp_path / "a.png", noise(4, 4))
    steps = threading.Barrier(2, timeout=60)

    def read_slowly():
        with pillows_limit_raised():
            steps.wait()
            steps.wait()

    def work():
        read_image(path)
        assert usual == Image.MAX_IMAGE_PIXELS

    reader = threading.Thread(target=read_slowly)
    reader.start()
    steps.wait()
    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    steps.wait()
    reader.join()
    worker.join(60)
    assert worker.exitcode == 0
