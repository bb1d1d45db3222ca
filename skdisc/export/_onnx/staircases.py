"""Functions of a number that are constant between thresholds, found by a binary search."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skdisc.export._onnx.graph import Chunk, Tensor, concatenate, upright

# Searches whose depths differ by less share their nodes, and all take the deepest one's steps.
_DEPTHS_TOGETHER = 5


class Staircase(NamedTuple):
    """From each of the sorted `starts` on, its outcome holds. The first is NaN, and for NaN."""

    starts: np.ndarray
    outcomes: np.ndarray


def staircase(marks: Any, outcome_of: Callable[[np.ndarray], np.ndarray]) -> Staircase:
    """Of a function that changes only at `marks` or just above them."""
    marks = np.asarray(marks, np.float64)
    marks = marks[~np.isnan(marks)]
    with np.errstate(over="ignore", under="ignore"):
        starts = np.r_[np.nan, np.unique(np.r_[-np.inf, marks, np.nextafter(marks, np.inf)])]
    outcomes = np.asarray(outcome_of(starts), np.int64)
    changes = np.r_[True, outcomes[1:] != outcomes[:-1]]
    return Staircase(starts[changes], outcomes[changes])


def climb(numbers: Tensor, stairs: Sequence[Staircase]) -> Tensor:
    """The outcome of each line of `numbers` on its own staircase."""
    tiers = np.array([(len(s.starts) - 1).bit_length() // _DEPTHS_TOGETHER for s in stairs])
    if not np.ptp(tiers):
        return _search(numbers, stairs)
    groups = [np.flatnonzero(tiers == tier).tolist() for tier in np.unique(tiers)]
    found = [_search(numbers.take(group), [stairs[i] for i in group]) for group in groups]
    return concatenate(found).take(np.argsort(np.concatenate(groups)))


def _search(numbers: Tensor, stairs: Sequence[Staircase]) -> Tensor:
    """Without branches, as each step's length depends on the staircase alone.

    Khuong and Morin, 2017, "Array layouts for comparison-based searching".
    """
    graph = numbers.graph
    assert isinstance(graph, Chunk)
    starts, outcomes = (np.concatenate(arrays) for arrays in zip(*stairs, strict=True))
    lengths = upright([len(each.starts) for each in stairs])
    at = graph.repeated(lengths.cumsum() - lengths[:, 0], np.int64)
    if lengths.max() == 1:  # an unused constant would draw a warning
        return graph.constant(outcomes).take(at)
    table = graph.constant(starts)
    while (half := lengths // 2).any():
        at = at + (numbers >= table.take(at + half)).cast(np.int64) * half
        lengths = lengths - half
    return graph.constant(outcomes).take(at)
