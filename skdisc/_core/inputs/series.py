"""One column of pandas, polars or pyarrow as a NumPy array, with NaN or None for its nulls."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as libraries

from skdisc._core.inputs.libraries import (
    has_index,
    library_of,
)


def series_array(series: Any) -> np.ndarray:
    """Anything else is left to NumPy."""
    library = library_of(series)
    if library == "pyarrow" and hasattr(series, "null_count"):
        return _from_pyarrow(series)
    if library == "polars" and hasattr(series, "dtype"):
        return _from_polars(series)
    dtype = getattr(series, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_pyarrow(getattr(series, "array", series).__arrow_array__())
    if has_index(series) and series.ndim == 1 and not isinstance(dtype, np.dtype):
        return nw.from_native(series, series_only=True).to_numpy()
    return np.asarray(series)


def _from_pyarrow(array: Any) -> np.ndarray:
    pa = libraries.get_pyarrow()
    if getattr(array.type, "extension_name", None) == "arrow.bool8":
        array = array.cast(pa.int8()).cast(pa.bool_())
    elif pa.types.is_dictionary(array.type):  # pyarrow's own conversion would drop the nulls
        chunks = getattr(array, "chunks", [array])
        return np.concatenate([_decoded(chunk) for chunk in chunks if len(chunk)] or [np.empty(0)])
    return array.to_numpy(zero_copy_only=False)


def _decoded(chunk: Any) -> np.ndarray:
    values = _from_pyarrow(chunk.dictionary)
    codes = chunk.indices.cast("int64").fill_null(len(values)).to_numpy()
    if chunk.indices.null_count:
        gap = np.array([None]).astype(values.dtype if values.dtype.kind in "fMmO" else float)
        values = np.concatenate([values, gap])
    return values[codes]


def _from_polars(series: Any) -> np.ndarray:
    pl, dtype = libraries.get_polars(), series.dtype
    if hasattr(dtype, "ext_name") and dtype.ext_name() == "arrow.bool8":
        series = series.ext.storage() != 0
    elif str(dtype) in ("Int128", "UInt128"):
        return np.array(series.to_list(), object)
    elif dtype.is_integer() and series.has_nulls():
        series = series.cast(pl.Float64)  # polars would choose float32 for small integers
    return np.asarray(series)
