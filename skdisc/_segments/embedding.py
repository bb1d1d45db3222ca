"""The first values of an embedding table."""

import math
from typing import Any

import numpy as np

from skdisc._core.inputs.dense_input import as_array, as_floats
from skdisc._core.memory import aligned_array, reserving
from skdisc._core.params import check_int

_SMALLER = "Use a smaller inner_shape, or fewer columns (HashLimitBits folds them)."


def check_inner_shape(inner_shape: Any) -> tuple[int, ...]:
    sizes = inner_shape if np.iterable(inner_shape) else [inner_shape]
    return tuple(check_int("inner_shape", size, 1) for size in sizes)


def initial_table(
    n_ids: int, inner_shape: Any, weight_init: Any, generator: np.random.Generator
) -> np.ndarray:
    """A new, aligned table: uniform in ±sqrt(1 / n_ids), or as `weight_init` gives it."""
    given = weight_init
    if given is None or callable(given):
        shape = (n_ids, *check_inner_shape(inner_shape))
        with reserving(4 * math.prod(shape), f"A table of shape {shape}", _SMALLER):
            if given is None:
                table = generator.random(dtype=np.float32, out=aligned_array(shape, np.float32))
                table -= 0.5
                table *= 2 * math.sqrt(1 / n_ids)
                return table
            given = np.asarray(weight_init(shape, generator))
        if given.shape != shape:
            raise ValueError(f"weight_init returned shape {given.shape}; it was asked for {shape}.")
    values = as_floats(as_array(given, "weight_init"), "weight_init")
    if values.shape[:1] != (n_ids,) or not values.size:
        raise ValueError(
            f"weight_init must have a row for each of the {n_ids} columns; got {values.shape}."
        )
    return aligned_copy(values)


def aligned_copy(table: np.ndarray) -> np.ndarray:
    """Rows that start on cache lines are read up to twice as fast."""
    with reserving(table.nbytes, f"A table of shape {table.shape}", _SMALLER):
        copy = aligned_array(table.shape, table.dtype)
    copy[...] = table
    return copy
