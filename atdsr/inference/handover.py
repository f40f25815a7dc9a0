"""Passing frames from the thread that computes their strips to the thread that writes them."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from queue import Queue
from typing import Any

from atdsr.imaging.pictures import STRIP_ROWS, Frame

_WAITING_STRIPS = 24


class Unfinished(Exception):
    """The sender has stopped early."""


class Handover:
    def __init__(self) -> None:
        self._queue: Queue[Any] = Queue(_WAITING_STRIPS)
        self._has_ended = self._is_closed = False

    def send(self, frames: Iterable[Frame]) -> None:
        """Stops early if the receiver has given up. After an error here, so does the receiver."""
        try:
            for frame in frames:
                for item in chain([frame], frame.strips):
                    if self._is_closed:
                        return
                    self._queue.put(item)
        finally:
            self._queue.put(None)

    def receive(self, total: int) -> Iterator[Frame]:
        items = self._items()
        for frame in islice(items, total):
            yield frame._replace(strips=islice(items, -(-frame.shape[0] // STRIP_ROWS)))

    def _items(self) -> Iterator[Any]:
        while (item := self._queue.get()) is not None:
            yield item
        self._has_ended = True
        raise Unfinished

    def close(self) -> None:
        """The receiver must call this, however it ends."""
        self._is_closed = True
        while not self._has_ended:
            self._has_ended = self._queue.get() is None
