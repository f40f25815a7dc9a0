"""Scoring a folder of results against the ground truth."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from atdsr.data.alignment import Alignment
from atdsr.data.pairing import Pair, clean_images, find_pairs
from atdsr.data.sources import Source, StoredImage, open_source, stem_of
from atdsr.data.threads import map_in_threads
from atdsr.errors import AtdsrError
from atdsr.evaluation.report import ImageScore, SetReport
from atdsr.evaluation.scoring import Metric
from atdsr.imaging.color import swap_red_blue, to_channels, white_level
from atdsr.imaging.files import IMAGE_SUFFIXES
from atdsr.progress import progress_bar


def score_folders(
    restored: Path,
    gt: Path | None,
    *,
    metrics: Sequence[str] = (),
    luma: bool = False,
    crop_border: int = 0,
    volumetric: bool = False,
    scale: int | None = None,
    template: str = "{}",
) -> tuple[SetReport, list[str]]:
    """The scores, and the images whose ground truth was first trimmed to a multiple of `scale`.

    `scale` is by default `crop_border`, as in the super-resolution papers.
    """
    chosen = choose_metrics(
        metrics or ("psnr", "ssim"),
        gt is not None,
        crop_border=crop_border,
        test_y_channel=luma,
        volumetric=volumetric,
    )
    pairs = (
        pair_results(restored, gt, template)
        if gt
        else [Pair(x, x) for x in clean_images(open_source(restored))]
    )
    return score_pairs(restored.absolute().name, pairs, chosen, scale or max(crop_border, 1))


def choose_metrics(names: Sequence[str], has_truth: bool, **wishes: Any) -> dict[str, Metric]:
    chosen = {name: Metric.named(name, **wishes) for name in names}
    if not has_truth and (needy := [name for name, metric in chosen.items() if metric.needs_truth]):
        raise AtdsrError(f"{needy[0]} needs the ground truth. Without one, there is --metric niqe")
    return chosen


def score_pairs(
    name: str, pairs: Sequence[Pair], metrics: Mapping[str, Metric], multiple: int
) -> tuple[SetReport, list[str]]:
    """`score_folders`, where each pair's `lq` is a result."""
    alignment = Alignment(scale=1, multiple=multiple)
    # The papers read the grey images of a colour set, such as Set14's, as RGB, and that changes their luma.
    channels = max(header.channels for both in alignment.check(pairs) for header in both)
    with_truth = {key for key, metric in metrics.items() if metric.needs_truth}

    def score(pair: Pair) -> tuple[ImageScore, int, bool]:
        result, whole = pair.lq.read(), pair.gt.read()
        truth = alignment.trim(pair, whole, result)
        if result.shape[2] < truth.shape[2] and (truth != truth[..., :1]).any():
            raise AtdsrError(f"{pair.lq.path} is grey, but {pair.gt.path} is in colour")
        bits = 16 if np.uint16 in (result.dtype, truth.dtype) else 8
        first, second = (swap_red_blue(to_channels(image, channels)) for image in (result, truth))
        if bits == 16:
            first, second = (image * (255 / white_level(image.dtype)) for image in (first, second))
        try:
            scores = {
                key: metric(first, second if key in with_truth else None) for key, metric in metrics.items()
            }
        except (AssertionError, TypeError, ValueError) as error:  # someone else's metric refuses as it likes
            raise AtdsrError(f"{pair.lq.path}: cannot be scored: {error}") from error
        return ImageScore(pair.gt.stem, scores), bits, truth.shape != whole.shape

    # Only our own metrics are known to be safe in threads, and VGG16 has threads of its own.
    threads = None if {metric.type for metric in metrics.values()} <= {"psnr", "ssim"} else 1
    with progress_bar() as bar, closing(map_in_threads(score, pairs, threads)) as results:
        images, depths, trimmed = zip(*bar.track(results, len(pairs), description="scoring"), strict=True)
    conventions = {
        key: metric.convention(grey=channels == 1, bits=max(depths)) for key, metric in metrics.items()
    }
    names = [image.name for image, is_trimmed in zip(images, trimmed, strict=True) if is_trimmed]
    return SetReport(name, conventions, images), names


def pair_results(restored: Path, gt: Path, template: str) -> list[Pair]:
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
