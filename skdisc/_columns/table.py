"""The one way in for tables of any type of value."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from skdisc._columns.cells import Cells
from skdisc._columns.column import Column, object_array
from skdisc._columns.from_arrow import read_arrow, take_pyarrow
from skdisc._columns.from_numpy import plain_numbers, read_array
from skdisc._columns.from_pandas import read_pandas, take_pandas
from skdisc._core.csr import wrap_arrays
from skdisc._core.inputs.column_labels import is_reordering, plain_label, split_labels
from skdisc._core.inputs.dense_input import check_two_dimensional, float_sizes_of
from skdisc._core.inputs.libraries import (
    as_frame,
    library_of,
)
from skdisc._core.inputs.matrix import carried_layout
from skdisc._core.inputs.sparse_input import canonical_arrays
from skdisc._core.layout import Layout, suggest
from skdisc._core.memory import check_memory

_BYTES_PER_COLUMN = 2000  # of bookkeeping, however few values it has
# Reading a column may copy it. More at once take more memory, but fewer passes over a 2-D array.
CELLS_AT_ONCE = 2**24


@dataclass(slots=True)
class Table:
    """A column is read only when asked for, so a dropped one may hold anything."""

    shape: tuple[int, int]
    names: list[str] | None
    read: Callable[[int, str], Column]  # from a position, and the column's name in errors
    layout: Layout | None = None
    labels: list[Any] | None = None  # in place of names, if some labels are not strings
    is_cached: bool = False

    def where(self, position: int) -> str:
        labels = self.names or self.labels
        return f"column {position if labels is None else repr(labels[position])}"

    def column(self, position: int) -> Column:
        return self.read(position, self.where(position))

    def cached(self) -> "Table":
        """The same table, which reads each column once and keeps it."""
        return replace(self, read=cache(self.read), is_cached=True)

    def batches(self, min_size: int) -> list[range]:
        """The positions in groups, of `min_size` or more, whose columns may be held together."""
        n_rows, n_columns = self.shape
        if self.is_cached:
            return [range(n_columns)]
        size = min_size * max(1, CELLS_AT_ONCE // (min_size * n_rows + 1))
        return [range(i, min(i + size, n_columns)) for i in range(0, n_columns, size)]

    def selected(self, labels: list[Any]) -> "Table":
        """The columns with these labels, in their order. One that is absent is all missing."""
        position = {label: i for i, label in enumerate(self.names or self.labels or ())}

        def read(i: int, where: str) -> Column:
            found = position.get(labels[i])
            return Column.of_nulls(self.shape[0]) if found is None else self.read(found, where)

        names, plain = split_labels(labels)
        return Table((self.shape[0], len(labels)), names, read, labels=plain)

    def changed(self, change: Callable[[int, Column], Column]) -> "Table":
        return replace(self, read=lambda i, where: change(i, self.read(i, where)))


def read_table(
    X: Any,
    n_jobs: int | None,
    fitted_names: Sequence[str] | None = None,
    fitted_labels: list[Any] | None = None,
    *,
    flatten: bool = False,
    rows: np.ndarray | None = None,
    needed: Sequence[int] | None = None,
) -> Table:
    """Dicts may have the fitted names or labels as keys. `flatten` accepts arrays of any rank.

    A dict that has the fitted columns at the positions `needed` may have other keys too.

    Given `rows`, the others have no say in a column's kind, though the columns are those of all X.
    """
    if sparse.issparse(X):
        return _from_sparse(X, n_jobs, rows)
    if isinstance(X, list | tuple):
        if isinstance(X[0], Mapping) if X else fitted_names is not None:
            return _from_records(X, fitted_names, fitted_labels, rows, needed)
        return _from_array(_stack_rows(X, flatten), flatten, rows)
    if isinstance(X, Mapping):
        raise TypeError(
            "X is a dict. Pass [X] if it is one row, or a data frame of it if it holds columns."
        )
    if isinstance(X, str | os.PathLike):
        raise TypeError(
            f"X must be a table, not a path or a string; got {X!r:.60}. Read the file first, as "
            "with pandas.read_csv."
        )
    if isinstance(X, Iterator):
        raise TypeError(
            "X is an iterator. Pass list(X) if it yields rows, or join its chunks into one table."
        )
    frame = as_frame(X)
    if frame is not None:
        table = _from_frame(frame, rows)
        if table.labels and fitted_labels and is_reordering(table.labels, fitted_labels):
            return table.selected(fitted_labels)
        return table
    return _from_array(X if isinstance(X, np.ma.MaskedArray) else np.asarray(X), flatten, rows)


def _from_frame(frame: Any, rows: np.ndarray | None) -> Table:
    native, labels, library = frame.to_native(), frame.columns, library_of(frame)
    # pandas hands out all its columns several times faster than it finds them one by one.
    listed = [series for _, series in native.items()] if library == "pandas" else []

    def read(position: int, where: str) -> Column:
        if listed:
            series = listed[position]
            return read_pandas(series if rows is None else take_pandas(series, rows), where)
        if library == "polars":
            series = native.to_series(position)
            return read_arrow(series if rows is None else series.gather(rows), where)
        if library == "pyarrow":
            series = native.column(position)
            series = series if rows is None else take_pyarrow(series, rows)
            return read_arrow(series, where, native.field(position))
        values = frame.get_column(labels[position]).to_numpy()
        return read_array(values if rows is None else values[rows], where)

    names, plain = split_labels(labels)
    shape = frame.shape if rows is None else (len(rows), frame.shape[1])
    return Table(shape, names or None, read, labels=plain)


def _from_array(array: np.ndarray, flatten: bool, rows: np.ndarray | None = None) -> Table:
    def shape(n_columns: int) -> tuple[int, int]:
        return len(array if rows is None else rows), n_columns

    def read(values: np.ndarray, where: str) -> Column:
        values = values if rows is None else values[rows]
        if isinstance(values, np.ma.MaskedArray):
            return read_array(np.asarray(values.data), where, np.ma.getmaskarray(values))
        return read_array(values, where)

    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        return Table(shape(len(names)), names, lambda i, where: read(array[names[i]], where))
    if flatten and array.ndim > 2:
        array = array.reshape(len(array), math.prod(array.shape[1:]))
    check_two_dimensional(array, "X")
    return Table(shape(array.shape[1]), None, lambda i, where: read(array[:, i], where))


def _is_row(row: Any) -> bool:
    return not isinstance(row, str | bytes) and np.iterable(row) and hasattr(row, "__len__")


def _stack_rows(rows: Sequence[Any], flatten: bool) -> np.ndarray:
    """Objects, as NumPy's own choice of type would turn numbers to text and ids to floats."""
    if not rows:
        return np.empty((0, 0))
    if not _is_row(rows[0]):
        return object_array(list(rows))
    width = len(rows[0])
    for number, row in enumerate(rows):
        if not _is_row(row) or isinstance(row, Mapping) or len(row) != width:
            raise ValueError(
                f"The rows of X must all have the same length: row 0 has {width} values, but row "
                f"{number} is {row!r:.60}."
            )
    if all(isinstance(row, np.ndarray) and row.dtype == rows[0].dtype for row in rows):
        masked = any(isinstance(row, np.ma.MaskedArray) for row in rows)
        return np.ma.stack(rows) if masked else np.array(rows)
    if flatten:
        return np.array(rows, dtype=object)
    return object_array([cell for row in rows for cell in row]).reshape(len(rows), width)


