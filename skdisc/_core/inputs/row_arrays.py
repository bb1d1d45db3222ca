"""Reads labels and groups from any container, without rounding or renaming a value."""

from decimal import Decimal
from typing import Any

import numpy as np

from skdisc._core.inputs.dense_input import as_array
from skdisc._core.inputs.libraries import (
    as_frame,
    as_list,
    is_null,
)

EXACT_FLOATS = 2**53  # above it, two integers may share a float
_NEVER_MISSING = (str, bytes, int, np.integer, np.bool_)


def exact_array(values: Any, name: str) -> np.ndarray:
    """The plainest array that holds these values; NaN, NaT or an object marks a missing one."""
    array = as_array(values, name)
    if not isinstance(values, np.ndarray) and _may_have_changed(values, array):
        array = np.array(_python_values(values), object).reshape(array.shape)
    return _narrowed(array) if array.dtype == object else array


def missing_cells(array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        return array != array
    cells = array.ravel().tolist()
    if all(issubclass(kind, _NEVER_MISSING) for kind in set(map(type, cells))):
        return np.zeros(array.shape, bool)
    return np.array(list(map(is_missing, cells)), bool).reshape(array.shape)


def blank_cells(array: np.ndarray) -> np.ndarray:
    """Missing cells, and text of nothing but spaces, as some readers give for an empty cell."""
    if array.dtype.kind not in "OUT":
        return missing_cells(array)
    cells = array.ravel().tolist()
    if set(map(type, cells)) == {str} and all(map(str.strip, set(cells))):
        return np.zeros(array.shape, bool)
    blank = [not cell.strip() if isinstance(cell, str) else is_missing(cell) for cell in cells]
    return np.array(blank, bool).reshape(array.shape)


def is_missing(cell: Any) -> bool:
    return is_null(cell) or (not isinstance(cell, np.ndarray) and bool(cell != cell))


def _may_have_changed(values: Any, array: np.ndarray) -> bool:
    """Beside a missing value, integers become floats; and in a list of strings, NaN is "nan"."""
    if array.dtype.kind == "U":
        return isinstance(values, list | tuple) and bool((array == "nan").any())
    return array.dtype.kind == "f" and bool((np.abs(array) >= EXACT_FLOATS).any())


def _python_values(values: Any) -> Any:
    if (frame := as_frame(values)) is not None:
        return list(zip(*(column.to_list() for column in frame.iter_columns()), strict=True))
    return as_list(values)


def _narrowed(array: np.ndarray) -> np.ndarray:
    kinds = set(map(type, array.flat))
    if not kinds:
        return array
    if kinds <= {bool, np.bool_}:
        return array.astype(bool)
    if all(issubclass(kind, float | np.floating) for kind in kinds):
        return array.astype(np.float64)
    if not all(
        issubclass(kind, int | float | np.integer | np.floating | Decimal) for kind in kinds
    ):
        return array
    floats = array.astype(np.float64)
    if np.isfinite(floats).all() and (floats == np.round(floats)).all():
        integers = list(map(int, array.flat))
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
                return np.array(integers, dtype).reshape(array.shape)
    return array if (np.abs(floats) >= EXACT_FLOATS).any() else floats
