"""Calling a fitted pipeline on each partition, lazily."""

from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skdisc._fitting.dask_pairing import Arguments, Joined, join_lazily
from skdisc._fitting.dask_partitions import naming_partition
from skdisc._fitting.dask_tasks import compute, deserialise, shared, task
from skdisc._fitting.examples import ColumnNames, split_columns
from skdisc._fitting.steps import flat_steps, is_frozen, transform_through


class _Method(NamedTuple):
    pipeline: Any
    name: str
    columns: ColumnNames
    constants: dict[str, Any]

    def __call__(self, joined: Joined) -> Any:
        X, named = split_columns(joined["X"], self.columns)
        offset = {**self.constants, **joined, **named}.get("offset")
        if offset is None:
            result = getattr(self.pipeline, self.name)(X)
        else:  # straight to the model, which then need not have requested it
            model = self.pipeline
            while isinstance(model, FrozenEstimator | Pipeline):
                *before, model = flat_steps(model.estimator if is_frozen(model) else model)
                X = transform_through(before, X)
            result = getattr(model, self.name)(X, offset=offset)
        return result.tocsr() if sparse.issparse(result) else np.asarray(result)


def map_method(pipeline: Any, name: str, X: Any, offset: Any = None) -> da.Array:
    if not hasattr(pipeline, name):
        hint = " For a model's input, pass pipeline[:-1]." if name == "transform" else ""
        raise TypeError(f"This {type(pipeline).__name__} has no method {name}.{hint}")
    check_is_fitted(pipeline)
    constants = {"offset": offset} if isinstance(offset, Real) else {}
    columns, others = Arguments.of(offset=None if constants else offset)
    blocks, method = join_lazily(X, others), _Method(pipeline, name, columns, constants)
    serialised = shared(method)
    empty = _empty_result(method, {"X": X, **others}, blocks, serialised)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    serialised_empty = shared(empty)
    results = [
        da.from_delayed(
            task(_call, serialised, block, number, serialised_empty),
            (size, *empty.shape[1:]),
            dtype=empty.dtype,
            meta=empty,
        )
        for number, (block, size) in enumerate(zip(blocks, sizes, strict=True))
    ]
    return da.concatenate(results)


def _empty_result(
    method: _Method, collections: dict[str, Any], blocks: list[Delayed], serialised: Delayed
) -> Any:
    """A result of no rows, which tells Dask the type and the width."""
    with suppress(ValueError, TypeError):
        return method({name: _no_rows(own) for name, own in collections.items()})
    # Other libraries' steps refuse an input without rows; and a real fault shows again here.
    for number, block in enumerate(blocks):
        (empty,) = compute([task(_probe, serialised, block, number)])
        if empty is not None:
            return empty
    raise ValueError("X is empty: none of its partitions has a row.")


def _no_rows(X: Any) -> Any:
    if not isinstance(X, da.Array):
        return X._meta
    make = sparse.csr_array if sparse.issparse(X._meta) else np.empty
    return make((0, *X.shape[1:]), dtype=X.dtype)


def _call(method: bytes, joined: Joined, number: int, empty: bytes) -> Any:
    if not joined["X"].shape[0]:
        return deserialise(empty)
    with naming_partition(number):
        return deserialise(method)(joined)


def _probe(method: bytes, joined: Joined, number: int) -> Any:
    return _call(method, joined, number, b"")[:0].copy() if joined["X"].shape[0] else None
