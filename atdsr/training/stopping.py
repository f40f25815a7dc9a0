"""Turning SIGTERM and Ctrl-C into a request that all ranks honour at the same step."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from atdsr.data.workers import STOP_SIGNALS

# Launchers and shells often deliver one Ctrl-C twice; a person who means "now" presses again later.
INSIST_AFTER_SECONDS = 3


class StopRequest:
    def __init__(self) -> None:
        self.received: int | None = None  # the signal that this process got
        self.agreed = False  # whether every rank knows that one of them got a signal
        self._received_at = 0.0

    @contextmanager
    def listening(self) -> Iterator[None]:
        on_main_thread = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, self._note) for number in STOP_SIGNALS if on_main_thread}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._received_at > INSIST_AFTER_SECONDS:
            raise KeyboardInterrupt

    @property
    def exit_code(self) -> int:
        """The shell's convention, so that `train && test` does not go on to test an unfinished run."""
        return 128 + (self.received or signal.SIGTERM)
