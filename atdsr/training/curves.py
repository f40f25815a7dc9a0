"""TensorBoard's writer, made unable to end a run."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from basicsr.utils import init_tb_logger

logger = logging.getLogger("basicsr")


class Curves:
    """Has a `SummaryWriter`'s methods. After a failed write, the next call starts a new file of events."""

    def __init__(self, folder: str) -> None:
        self._folder, self._has_warned = folder, False
        self._writer: Any = None
        self._thread_hook, threading.excepthook = threading.excepthook, self._on_thread_error

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self._call(name, *args, **kwargs)

    def close(self) -> None:
        self._drop_writer()
        threading.excepthook = self._thread_hook

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        try:
            self._writer = self._writer or init_tb_logger(log_dir=self._folder)
            getattr(self._writer, method)(*args, **kwargs)
        except OSError as error:
            self._drop_writer()
            if not self._has_warned:
                logger.warning(f"{self._folder}: cannot be written, so the curves will have a gap: {error}")
            self._has_warned = True

    def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with suppress(OSError):
                writer.close()

    def _on_thread_error(self, failure: Any) -> None:
        # The writer's thread hands its error to the next call, and would also print it.
        is_writer = type(failure.thread).__module__.startswith("tensorboard.")
        if not (is_writer and issubclass(failure.exc_type, OSError)):
            self._thread_hook(failure)
