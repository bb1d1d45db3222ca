"""Exact bins of equal weight, from all the values of a column."""

from typing import Any, NamedTuple

import numpy as np

from skdisc._binning import quantiles
from skdisc._core.threads import instruction_set

MAX_BINS = 2**24
NO_VALUES = np.empty(0)


class Bins(NamedTuple):
    """One column's bins. A column without numbers has one bin of no weight."""

    edges: np.ndarray  # the inner ones
    counts: np.ndarray
    typical: np.ndarray  # each bin's median
    above: np.ndarray  # no training value lies from each edge up to this one, nor as far below


class PackedBins(NamedTuple):
    """The bins of many columns, end to end; column k has those from `offsets[k]`."""

    offsets: np.ndarray
    lower: np.ndarray  # -inf for a column's first bin
    counts: np.ndarray
    typical: np.ndarray
    smallest: np.ndarray  # each bin's least value, or its lower edge if that is not known

    def column(self, k: int) -> Bins:
        start, stop = self.offsets[k], self.offsets[k + 1]
        own, inner = slice(start, stop), slice(start + 1, stop)
        return Bins(self.lower[inner], self.counts[own], self.typical[own], self.smallest[inner])


class Segments(NamedTuple):
    """The values of many columns, end to end; column k has `values[bounds[k]:bounds[k + 1]]`."""

    values: np.ndarray
    weights: np.ndarray | None
    bounds: np.ndarray  # int64
    left_out: np.ndarray  # values that are skipped, as NaN is
    row_weight: float = 1.0  # of an average row; it tells how many rows share a code
    medians: np.ndarray = NO_VALUES  # sorted; each stands for a whole bin, and so is no code

    def scratch(self, capacity: np.ndarray, n_threads: int) -> np.ndarray:
        """A row for each thread that reduces column k to at most `capacity[k]` bins or points."""
        longest, weighted = np.diff(self.bounds).max(initial=0), self.weights is not None
        size = quantiles.scratch_size(
            capacity.max(initial=0), longest, self.values.itemsize, weighted
        )
        return np.empty((max(1, min(n_threads, len(capacity))), size), np.int64)


def check_special_values(special_values: Any) -> np.ndarray:
    values = np.atleast_1d(
        np.asarray(sorted(special_values) if isinstance(special_values, set) else special_values)
    )
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ValueError(f"special_values must be a list of numbers; got {special_values!r}.")
    values = values.astype(np.float64)
    if np.isnan(values).any():
        raise ValueError("special_values holds NaN, which always has its own id; leave it out.")
    if len(np.unique(values)) < len(values):
        raise ValueError(f"special_values lists a value twice: {special_values!r}.")
    return values


def calibrate_segments(
    values: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    n_bins: int,
    left_out: np.ndarray,
    n_threads: int,
    row_weight: float = 1.0,
    medians: np.ndarray = NO_VALUES,
) -> PackedBins:
    """The bins of each `values[bounds[k]:bounds[k + 1]]`. Overwrites values and weights."""
    bounds = bounds.astype(np.int64, copy=False)
    segments = Segments(values, weights, bounds, left_out, row_weight, medians)
    capacity = np.clip(np.diff(segments.bounds), 1, n_bins)
    out_bounds = np.r_[0, np.cumsum(capacity)]
    out, used = np.empty((4, out_bounds[-1])), np.empty(len(capacity), np.int64)
    scratch = segments.scratch(capacity, n_threads)
    quantiles.cut_segments(segments, out_bounds, out, used, scratch, instruction_set())
    del scratch
    offsets = np.r_[0, np.cumsum(used)]
    if offsets[-1] < out_bounds[-1]:
        runs = np.column_stack([used, capacity - used]).ravel()
        filled = np.repeat(np.tile([True, False], len(capacity)), runs)
        if 5 * offsets[-1] < 4 * out_bounds[-1]:  # a view would keep the unused part alive
            return PackedBins(offsets, *(row[filled] for row in out))
        for row in out:  # in place, as the bins of short columns outweigh their values
            row[: offsets[-1]] = row[filled]
    return PackedBins(offsets, *out[:, : offsets[-1]])


def join_bins(parts: list[PackedBins]) -> PackedBins:
    if len(parts) == 1:
        return parts[0]
    sizes = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    rows = (np.concatenate([[], *(part[i] for part in parts)]) for i in (1, 2, 3, 4))
    return PackedBins(np.cumsum(sizes), *rows)
