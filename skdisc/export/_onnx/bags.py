"""Reduces the rows of a table that a bag's entries name, as reduce.h does."""

from collections.abc import Sequence

import numpy as np

from skdisc.export._onnx.graph import Tensor, concatenate
from skdisc.export._onnx.rows import Rows


def reduce_bags(bags: Sequence[Rows], table: np.ndarray, reducer: str) -> Tensor:
    """By row, with the bags side by side, in the table's dtype."""
    graph = bags[0].graph
    shared = graph.constant(table)
    graph.will_hold(max(map(len, bags)) * table.shape[1])
    return concatenate([_reduce(bag, shared, reducer) for bag in bags], axis=1)


def _reduce(bag: Rows, table: Tensor, reducer: str) -> Tensor:
    if bag.values and reducer != "sum":
        bag = bag.merged()
        message = f"A lookup with reducer={reducer!r} is given a negative weight"
        bag.graph.fail_if(bag.weights() < 0, message)
    vectors, weights = table.take(bag.columns), bag.weights().cast(table.dtype).with_axis(2)
    if reducer == "sum":
        return (vectors * weights).sum(0)
    total = weights.sum(0)
    if reducer == "mean":
        return ((vectors * weights).sum(0) / total).where(total > 0, 0)
    vectors = vectors.where(weights > 0, -np.inf)
    result = vectors.max(0)
    if reducer != "max":
        sums = ((vectors - result).op("Exp") * weights).sum(0)
        result = result + (sums / total if reducer == "logmeanexp" else sums).op("Log")
    return result.where(total > 0, 0)
