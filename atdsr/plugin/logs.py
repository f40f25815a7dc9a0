"""What BasicSR's logger writes to a run's log file, and what to the console."""

import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from basicsr.utils import get_root_logger
from basicsr.utils.logger import initialized_logger

# BasicSR's banner and option dump, which alone begin with a line break, and its line for each object.
_FILE_ONLY = re.compile(r"\n|(Dataset|Network|Loss|Model) \[.* is (built|created)\.$")
# Untrue of our model, and repeated at every validation.
_UNTRUE = "Multiple validation datasets are *only* supported"


def reset_logger() -> None:
    """The first `get_root_logger` call fixes its setup. After one at import time, a run would have no log."""
    initialized_logger.pop("basicsr", None)
    logger = logging.getLogger("basicsr")
    for handler in logger.handlers[:]:
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()


def quiet_logger(*, log_file: str, **arguments: Any) -> logging.Logger:
    """`get_root_logger`, with the console kept for progress, scores and warnings."""
    logger = get_root_logger(log_file=log_file, **arguments)
    for handler in logger.handlers:
        handler.addFilter(lambda record: not record.getMessage().startswith(_UNTRUE))
        vars(handler)["handleError"] = partial(_unless_unwritable, handler.handleError)
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(lambda record: not _FILE_ONLY.match(record.getMessage()))
    logger.info(f"The full log, with every option, is {log_file}")
    return logger


def _unless_unwritable(report: Callable[[logging.LogRecord], None], record: logging.LogRecord) -> None:
    """On a full disk, every line would print a traceback."""
    if not isinstance(sys.exception(), OSError):
        report(record)
