"""The slopes of numeric fields, which take one joint Newton step.

Correlated fields defeat steps taken one at a time. Each slope has its own penalty from the
evidence, drawn toward the one that would suit them all.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.scores import Scores
from skdisc._newton.rows import measure

Column = Callable[[slice], np.ndarray]  # a line's values in some rows

_VALUES_PER_CHUNK = 1 << 22
_KEPT_VALUES = 1 << 24  # more are looked up again at each step


class Lines:
    """A few hundred lines at most, and the intercept, which is the first column."""

    def __init__(self, signs: list[int], n_outputs: int, are_bounded: bool) -> None:
        """Unless the values `are_bounded`, a few rows may hold most of a line's Hessian."""
        self.signs, self.are_bounded = np.array([0, *signs]), are_bounded
        self.slopes = np.zeros((len(self.signs), n_outputs))
        self.penalties = np.r_[1e-3, np.full(len(signs), constants.FIRST_PENALTY)]
        self.dofs = np.zeros(len(self.signs))

    def set_rows(self, columns: list[Column], n_rows: int) -> None:
        self.columns, self.n_rows, self.n_steps = columns, n_rows, 0
        is_small = n_rows * len(self.signs) <= _KEPT_VALUES
        self.kept = self._values(slice(None)) if is_small else None

    def _values(self, rows: slice) -> np.ndarray:
        """Columns x rows."""
        values = np.ones((len(self.signs), len(range(self.n_rows)[rows])), np.float32)
        for place, column in enumerate(self.columns, 1):
            values[place] = column(rows)
        return values

    def _chunks(self, stride: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
        size = _VALUES_PER_CHUNK // len(self.signs) * stride
        for first in range(0, self.n_rows, size):
            rows = slice(first, first + size, stride)
            yield rows, self._values(rows) if self.kept is None else self.kept[:, rows]

    def _measure_hessians(self, scores: Scores) -> None:
        """Of each output, from enough rows; the step's length makes up for the rest."""
        stride = 1 + self.are_bounded * self.n_rows // constants.HESSIAN_ROWS
        factor = np.float32(self.n_rows / len(range(0, self.n_rows, stride)))
        self.hessians = np.zeros((scores.n_outputs, len(self.signs), len(self.signs)))
        for rows, values in self._chunks(stride):
            roots = np.sqrt(scores.curvatures(rows) * factor)
            roots[roots < 1e-8] = 0  # subnormal numbers are very slow
            for hessian, root in zip(self.hessians, np.ascontiguousarray(roots.T), strict=True):
                scaled = values * root
                hessian += scaled @ scaled.T

    def add_to(self, scores: Scores, steps: np.ndarray, out: np.ndarray) -> None:
        for rows, values in self._chunks():
            out[rows, : scores.n_outputs] += values.T @ steps.astype(np.float32)

    def step(self, scores: Scores) -> np.ndarray:
        """Returns how far each slope moved."""
        scores.refresh()
        if self.n_steps % constants.STEPS_PER_HESSIAN == 0 or self.n_steps < 6:
            self._measure_hessians(scores)
        self.n_steps += 1
        by_row = scores.quadratic.gradients[:, : scores.n_outputs]
        pulls = self.penalties[:, None] * self.slopes
        gradients = sum((values @ by_row[rows] for rows, values in self._chunks()), pulls)
        diagonals = np.einsum("kjj->kj", self.hessians)
        ridges = self.penalties + 1e-5 * diagonals  # above the rounding of float32 sums
        hessians = self.hessians + ridges[:, :, None] * np.eye(len(self.signs))
        inverses = np.linalg.inv(hessians)
        self.dofs = (1 - ridges * np.einsum("kjj->kj", inverses)).clip(0).sum(axis=0)
        steps = -np.einsum("kij,jk->ik", inverses, gradients)
        if self.signs.any():
            steps[:, 0] = self._within_signs(hessians[0], gradients[:, 0], steps[:, 0])

        changes = scores.changes
        self.add_to(scores, steps, changes)
        slope, curvature = measure(scores.quadratic, [changes], scores.threads())
        fall = -float(slope[0] + (pulls * steps).sum())
        length = fall / (float(curvature[0, 0] + (self.penalties @ steps**2).sum()) + 1e-300)
        squares = np.einsum("ik,ik,i->", changes, changes, scores.weights)
        size = math.sqrt(squares / (scores.n_outputs * scores.weights.sum())) + 1e-300
        length = min(max(length, 0.0), 1.0, scores.longest_step / size)
        changes *= length
        scores.backfit.drift += (length * size) ** 2
        self.slopes[1:] += length * steps[1:]
        scores.intercept += length * steps[0]
        return length * steps[1:]

    def _within_signs(
        self, hessian: np.ndarray, gradient: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        """Stop at zero the slopes that would cross it, and solve again for the others."""
        slopes, stopped = self.slopes[:, 0], np.zeros(len(step), bool)
        while (wrong := (self.signs * (slopes + step) < 0) & ~stopped).any():
            stopped |= wrong
            step = np.where(stopped, -slopes, 0.0)
            pull = (gradient + hessian @ step)[~stopped]
            step[~stopped] = -np.linalg.solve(hessian[~stopped][:, ~stopped], pull)
        return step


def learn_penalties(groups: list[Lines], dispersion: float) -> None:
    squares = [np.square(lines.slopes[1:]).sum(axis=1) for lines in groups]
    total_dof = sum(lines.dofs[1:].sum() for lines in groups)
    pooled = (sum(map(np.sum, squares)) + constants.LINE_PRIOR_SQUARE * dispersion) / (
        total_dof + 1
    )
    for lines, own in zip(groups, squares, strict=True):
        dofs = lines.dofs[1:] + constants.POOLING
        wanted = dispersion * dofs / (own + constants.POOLING * pooled)
        lines.penalties[1:] = np.maximum(wanted, constants.MIN_LINE_PENALTY * dispersion)
