import struct

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps

from atdsr.errors import AtdsrError
from atdsr.imaging.files import find_images, read_header, read_image, write_image
from atdsr.imaging.pictures import Metadata
from tests.imaging.samples import literal_png, noise, orientation_chunk, photo, png_chunk, save

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GREY_PROFILE = SRGB[:16] + b"GRAY" + SRGB[20:]
LAYOUTS = [(channels, dtype) for channels in (1, 2, 3, 4) for dtype in (np.uint8, np.uint16)]


def assert_reads_as(path, expected):
    pixels = read_image(path).pixels
    assert_array_equal(pixels, expected, strict=True)
    assert pixels.flags.writeable and pixels.flags.c_contiguous
    channels = 3 if np.atleast_3d(expected).shape[2] > 2 else 1
    assert read_header(path)[:4] == (*expected.shape[:2], channels, 8 * expected.itemsize)


@pytest.mark.parametrize(("channels", "dtype"), LAYOUTS)
def test_every_png_layout_is_read(tmp_path, channels, dtype):
    pixels = noise(5, 7, channels, dtype)
    (tmp_path / "a.png").write_bytes(literal_png(pixels))
    assert_reads_as(tmp_path / "a.png", pixels)


@pytest.mark.parametrize(("channels", "dtype"), LAYOUTS)
@pytest.mark.parametrize("size", [(1, 1), (3, 4), (133, 17)])
@pytest.mark.parametrize("suffix", ["PNG", "tif"])
def test_writing_keeps_pixels_and_profile(tmp_path, channels, dtype, size, suffix):
    path, pixels = tmp_path / f"图 é.1.{suffix}", noise(*size, channels, dtype)
    profile = SRGB if channels > 2 else GREY_PROFILE
    write_image(path, pixels, Metadata(profile))
    assert_reads_as(path, pixels)
    assert read_image(path).metadata.icc_profile == profile


@pytest.mark.parametrize(("channels", "dtype"), LAYOUTS)
def test_tiffs_are_read_with_their_alpha_and_profile(tmp_path, channels, dtype):
    pixels, profile = noise(5, 7, channels, dtype), SRGB if channels > 2 else GREY_PROFILE
    tifffile.imwrite(
        tmp_path / "a.TIF",
        pixels,
        photometric="rgb" if channels > 2 else "minisblack",
        extrasamples=["unassalpha"] if channels in (2, 4) else None,
        iccprofile=profile,
    )
    assert_reads_as(tmp_path / "a.TIF", pixels)
    assert read_image(tmp_path / "a.TIF").metadata.icc_profile == profile


def test_a_profile_of_another_colour_space_is_not_written(tmp_path):
    write_image(tmp_path / "a.png", noise(4, 4), Metadata(GREY_PROFILE))
    assert read_image(tmp_path / "a.png").metadata.icc_profile is None


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.jpg", noise(4, 4, 4)),
        ("a.jpg", noise(4, 4, 2)),
        ("a.jpg", noise(4, 4, 3, np.uint16)),
        ("a.txt", noise(4, 4)),
        ("a.png", np.zeros((4, 4), np.float32)),
    ],
)
def test_a_write_that_would_lose_data_is_refused(tmp_path, name, pixels):
    with pytest.raises(AtdsrError, match=name):
        write_image(tmp_path / name, pixels)
    assert not list(tmp_path.iterdir())


def test_webp_keeps_its_alpha(tmp_path):
    assert_reads_as(save(tmp_path / "a.webp", noise(9, 8, 4), lossless=True, exact=True), noise(9, 8, 4))


def test_jpeg_keeps_its_profile(tmp_path):
    write_image(tmp_path / "a.jpg", photo(64, 64), Metadata(SRGB))
    picture = read_image(tmp_path / "a.jpg")
    assert picture.metadata.icc_profile == SRGB
    assert np.abs(picture.pixels.astype(int) - photo(64, 64)).mean() < 2


