"""Taking and stacking the rows of frames, whose types a reader may choose anew for each batch."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skdisc._core.inputs.libraries import (
    library_of,
    view_frame,
)
from skdisc._core.inputs.take import has_large_ids, join_columns, pandas_column

# The cells of one column in one part: a narwhals Series, or a list.
_Piece = Any


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def stack_tables(parts: Sequence[Any]) -> Any:
    """One frame; or dicts or rows, if no part is a frame or its library cannot hold the cells."""
    frames = [view_frame(part) for part in parts]
    if all(isinstance(frame, nw.Series) for frame in frames):
        stacked = stack_tables([series.alias("cells").to_frame().to_native() for series in frames])
        return view_frame(stacked)["cells"].alias(frames[0].name).to_native()
    types = [None if frame is None else (frame.implementation, _types(frame)) for frame in frames]
    if types[0] is not None and all(own == types[0] for own in types):
        return nw.maybe_reset_index(nw.concat(frames)).to_native()

    columns = _align(parts, frames)
    first = next((frame for frame in frames if frame is not None), None)
    if first is not None and (library_of(first) == "pandas" or _has_names(columns)):
        stacked = [_stack_column(label, pieces, first) for label, pieces in columns.items()]
        if all(column is not None for column in stacked):
            return join_columns(stacked)
    rows = zip(*map(_cells, columns.values()), strict=True)
    if _has_names(columns):
        return [dict(zip(columns, row, strict=True)) for row in rows]
    return list(map(list, rows))


def _types(frame: Any) -> list[tuple[Any, Any]]:
    """The library's own, which tell more apart than those of narwhals."""
    native = frame.to_native()
    types = native.schema.types if library_of(native) == "pyarrow" else native.dtypes
    return list(zip(frame.columns, types, strict=True))


def _align(parts: Sequence[Any], frames: list[Any]) -> dict[Any, list[_Piece]]:
    """Each column's pieces: by label where a part has labels, and else by position."""
    tables = list(map(_pieces, parts, frames))
    # Steps that learnt from the first part take another kind of labels by position.
    named = _has_names(tables[0])
    tables = [
        list(own.values()) if isinstance(own, dict) and _has_names(own) != named else own
        for own in tables
    ]
    labelled = [table for table in tables if isinstance(table, dict)]
    labels = list(dict.fromkeys(chain(*labelled)) if labelled else range(len(tables[0])))
    columns: dict[Any, list[_Piece]] = {label: [] for label in labels}
    for part, table in zip(parts, tables, strict=True):
        if len(table) != len(labels) and not is_records(part):
            raise ValueError(
                f"One batch has {len(table)} columns, but together they have {labels!s:.200}. "
                "Give every batch the same columns."
            )
        own = table if isinstance(table, dict) else dict(zip(labels, table, strict=True))
        for label, pieces in columns.items():
            pieces.append(own[label] if label in own else [None] * len(part))
    return columns


def _has_names(table: Any) -> bool:
    return isinstance(table, dict) and any(isinstance(label, str) for label in table)


def _pieces(part: Any, frame: Any) -> dict[Any, _Piece] | list[_Piece]:
    if frame is not None:
        return dict(zip(frame.columns, frame.iter_columns(), strict=True))
    if is_records(part):
        return {key: [row.get(key) for row in part] for key in dict.fromkeys(chain(*part))}
    if isinstance(part, list | tuple):
        return list(map(list, zip(*part, strict=True)))
    array = part.toarray() if sparse.issparse(part) else part
    if array.dtype.names:
        return {name: _listed(array[name]) for name in array.dtype.names}
    return list(map(_listed, array.T))


def _listed(values: np.ndarray) -> list[Any]:
    kind = values.dtype.kind  # nanoseconds would be listed as integers
    return (values.astype(f"{kind}8[us]") if kind in "Mm" else values).tolist()


def _cells(pieces: list[_Piece]) -> list[Any]:
    """As Python values, with None for each missing one."""
    cells: list[Any] = []
    for piece in pieces:
        if isinstance(piece, nw.Series):
            pairs = zip(piece.to_list(), piece.is_null().to_list(), strict=True)
            piece = [None if missing else cell for cell, missing in pairs]
        cells += (None if isinstance(cell, float) and cell != cell else cell for cell in piece)
    return cells


def _stack_column(label: Any, pieces: list[_Piece], like: Any) -> Any:
    """In the library of the frame `like`; None if that cannot hold the cells as they are."""
    library, backend = library_of(like), like.implementation
    series = [piece for piece in pieces if isinstance(piece, nw.Series)]
    if len(series) == len(pieces) and all(own.implementation is backend for own in series):
        frames = [own.to_frame() for own in series]
        if all(_types(frame) == _types(frames[0]) for frame in frames):
            return nw.maybe_reset_index(nw.concat(frames)).get_column(label)
    # The libraries' own promotions turn numbers to text, merge large ids and drop categories.
    cells, types = _cells(pieces), {own.dtype for own in series if not own.is_null().all()}
    categorical = any(own in (nw.Categorical, nw.Enum) for own in types)
    if library == "pandas":
        return pandas_column(label, cells, categorical)
    items = list(chain.from_iterable(c if type(c) is list else [c] for c in cells))
    kinds = set(map(type, items)) - {type(None)}
    dtype: Any = nw.Float32 if kinds == {float} and types == {nw.Float32} else None
    if kinds == {int, float} and not has_large_ids(items):
        dtype = nw.List(nw.Float64) if list in set(map(type, cells)) else nw.Float64
    elif len(kinds) > 1:
        return None
    try:
        column = nw.new_series(label, cells, dtype, backend=backend)
    except (TypeError, ValueError, OverflowError):
        return None
    if categorical and library == "pyarrow":  # a cast would make text of integers
        return nw.from_native(column.to_native().dictionary_encode(), series_only=True).alias(label)
    return column.cast(nw.Categorical) if categorical and kinds == {str} else column
