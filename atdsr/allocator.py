"""What happens to freed memory. Commands ask to keep it for reuse; importing the library never does."""

import ctypes
import os
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_MOST_KEPT_BYTES = 2**31 - 1


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """glibc gives large tensors back to the kernel, and faulting the next in can double a run's time."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)


def release_freed_memory() -> None:
    """Give back the heap's holes, which otherwise add up when large tensors of many sizes come and go."""
    if libc := _glibc():
        libc.malloc_trim(0)


def keep_few_plans() -> None:
    """oneDNN keeps plans for each size of picture. Scattered over the heap, they triple a folder's memory."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):  # its own cache, and PyTorch's
        os.environ.setdefault(name, "16")
