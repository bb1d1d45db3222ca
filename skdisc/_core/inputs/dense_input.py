"""Reads arrays, lists of rows and frames as a two-dimensional array of floats."""

from typing import Any

import numpy as np

from skdisc._core.inputs.column_labels import split_labels
from skdisc._core.inputs.libraries import as_frame, is_null, library_of
from skdisc._core.inputs.series import series_array

_USE_TABLE_ENCODER = "Encode the table with TableEncoder first, or convert it to numbers."


def _names_or_labels(labels: list[Any]) -> tuple[list[str] | None, list[Any] | None]:
    """By scikit-learn's rule, the labels of a matrix are all strings, or none is."""
    if 0 < sum(isinstance(label, str) for label in labels) < len(labels):
        raise TypeError(
            "Feature names are only supported if all input features have string names. "
            "Convert them with X.columns = X.columns.astype(str)."
        )
    return split_labels(labels) if labels else (None, None)


def check_two_dimensional(array: np.ndarray, name: str) -> None:
    if array.ndim != 2:
        raise ValueError(
            f"Expected 2D array for {name}, got {array.ndim}D array instead. Reshape your data, "
            "with array.reshape(-1, 1) for one column or array.reshape(1, -1) for one row. "
            "One row of a pandas frame is frame.iloc[[i]]."
        )


def as_array(X: Any, name: str) -> np.ndarray:
    """A plain array of any rank, with NaN or None for masked and null cells."""
    if type(X) is np.ndarray:
        return X
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        return np.where(X.mask, np.nan, X.data if X.dtype.kind == "f" else X.data.astype(object))
    if hasattr(X, "columns") and (frame := as_frame(X)) is not None and frame.columns:
        return np.column_stack(
            [series_array(column.to_native()) for column in frame.iter_columns()]
        )
    try:
        array = series_array(X)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length: {error}") from None
    if array.ndim > 1 and isinstance(X, list | tuple) and np.ma.MaskedArray in set(map(type, X)):
        return as_array(np.ma.stack(X), name)
    return array


def as_floats(array: np.ndarray, where: str) -> np.ndarray:
    """Aligned float32 if the array has at most that precision, else float64."""
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {where} must hold real numbers.")
    if kind in "OUST":
        array = _parse_objects(array, where)
    elif kind not in "biuf":
        raise TypeError(f"{where} holds {array.dtype}, not numbers. {_USE_TABLE_ENCODER}")
    floats = array.astype(np.float32 if array.dtype.char in "ef" else np.float64, copy=False)
    return floats if floats.flags.aligned else floats.copy()


def float_sizes_of(values: Any) -> int:
    """The OR of the sizes in bytes of the floats in an array, or among objects."""
    dtype = getattr(values, "dtype", np.dtype(object))
    types = set(map(type, values)) if dtype.kind == "O" else {dtype.type}
    sizes = {np.float16: 2, np.float32: 4, np.float64: 8, float: 8}
    return sum({size for kind, size in sizes.items() if kind in types})


def read_dense(X: Any, name: str) -> tuple[np.ndarray, list[str] | None, list[Any] | None]:
    """The values, which may be the user's own array, and the columns' names or other labels."""
    frame = as_frame(X)
    if frame is not None:
        return _frame_values(frame, name), *_names_or_labels(list(frame.columns))
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        names = list(X.dtype.names)
        columns = [_column_floats(as_array(X[key], name), key, X.dtype[key], name) for key in names]
        return np.stack(columns).T, names, None
    array = as_array(X, name)
    check_two_dimensional(array, name)
    return as_floats(array, name), None, None


def _parse_objects(array: np.ndarray, where: str) -> np.ndarray:
    def number(cell: Any) -> float:
        if isinstance(cell, str | bytes):  # float() would parse "1_0" or "nan" unasked
            raise ValueError(f"could not convert string to float: {str(cell)!r}")
        return np.nan if is_null(cell) else float(cell)

    floats = np.empty(array.size)
    for position, cell in enumerate(array.flat):
        try:
            floats[position] = number(cell)
        except (TypeError, ValueError, OverflowError) as error:
            row, *column = map(int, np.unravel_index(position, array.shape or 1))
            at = f"row {row}, column {column[0]}" if column else f"row {row}"
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{where} is not numeric at {at}: {error}. {_USE_TABLE_ENCODER}") from None
    return floats.reshape(array.shape)


def _frame_values(frame: Any, name: str) -> np.ndarray:
    native = frame.to_native()
    if library_of(native) == "pandas" and len(types := set(native.dtypes)) == 1:
        only = types.pop()
        if isinstance(only, np.dtype) and only.kind in "biuf":
            return as_floats(native.to_numpy(), name)  # usually a view
    columns = [
        _column_floats(series_array(column.to_native()), column.name, column.dtype, name)
        for column in frame.iter_columns()
    ]
    return np.stack(columns).T if columns else np.empty((len(frame), 0))


def _column_floats(values: np.ndarray, label: Any, dtype: Any, name: str) -> np.ndarray:
    where = f"Column {label!r} of {name}"
    if values.ndim > 1:
        raise TypeError(f"{where} holds {dtype}, not numbers. {_USE_TABLE_ENCODER}")
    return as_floats(values, where)
