"""Takes some rows of any kind of table, column or matrix, and keeps its kind."""

from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as libraries
from scipy import sparse

from skdisc._core.csr import LAYOUT_ATTRIBUTE
from skdisc._core.inputs.libraries import (
    library_of,
    view_frame,
)
from skdisc._core.inputs.matrix import carried_layout
from skdisc._core.inputs.row_arrays import EXACT_FLOATS
from skdisc._core.inputs.sparse_input import read_sparse


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """A copy of the rows at these positions, with the fields of X."""
    if sparse.issparse(X):
        return with_fields_of(X, checked_csr(X)[rows])
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    if library_of(X) == "pandas" and isinstance(X, libraries.get_pandas().Categorical):
        return X[rows]
    frame = view_frame(X)
    return np.asanyarray(X)[rows] if frame is None else take_frame(frame, rows)


def checked_csr(X: Any) -> Any:
    """SciPy's indexing trusts the structure, so it is checked first."""
    read_sparse(X, True, None, "X")
    return X.tocsr()


def with_fields_of(source: Any, matrix: Any) -> Any:
    if (layout := carried_layout(source)) is not None:
        setattr(matrix, LAYOUT_ATTRIBUTE, layout)
    return matrix


def take_frame(frame: Any, rows: np.ndarray) -> Any:
    with suppress(NotImplementedError, ValueError):
        return frame[rows].to_native()
    # Arrow cannot take from views, nor from several dictionaries that hold a null.
    if isinstance(frame, nw.Series):
        taken = take_frame(frame.alias("cells").to_frame(), rows)
        return view_frame(taken)["cells"].to_native()
    if library_of(frame) == "pandas":
        return join_columns([_take_column(column, rows) for column in frame.iter_columns()])
    table, arrow = frame.to_native(), libraries.get_pyarrow()
    columns = [_take_arrow(column, rows) for column in table.columns]
    return arrow.table(columns, names=table.column_names, metadata=table.schema.metadata)


def _take_column(column: Any, rows: np.ndarray) -> Any:
    with suppress(NotImplementedError, ValueError):
        return nw.maybe_reset_index(column[rows])
    cells = column.to_list()
    return pandas_column(column.name, [cells[row] for row in rows.tolist()], False)


def _take_arrow(column: Any, rows: np.ndarray) -> Any:
    arrow = libraries.get_pyarrow()
    with suppress(NotImplementedError, ValueError):
        is_view = column.type == arrow.string_view()
        return (column.cast(arrow.large_string()) if is_view else column).take(rows)
    cells = column.to_pylist()
    taken = [cells[row] for row in rows.tolist()]
    if arrow.types.is_dictionary(column.type):
        return arrow.array(taken).dictionary_encode()
    return arrow.array(taken, column.type)


def join_columns(columns: list[Any]) -> Any:
    return nw.concat([column.to_frame() for column in columns], how="horizontal").to_native()


def pandas_column(label: Any, cells: list[Any], categorical: bool) -> Any:
    cells = [np.nan if cell is None else cell for cell in cells]
    pandas = libraries.get_pandas()
    column = pandas.Series(cells, dtype=object, name=label)
    is_exact = not has_large_ids(cells)  # as floats
    if categorical:
        listed = None if is_exact else pandas.Index(column.dropna().unique(), dtype=object)
        column = column.astype(pandas.CategoricalDtype(listed))
    elif is_exact:
        column = column.infer_objects()
    return nw.from_native(column, series_only=True)


def has_large_ids(cells: list[Any]) -> bool:
    return any(isinstance(cell, int) and abs(cell) > EXACT_FLOATS for cell in cells)
