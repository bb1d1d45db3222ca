"""Compiles a model's weights into the tables that prediction looks rows up in.

A table has an axis for each of some fields, which turns the field's position into a digit. The
digits, in mixed radix, are a cell's key. Terms on the same fields share one table while
that stays small, so a cross of several grids costs one look-up, and its shifts cost none.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skdisc._cross_search.term_table import FIRST_COLUMN, FIRST_KEY, FIRST_VIEW, TermTable

MISMATCHED = "The fitted state is damaged, or its parts do not belong together; fit again."

# In weights. Larger tables would spare look-ups, but each would then miss the cache.
_LARGEST_TABLE = 1 << 14
_ALL_TABLES = 1 << 20
_CELLS_PER_WEIGHT = 4  # a dictionary takes as much room as a table this sparse


@dataclass(frozen=True, eq=False)
class Axis:
    """Digit 0 is for a row without an entry, and its cells are zero."""

    field: int
    size: int
    digits: np.ndarray | None  # of no entry and then of each position; None for 0, 1, 2, ...
    centre: float = 0.0  # taken off the value of a field of one column, in every row


class CompiledTable(NamedTuple):
    axes: tuple[Axis, ...]
    weights: np.ndarray  # cells x outputs
    keys: np.ndarray | None = None  # of the cells, in digits from 1, if only some are stored


def compile_tables(terms: TermTable, coef: np.ndarray, widths: list[int]) -> list[CompiledTable]:
    """Each field's own table, and then the others. `coef` is columns x outputs."""
    starts = np.cumsum([0, *widths])
    if (
        terms.n_columns != starts[-1]
        or coef.ndim != 2
        or len(coef) != terms.width
        or not coef.shape[1]
    ):
        raise ValueError(MISMATCHED)
    state, n_outputs = terms.state, coef.shape[1]
    scales = np.r_[
        np.repeat(state["stretch_scales"], _lengths(terms)),
        np.repeat(state["term_scales"], terms.widths),
    ]
    weights = coef * scales[:, None]
    if not np.isfinite(weights).all() or not np.isfinite(state["centres"]).all():
        raise ValueError(MISMATCHED)
    own = np.split(
        np.insert(weights[: starts[-1]], starts[:-1], 0, axis=0),
        starts[1:-1] + np.arange(1, len(widths)),
    )
    tables = [
        CompiledTable((Axis(field, len(rows), None),), rows) for field, rows in enumerate(own)
    ]

    by_fields: dict[tuple[tuple[int, float], ...], list[CompiledTable]] = defaultdict(list)
    for term in _read_terms(terms, weights, starts):
        first = term.axes[0]
        if len(term.axes) == 1 and not first.centre and first.size <= len(own[first.field]):
            own[first.field] += _spread(_dense(term), (first.digits,))
        else:
            by_fields[tuple((axis.field, axis.centre) for axis in term.axes)].append(term)
    max_cells = min(_LARGEST_TABLE, _ALL_TABLES // (len(by_fields) or 1)) // n_outputs
    folder = _Folder()
    for group in by_fields.values():
        foldable = []
        for term in group:
            if _n_cells(term.axes) > max(max_cells, _CELLS_PER_WEIGHT * len(term.weights)):
                tables.append(term)
            else:
                foldable.append(term)
        tables += folder.fold(foldable, max_cells)
    return tables


def sum_of_constants(terms: TermTable, coef: np.ndarray) -> np.ndarray:
    """What the terms without members add to every row. They get no table."""
    chosen = (np.diff(terms.terms[:, FIRST_VIEW]) == 0) & (terms.widths > 0)
    weights = coef[terms.terms[:-1, FIRST_COLUMN][chosen]]
    return np.sum(weights * terms.state["term_scales"][chosen, None], axis=0)


def _lengths(terms: TermTable) -> np.ndarray:
    return np.diff(terms.state["stretches"][:, 0], append=terms.n_columns)


def _read_axes(terms: TermTable, starts: np.ndarray) -> list[Axis]:
    """One for each view. The terms must place every field's columns where the encoder does."""
    fields, merges = terms.state["fields"], terms.state["merges"]
    if ((fields < 0) | (fields >= len(starts) - 1)).any():
        raise ValueError(MISMATCHED)
    first_columns, sources, positions = terms.state["stretches"][
        terms.state["stretches"][:, 1] >= 0
    ].T
    lengths = _lengths(terms)[terms.state["stretches"][:, 1] >= 0]
    widths = np.diff(starts)[fields]
    if (
        (first_columns - positions != starts[fields[sources]]).any()
        or (positions + lengths > widths[sources]).any()
        or (np.bincount(sources, lengths, len(fields)) != widths).any()
    ):
        raise ValueError(MISMATCHED)
    axes = []
    for source, size, merged in terms.views.tolist():
        digits = None
        if merged >= 0:
            digits = np.zeros(widths[source] + 1, np.int32)
            digits[1:] = merges[merged : merged + widths[source]] + 1
        centre = float(terms.state["centres"][source])
        axes.append(Axis(int(fields[source]), size + 1, digits, centre))
    return axes


def _read_terms(terms: TermTable, weights: np.ndarray, starts: np.ndarray) -> list[CompiledTable]:
    """Those that have weights and members, each with its keys."""
    views, members = _read_axes(terms, starts), terms.state["members"].tolist()
    rows, key_starts, tables = terms.terms.tolist(), terms.key_starts.tolist(), []
    spans = []  # of the keys in the terms' one dictionary
    for number, (row, following) in enumerate(pairwise(rows)):
        axes = tuple(views[view] for view in members[row[FIRST_VIEW] : following[FIRST_VIEW]])
        own = weights[row[FIRST_COLUMN] : following[FIRST_COLUMN]]
        n_keys, keys = math.prod(axis.size - 1 for axis in axes), np.arange(len(own))
        if row[FIRST_KEY] >= 0:
            keys = terms.keys[key_starts[number] : key_starts[number + 1]] - row[FIRST_KEY]
            spans.append((row[FIRST_KEY], row[FIRST_KEY] + n_keys))
        if not len(keys):
            continue
        if not 0 <= keys[0] <= keys[-1] < n_keys < 2**63 or (keys[1:] <= keys[:-1]).any():
            raise ValueError(MISMATCHED)
        if axes:
            tables.append(CompiledTable(axes, own, keys))
    if any(stop > start for (_, stop), (start, _) in pairwise(sorted(spans))):
        raise ValueError(MISMATCHED)
    return tables


def _n_cells(axes: tuple[Axis, ...]) -> int:
    return math.prod(axis.size for axis in axes)


def _dense(term: CompiledTable) -> np.ndarray:
    """The weights of every cell, with a dimension for each axis and one for the outputs."""
    assert term.keys is not None
    shape = [axis.size for axis in term.axes]
    dense = np.zeros((*shape, term.weights.shape[1]))
    digits = np.unravel_index(term.keys, [size - 1 for size in shape])
    dense[(slice(1, None),) * len(shape)][digits] = term.weights
    return dense


def _spread(dense: np.ndarray, digits: tuple[np.ndarray | None, ...]) -> np.ndarray:
    for dimension, chosen in enumerate(digits):
        if chosen is not None:
            dense = dense.take(chosen, dimension)
    return dense


def _folded(axes: tuple[Axis, ...], terms: list[CompiledTable]) -> CompiledTable:
    """The sum of the terms, on axes that tell apart all the positions that any of theirs do."""
    total = sum(_spread(_dense(term), tuple(map(_coarser, axes, term.axes))) for term in terms)
    return CompiledTable(axes, np.reshape(total, (_n_cells(axes), -1)))


def _coarser(fine: Axis, coarse: Axis) -> np.ndarray | None:
    """The digit of `coarse` for each digit of `fine`."""
    if fine is coarse:
        return None
    digits = np.zeros(fine.size, np.intp)
    own = np.arange(coarse.size) if coarse.digits is None else coarse.digits
    if fine.digits is None:  # it may have more digits than the field has positions
        digits[: len(own)] = own[: fine.size]
    else:
        digits[fine.digits] = own
    return digits


class _Folder:
    """Remembers the axes that it has joined, as many crosses share them."""

    def __init__(self) -> None:
        self.joined: dict[tuple[Axis, Axis], Axis] = {}

    def fold(self, terms: list[CompiledTable], max_cells: int) -> list[CompiledTable]:
        """Each term joins the first table that has room for it."""
        groups: list[tuple[tuple[Axis, ...], list[CompiledTable]]] = []
        for term in terms:
            for number, (axes, members) in enumerate(groups):
                finer = tuple(map(self._join, axes, term.axes))
                if _n_cells(finer) <= max(max_cells, _n_cells(axes) + _n_cells(term.axes)):
                    groups[number] = finer, [*members, term]
                    break
            else:
                groups.append((term.axes, [term]))
        return [_folded(axes, members) for axes, members in groups]

    def _join(self, one: Axis, other: Axis) -> Axis:
        if one is other or one.digits is None:
            return one
        if other.digits is None:
            return other
        if (one, other) not in self.joined:
            pairs = one.digits.astype(np.int64) * other.size + other.digits
            distinct, digits = np.unique(pairs, return_inverse=True)
            self.joined[one, other] = replace(
                one, size=len(distinct), digits=digits.astype(np.int32)
            )
        return self.joined[one, other]