@pytest.mark.parametrize("suffix", [".png", ".gif", ".bmp", ".tif"])
@pytest.mark.parametrize("is_grey", [False, True])
def test_palettes(tmp_path, suffix, is_grey):
    palette = np.repeat(noise(16, 1, 1), 3, axis=1) if is_grey else noise(16, 3, 1)
    indices = noise(6, 7, 1) % 16
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / f"a{suffix}")
    assert_reads_as(tmp_path / f"a{suffix}", palette[indices, 0] if is_grey else palette[indices])
    alphas = noise(16, 1, 1, seed=1)[:, 0]
    image.save(tmp_path / "alpha.png", transparency=alphas.tobytes())
    assert_reads_as(
        tmp_path / "alpha.png", np.dstack([palette[indices, : 1 if is_grey else 3], alphas[indices]])
    )


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_transparent_colour_becomes_alpha(tmp_path, channels, dtype):
    pixels = noise(2, 3, channels, dtype)
    key = png_chunk(b"tRNS", np.asarray(pixels[1, 2], ">u2").tobytes())
    (tmp_path / "a.png").write_bytes(literal_png(pixels, before=key))
    alpha = np.array([[1, 1, 1], [1, 1, 0]], dtype) * dtype(np.iinfo(dtype).max)
    assert_reads_as(tmp_path / "a.png", np.dstack([pixels, alpha]))


def test_one_bit_images_are_grey(tmp_path):
    pixels = noise(5, 9, 1) > 127
    for name in ("a.png", "a.pbm", "a.tif", "a.bmp"):
        assert_reads_as(save(tmp_path / name, pixels), pixels * np.uint8(255))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(tmp_path, orientation):
    pixels, deep = noise(6, 10), noise(6, 10).astype(np.uint16) * 257
    with Image.open(save(tmp_path / "a.png", pixels, orientation)) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    assert_reads_as(tmp_path / "a.png", upright)
    assert_reads_as(save(tmp_path / "a.tif", pixels, orientation), upright)
    assert_reads_as(save(tmp_path / "b.tif", pixels, orientation, compression="tiff_lzw"), upright)
    assert_reads_as(save(tmp_path / "a.webp", pixels, orientation, lossless=True), upright)
    jpeg = save(tmp_path / "a.jpg", pixels, orientation)
    assert_reads_as(jpeg, cv2.imread(str(jpeg))[..., ::-1])

    (tmp_path / "deep.png").write_bytes(literal_png(deep, before=orientation_chunk(orientation)))
    tifffile.imwrite(tmp_path / "deep.tif", deep, extratags=[(0x0112, "H", 1, orientation, True)])
    for name in ("deep.png", "deep.tif"):
        assert_reads_as(tmp_path / name, upright.astype(np.uint16) * 257)
    for stored, expected in ((pixels, upright), (deep, upright.astype(np.uint16) * 257)):
        (tmp_path / "late.png").write_bytes(literal_png(stored, after=orientation_chunk(orientation)))
        assert_array_equal(read_image(tmp_path / "late.png").pixels, expected)
    assert read_image(save(tmp_path / "a.avif", pixels, orientation)).pixels.shape == upright.shape


@pytest.mark.parametrize("content", [b"Exif\0\0rubbish!", b"Exif\0\0II*\0\xff\xff\xff\x7f"])
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_broken_exif_does_not_cost_the_image(tmp_path, content, name):
    assert read_image(save(tmp_path / name, noise(6, 10), exif=content)).pixels.shape == (6, 10, 3)


@pytest.mark.parametrize("settings", [{"byteorder": ">"}, {"compression": "zlib"}, {"tile": (16, 16)}])
def test_sixteen_bit_tiffs_of_other_programs(tmp_path, settings):
    pixels = noise(20, 24, 3, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", **settings)
    assert_reads_as(tmp_path / "a.tif", pixels)


@pytest.mark.parametrize(("magic", "shape"), [(b"P5", (1, 3)), (b"P6", (1, 1, 3))])
@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_ppm_is_scaled_to_sixteen_bits(tmp_path, magic, shape, white):
    content = struct.pack(">3H", 0, white // 3, white)
    (tmp_path / "a.ppm").write_bytes(b"%s %d 1 %d\n%s" % (magic, shape[1], white, content))
    assert_reads_as(tmp_path / "a.ppm", np.array([0, 21845, 65535], np.uint16).reshape(shape))


def test_cmyk_becomes_rgb(tmp_path):
    Image.fromarray(photo(48, 48)).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    assert np.abs(read_image(tmp_path / "a.jpg").pixels.astype(int) - photo(48, 48)).max() <= 3
    assert not read_header(tmp_path / "a.jpg").is_plain_jpeg


def test_cmyk_goes_through_its_profile(tmp_path):
    # A press on which only the black ink shows: half of it gives L* = 50, which is 119 in sRGB.
    ramp = bytes(range(256))
    matrix = struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).flat)
    table = b"mft1\0\0\0\0\4\3\2\0" + matrix + ramp * 4 + bytes([255, 128, 128, 0, 128, 128]) * 8 + ramp * 3
    header = struct.pack(">I4xI12s12x4s", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp").ljust(
        128, b"\0"
    )
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", (8, 8), (200, 30, 0, 127)).save(tmp_path / "a.jpg", icc_profile=profile)
    picture = read_image(tmp_path / "a.jpg")
    assert np.abs(picture.pixels.astype(int) - 119).max() <= 1
    assert picture.metadata.icc_profile is None


