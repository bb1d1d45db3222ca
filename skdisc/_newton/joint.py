"""One Newton step for a few columns together, from their whole Hessian.

Correlated columns defeat steps that are taken one at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from skdisc._core.threads import thread_count
from skdisc._newton import gram
from skdisc._newton.problem import Penalty, Problem, Quadratic

_PRODUCTS_PER_CALL = 2e9  # so that Ctrl-C gets through
_PRODUCTS_PER_PART = 2e6
_MAX_PARTS = 8
_PART_BYTES = 1 << 26  # of all the parts' sums
_CLASS_DAMPING = 1.3  # classes step at once, so two rivals would each close the gap between them
_ACTIVE_SET_ROUNDS, _DESCENTS = 100, 5


class JointSums(NamedTuple):
    gradient: np.ndarray
    hessians: np.ndarray | None
    coupling: np.ndarray | None


class JointBlock:
    """If it holds every column, classes are solved together too, and its step is Newton's own."""

    def __init__(self, problem: Problem) -> None:
        self.problem, design = problem, problem.design
        self.width, self.n_outputs = design.n_joint + 1, problem.loss.n_outputs
        self.places = np.r_[np.arange(design.n_joint), len(design.columns)]
        self.is_whole = design.n_joint == len(design.columns)
        self.couples = self.is_whole and self.n_outputs > 1
        self.hessians: np.ndarray = np.empty(0)  # the loss's, per group of outputs that steps

    def step(
        self, quadratic: Quadratic, weights: np.ndarray, changes: np.ndarray, *, refresh: bool
    ) -> None:
        """Move `weights` and `changes`. Without `refresh`, the last Hessian serves."""
        penalty, n_groups = self.problem.penalty, 1 if self.couples else self.n_outputs
        gradient, start = self._sums(quadratic, changes, refresh), weights[self.places].T
        l2, l1 = self._own(penalty.l2), self._own(penalty.l1)
        gradient[:, :-1] += l2[0, :-1] * start[:, :-1]
        if penalty.priors is not None:
            gradient[:, :-1] -= l2[0, :-1] * penalty.priors[: self.width - 1].T
        bounded = self._own(np.full(self.width - 1, penalty.positive)) > 0
        free = self._own(np.ones(self.width - 1), self.problem.has_intercept) > 0
        steps = np.zeros_like(start).reshape(n_groups, -1).copy()
        for group, hessian in enumerate(self.hessians):
            own = [
                each.reshape(n_groups, -1)[group] for each in (free, gradient, start, l1, bounded)
            ]
            full = hessian + np.diag(l2.reshape(n_groups, -1)[group])
            used = own[0] & (np.diag(full) > 0)
            steps[group, used] = _minimise(full[np.ix_(used, used)], *(a[used] for a in own[1:]))
        steps = np.ascontiguousarray(steps.reshape(self.n_outputs, -1).T)
        weights[self.places] += steps
        self.multiply(steps, changes)

    def multiply(self, steps: np.ndarray, changes: np.ndarray) -> None:
        """Add the block times `steps`, which has a row for each of its `places`, to `changes`."""
        problem, X = self.problem, self.problem.design.X
        if self.n_outputs > 1:  # what all classes share has no effect, but would cost precision
            steps = steps - steps.mean(axis=1, keepdims=True)
        if self.width == 1:
            changes += steps.astype(np.float32)
            return
        n_threads = thread_count(problem.n_jobs, X.nnz * self.n_outputs)
        for rows in self._row_ranges(20 * self.n_outputs * X.nnz / X.shape[0]):
            gram.apply(problem.design, problem.quadratic, changes, rows, steps, n_threads)

    def diagonal(self) -> np.ndarray:
        """Of the loss's Hessian once the intercept has followed, by position and output."""
        own = np.concatenate([_diagonal_blocks(each, self.width) for each in self.hessians])
        diagonal = np.einsum("kjj->kj", own)[:, :-1]
        if self.problem.has_intercept:
            diagonal = diagonal - own[:, -1, :-1] ** 2 / (own[:, -1, -1:] + 1e-300)
        return np.maximum(diagonal.T, 0)

    def effective_dof(self, penalty: Penalty) -> float:
        """The trace of (H + l2)⁻¹ H over the penalised weights, if the block is whole."""
        l2, hessian = self._own(penalty.l2).ravel(), self.hessians[0]
        used = self._own(np.ones(self.width - 1), self.problem.has_intercept).ravel() > 0
        inverse = _solve((hessian + np.diag(l2))[np.ix_(used, used)], np.eye(used.sum()))
        return float((1 - l2[used] * np.diag(inverse))[l2[used] > 0].sum())

    def _own(self, values: np.ndarray | None, intercept: float = 0.0) -> np.ndarray:
        """A value by position as outputs x width."""
        own = np.zeros(self.width - 1) if values is None else values[: self.width - 1]
        return np.tile(np.r_[own, intercept], (self.n_outputs, 1))

    def _sums(self, quadratic: Quadratic, changes: np.ndarray, refresh: bool) -> np.ndarray:
        """The loss's gradient, outputs x width."""
        design, width, n_outputs = self.problem.design, self.width, self.n_outputs
        n_rows, size = len(changes), n_outputs * width
        n_sums = size * (width + size * self.couples) if refresh else size
        row_cost = n_sums + 30 * (size + design.X.nnz / n_rows)
        most = min(_MAX_PARTS, n_rows * row_cost / _PRODUCTS_PER_PART, _PART_BYTES / 8 / n_sums)
        n_parts = 1 << max(int(most).bit_length() - 1, 0)
        sums = JointSums(
            np.zeros((n_parts, size + 8)),
            np.zeros((n_parts, n_outputs, width, width)) if refresh else None,
            np.zeros((n_parts, size, size)) if refresh and self.couples else None,
        )
        n_threads = thread_count(self.problem.n_jobs, n_rows * row_cost / 30, n_parts)
        for rows in self._row_ranges(row_cost):
            gram.add_sums(design, quadratic, changes, rows, sums, n_threads)
        if sums.hessians is not None:
            self.hessians = _symmetric(sums.hessians.sum(axis=0))
            if sums.coupling is not None:
                whole = _symmetric(sums.coupling.sum(axis=0))
                for k, hessian in enumerate(self.hessians):
                    whole[k * width : (k + 1) * width, k * width : (k + 1) * width] = hessian
                self.hessians = whole[None]
            elif n_outputs > 1:
                self.hessians *= _CLASS_DAMPING
        return sums.gradient.sum(axis=0)[:size].reshape(n_outputs, width)

    def _row_ranges(self, row_cost: float) -> Iterator[range]:
        n_rows, size = self.problem.design.X.shape[0], 1 + int(_PRODUCTS_PER_CALL / (row_cost + 1))
        return (range(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def _diagonal_blocks(hessian: np.ndarray, width: int) -> np.ndarray:
    n = len(hessian) // width
    return hessian.reshape(n, width, n, width)[np.arange(n), :, np.arange(n)]


def _symmetric(lower: np.ndarray) -> np.ndarray:
    return np.tril(lower) + np.swapaxes(np.tril(lower, -1), -1, -2)


def _solve(hessian: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A singular Hessian gets the least ridge that lets it be factored."""
    units = np.sqrt(np.diag(hessian))[:, None] + 1e-150
    scaled, ridge = hessian / units / units.T, 1e-13
    while True:
        try:
            factor = cho_factor(scaled + ridge * np.eye(len(units)), check_finite=False)
        except LinAlgError:
            ridge *= 100
            continue
        solved = cho_solve(factor, right.reshape(len(units), -1) / units, check_finite=False)
        return (solved / units).reshape(right.shape)


def _minimise(
    hessian: np.ndarray,
    gradient: np.ndarray,
    start: np.ndarray,
    l1: np.ndarray,
    bounded: np.ndarray,
) -> np.ndarray:
    """The step d that minimises g·d + d·H d / 2 + l1·|start + d|, within the bounds.

    Coordinate descent finds which weights are zero, and Newton's method solves for the others, as
    in the feature-sign search of Lee, Battle, Raina and Ng (2007).
    """
    if not len(start):
        return start
    if not (l1.any() or bounded.any()):
        return -_solve(hessian, gradient)
    weights, gradient, has_kink = start.copy(), gradient.copy(), (l1 > 0) | bounded
    for _ in range(_ACTIVE_SET_ROUNDS):
        gram.descend(hessian, gradient, weights, l1, bounded, _DESCENTS)
        active, signs = (weights != 0) | ~has_kink, np.sign(weights)
        step = np.zeros_like(weights)
        if active.any():
            step[active] = -_solve(hessian[np.ix_(active, active)], (gradient + l1 * signs)[active])
        crossing = has_kink & ((weights + step) * signs < 0)
        if crossing.any():  # as far as the first weight that reaches zero
            lengths = -weights[crossing] / step[crossing]
            step *= lengths.min()
            first = np.flatnonzero(crossing)[lengths.argmin()]
            step[first] = -weights[first]
        weights += step
        gradient += np.einsum("ij,j->i", hessian, step)
        pulls = np.where(bounded, -gradient, np.abs(gradient))[~active]
        if not crossing.any() and (pulls <= l1[~active] * (1 + 1e-9)).all():
            break
    return np.where(bounded, np.maximum(weights, 0), weights) - start
