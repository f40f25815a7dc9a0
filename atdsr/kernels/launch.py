"""Compiling a kernel, and running it on PyTorch's own threads."""

import ctypes
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import torch
from numba.extending import register_jitable
from torch import Tensor

from atdsr.kernels.vectors import LANES

# Code that only kernels call. `inlined` is for what takes or returns vectors, which must stay in registers.
routine = register_jitable(error_model="numpy")
inlined = register_jitable(error_model="numpy", forceinline=True)

# Numba's cache notices a change to a kernel's own file, but not to the routines that it calls.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))

# PyTorch's OpenMP threads spin for milliseconds after each operation, so other threads would fight them
# for the cores. This is OpenMP's entry point on Linux.
_OpenMPTask = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_on_openmp_threads = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


class Kernel:
    """Decorates `function(first, last, scratch, *arguments)`, which does that range of some tasks.

    Tensors arrive as arrays, and nothing checks an index.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        function.__qualname__ += f"_{LANES}_{_SOURCES.hexdigest()[:12]}"
        self.compiled = numba.njit(function, nogil=True, error_model="numpy")
        with suppress(RuntimeError):  # With no folder to write to, each process compiles for itself.
            self.compiled.enable_caching()

    def __call__(self, tasks: int, scratch_size: int, *arguments: Any) -> Tensor:
        """Returns every thread's scratch. The shares are fixed, so sums left there are repeatable."""
        threads = torch.get_num_threads()
        shares = max(1, min(threads, tasks))
        # Whole cache lines apart, so that no two threads write to the same one.
        scratch = torch.empty(shares, -(-scratch_size // 32) * 32, dtype=torch.float32, device="cpu")
        own = scratch.numpy()
        arrays = [_array(value) if isinstance(value, Tensor) else value for value in arguments]
        if shares == 1:
            self.compiled(0, tasks, own[0], *arrays)
            return scratch
        self.compiled(0, 0, own[0], *arrays)  # compiles here, where an error or Ctrl-C gets through
        _in_parallel(
            lambda share: self.compiled(
                tasks * share // shares, tasks * (share + 1) // shares, own[share], *arrays
            ),
            shares,
            threads,
        )
        return scratch


def _array(tensor: Tensor) -> Any:
    assert tensor.is_contiguous()
    return tensor.detach().numpy()


def _in_parallel(work: Callable[[int], None], shares: int, threads: int) -> None:
    if _on_openmp_threads is None:
        with ThreadPoolExecutor(shares) as pool:
            list(pool.map(work, range(shares)))
        return
    waiting, errors = iter(range(shares)), []

    def take_shares(_: object) -> None:
        try:
            for share in waiting:
                work(share)
        except BaseException as error:  # ctypes would print it and go on
            errors.append(error)

    _on_openmp_threads(_OpenMPTask(take_shares), None, threads, 0)
    if errors:
        raise errors[0]
    for share in waiting:  # left only if a signal's exception struck before the `try`
        work(share)
