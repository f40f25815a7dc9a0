"""HEIC, which phones write. libheif turns it upright, whatever its EXIF says."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pillow_heif

from atdsr.imaging.color import stretched, unmultiplied
from atdsr.imaging.metadata import cicp_tag, dpi_of, read_exif
from atdsr.imaging.pictures import Header, Metadata, Picture, upright_picture
from atdsr.imaging.pixel_limit import check_size


class HeicReader:
    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._images = pillow_heif.open_heif(file.read(), convert_hdr_to_8bit=False, hdr_to_16bit=False)
        check_size(*self._images.size)
        (width, height), mode = self._images.size, self._images.mode
        channels, bits = 3 if mode.startswith("RGB") else 1, 16 if self._images.info["bit_depth"] > 8 else 8
        self.header = Header(height, width, channels, bits, frames=len(self._images), format="heic")

    def pictures(self) -> Iterator[Picture]:
        for image in self._images:
            check_size(*image.size)
            info, pixels = image.info, stretched(np.array(image), 2 ** image.info["bit_depth"] - 1)
            if image.premultiplied_alpha:
                pixels[..., :-1] = unmultiplied(pixels[..., :-1], pixels[..., -1:])
            video = None if info.get("icc_profile") else info.get("nclx_profile")
            metadata = Metadata(
                icc_profile=info.get("icc_profile") or None,
                colour_tags=cicp_tag(video["color_primaries"], video["transfer_characteristics"])
                if video
                else {},
                exif=(exif := read_exif(info)),
                dpi=dpi_of(exif),
                xmp=info.get("xmp"),
            )
            yield upright_picture(pixels, metadata, 1)
