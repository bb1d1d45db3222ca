"""A block of weights with one L2 penalty, and the rows' entries in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skdisc._additive.rows import term_gains
from skdisc._additive.rows.backfit import Backfit
from skdisc._additive.rows.fields import SearchRows, TermViews

_MAX_UNSEEN_CELLS = 255  # in a term that gives every key a cell, which saves numbering them


class Cells(NamedTuple):
    """Either `codes` gives each row's cell, from 1 (0 for none), or `listed` is CSC."""

    keys: np.ndarray
    codes: np.ndarray | None = None
    listed: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @property
    def first(self) -> int:
        """The row of the first key in an array of weights."""
        return int(self.listed is None)


def coded_cells(keys: np.ndarray) -> Cells:
    """From each row's key, or -1."""
    numbers, distinct = term_gains.number_keys(keys)
    numbers += 1
    return Cells(distinct, numbers.astype(np.min_scalar_type(len(distinct))))


def listed_cells(rows: np.ndarray, keys: np.ndarray, values: np.ndarray) -> Cells:
    numbers, distinct = term_gains.number_keys(keys.astype(np.int64, copy=False))
    values = values.astype(np.float64, copy=False)
    return Cells(distinct, None, term_gains.group_by_cell(rows, numbers, values, len(distinct)))


def cells_of(rows: SearchRows, views: TermViews) -> Cells:
    fields = rows.fields_of(views)
    entries, members = [field.entries for field in fields], np.array(views, np.int32)
    if all(each.starts is None for each in entries):
        n_keys = rows.n_keys(views)
        if n_keys > max(_MAX_UNSEEN_CELLS, rows.n_rows // 64):
            return coded_cells(rows.kernel.keys(members, np.empty(rows.n_rows, np.int64), 0))
        codes = np.empty(rows.n_rows, np.min_scalar_type(n_keys))
        return Cells(np.arange(n_keys), rows.kernel.keys(members, codes, 1))
    if views == (fields[0].own_view,):  # its bags may be longer than the kernel takes
        assert entries[0].values is not None
        return listed_cells(entries[0].rows(), entries[0].positions, entries[0].values)
    lengths = np.prod([each.lengths() for each in entries], axis=0, dtype=np.int64)
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return listed_cells(owners, *rows.kernel.entries(members, lengths))


@dataclass(eq=False)
class Term:
    views: TermViews
    cells: Cells
    weights: np.ndarray  # cells x outputs
    hessians: np.ndarray
    penalty: float
    gain: float = 0.0
    effective_dof: float = 0.0
    squared_norm: float = 0.0  # of its weights
    learns_penalty: bool = True
    others: np.ndarray | None = None  # the share of each cell that is left without one observation

    @classmethod
    def of(cls, views: TermViews, cells: Cells, n_outputs: int, penalty: float) -> "Term":
        shape = (cells.first + len(cells.keys), n_outputs)
        return cls(views, cells, np.zeros(shape), np.zeros(shape, np.float32), penalty)

    def seen(self) -> np.ndarray:
        """Which of its keys some fitted row has."""
        return self.hessians[self.cells.first :].max(axis=1) > 0

    def width(self, n_keys: int) -> int:
        """A small or well-filled term has a column for every key, any other for those seen."""
        n_seen = len(self.cells.keys)
        return n_keys if n_keys <= max(256, 2 * n_seen) else n_seen

    def move_to(self, cells: Cells) -> None:
        """Go on with other rows. Keys that they share with the old ones keep their weights."""
        _, old, new = np.intersect1d(self.cells.keys, cells.keys, True, True)
        moved = Term.of(self.views, cells, self.weights.shape[1], self.penalty)
        moved.weights[cells.first + new] = self.weights[self.cells.first + old]
        self.cells, self.weights, self.hessians = cells, moved.weights, moved.hessians
        self.others = None

    def step(self, backfit: Backfit) -> None:
        state = self.weights, self.hessians, self.penalty
        if self.cells.listed is None:
            self.effective_dof, self.squared_norm = backfit.step_coded(self.cells.codes, *state)
        else:
            self.effective_dof, self.squared_norm = backfit.step_listed(*self.cells.listed, *state)

    def add_to(self, sums: Backfit, by_cell: np.ndarray, power: int = 1) -> None:
        """Add to each row its cells' values, times its entries to some power."""
        if self.cells.listed is None:
            sums.add(self.cells.codes, by_cell)
        else:
            starts, rows, values = self.cells.listed
            sums.add_listed(starts, rows, values**power, by_cell)

    def variances(self, observations: np.ndarray | None) -> np.ndarray:
        """Of each weight under the posterior, with one typical observation left out."""
        if self.others is None:
            if self.cells.listed is None:
                assert self.cells.codes is not None
                counts = np.bincount(self.cells.codes, observations, len(self.weights))
            else:
                starts, rows, _ = self.cells.listed
                each = np.ones(len(rows)) if observations is None else observations[rows]
                counts = np.diff(np.r_[0, np.cumsum(each)][starts])
            self.others = 1 - 1 / np.maximum(counts, 1)[:, None]
        variances = 1 / (self.hessians * self.others + self.penalty)
        variances[: self.cells.first] = 0
        return variances
