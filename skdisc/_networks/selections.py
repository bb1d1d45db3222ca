"""The columns and fields that reach a layer, after selecting and concatenating."""

from typing import Any

import numpy as np

from skdisc._core.fields import NO_FIELDS, column_positions, field_numbers
from skdisc._core.layout import FIELD, N_BINS, START, STEP, STOP, Layout


def select(
    columns: Any, fields: Any, n_columns: int, names: list[str] | None, layout: Layout | None
) -> tuple[np.ndarray, Layout | None]:
    """The (start, stop, new start, 1) of each chosen range of X, and the result's fields."""
    if columns is None and fields is None:
        return np.array([[0, n_columns, 0, 1]], np.int64), layout
    if columns is not None and fields is not None:
        raise ValueError("Pass columns or fields, not both.")
    if fields is None:
        spans = _column_spans(columns, n_columns, names)
    else:
        spans = _field_spans(fields, layout)
    if not len(spans):
        raise ValueError("No columns are selected.")
    sizes = spans[:, 1] - spans[:, 0]
    runs = np.column_stack([spans, np.cumsum(sizes) - sizes, np.ones_like(sizes)]).astype(np.int64)
    return runs, None if layout is None else _selected_layout(layout, runs, int(sizes.sum()))


def _column_spans(columns: Any, n_columns: int, names: list[str] | None) -> np.ndarray:
    if isinstance(columns, slice):
        columns = range(n_columns)[columns]
    if isinstance(columns, range) and columns.step == 1 and columns:  # kept lazy
        column_positions("columns", [columns[0], columns[-1]], n_columns, names)
        return np.array([[columns.start, columns.stop]])
    positions = column_positions("columns", columns, n_columns, names)
    firsts = np.diff(positions, prepend=-2) != 1
    return np.column_stack([positions[firsts], positions[np.roll(firsts, -1)] + 1])


def _field_spans(fields: Any, layout: Layout | None) -> np.ndarray:
    if layout is None:
        raise ValueError(NO_FIELDS)
    numbers = field_numbers("fields", fields, layout, "A field's number")
    spans = np.vstack([np.empty((0, 2), np.int64), *map(layout.spans, numbers)])
    return spans[np.argsort(spans[:, 0])]


def _selected_layout(layout: Layout, chosen: np.ndarray, width: int) -> Layout:
    pieces: list[tuple[int, int, int]] = []
    firsts = np.searchsorted(layout.runs[:, STOP], chosen[:, 0], side="right")
    lasts = np.searchsorted(layout.runs[:, START], chosen[:, 1])
    for (low, high, target, _), first, last in zip(chosen.tolist(), firsts, lasts, strict=True):
        for start, stop, field, step, _ in layout.runs[first:last].tolist():
            begin, end, shift = max(start, low), min(stop, high), target - low
            if step:
                pieces += [(c + shift, c + shift + 1, field + c - start) for c in range(begin, end)]
            else:
                pieces.append((begin + shift, end + shift, field))
    kept = {field: i for i, field in enumerate(sorted({piece[2] for piece in pieces}))}
    runs = [(start, stop, kept[field], 0, 0) for start, stop, field in pieces]
    return Layout(width, runs, 0, [layout.name(field) for field in kept])


def joined(a: Layout | None, b: Layout | None, a_width: int, b_width: int) -> Layout | None:
    """The fields of two layers side by side. A name that is taken gets a number."""
    if a is None and b is None:
        return None
    a, b = a or Layout(a_width, []), b or Layout(b_width, [])
    names = [*a.names, *a.unused_names(b.iter_names())]
    runs = b.runs.copy()
    runs[:, [START, STOP]] += a_width
    runs[:, FIELD] += a.n_fields
    runs[:, N_BINS] = 0
    return Layout(a_width + b_width, np.vstack([a.runs, runs]), a.n_numbered, names)


def field_runs(layout: Layout) -> np.ndarray:
    """The (start, stop, field, step) of each run."""
    return np.ascontiguousarray(layout.runs[:, [START, STOP, FIELD, STEP]])
