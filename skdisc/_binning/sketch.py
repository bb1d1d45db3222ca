"""A mergeable summary of columns' quantiles: a bounded number of weighted training values."""

from typing import TypedDict

import numpy as np

from skdisc._binning.calibration import NO_VALUES, PackedBins, Segments, calibrate_segments
from skdisc._binning.column_values import ColumnValues
from skdisc._binning.thinning import thin_segments
from skdisc._core.inputs.ids import join_ranges

# More points cost memory and bring the edges nearer to the exact ones; see thinning.pyx.
_POINTS_PER_BIN, _MIN_POINTS = 128, 4096


class Sketch(TypedDict):
    """Column `columns[k]` has the rising `values[bounds[k]:bounds[k + 1]]`. Never modified."""

    columns: np.ndarray
    bounds: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    whole: np.ndarray  # whether each column has all its distinct values
    medians: np.ndarray  # the values, of any column, that stand for a fitted bin


def sketch_values(part: ColumnValues, n_bins: int, left_out: np.ndarray, n_threads: int) -> Sketch:
    """Exact for a column with few distinct values. Overwrites the part's values and weights."""
    segments = Segments(
        part.values, part.weights, part.bounds.astype(np.int64, copy=False), left_out
    )
    capacity = np.minimum(np.diff(segments.bounds), max(_POINTS_PER_BIN * n_bins, _MIN_POINTS))
    out_bounds = _bounds_of(capacity)
    out, used = np.empty((2, out_bounds[-1])), np.empty(len(capacity), np.int64)
    whole, scratch = np.ones(len(capacity), bool), segments.scratch(capacity, n_threads)
    thin_segments(segments, out_bounds, out, used, whole.view(np.uint8), scratch)
    filled = join_ranges(out_bounds[:-1], used)
    return Sketch(
        columns=part.columns,
        bounds=_bounds_of(used),
        values=out[0][filled],
        weights=out[1][filled],
        whole=whole,
        medians=NO_VALUES,
    )


def sketch_bins(columns: np.ndarray, bins: PackedBins) -> Sketch:
    """The coarse sketch that fitted bins give: each one's weight lies at its median."""
    filled, n_bins = bins.counts > 0, np.diff(bins.offsets)
    totals = np.diff(np.r_[0, np.cumsum(bins.counts)][bins.offsets])
    # A far lighter bin than its column's others may hold a code, which has to be found again.
    is_full = 2 * bins.counts * n_bins.repeat(n_bins) > totals.repeat(n_bins)
    return Sketch(
        columns=columns,
        bounds=_bounds_of(filled)[bins.offsets],
        values=bins.typical[filled],
        weights=bins.counts[filled],
        whole=np.zeros(len(columns), bool),
        medians=bins.typical[is_full],
    )


def join_sketches(parts: list[Sketch]) -> Sketch:
    """Of successive columns."""
    none = np.empty(0, np.int64)
    return Sketch(
        columns=np.concatenate([none, *(part["columns"] for part in parts)]),
        bounds=_bounds_of(np.concatenate([none, *(np.diff(part["bounds"]) for part in parts)])),
        values=np.concatenate([[], *(part["values"] for part in parts)]),
        weights=np.concatenate([[], *(part["weights"] for part in parts)]),
        whole=np.concatenate([none.astype(bool), *(part["whole"] for part in parts)]),
        medians=np.concatenate([[], *(part["medians"] for part in parts)]),
    )


def merge_sketches(first: Sketch, second: Sketch, n_bins: int, n_threads: int) -> Sketch:
    both = join_sketches([_checked(first), _checked(second)])
    order = np.argsort(both["columns"], kind="stable")
    columns, lengths = both["columns"][order], np.diff(both["bounds"])[order]
    points = join_ranges(both["bounds"][order], lengths)
    distinct = np.flatnonzero(np.diff(columns, prepend=-1))
    bounds = _bounds_of(lengths)[np.r_[distinct, len(columns)]]
    part = ColumnValues(columns[distinct], bounds, both["values"][points], both["weights"][points])
    merged = sketch_values(part, n_bins, np.empty(0), n_threads)
    merged["whole"] &= ~np.isin(merged["columns"], both["columns"][~both["whole"]])
    merged["medians"] = both["medians"]
    return merged


def calibrate_sketch(
    sketch: Sketch, n_bins: int, left_out: np.ndarray, n_threads: int, row_weight: float = 1.0
) -> PackedBins:
    values, weights = np.array(sketch["values"]), np.array(sketch["weights"])
    bounds = _checked(sketch)["bounds"]
    medians = np.sort(sketch["medians"])
    bins = calibrate_segments(
        values, weights, bounds, n_bins, left_out, n_threads, row_weight, medians
    )
    # Values that the sketch dropped may lie next to an edge, so only an exact label is right.
    rough = np.repeat(~sketch["whole"], np.diff(bins.offsets)) & np.isfinite(bins.lower)
    bins.lower[rough] = bins.smallest[rough] = _rounded(bins.lower[rough], bins.smallest[rough])
    return bins


def _rounded(edges: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Each edge at the fewest digits, from six, that leave it between the same two points."""
    with np.errstate(all="ignore"):
        is_float32, magnitude = above.astype(np.float32) == above, np.floor(np.log10(np.abs(edges)))
        rounded, done = edges.copy(), 2 * edges == np.round(2 * edges)
        for digits in range(6, 16):
            decimals = digits - 1 - magnitude
            scale = 10 ** np.abs(decimals)
            short = np.round(edges * scale) / scale
            short = np.where(decimals < 0, np.round(edges / scale) * scale, short)
            # A float32 that prints as the edge must not fall below it.
            fits = ~is_float32 | (short.astype(np.float32) >= short)
            fits &= ~done & (np.abs(short - edges) < 0.99 * (above - edges))
            rounded[fits], done = short[fits], done | fits
            if done.all():
                break
    return rounded


def _checked(sketch: Sketch) -> Sketch:
    """A sketch is saved with its estimator, so the kernels cannot trust it."""
    bounds = sketch["bounds"]
    if not (
        bounds.shape == (len(sketch["columns"]) + 1,)
        and bounds[0] == 0
        and (np.diff(bounds) >= 0).all()
        and sketch["values"].shape == sketch["weights"].shape == (bounds[-1],)
        and (sketch["weights"] > 0).all()
    ):
        raise ValueError("The summary that partial_fit keeps is damaged. Fit the encoder again.")
    return sketch


def _bounds_of(lengths: np.ndarray) -> np.ndarray:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds
