"""Fields as users see and give them: `fields_` and the `fields=` argument."""

from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

import numpy as np

from skdisc._core.inputs.matrix import Matrix
from skdisc._core.layout import Layout, suggest
from skdisc._core.params import check_int

NO_FIELDS = (
    "X carries no description of its fields (slicing, stacking and other libraries' transformers "
    "drop it). Pass fields=encoder.fields_, or encode the whole table with TableEncoder."
)


class Fields(Mapping[str, Any]):
    """A read-only mapping from a field's name to its columns.

    The columns are a `range` where they are contiguous, else a sorted array. Saved models name
    this class, so it stays in this module.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def _number(self, name: str) -> int:
        field = self._layout.find(name)
        if field is None:
            raise KeyError(name)
        return field

    def bins(self, name: str) -> range:
        """The columns of a field that are ordered bins, lowest first; empty if it has none."""
        return self._layout.bins(self._number(name))

    def __getitem__(self, name: str) -> range | np.ndarray:
        spans = self._layout.spans(field := self._number(name))
        if len(spans) <= 1:
            return range(*spans[0]) if len(spans) else range(0)
        return self._layout.columns(field)

    def __contains__(self, name: object) -> bool:
        return self._layout.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return self._layout.iter_names()

    def __len__(self) -> int:
        return self._layout.n_fields

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Fields):
            return self._layout.fingerprint == other._layout.fingerprint
        if not isinstance(other, Mapping):
            return NotImplemented
        return len(self) == len(other) and all(
            name in self and np.array_equal(self[name], columns) for name, columns in other.items()
        )

    def __repr__(self) -> str:
        shown = ", ".join(f"{name!r}: {self[name]!r}" for name in islice(self, 8))
        return f"Fields({{{shown}{f', ... ({len(self):,} in all)' if len(self) > 8 else ''}}})"

    def __getstate__(self) -> dict[str, Any]:
        return self._layout.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._layout = object.__new__(Layout)
        self._layout.__setstate__(state)


def training_fields(fields: Any, matrix: Matrix) -> Layout | None:
    """The layout that `fields=` means in `fit`.

    A matrix that lost its layout gets it back from an encoder's `fields_`, so that another
    encoder's output is refused later.
    """
    layout = resolve_fields(fields, matrix.shape[1], matrix.names, matrix.layout)
    if matrix.layout is None and isinstance(fields, Fields):
        matrix.layout = layout
    return layout


def resolve_fields(
    fields: Any, n_columns: int, names: list[str] | None, carried: Layout | None
) -> Layout | None:
    """The layout that a `fields=` argument means for this input; None if there is none."""
    if fields is None:
        if carried is not None and carried.n_fields:
            return carried
        return None if names is None else Layout.of_columns(n_columns, names)
    if isinstance(fields, Fields):
        if fields._layout.n_columns != n_columns:
            raise ValueError(
                f"fields describes {fields._layout.n_columns} columns, but X has {n_columns}. "
                "Pass the fields_ of the encoder that made X."
            )
        return fields._layout
    if isinstance(fields, Mapping):
        return _from_mapping(fields, n_columns, names)
    if isinstance(fields, str) and fields == "columns":
        return Layout.of_columns(n_columns, names)
    groups = np.asarray(fields)
    if groups.shape != (n_columns,) or groups.dtype.kind not in "iu" or (groups < -1).any():
        raise ValueError(
            'fields must be None, "columns", a mapping from name to columns, or one integer group '
            f"number (-1 for none) for each of the {n_columns} columns of X; got {fields!r:.80}."
        )
    groups = groups.astype(np.int64)
    return layout_of_groups(n_columns, np.arange(n_columns), groups, int(groups.max()) + 1)


def layout_of_groups(
    n_columns: int, columns: np.ndarray, groups: np.ndarray, n_numbered: int
) -> Layout:
    """Sorted, distinct `columns` and the numbered field of each, or -1."""
    if not len(columns):
        return Layout(n_columns, [], n_numbered)
    first = np.flatnonzero(np.r_[True, (np.diff(groups) != 0) | (np.diff(columns) != 1)])
    last = np.r_[first[1:], len(columns)] - 1
    runs = np.zeros((len(first), 5), np.int64)
    runs[:, :3] = np.column_stack([columns[first], columns[last] + 1, groups[first]])
    return Layout(n_columns, runs[groups[first] >= 0], n_numbered)


def column_positions(
    argument: str, columns: Any, n_columns: int, names: list[str] | None
) -> np.ndarray:
    """The sorted, distinct positions of columns given by position, name, slice or mask."""
    if isinstance(columns, slice):
        columns = range(n_columns)[columns]
    if not isinstance(columns, np.ndarray):
        listed = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
        position = {name: i for i, name in enumerate(names or ())}
        columns = np.array([_position(argument, column, position) for column in listed])
    elif columns.dtype.kind in "OU":
        return column_positions(argument, columns.tolist(), n_columns, names)
    if columns.dtype == bool and columns.shape == (n_columns,):
        return np.flatnonzero(columns)
    if columns.size and (columns.ndim != 1 or columns.dtype.kind not in "iu"):
        raise ValueError(f"{argument} must list column positions or names; got {columns!r:.80}.")
    outside = columns[(columns < 0) | (columns >= n_columns)]
    if outside.size:
        raise ValueError(
            f"{argument} holds column {outside[0]}, but X has the columns 0 to {n_columns - 1}."
        )
    return np.unique(columns).astype(np.int64)


def field_numbers(argument: str, fields: Any, layout: Layout, number_name: str) -> set[int]:
    """Of one or more fields, given by name or number. Errors call a number `number_name`."""
    listed = [fields] if isinstance(fields, str) or not np.iterable(fields) else fields
    return {
        layout.number(field, argument)
        if isinstance(field, str)
        else check_int(number_name, field, 0, layout.n_fields - 1)
        for field in listed
    }


def _position(argument: str, column: Any, position: dict[str, int]) -> Any:
    if not isinstance(column, str):
        return column
    if column not in position:
        hint = suggest(column, list(position)) if position else "X has no names; give positions."
        raise ValueError(f"{argument} names an unknown column, {column!r}. {hint}")
    return position[column]


def _from_mapping(fields: Mapping[Any, Any], n_columns: int, names: list[str] | None) -> Layout:
    runs = []
    for field, (name, columns) in enumerate(fields.items()):
        if isinstance(columns, range) and columns.step == 1 and 0 <= columns.start <= columns.stop:
            # Kept lazy, as a hashed field may have billions of columns.
            column_positions(f"fields[{name!r}]", columns[-1:], n_columns, names)
            runs += [[columns.start, columns.stop, field, 0, 0]] if columns else []
            continue
        positions = column_positions(f"fields[{name!r}]", columns, n_columns, names)
        spans = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
        runs += [[part[0], part[-1] + 1, field, 0, 0] for part in spans if len(part)]
    runs.sort()
    field_names = list(fields)
    for before, after in pairwise(runs):
        if after[0] < before[1]:
            raise ValueError(
                f"fields puts column {after[0]} in both {field_names[before[2]]!r} and "
                f"{field_names[after[2]]!r}; a column belongs to one field at most."
            )
    return Layout(n_columns, runs, 0, field_names)
