"""segment_reduce."""

import math
from typing import Any, NamedTuple

import numpy as np

from skdisc._core.inputs.dense_input import as_array, as_floats
from skdisc._core.inputs.ids import as_indices, check_range, read_integers, segment_starts
from skdisc._core.memory import reserving
from skdisc._core.params import check_choice
from skdisc._core.threads import instruction_set, thread_count
from skdisc._segments import segments
from skdisc._segments.embedding import aligned_copy

REDUCERS = ("sum", "mean", "max", "logsumexp", "logmeanexp")  # in the order of reducers.pxd
WEIGHT_RULE = 'Weights must be finite, and only reducer="sum" takes negative ones.'

# A table read this many times over is worth a copy whose rows start on cache lines.
_READS_PER_ROW_TO_ALIGN = 16


class Bags(NamedTuple):
    """Bag i has the ids and weights from `starts[i]` to `starts[i + 1]`."""

    ids: np.ndarray
    starts: np.ndarray
    weights: np.ndarray | None


def segment_reduce(
    table: Any,
    ids: Any,
    lengths: Any,
    reducer: str = "sum",
    *,
    weights: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Look up lists of ids in an embedding table, and combine each list's vectors.

    The lists, or *segments*, are given end to end in `ids`. An empty segment gives zeros.

    Parameters
    ----------
    table : array-like of shape ``(n_ids, *inner_shape)``
        The vector of each id, as float32 or float64. Other types are converted to one of those.
    ids : array-like of int
        Row numbers of the table, one segment after another.
    lengths : array-like of int
        The number of ids in each segment.
    reducer : {"sum", "mean", "max", "logsumexp", "logmeanexp"}, default="sum"
        How to combine the vectors, element by element. "logsumexp" is ``log(sum(exp(x)))``, and
        "logmeanexp" is ``log(mean(exp(x)))``.
    weights : array-like of float, optional
        A weight for each of `ids`, which counts as that many copies of it. Only "sum" takes
        negative weights.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Returns
    -------
    ndarray of shape ``(len(lengths), *inner_shape)``
        One vector for each segment, with the table's dtype.

    Examples
    --------
    >>> from skdisc import segment_reduce
    >>> segment_reduce([[-1.0], [-3.0]], [0, 1], [2, 0], "mean", weights=[1, 3]).tolist()
    [[-2.5], [0.0]]
    """
    check_choice("reducer", reducer, REDUCERS)
    values, given = read_table("table", table), read_integers("ids", ids)
    starts = segment_starts(lengths, len(given), "ids")
    if weights is not None:
        weights = np.ascontiguousarray(as_floats(as_array(weights, "weights"), "weights"))
        if weights.shape != given.shape:
            raise ValueError(
                f"weights must have one value per id, shape {given.shape}; got {weights.shape}."
            )
        if (at := first_bad_weight(weights, reducer)) is not None:
            raise ValueError(f"weights holds {weights[at]} at position {at}. {WEIGHT_RULE}")
    if len(given) >= _READS_PER_ROW_TO_ALIGN * len(values) and values.ctypes.data % 64:
        values = aligned_copy(values)
    return reduce_bags(values, given, starts, weights, reducer, n_jobs)


def first_bad_weight(weights: np.ndarray, reducer: str) -> int | None:
    lowest = -np.finfo(weights.dtype).max if reducer == "sum" else 0
    if not len(weights) or lowest <= weights.min() <= weights.max() < np.inf:
        return None
    return int(((weights >= lowest) & (weights < np.inf)).argmin())


def read_table(name: str, table: Any) -> np.ndarray:
    array = as_array(table, name)
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array with a row per id; got {table!r:.80}.")
    return np.ascontiguousarray(as_floats(array, name))


def reduce_bags(
    table: np.ndarray,
    ids: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray | None,
    reducer: str,
    n_jobs: int | None,
) -> np.ndarray:
    """Everything but the range of the ids has been checked."""
    n_rows, width = len(starts) - 1, math.prod(table.shape[1:])
    remedy = "Pass fewer rows at a time, or use a narrower table."
    with reserving(n_rows * width * table.itemsize, "The result", remedy):
        out = np.empty((n_rows, *table.shape[1:]), table.dtype)
    n_threads = thread_count(n_jobs, (len(ids) + n_rows) * (1 + width // 16))
    report = segments.reduce_segments(
        table.reshape(len(table), width),
        Bags(as_indices(ids), starts, weights),
        REDUCERS.index(reducer),
        out,
        instruction_set(),
        n_threads,
    )
    if report & segments.BAD_ID:
        check_range("ids", ids, len(table))
    if report & segments.OVERFLOW:
        row = int(np.isinf(out.reshape(n_rows, width)).any(axis=1).argmax())
        raise ValueError(f"The sum in row {row} overflows float32; use a float64 table.")
    return out
