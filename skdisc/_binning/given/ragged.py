"""Maps the numbers in lists of unequal length, and keeps the lists' structure."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from skdisc._columns.column import object_array
from skdisc._core.inputs.dense_input import as_array, as_floats
from skdisc._core.inputs.libraries import (
    is_null,
    library_of,
)
from skdisc._core.inputs.series import series_array

# From flat float32 or float64 values to as many int64 values.
Mapper = Callable[[np.ndarray], np.ndarray]

_LISTS = (list, tuple, np.ndarray)


def _is_list(item: Any) -> bool:
    return isinstance(item, _LISTS) and getattr(item, "ndim", 1) > 0


def _is_arrow_list(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "value_field")


def is_ragged(X: Any) -> bool:
    """Whether X is a column of lists, or nested lists that make no array."""
    if library_of(X) == "pyarrow":
        return _is_arrow_list(getattr(X, "type", None))
    dtype = getattr(X, "dtype", None)
    if library_of(X) == "polars":
        return hasattr(dtype, "inner")
    if getattr(X, "ndim", None) == 1:
        return _is_arrow_list(getattr(dtype, "pyarrow_dtype", None)) or (
            dtype == np.dtype(object) and any(map(_is_list, X))
        )
    return False


def map_ragged(X: Any, mapper: Mapper) -> Any:
    """The result comes in X's kind of container. A missing list stays missing."""
    if isinstance(X, list | tuple):
        return _map_lists(list(X), mapper, lambda row: row)
    if isinstance(X, np.ndarray):
        return object_array(map_ragged(list(X), mapper))
    if library_of(X) == "pyarrow":
        return _map_arrow(X, mapper)
    if library_of(X) == "polars":
        return _map_polars(X, mapper)
    if X.dtype == object:
        mapped = object_array(map_ragged(list(X), mapper))
    else:
        mapped = type(X.array)(_map_arrow(X.array.__arrow_array__(), mapper))
    return type(X)(mapped, index=X.index, name=X.name)


def _map_lists(lists: list[Any], mapper: Mapper, row_of: Callable[[int], int]) -> list[Any]:
    """One level of nesting. `row_of` gives the row of X that holds each of the lists."""
    present = [i for i, item in enumerate(lists) if _is_list(item)]
    if len(present) < len(lists):
        for i, item in enumerate(lists):
            if not (
                _is_list(item) or is_null(item) or (isinstance(item, float) and np.isnan(item))
            ):
                raise ValueError(
                    f"X mixes lists and single values: row {row_of(i)} has {item!r:.60} where a "
                    "list belongs. Nest every value equally deep."
                )
    starts = np.cumsum([0, *(len(lists[i]) for i in present)])
    items = list(chain.from_iterable(lists[i] for i in present))

    def row_of_item(item: int) -> int:
        return row_of(present[int(np.searchsorted(starts, item, side="right")) - 1])

    types = set(map(type, items))
    if any(issubclass(kind, _LISTS) for kind in types) and any(map(_is_list, items)):
        mapped = _map_lists(items, mapper, row_of_item)
    else:
        mapped = _map_numbers(items, types, mapper, row_of_item).tolist()
    result: list[Any] = [None] * len(lists)
    for i, (start, stop) in zip(present, pairwise(starts.tolist()), strict=True):
        result[i] = mapped[start:stop]
    return result


def _map_numbers(
    items: list[Any], types: set[type], mapper: Mapper, row_of: Callable[[int], int]
) -> np.ndarray:
    plain = all(issubclass(kind, int | float | np.number) for kind in types)
    try:
        values = as_floats(as_array(items, "X") if plain else object_array(items), "X")
    except (TypeError, ValueError):
        for i, item in enumerate(items):  # again, to blame the right row
            try:
                as_floats(object_array([item]), "X")
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"X is not numeric in row {row_of(i)}: {item!r:.60}. Convert it to a number."
                ) from None
        raise
    mapped, narrow = mapper(values), {np.float16, np.float32}
    if values.dtype != np.float32 and types & narrow:
        chosen = np.array([type(item) in narrow for item in items])
        mapped[chosen] = mapper(values[chosen].astype(np.float32))
    return mapped


def _map_polars(series: Any, mapper: Mapper) -> Any:
    import polars as pl

    kind = series.dtype
    if not hasattr(kind, "inner"):
        return pl.Series(series.name, mapper(as_floats(series_array(series), "A list in X")))
    lists = series.arr.to_list() if kind == pl.Array else series
    item_type = _map_polars(pl.Series([], dtype=kind.inner), mapper).dtype
    items = pl.element().map_batches(
        lambda items: _map_polars(items, mapper), item_type, is_elementwise=True
    )
    mapped = lists.list.eval(items)
    return mapped.list.to_array(kind.size) if kind == pl.Array else mapped


def _map_arrow(array: Any, mapper: Mapper) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        chunks = array.chunks or [pa.array([], kind)]
        return pa.chunked_array([_map_arrow(chunk, mapper) for chunk in chunks])
    if not _is_arrow_list(kind):
        return pa.array(mapper(as_floats(series_array(array), "A list in X")))
    array.validate(full=True)
    missing = array.is_null() if array.null_count else None
    if pa.types.is_fixed_size_list(kind) and kind.list_size:
        size = kind.list_size
        items = _map_arrow(array.values.slice(array.offset * size, len(array) * size), mapper)
        return pa.FixedSizeListArray.from_arrays(items, size, mask=missing)
    starts = np.r_[0, np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy())]
    cls = pa.ListArray if pa.types.is_list(kind) else pa.LargeListArray
    return cls.from_arrays(starts, _map_arrow(array.flatten(), mapper), mask=missing)
