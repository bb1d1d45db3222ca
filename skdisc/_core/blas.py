"""Keeps BLAS on one thread during a fit."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """Fits that overlap share one limit, or the last to end would restore the first one's."""

    def __init__(self) -> None:
        self.lock, self.n_users, self.limit = threading.Lock(), 0, ExitStack()

    def unlock(self) -> None:
        self.lock = threading.Lock()


_shared = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.unlock)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads would spin on the kernels' cores, and their number can change its sums."""
    with _shared.lock:
        if not _shared.n_users:
            _shared.limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _shared.n_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.n_users -= 1
            if not _shared.n_users:
                _shared.limit.close()
