"""Columns from pandas, with or without pyarrow."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from skdisc._columns.cells import Cells
from skdisc._columns.column import Column
from skdisc._columns.from_arrow import read_arrow, take_pyarrow
from skdisc._columns.from_numpy import read_array


def read_pandas(series: Any, where: str) -> Column:
    """A Series or an Index."""
    pd, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, np.dtype):
        return read_array(series.to_numpy(), where)
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        values = read_pandas(dtype.categories, where)
        if values.starts is not None:  # tuples
            return read_array(np.asarray(array, dtype=object), where)
        return replace(
            _decoded(values, array.codes), levels=values.cells if dtype.ordered else None
        )
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return read_arrow(array.__arrow_array__(), where)
    if isinstance(dtype, pd.DatetimeTZDtype):
        column = read_array(np.asarray(array.tz_convert(None)), where)
        return replace(column, kind="dates with a time zone", time_zone=dtype.tz)
    if isinstance(dtype, pd.PeriodDtype):
        return read_array(np.asarray(array.to_timestamp()), where)
    if isinstance(dtype, pd.IntervalDtype):
        column = read_array(
            np.array(list(map(str, array)), object), where, np.asarray(array.isna())
        )
        return replace(column, intervals=True, categorical=True)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        numbers = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return read_array(numbers, where, np.asarray(array.isna()))
    return read_array(np.asarray(array), where)


def take_pandas(series: Any, rows: np.ndarray) -> Any:
    pd = sys.modules["pandas"]
    if isinstance(series.dtype, pd.ArrowDtype):
        taken = take_pyarrow(series.array.__arrow_array__(), rows)
        return pd.Series(pd.arrays.ArrowExtensionArray(taken))
    return pd.Series(series.array.take(rows), dtype=series.dtype, copy=False)


def _decoded(values: Column, codes: np.ndarray) -> Column:
    cells, exact = Cells().add_numbers(codes, dictionary=values.cells), values.exact
    column = replace(values, cells=cells, categorical=True, floats=None, storage=None)
    column.dictionary = values.cells
    if exact is not None:
        column.exact = lambda: Cells().add_numbers(codes, dictionary=exact())
    return column
