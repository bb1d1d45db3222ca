"""A summary that grows with its chunks, kept as a few runs that are merged only now and then.

Merging each chunk into one total costs the total each time. Here each run is over twice the size
of the next, so an item takes part in few merges (Bentley and Saxe, 1980).
"""

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias, TypeVar

T = TypeVar("T")

Runs: TypeAlias = T | list[T]  # oldest first; a single run stands for itself

_SMALL = 64  # a run of this size costs less to merge than to keep apart


def listed(runs: Runs[T]) -> list[T]:
    return runs if isinstance(runs, list) else [runs]


def join_runs(
    first: Runs[T], second: Runs[T], merge: Callable[[T, T], T], size: Callable[[T], int]
) -> Runs[T]:
    runs = list(listed(first))
    for run in listed(second):
        while runs and size(runs[-1]) <= 2 * size(run) + _SMALL:
            run = merge(runs.pop(), run)
        runs.append(run)
    return runs if len(runs) > 1 else runs[0]


def merge_runs(runs: Runs[T], merge: Callable[[T, T], T]) -> T:
    """The small runs go first, so that the large one is merged once."""
    return reduce(lambda later, earlier: merge(earlier, later), reversed(listed(runs)))