def test_content_decides_the_format(tmp_path):
    assert_reads_as(save(tmp_path / "a.JPEG", noise(4, 5), format="PNG"), noise(4, 5))


def test_a_preview_is_passed_over_but_an_animation_is_refused(tmp_path):
    def others():
        return {"save_all": True, "append_images": [Image.fromarray(noise(8, 8, seed=1))]}

    assert read_image(save(tmp_path / "a.jpg", noise(16, 16), format="MPO", **others())).pixels.shape == (
        16,
        16,
        3,
    )
    assert_reads_as(save(tmp_path / "a.tif", noise(16, 16), **others()), noise(16, 16))
    for name in ("b.gif", "b.png", "b.tif", "b.webp"):
        with pytest.raises(AtdsrError, match=f"{name}: holds several frames"):
            read_image(save(tmp_path / name, noise(8, 8), **others()))


@pytest.mark.parametrize("sizes", [[(16, 15)], [(40, 40)], [(4, 4), (16, 16)]])
def test_pages_of_other_sizes_are_not_taken_for_previews(tmp_path, sizes):
    pages = [Image.fromarray(noise(*size)) for size in sizes]
    with pytest.raises(AtdsrError, match="holds several frames"):
        read_image(save(tmp_path / "scan.tif", noise(16, 16), save_all=True, append_images=pages))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif", "a.webp", "deep.png", "deep.tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    assert cv2.imwrite(str(path), noise(40, 40, 3, np.uint16 if "deep" in name else np.uint8))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(AtdsrError, match=name):
        read_image(path)


def test_a_flipped_bit_in_a_png_is_noticed(tmp_path):
    content = bytearray(literal_png(noise(40, 40)))
    content[2000] ^= 1
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(AtdsrError, match=r"a\.png: damaged"):
        read_image(tmp_path / "a.png")


def test_float_and_missing_files_are_named(tmp_path):
    with pytest.raises(AtdsrError, match=r"a\.tif: its floating-point values run from 9 to 9"):
        read_image(save(tmp_path / "a.tif", np.full((4, 4), 9, np.float32)))
    with pytest.raises(AtdsrError, match=r"b\.png: cannot be read"):
        read_image(tmp_path / "b.png")


def test_finding_images(tmp_path, caplog):
    images = ["a.1.PNG", "b.jpeg", "sub/deep/c.bmp"]
    others = ["Thumbs.db", ".DS_Store", "._b.jpeg", ".cache/d.png", "__MACOSX/e.png", "png", "phone.JXL"]
    others.append("x100.RAF")
    for name in reversed(images + others):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/circle").symlink_to(tmp_path)
    (tmp_path / "z").symlink_to(tmp_path / "sub/deep")
    assert find_images(tmp_path) == [tmp_path / name for name in [*images, "z/c.bmp"]]
    assert "2 file(s)" in caplog.text and "phone.JXL" in caplog.text


@pytest.mark.parametrize("height", [1, 63, 64, 65, 200, 1030])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_jpeg_written_in_strips_is_the_one_written_whole(tmp_path, capfd, height, channels):
    pixels = noise(height, 21, channels)
    write_image(tmp_path / "a.jpg", pixels)
    whole = save(tmp_path / "b.jpg", pixels, quality=95, subsampling=0)
    assert_array_equal(cv2.imread(str(tmp_path / "a.jpg")), cv2.imread(str(whole)))
    assert capfd.readouterr().err == ""
