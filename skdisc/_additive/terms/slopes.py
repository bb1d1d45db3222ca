"""The slopes of numeric fields, which take one joint Newton step.

Correlated fields defeat steps taken one at a time. Each slope has its own penalty from the
evidence, drawn toward the one that would suit them all.
"""

import math

import numpy as np

from skdisc._additive.rows.columns import Columns
from skdisc._additive.rows.rows import Rows
from skdisc._training.evidence import evidence_penalty


class Slopes:
    """A few hundred at most. The first of every array is the intercept's."""

    def __init__(self, signs: list[int], rows: Rows) -> None:
        """A sign of 1 or -1 is the one that the slope must have."""
        self.signs = np.array([0, *signs])
        self.values = np.zeros((len(self.signs), rows.n_outputs))
        self.penalties = np.r_[1e-3, np.full(len(signs), rows.tuning.first_penalty)]
        self.dofs = np.zeros(len(self.signs))

    def set_columns(self, columns: Columns) -> None:
        self.columns, self.n_steps = columns, 0

    def step(self, rows: Rows) -> np.ndarray:
        """Returns how far each slope moved."""
        rows.refresh()
        tuning = rows.tuning
        if self.n_steps % tuning.steps_per_hessian == 0 or self.n_steps < tuning.first_sweeps:
            self.hessians = self.columns.hessians()
        self.n_steps += 1
        penalty_gradients = self.penalties[:, None] * self.values
        gradients = self.columns.gradients() + penalty_gradients
        diagonals = np.einsum("kjj->kj", self.hessians)
        ridges = self.penalties + 1e-5 * diagonals  # above the rounding of float32 sums
        hessians = self.hessians + ridges[:, :, None] * np.eye(len(self.signs))
        inverses = np.linalg.inv(hessians)
        self.dofs = (1 - ridges * np.einsum("kjj->kj", inverses)).clip(0).sum(axis=0)
        steps = -np.einsum("kij,jk->ik", inverses, gradients)
        if self.signs.any():
            steps[:, 0] = self._within_signs(hessians[0], gradients[:, 0], steps[:, 0])

        slope, curvature = (penalty_gradients * steps).sum(), (self.penalties @ steps**2).sum()
        steps *= self.columns.add_best_multiple(steps, float(slope), float(curvature))
        self.values[1:] += steps[1:]
        rows.intercept += steps[0]
        return steps[1:]

    def _within_signs(
        self, hessian: np.ndarray, gradient: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        """Stop at zero the slopes that would cross it, and solve again for the others."""
        slopes, stopped = self.values[:, 0], np.zeros(len(step), bool)
        while (wrong := (self.signs * (slopes + step) < 0) & ~stopped).any():
            stopped |= wrong
            step = np.where(stopped, -slopes, 0.0)
            remaining = (gradient + hessian @ step)[~stopped]
            step[~stopped] = -np.linalg.solve(hessian[~stopped][:, ~stopped], remaining)
        return step

    def free_z_score(self, at: int, dispersion: float) -> float:
        """A slope if it alone were free of its penalty and sign, in standard errors."""
        hessian, gradient = self.hessians[0], self.columns.gradients()[:, 0]
        mean = hessian[0, at] / hessian[0, 0]
        precision = max(hessian[at, at] - mean * hessian[0, at], 1e-300)
        response = precision * self.values[at, 0] - (gradient[at] - mean * gradient[0])
        return float(response / math.sqrt(precision * dispersion))


def learn_penalties(groups: list[Slopes], rows: Rows) -> None:
    tuning, dispersion = rows.tuning, rows.dispersion
    squares = [np.square(slopes.values[1:]).sum(axis=1) for slopes in groups]
    total_square = sum(map(np.sum, squares)) + tuning.slope_prior_square * dispersion
    pooled = total_square / (sum(slopes.dofs[1:].sum() for slopes in groups) + 1)
    for slopes, own in zip(groups, squares, strict=True):
        dofs, own = slopes.dofs[1:] + tuning.pooling, own + tuning.pooling * pooled
        wanted = evidence_penalty(dispersion, dofs, own)
        slopes.penalties[1:] = np.maximum(wanted, tuning.min_slope_penalty * dispersion)
