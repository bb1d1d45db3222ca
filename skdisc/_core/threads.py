"""How many threads a kernel gets, and which vector code it runs."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import joblib

from skdisc._core import runtime
from skdisc._core.contention import Backoff

T = TypeVar("T")

INSTRUCTION_SETS = ("portable", "avx2", "avx512")

# Waking a thread costs about as much as handling this many entries.
_ENTRIES_PER_THREAD = 1 << 15
# Work on this many entries outlasts a time slice, so a thread that must wait still helps.
_LONG_REGION = 1 << 23

_backoff = Backoff()
_has_dead_pool = False


def _after_fork() -> None:
    """LLVM's runtime would renew its pool, but scikit-learn turns that off (KMP_INIT_AT_FORK)."""
    global _has_dead_pool
    _has_dead_pool = not runtime.release_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=runtime.release_threads, after_in_child=_after_fork)


@cache
def _usable_cores() -> int:
    return int(joblib.cpu_count())  # honours affinity and container quotas


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            "n_jobs must be None (every core), a positive number of threads, or a negative "
            f"number (-1 is every core, -2 all but one); got {n_jobs!r}."
        )


def thread_count(n_jobs: int | None, n_entries: float = float("inf"), n_parts: int = 0) -> int:
    """The threads for a kernel call whose parallel regions each handle `n_entries` entries.

    It is fewer while other work holds the cores, so ask again before each call. If the work
    comes in `n_parts` parts, say so, as libgomp ends and starts threads when a team changes size.
    """
    wanted = max_threads(n_jobs, n_entries)
    wanted = min(wanted, n_parts or wanted)
    if wanted == 1 or n_entries >= _LONG_REGION:
        return wanted
    n_threads = _backoff.grant(wanted, n_entries, time.perf_counter())
    if n_threads == 1:
        return 1
    delay = runtime.gathering_time(n_threads)
    return _backoff.record(n_threads, delay, time.perf_counter())


def max_threads(n_jobs: int | None, n_entries: float = float("inf")) -> int:
    """The threads on an idle machine: for hogwild, for scratch, and for `map_in_threads`."""
    if n_jobs is not None:
        check_n_jobs(n_jobs)
    if n_entries < 2 * _ENTRIES_PER_THREAD or _has_dead_pool or not runtime.openmp_version():
        return 1
    if n_jobs is not None and n_jobs > 0:
        # More threads than cores gain nothing, and thousands make OpenMP abort the process.
        wanted = min(int(n_jobs), 4 * _usable_cores())
    else:
        # Read at each call, so that threadpoolctl and joblib's workers can cap it.
        available = min(runtime.max_threads(), _usable_cores())
        wanted = available if n_jobs is None else available + 1 + int(n_jobs)
    return max(1, int(min(wanted, n_entries / _ENTRIES_PER_THREAD)))


def map_in_threads(function: Callable[[Any], T], items: Iterable[Any], n_threads: int) -> list[T]:
    """For work that releases the GIL, such as NumPy's sort."""
    if n_threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


@cache
def instruction_set() -> int:
    """A position in INSTRUCTION_SETS: the processor's best, unless SKDISC_SIMD caps it."""
    cap = os.environ.get("SKDISC_SIMD") or INSTRUCTION_SETS[-1]
    if cap not in INSTRUCTION_SETS:
        raise ValueError(f"SKDISC_SIMD must be one of {INSTRUCTION_SETS}; got {cap!r}.")
    return min(runtime.best_instruction_set(), INSTRUCTION_SETS.index(cap))
