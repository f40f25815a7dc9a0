"""Sharing a kernel's tasks among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from atdsr.fast.backends import KernelError
from atdsr.fast.cpu.cache import VERSION, keep_on_disk
from atdsr.fast.cpu.threads import OPENMP, on_each_thread, take_number
from atdsr.fast.cpu.vectors import at

# Kernels allocate nothing, so they count no references, which all threads would write to.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
# Code that only kernels call. `inlined` is for what takes or returns vectors, which must stay in registers.
routine = register_jitable(**_OPTIONS)
inlined = register_jitable(**_OPTIONS, forceinline=True)
_compile: Callable[..., Any] = partial(numba.njit, **_OPTIONS)

# Floats between two threads' scratch. Nearer, one core's reading ahead takes cache lines from the other.
_GAP = 4096


class Kernel:
    """Decorates `function(first, last, scratch, *arguments)`, which does that range of some tasks.

    Tensors arrive as arrays, and nothing checks an index.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        do_share = routine(function)

        def take_shares(state: tuple[Any, ...]) -> None:
            counter, tasks, scratch, arguments = state
            shares, stride = scratch.shape
            share = take_number(counter)
            while share < shares:
                own = tasks * share // shares, tasks * (share + 1) // shares, at(scratch, share * stride)
                do_share(*(own + arguments))
                share = take_number(counter)

        # Machine code that is loaded from the cache is linked by name.
        name = function.__module__.rpartition(".")[2] + function.__name__
        take_shares.__qualname__ = f"{name}_shares"
        each_thread = _compile(take_shares, no_cpython_wrapper=True)

        def launch(openmp: int, threads: int, *state: Any) -> None:
            on_each_thread(openmp, threads, each_thread, state)

        launch.__qualname__ = f"{name}_{VERSION}"
        self.compiled = keep_on_disk(_compile(launch, nogil=True))

    def __call__(self, tasks: int, scratch_size: int, *arguments: Any) -> Tensor:
        """Returns every share's scratch. The shares are fixed, so sums left there are repeatable."""
        threads = torch.get_num_threads()
        shares = max(1, min(threads, tasks))
        scratch = torch.empty(shares, (scratch_size // _GAP + 2) * _GAP, dtype=torch.float32, device="cpu")
        state = np.zeros(1, np.int64), tasks, scratch.numpy(), tuple(map(_plain, arguments))
        try:
            if OPENMP or shares == 1:
                self.compiled(OPENMP if shares > 1 else 0, threads, *state)
            else:
                with ThreadPoolExecutor(shares) as pool:
                    list(pool.map(lambda _: self.compiled(0, 1, *state), range(shares)))
        except Exception as error:  # only compiling can fail, and does so in any way
            raise KernelError from error
        return scratch[:, :scratch_size]


def _plain(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    assert value.is_contiguous()
    return value.detach().numpy()
