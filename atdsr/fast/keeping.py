"""Work on weights alone, done once for many images.

Nothing shows that a weight has been written through `.data`, so results are kept only where the caller knows
that the network stays as it is: within one restoration, or one validation.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch.utils.weak import WeakIdKeyDictionary

Work = TypeVar("Work", bound=Callable[..., Any])

_current: ContextVar[WeakIdKeyDictionary | None] = ContextVar("kept", default=None)


class Keeper:
    def __init__(self) -> None:
        self._results = WeakIdKeyDictionary()

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """For passes without gradients, all in one precision."""
        token = _current.set(self._results)
        try:
            yield
        finally:
            _current.reset(token)


def of_weights(work: Work) -> Work:
    """Decorates a function of a module or a weight, and of settings. Its result must never be written to."""

    @wraps(work)
    def run(owner: Any, *settings: Any) -> Any:
        if torch.compiler.is_compiling() or (results := _current.get()) is None:
            return work(owner, *settings)
        own, key = results.setdefault(owner, {}), (work, *settings)
        if key not in own:
            own[key] = work(owner, *settings)
        return own[key]

    return cast(Work, run)
