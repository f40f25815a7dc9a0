"""Checking that the two images of each pair show the same pixels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from atdsr.data.pairing import Pair
from atdsr.errors import AtdsrError, refuse_if_any
from atdsr.imaging.color import to_channels, to_float
from atdsr.imaging.pictures import Header, turn_upright

# One program has treated a whole folder alike, so a few pairs tell, and the rest need no decoding.
_COMPARED_PER_ORIENTATION = 32
_THUMBNAIL = (16, 16)
_UNDOING = {6: 8, 8: 6}  # The other orientations undo themselves.


@dataclass(frozen=True)
class Alignment:
    """The ground truth is `scale` times its partner, but for a remainder of under `multiple` at two edges."""

    scale: int
    multiple: int

    @classmethod
    def of_input(cls, scale: int) -> "Alignment":
        return cls(scale, multiple=scale)

    def check(self, pairs: Sequence[Pair]) -> list[tuple[Header, Header]]:
        """Refuse, all together, the pairs that are unreadable or do not line up. Returns their headers."""
        problems, headers = [], []
        compared: Counter[tuple[int, int]] = Counter()
        for pair in pairs:
            try:
                gt, lq = pair.gt.header(), pair.lq.header()
                headers.append((gt, lq))
                self._check_headers(pair, gt, lq)
                if gt.orientation != lq.orientation:
                    compared[gt.orientation, lq.orientation] += 1
                    if compared[gt.orientation, lq.orientation] <= _COMPARED_PER_ORIENTATION:
                        _check_same_way_up(pair, gt, lq)
            except AtdsrError as error:
                problems.append(str(error))
        refuse_if_any(problems, "these images cannot be used")
        return headers

    def trim(self, pair: Pair, gt: np.ndarray, lq: np.ndarray) -> np.ndarray:
        """The ground truth without its remainder."""
        if not self._fits(gt.shape[:2], lq.shape[:2]):
            raise AtdsrError(self._mismatch(pair, gt.shape[:2], lq.shape[:2]))
        return gt[: lq.shape[0] * self.scale, : lq.shape[1] * self.scale]

    def _check_headers(self, pair: Pair, gt: Header, lq: Header) -> None:
        if self._fits(gt[:2], lq[:2]):
            return
        if not self._fits(gt[:2], (lq.width, lq.height)):
            raise AtdsrError(self._mismatch(pair, gt[:2], lq[:2]))
        # A PNG may keep its orientation after its pixels, where only decoding finds it.
        self.trim(pair, pair.gt.read(), pair.lq.read())

    def _fits(self, gt_size: Sequence[int], lq_size: Sequence[int]) -> bool:
        scaled = (lq_size[0] * self.scale, lq_size[1] * self.scale)
        return scaled in (tuple(gt_size), tuple(side - side % self.multiple for side in gt_size))

    def _mismatch(self, pair: Pair, gt_size: Sequence[int], lq_size: Sequence[int]) -> str:
        message = (
            f"{pair.gt.path} is {gt_size[1]}x{gt_size[0]}, but {pair.lq.path} is {lq_size[1]}x{lq_size[0]}"
        )
        if self._fits(gt_size, lq_size[::-1]):
            return f"{message}: one is turned, perhaps by an EXIF orientation that the other lacks"
        return message + (
            f": the sizes do not match at scale {self.scale}" if self.scale > 1 else ": the sizes differ"
        )


def _check_same_way_up(pair: Pair, gt: Header, lq: Header) -> None:
    """Tags may differ if the partner was made from the upright image, but not if from the stored one."""
    first, second = _thumbnail(pair.gt.read()), _thumbnail(pair.lq.read())
    as_stored = [
        turn_upright(thumbnail, _UNDOING.get(header.orientation, header.orientation))
        for thumbnail, header in ((first, gt), (second, lq))
    ]
    if np.abs(as_stored[0] - as_stored[1]).mean() < np.abs(first - second).mean() / 2 - 1 / 255:
        raise AtdsrError(
            f"{pair.gt.path} and {pair.lq.path} are not the same way up: their EXIF orientations are "
            f"{gt.orientation} and {lq.orientation}; give both the same"
        )


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    return to_float(cv2.resize(to_channels(pixels, 1), _THUMBNAIL, interpolation=cv2.INTER_AREA))
