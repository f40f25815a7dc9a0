"""What a result's file holds: its format, metadata and frames."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence, PngImagePlugin
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

import atdsr
from atdsr.errors import AtdsrError
from atdsr.imaging.files import read_frames, read_image, write_image
from atdsr.imaging.metrics import psnr
from tests.imaging.samples import literal_png, noise, photo, png_chunk, save
from tests.imaging.test_files import SRGB
from tests.inference.small import small

FORMATS = ["png", "jpg", "webp", "tiff"]
XMP = (
    '<x:xmpmeta xmlns:x="x" xmlns:exif="e" xmlns:tiff="t" xmlns:dc="d" xmlns:xmp="m">'
    '<x:about tiff:Orientation="6" exif:GPSLatitude="51,30N"><dc:title>Zoë</dc:title>'
    "<exif:GPSLongitude>0,7W</exif:GPSLongitude><xmp:Thumbnails>old</xmp:Thumbnails></x:about></x:xmpmeta>"
).encode()


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return small(init="identity", disturbance=0, mean=0.5)


def dated(name):
    tags = Image.Exif()
    tags.update({Tag.Orientation: 6, Tag.Copyright: "CC0", Tag.XResolution: 300, Tag.YResolution: 600})
    tags[IFD.Exif] = {
        Tag.DateTimeOriginal: "2020:01:02 03:04:05",
        Tag.ExifImageWidth: 30,
        Tag.MakerNote: b"preview",
    }
    tags[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (51.0, 30.0, 0.0)}
    return save(Path(name), photo(20, 30), exif=tags, xmp=XMP, dpi=(300, 600), icc_profile=SRGB)


@pytest.mark.parametrize("format", FORMATS)
def test_metadata_is_kept_and_brought_up_to_date(net, format, caplog):
    atdsr.restore(net, [dated("a.jpg"), dated("b.jpg")], "out", format=format)
    with Image.open(f"out/a.{format}") as result:
        tags, xmp = result.getexif(), result.info["xmp"]
        own = tags.get_ifd(IFD.Exif)
        assert result.size == (own[Tag.ExifImageWidth], own[Tag.ExifImageHeight]) == (40, 60)
        assert (tags[Tag.Copyright], own[Tag.DateTimeOriginal]) == ("CC0", "2020:01:02 03:04:05")
        assert (tags[Tag.XResolution], tags[Tag.YResolution]) == (1200, 600)
        assert format == "webp" or result.info["dpi"] == pytest.approx((1200, 600), abs=0.1)
        assert Tag.Orientation not in tags and IFD.GPSInfo not in tags and Tag.MakerNote not in own
        assert "Zoë".encode() in xmp and not any(word in xmp for word in (b"GPS", b"Orient", b"old"))
    assert caplog.text.count("GPS position was left out") == 1


@pytest.mark.parametrize("format", FORMATS)
def test_gps_is_kept_on_request_and_survives_a_second_pass(net, format):
    atdsr.restore(net, dated("a.jpg"), f"b.{format}", keep_gps=True)
    atdsr.restore(net, f"b.{format}", "c.jpg", keep_gps=True)
    with Image.open("c.jpg") as result:
        assert result.getexif().get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (51, 30, 0)
        assert b"GPSLatitude" in result.info["xmp"]


@pytest.mark.parametrize("format", FORMATS)
def test_stripping_leaves_only_the_colours(net, format):
    atdsr.restore(net, dated("a.jpg"), f"b.{format}", strip_metadata=True)
    metadata = read_image(f"b.{format}").metadata
    assert metadata.icc_profile == SRGB and not (metadata.exif or metadata.xmp or metadata.dpi)


@pytest.mark.parametrize("format", FORMATS)
def test_the_print_size_stays_without_exif_too(net, format):
    atdsr.restore(net, save(Path("a.png"), photo(8, 8), dpi=(100, 100)), f"b.{format}", scale=1.5)
    assert read_image(f"b.{format}").metadata.dpi == pytest.approx((150, 150), abs=0.1)


def test_a_tag_of_the_wrong_type_costs_only_itself(net):
    entries = struct.pack("<HHII", IFD.Exif, 4, 1, 38) + struct.pack("<HHI4s", Tag.Copyright, 2, 4, b"CC0")
    own = struct.pack("<HHHI4sI", 1, Tag.ExposureTime, 2, 4, b"1/9", 0)
    save(Path("a.jpg"), photo(8, 8), exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4) + own)
    atdsr.restore(net, "a.jpg", "b.jpg")
    assert read_image("b.jpg").metadata.exif[Tag.Copyright] == "CC0"


def test_png_text_is_kept_and_its_loss_is_said(net, caplog):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("parameters", "猫", zip=True)
    text.add_text("exif:GPSLatitude", "51/1")
    save(Path("a.png"), photo(8, 8), pnginfo=text)
    atdsr.restore(net, "a.png", "b.png")
    assert Image.open("b.png").text == {"parameters": "猫"}
    atdsr.restore(net, "a.png", "b.jpg")
    assert "JPEG has no room for this metadata: text" in caplog.text


@pytest.mark.parametrize(
    ("kind", "content"),
    [(b"gAMA", (100000).to_bytes(4)), (b"cHRM", bytes(range(32))), (b"cICP", b"\x09\x10\0\1")],
)
def test_tags_for_display_survive_or_the_format_is_refused(net, kind, content):
    Path("a.png").write_bytes(literal_png(noise(4, 4), before=png_chunk(kind, content)))
    atdsr.restore(net, "a.png", "b.png", strip_metadata=True)
    assert png_chunk(kind, content) in Path("b.png").read_bytes().partition(b"IDAT")[0]
    with pytest.raises(AtdsrError, match="JPEG cannot hold its gamma"):
        atdsr.restore(net, "a.png", "b.jpg")


@pytest.mark.parametrize(
    ("pixels", "format", "lost"),
    [
        (noise(4, 4, 4), "jpg", "transparency"),
        (noise(4, 4, 3, np.uint16), "jpg", "16 bits"),
        (noise(4, 4, 3, np.uint16), "webp", "16 bits"),
        (noise(1, 8192), "webp", "a side of 16384"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_the_work(net, pixels, format, lost):
    write_image("a.png", pixels)
    net.register_forward_pre_hook(lambda *_: pytest.fail("the network ran"))
    with pytest.raises(AtdsrError, match=rf"a\.png: \w+ cannot hold {lost}"):
        atdsr.restore(net, "a.png", "out", format=format)
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize("format", ["jpg", "webp"])
def test_the_default_quality_is_high_and_can_be_lowered(net, format):
    exact = atdsr.restore(net, read_image(save(Path("a.png"), photo(40, 50))).pixels)
    atdsr.restore(net, "a.png", f"high.{format}")
    atdsr.restore(net, "a.png", f"low.{format}", quality=20)
    assert (
        psnr(read_image(f"high.{format}").pixels, exact)
        > 42
        > psnr(read_image(f"low.{format}").pixels, exact)
    )


def frames_of(path):
    with Image.open(path) as image:
        shown = [
            (np.array(frame.convert("RGBA")), frame.info["duration"])
            for frame in ImageSequence.Iterator(image)
        ]
        return (
            [pixels for pixels, _ in shown],
            [time for _, time in shown],
            image.info.get("loop"),
            image.format,
        )


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
@pytest.mark.parametrize("transparent", [False, True])
def test_an_animation_stays_one(net, suffix, transparent):
    frames = [np.full((40, 30, 3 + transparent), 255, np.uint8) for _ in range(3)]
    for number, frame in enumerate(frames):
        frame[8 * number : 8 * number + 9, :, number], frame[:, 8 * number : 8 * number + 9, 3:] = 0, 0
    later = [Image.fromarray(frame) for frame in frames[1:]]
    extra = {"gif": {"disposal": 2}, "webp": {"lossless": True}}.get(suffix, {})
    source = save(
        Path(f"a.{suffix}"),
        frames[0],
        save_all=True,
        append_images=later,
        duration=[40, 1500, 70],
        loop=3,
        **extra,
    )
    atdsr.restore(net, source, "out")
    (before, *timing), (after, *kept) = frames_of(source), frames_of(f"out/a.{suffix}")
    assert kept == timing and len(after) == 3
    for old, new in zip(before, after, strict=True):
        expected = atdsr.restore(net, old)
        np.testing.assert_array_equal(new[..., 3] > 127, visible := expected[..., 3] > 127)
        assert np.abs(new.astype(int) - expected)[visible][:, :3].max() <= 2
    with pytest.raises(AtdsrError, match="JPEG cannot hold its 3 frames"):
        atdsr.restore(net, source, "a.jpg")


def test_pages_of_any_kind_stay_pages(net):
    pages = [noise(40, 30), noise(30, 44, 1, np.uint16), noise(5, 5)]
    with tifffile.TiffWriter("scan.tif") as writer:
        for page in pages:
            writer.write(page, metadata=None)
    atdsr.restore(net, "scan.tif", "out")
    for page, result in zip(pages, read_frames("out/scan.tif"), strict=True):
        np.testing.assert_array_equal(result.pixels, atdsr.restore(net, page))


def test_hints_name_a_shallow_file_and_a_model_that_did_little(caplog):
    write_image("a.png", np.full((20, 20), 1000, np.uint16))
    write_image("b.png", noise(20, 20))
    outcome = atdsr.restore("denoise", ["a.png", "b.png"], "out")
    assert outcome.barely_changed == [Path("a.png")]
    assert "a.png: the model barely changed it" in caplog.text and "try dejpeg" in caplog.text
    assert "a.png: it uses little of its 16 bits" in caplog.text
