"""Scoring a folder of results against the ground truth."""

from contextlib import closing
from pathlib import Path

import numpy as np

from atdsr.data.alignment import Alignment
from atdsr.data.pairing import Pair, find_pairs
from atdsr.data.sources import Source, StoredImage, open_source, stem_of
from atdsr.data.threads import map_in_threads
from atdsr.errors import AtdsrError
from atdsr.imaging.color import swap_red_blue, to_channels
from atdsr.imaging.files import IMAGE_SUFFIXES
from atdsr.imaging.metrics import convention_name, psnr, ssim
from atdsr.inference.report import ImageScore, SetReport
from atdsr.progress import progress_bar


def score_folders(
    restored: Path,
    gt: Path,
    *,
    luma: bool = False,
    crop_border: int = 0,
    volumetric: bool = False,
    scale: int | None = None,
    template: str = "{}",
) -> tuple[SetReport, list[str]]:
    """The scores, and the images whose ground truth was first trimmed to a multiple of `scale`.

    `scale` is by default `crop_border`, as in the super-resolution papers.
    """
    pairs = _pairs(restored, gt, template)
    alignment = Alignment(scale=1, multiple=scale or max(crop_border, 1))
    headers = alignment.check(pairs)
    # The papers read the grey images of a colour set, such as Set14's, as RGB, and that changes their luma.
    channels = max(header.channels for both in headers for header in both)

    def score(pair: Pair) -> tuple[ImageScore, int, bool]:
        result, whole = pair.lq.read(), pair.gt.read()
        truth = alignment.trim(pair, whole, result)
        if result.shape[2] < truth.shape[2] and (truth != truth[..., :1]).any():
            raise AtdsrError(f"{pair.lq.path} is grey, but {pair.gt.path} is in colour")
        first, second = (swap_red_blue(to_channels(image, channels)) for image in (result, truth))
        try:
            scores = {
                "psnr": psnr(first, second, crop_border, test_y_channel=luma),
                "ssim": ssim(first, second, crop_border, test_y_channel=luma, volumetric=volumetric),
            }
        except AtdsrError as error:
            raise AtdsrError(f"{pair.lq.path}: {error}") from error
        bits = 16 if np.uint16 in (result.dtype, truth.dtype) else 8
        return ImageScore(pair.gt.stem, scores), bits, truth.shape != whole.shape

    with progress_bar() as bar, closing(map_in_threads(score, pairs)) as results:
        images, depths, trimmed = zip(*bar.track(results, len(pairs), description="scoring"), strict=True)
    conventions = {
        metric: convention_name(
            crop_border=crop_border,
            test_y_channel=luma,
            volumetric=volumetric and metric == "ssim",
            grey=channels == 1,
            bits=max(depths),
        )
        for metric in ("psnr", "ssim")
    }
    names = [image.name for image, is_trimmed in zip(images, trimmed, strict=True) if is_trimmed]
    return SetReport(restored.absolute().name, conventions, images), names


def _pairs(restored: Path, gt: Path, template: str) -> list[Pair]:
    results, truths = open_source(restored), open_source(gt)
    if all(path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES for path in (restored, gt)):
        return [Pair(StoredImage(truths, gt.name), StoredImage(results, restored.name))]
    if template.count("{}") != 1:
        raise AtdsrError("--template needs exactly one {}, which stands for the ground truth's name")
    if template == "{}":
        template += _shared_ending(results, truths)
    return find_pairs(truths, results, template=template)


def _shared_ending(results: Source, truths: Source) -> str:
    """What a test has added to every name, as in `baby_ATD.png`, if that alone pairs all the files."""
    result_stems, truth_stems = ({stem_of(name) for name in source.names} for source in (results, truths))
    ending = min(result_stems, key=len)[min(map(len, truth_stems)) :]
    is_shared = "_" in ending and result_stems == {stem + ending for stem in truth_stems}
    return ending if is_shared else ""
