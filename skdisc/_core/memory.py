"""Allocation that refuses, with the size and the remedy, what the machine cannot hold."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """Both a failed allocation and a bad setting, so that either `except` catches it."""


@cache
def physical_memory() -> int:
    """The bytes of memory of the machine, or of the container if that has fewer."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024 if known else sys.maxsize
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            total = min(total, int(Path(path).read_text()))
    return total


def too_large(n_bytes: float, what: str, remedy: str) -> TooLargeError:
    return TooLargeError(
        f"{what} would need {n_bytes / 2**30:,.1f} GiB, more memory than this process can get "
        f"(the machine has {physical_memory() / 2**30:,.1f} GiB). {remedy}"
    )


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse `what` (such as "The model") with `remedy`, a sentence, if it cannot fit."""
    if n_bytes > physical_memory():
        raise too_large(n_bytes, what, remedy)


@contextmanager
def reserving(n_bytes: float, what: str, remedy: str) -> Iterator[None]:
    """Guard a block that allocates about `n_bytes` in all."""
    check_memory(n_bytes, what, remedy)
    try:
        yield
    except TooLargeError:
        raise
    except MemoryError:
        raise too_large(n_bytes, what, remedy) from None


def aligned_array(shape: tuple[int, ...], dtype: DTypeLike, *, zeroed: bool = False) -> np.ndarray:
    """An array that starts on a cache line."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(n_bytes + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + n_bytes].view(dtype).reshape(shape)
