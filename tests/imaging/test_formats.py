"""Files as scanners, microscopes, editors and phones write them."""

import io
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from skimage.color import rgb2lab

from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_frames, read_header, read_image
from tests.imaging.samples import exif, literal_png, noise, photo, png_chunk
from tests.imaging.test_files import assert_reads_as

RGB, GREY = noise(20, 24, 3, np.uint16), noise(20, 24, 1, np.uint16, seed=1)
OPAQUE = {"photometric": "rgb"}
TIFFS = {
    "planar": (RGB.transpose(2, 0, 1), OPAQUE | {"planarconfig": "separate"}, RGB),
    "white at zero": (~GREY, {"photometric": "miniswhite"}, GREY),
    "bigtiff": (RGB, OPAQUE | {"bigtiff": True}, RGB),
    "fourth band": (np.dstack([RGB, GREY]), OPAQUE | {"extrasamples": ["unspecified"]}, RGB),
    "alpha after a band": (
        np.dstack([RGB, ~GREY, GREY]),
        OPAQUE | {"extrasamples": ["unspecified", "unassalpha"], "planarconfig": "contig"},
        np.dstack([RGB, GREY]),
    ),
    "float32": (np.float32(RGB / 65535), OPAQUE, RGB),
    "float64": (GREY / 65535, {}, GREY),
    "32 bits": (GREY.astype(np.uint32) * 65537, {}, GREY),
    "12 bits": (GREY >> 4, {"bitspersample": 12}, np.rint((GREY >> 4) / 4095 * 65535).astype(np.uint16)),
    "4 bits": (np.uint8(GREY >> 12), {"bitspersample": 4}, np.uint8(GREY >> 12) * 17),
    "cmyk": (np.dstack([~RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
    **{name: (RGB, OPAQUE | {"compression": name}, RGB) for name in ("zstd", "lzw", "lzma", "packbits")},
}


def distance(path, expected):
    return np.abs(read_image(path).pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("kind", TIFFS)
def test_tiffs_are_read_exactly(tmp_path, capfd, kind):
    stored, settings, expected = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", stored, **settings)
    assert np.abs(read_image(tmp_path / "a.tif").pixels.astype(int) - expected).max() <= (kind == "12 bits")
    assert read_header(tmp_path / "a.tif").bits == 8 * expected.itemsize
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_associated_alpha_is_divided_out(tmp_path, dtype):
    colour, fifth = noise(6, 7, 3, dtype) // 5, np.full((6, 7), np.iinfo(dtype).max // 5, dtype)
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([colour, fifth]), **OPAQUE, extrasamples=["assocalpha"])
    assert_reads_as(tmp_path / "a.tif", np.dstack([5 * colour, fifth]))


def test_tiffs_in_other_colour_spaces(tmp_path):
    picture = photo(48, 64)
    tifffile.imwrite(tmp_path / "jpeg.tif", picture, **OPAQUE, compression="jpeg")
    Image.fromarray(picture).convert("YCbCr").save(tmp_path / "ycbcr.tif")
    assert max(distance(tmp_path / name, picture) for name in ("jpeg.tif", "ycbcr.tif")) < 3
    # sRGB's red, as Photoshop gives it under D50, and a grey.
    lab = np.array([[[54.3 * 2.55, 80.8, 69.9], [rgb2lab(np.full(3, 0.5))[0] * 2.55, 0, 0]]])
    tifffile.imwrite(tmp_path / "lab.tif", np.rint(lab).astype(int).astype(np.uint8), photometric="cielab")
    assert distance(tmp_path / "lab.tif", [[[255, 0, 0], [128, 128, 128]]]) < 1


@pytest.mark.parametrize(
    ("stored", "settings", "reason"),
    [
        (np.zeros((4, 4), np.int8), {}, "signed"),
        (np.zeros((4, 4), np.complex64), {}, "complex"),
        (np.full((4, 4), np.nan, np.float32), {}, "floating-point"),
        (np.full((4, 4), 900, np.uint32), {}, "reach only 900"),
        (np.zeros((8, 8, 5), np.uint8), {"photometric": "minisblack", "planarconfig": "contig"}, "5 bands"),
        (np.zeros((5, 8, 8), np.uint8), {"imagej": True, "truncate": True}, "several frames"),
        (np.zeros((8, 8), np.uint16), {"photometric": "cfa"}, "CFA"),
    ],
)
def test_a_tiff_without_one_meaning_is_refused_with_the_reason(tmp_path, stored, settings, reason):
    tifffile.imwrite(tmp_path / "a.tif", stored, **settings)
    with pytest.raises(AtdsrError, match=rf"a\.tif: .*{reason}") as error:
        read_image(tmp_path / "a.tif")
    assert "damaged" not in str(error.value)


def test_a_tiff_cut_between_its_pages_is_not_taken_for_a_shorter_one(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for _ in range(3):
            writer.write(GREY, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        cut = tiff.pages[2].offset
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:cut])
    with pytest.raises(AtdsrError, match="ends before its last page"):
        list(read_frames(tmp_path / "a.tif"))


@pytest.mark.parametrize("name", ["a.heic", "a.jpg"])
def test_heic_is_read_upright_under_any_name(tmp_path, name):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(photo(64, 96))).save(
        file, quality=-1, chroma=444, exif=exif(6).tobytes()
    )
    (tmp_path / name).write_bytes(file.getvalue())
    assert distance(tmp_path / name, np.rot90(photo(64, 96), -1)) < 1
    assert read_header(tmp_path / name)[:4] == (96, 64, 3, 8)


def test_ten_bit_heic_keeps_its_depth(tmp_path):
    ramp = np.broadcast_to(np.linspace(0, 65535, 1024).astype(np.uint16)[:, None], (64, 1024, 3))
    pillow_heif.from_bytes("RGB;16", (1024, 64), ramp.tobytes()).save(tmp_path / "a.heic", quality=-1)
    assert len(np.unique(read_image(tmp_path / "a.heic").pixels)) == 1024
    assert distance(tmp_path / "a.heic", ramp) < 64


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_deep_avif_keeps_its_depth(tmp_path, bits, channels):
    values = noise(16, 18, channels, np.uint16) >> (16 - bits)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(values, 100, bitspersample=bits, speed=10))
    assert read_header(tmp_path / "a.avif").bits == 16
    pixels = np.atleast_3d(read_image(tmp_path / "a.avif").pixels)[..., :channels]
    assert_array_equal(np.rint(pixels / 65535 * (2**bits - 1)), np.atleast_3d(values))


@pytest.mark.parametrize("place", ["before", "after"])
def test_long_text_does_not_cost_the_png(tmp_path, place):
    text = png_chunk(b"zTXt", b"workflow\0\0" + zlib.compress(b"node " * 1_000_000))
    (tmp_path / "a.png").write_bytes(literal_png(RGB, **{place: text}))
    assert_reads_as(tmp_path / "a.png", RGB)