def _from_records(
    records: Sequence[Any],
    fitted_names: Sequence[str] | None,
    fitted_labels: list[Any] | None,
    rows: np.ndarray | None,
    needed: Sequence[int] | None,
) -> Table:
    keys: dict[Any, Any] = {}
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"Row 0 of X is a dict, but row {number} is not: {record!r:.60}.")
        keys.update(record)
    if not all(isinstance(key, str) for key in keys):
        records = [{plain_label(key): cell for key, cell in row.items()} for row in records]
        keys = dict.fromkeys(map(plain_label, keys))
    names = list(keys if fitted_names is None else fitted_names)
    if fitted_labels is not None and not _are_field_names(keys, fitted_names or (), fitted_labels):
        names = fitted_labels
    if unknown := keys.keys() - set(names):
        _check_no_key_is_misspelt(records, unknown, names, needed)
    if rows is not None:
        records = [records[row] for row in rows.tolist()]

    def read(position: int, where: str) -> Column:
        name = names[position]
        return read_array(object_array([record.get(name) for record in records]), where)

    strings, labels = split_labels(names)
    return Table((len(records), len(names)), strings, read, labels=labels)


def _check_no_key_is_misspelt(
    records: Sequence[Any], unknown: set[Any], names: list[Any], needed: Sequence[int] | None
) -> None:
    """An absent key counts as a missing value, unless an unknown one may have been meant for it."""
    wanted = {names[position] for position in needed or ()}
    for row, record in enumerate(records):
        if not unknown.isdisjoint(record) and (needed is None or not wanted <= record.keys()):
            key = next(key for key in record if key in unknown)
            absent = [name for name in names if name in wanted and name not in record]
            lacks = f", and lacks {absent[0]!r}. Pass None for a missing value" if absent else ""
            raise ValueError(
                f"Row {row} of X has the key {key!r}, which fit did not see{lacks}. "
                + suggest(key, list(map(str, names)))
            )


def _are_field_names(keys: Mapping[Any, Any], names: Sequence[str], labels: list[Any]) -> bool:
    """Dicts may call columns without names x0, x1, ..., unless some labels are strings."""
    return not keys.keys().isdisjoint(names) and not any(isinstance(label, str) for label in labels)


def _from_sparse(X: Any, n_jobs: int | None, rows: np.ndarray | None) -> Table:
    arrays = canonical_arrays(X, n_jobs)
    shape = _, n_columns = int(X.shape[0]), int(X.shape[1])
    check_memory(
        n_columns * _BYTES_PER_COLUMN,
        f"Encoding each of {n_columns:,} columns",
        "Select fewer columns, or use PercentileDiscretizer, which skips empty ones.",
    )
    kind = "booleans" if arrays[0].dtype == bool else "numbers"
    by_row = wrap_arrays(sparse.csr_array, plain_numbers(arrays[0]), *arrays[1:], shape)
    by_column = (by_row if rows is None else by_row[rows]).tocsc()
    n_rows = shape[0] if rows is None else len(rows)

    def read(position: int, where: str) -> Column:
        stored = slice(*by_column.indptr[position : position + 2])
        values, places = by_column.data[stored], by_column.indices[stored].astype(np.int64)
        cells = Cells().add_sparse(values, places, n_rows)
        return Column(cells, kind, float_sizes=float_sizes_of(X))

    return Table((n_rows, n_columns), None, read, carried_layout(X))
