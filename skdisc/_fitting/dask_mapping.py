"""Calling a fitted pipeline on each partition, lazily."""

from contextlib import suppress
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skdisc._fitting.dask_partitions import naming_partition, row_blocks
from skdisc._fitting.dask_tasks import compute, deserialise, shared, task


def map_method(pipeline: Any, method: str, X: Any) -> da.Array:
    if not hasattr(pipeline, method):
        hint = " For a model's input, pass pipeline[:-1]." if method == "transform" else ""
        raise TypeError(f"This {type(pipeline).__name__} has no method {method}.{hint}")
    check_is_fitted(pipeline)
    blocks, serialised = row_blocks(X, "X"), shared(pipeline)
    empty = _empty_result(pipeline, method, X, blocks, serialised)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    serialised_empty = shared(empty)
    results = [
        da.from_delayed(
            task(_call, serialised, method, block, number, serialised_empty),
            (size, *empty.shape[1:]),
            dtype=empty.dtype,
            meta=empty,
        )
        for number, (block, size) in enumerate(zip(blocks, sizes, strict=True))
    ]
    return da.concatenate(results)


def _empty_result(
    pipeline: Any, method: str, X: Any, blocks: list[Delayed], serialised: Delayed
) -> Any:
    """A result of no rows, which tells Dask the type and the width."""
    with suppress(ValueError, TypeError):
        return _as_block(getattr(pipeline, method)(_no_rows(X)))
    # Other libraries' steps refuse an input without rows; and a real fault shows again here.
    for number, block in enumerate(blocks):
        (empty,) = compute([task(_probe, serialised, method, block, number)])
        if empty is not None:
            return empty
    raise ValueError("X is empty: none of its partitions has a row.")


def _no_rows(X: Any) -> Any:
    if not isinstance(X, da.Array):
        return X._meta
    make = sparse.csr_array if sparse.issparse(X._meta) else np.empty
    return make((0, X.shape[1]), dtype=X.dtype)


def _as_block(result: Any) -> Any:
    return result.tocsr() if sparse.issparse(result) else np.asarray(result)


def _call(pipeline: bytes, method: str, X: Any, number: int, empty: bytes) -> Any:
    if not X.shape[0]:
        return deserialise(empty)
    with naming_partition(number):
        return _as_block(getattr(deserialise(pipeline), method)(X))


def _probe(pipeline: bytes, method: str, X: Any, number: int) -> Any:
    return _call(pipeline, method, X, number, b"")[:0].copy() if X.shape[0] else None
