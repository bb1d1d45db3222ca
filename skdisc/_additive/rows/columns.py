"""Columns of numbers that all the rows have, for slopes that take one joint step."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from skdisc._additive.rows.cells import Cells
from skdisc._additive.rows.groups import GroupEffects
from skdisc._additive.rows.noise import Noise
from skdisc._core.entries import Entries
from skdisc._newton.rows import measure

Column = Callable[[slice], np.ndarray]  # its values in some rows

_VALUES_PER_CHUNK = 1 << 22
_KEPT_VALUES = 1 << 24  # more are looked up again at each step


class Columns:
    """A column of ones, and then the given ones. Slopes and steps are columns x outputs."""

    def __init__(
        self, noise: Noise, columns: list[Column], are_bounded: bool, groups: GroupEffects | None
    ) -> None:
        """Unless the values `are_bounded`, a few rows may hold most of a column's Hessian."""
        self.noise, self.scores, self.columns, self.are_bounded = (
            noise,
            noise.scores,
            columns,
            are_bounded,
        )
        self.groups = groups
        self._ratios: tuple[object, np.ndarray] | None = None
        self.n_rows, self.width = len(self.scores.y), 1 + len(columns)
        self.kept = self._values(slice(None)) if self.n_rows * self.width <= _KEPT_VALUES else None

    def _values(self, rows: slice) -> np.ndarray:
        values = np.ones((self.width, len(range(self.n_rows)[rows])), np.float32)
        for place, column in enumerate(self.columns, 1):
            values[place] = column(rows)
        return values

    def _chunks(self, stride: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
        size = _VALUES_PER_CHUNK // self.width * stride
        for first in range(0, self.n_rows, size):
            rows = slice(first, first + size, stride)
            yield rows, self._values(rows) if self.kept is None else self.kept[:, rows]

    def gradients(self) -> np.ndarray:
        """As of the last refresh."""
        by_row = self.scores.quadratic.gradients[:, : self.scores.n_outputs]
        if self.groups is not None:
            by_row = self.groups.row_gradients()
        zeros = np.zeros((self.width, self.scores.n_outputs))
        return sum((values @ by_row[rows] for rows, values in self._chunks()), zeros)

    def hessians(self) -> np.ndarray:
        """Outputs x columns x columns, from enough rows. A step's length makes up for the rest."""
        scores = self.scores
        stride = 1 + self.are_bounded * self.n_rows // scores.tuning.hessian_rows
        factor = np.float32(self.n_rows / len(range(0, self.n_rows, stride)))
        hessians = np.zeros((scores.n_outputs, self.width, self.width))
        means = None if self.groups is None else self._group_means(self.groups)
        for rows, values in self._chunks(stride):
            roots = np.sqrt(scores.curvatures(rows) * factor)
            roots[roots < 1e-8] = 0  # subnormal numbers are very slow
            for k, root in enumerate(np.ascontiguousarray(roots.T)):
                if means is None or self.groups is None:
                    scaled = values * root
                else:
                    scaled = (values - means[k][self.groups.codes[rows]].T) * root
                hessians[k] += scaled @ scaled.T
        return hessians

    def _group_means(self, groups: GroupEffects) -> np.ndarray:
        """Outputs x groups x columns: the part of each mean that the group's effect would take.

        Without it, the Gram matrix is that of generalised least squares (Fuller and Battese, 1973).
        """
        curvatures = self.scores.curvatures()
        totals = groups.by_group(curvatures)
        taken = (1 - np.sqrt(groups.penalty / (totals + groups.penalty))) / (totals + 1e-30)
        means = np.zeros((self.scores.n_outputs, len(totals), self.width), np.float32)
        for rows, values in self._chunks():
            codes, starts = groups.codes[rows], np.arange(values.shape[1] + 1)
            for k, own in enumerate(means):
                shares = curvatures[rows, k] * taken[codes, k]
                own += sparse.csc_array((shares, codes, starts), (len(own), len(codes))) @ values.T
        return means

    def variance_ratios(self) -> np.ndarray:
        """Like `Rows.variance_ratios`, for each column's gradient."""
        chosen, excess = state = self.noise.excess_variances()
        if self._ratios is None or self._ratios[0] is not state:
            added, hessians = np.zeros((2, self.width, self.scores.n_outputs))
            if len(excess):
                by_row = np.zeros_like(self.noise.curvatures)
                by_row[chosen] = excess
                for rows, values in self._chunks():
                    squares = values * values
                    added += squares @ by_row[rows]
                    hessians += squares @ self.noise.curvatures[rows]
            self._ratios = state, 1 + added / (hessians + 1e-30)
        return self._ratios[1]

    def add(self, steps: np.ndarray) -> None:
        self.scores.backfit.flush()
        for rows, values in self._chunks():
            self.scores.changes[rows, : self.scores.n_outputs] += values.T @ steps.astype("f")

    def add_best_multiple(self, steps: np.ndarray, slope: float, curvature: float) -> float:
        """Right after a refresh, go up to the whole way along `steps`, and return how far.

        `slope` and `curvature` are the derivatives of the penalty in that direction.
        """
        scores, changes = self.scores, self.scores.changes
        self.add(steps)
        if (groups := self.groups) is not None:
            moves = groups.responses(changes[:, : scores.n_outputs])
            changes[:, : scores.n_outputs] += moves[groups.codes]
            slope += groups.penalty * float(np.vdot(groups.weights, moves))
            curvature += groups.penalty * float(np.vdot(moves, moves))
        slopes, curvatures = measure(scores.quadratic, [changes], scores.threads())
        length = -(float(slopes[0]) + slope) / (float(curvatures[0, 0]) + curvature + 1e-300)
        squares = np.einsum("ik,ik,i->", changes, changes, scores.weights)
        size = math.sqrt(squares / (scores.n_outputs * scores.weights.sum())) + 1e-300
        length = min(max(length, 0.0), 1.0, scores.max_step / size)
        changes *= length
        if groups is not None:
            groups.weights += length * moves
        scores.backfit.drift += (length * size) ** 2
        return length


def looked_up(by_cell: np.ndarray, cells: Cells, rows: slice) -> np.ndarray:
    assert cells.codes is not None
    return by_cell.take(cells.codes[rows])


def at_position(entries: Entries, position: int, rows: slice) -> np.ndarray:
    """Of a field in which no row has two entries."""
    if entries.starts is None or entries.values is None:
        return entries.positions[rows] == position
    starts = entries.starts[:-1][rows]
    present = entries.starts[1:][rows] > starts
    at, values = starts[present], np.zeros(len(starts))
    values[present] = entries.values[at] * (entries.positions[at] == position)
    return values
