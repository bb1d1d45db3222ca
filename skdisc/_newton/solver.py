"""Minimises a `Problem`, one sweep at a time.

A sweep fits a quadratic approximation to the rows' losses, and steps every block on it, there and
back. That is symmetric block Gauss-Seidel, under-relaxed. Alone it crawls where fields are nested
or correlated, so its step is only a direction: the solver takes the best combination of it and the
last few steps (sequential subspace optimisation; Narkiss and Zibulevsky, 2005). On a quadratic
approximation this equals conjugate gradients with the sweep as preconditioner. A backtracking
search on the true objective safeguards the step.
"""

import math
from typing import NamedTuple

import numpy as np

from skdisc._core.threads import thread_count
from skdisc._newton import nesting, rows
from skdisc._newton.joint import JointBlock
from skdisc._newton.problem import Problem, Quadratic
from skdisc._newton.sweeps import Sweeper

_ONE_WAY = 4  # the first sweeps; half the cost, and enough for independent blocks
_MEMORY = 2  # earlier steps; more help little, and each costs 4 bytes per score
_FIRST_DAMPING, _MAX_DAMPING = 0.03, 0.5  # see rows.pyx; more is safer far away, and slower near
_SUFFICIENT = 0.01  # of the promised decrease (Armijo, 1966)
_MAX_HALVINGS = 60
# On the estimated gap, after a few sweeps and after many. A fit that needs many has plateaus, and a
# tail that is longer than a geometric one.
_SAFETY = (3, 8)
_ROUNDING = 1e-14  # a smaller relative gain is lost in the quadratic's float32
_NEGLIGIBLE = 1e-9  # of the objective's unit per row; below it, the gap stops being relative


class Direction(NamedTuple):
    weights: np.ndarray
    changes: np.ndarray  # of the scores; float32


class Descent:
    """Accelerated sweeps on a quadratic approximation, which may be fitted anew between them."""

    def __init__(self, problem: Problem, quadratic: Quadratic) -> None:
        self.problem, self.quadratic = problem, quadratic
        design = problem.design
        self.joint = JointBlock(problem)
        self.sweeper = Sweeper(
            design, problem.loss.n_outputs, problem.has_intercept, _relaxation(problem)
        )
        self.earlier: list[Direction] = []
        self.n_sweeps = 0
        self.moves_intercept = len(design.listed.rows) or any(
            block.values is None for block in design.coded
        )

    def n_threads(self) -> int:
        problem = self.problem
        return thread_count(problem.n_jobs, 4 * problem.scores.size)

    def step(self, weights: np.ndarray) -> tuple[Direction, float]:
        """A step from `weights`, and the change of the objective that its slope promises."""
        swept = self._sweep(weights)
        if self.joint.is_whole:
            return swept, self._model(weights, swept)[0]
        if self.problem.penalty.is_smooth:
            best, slope = self._best_combination(weights, swept, swept.changes)
        else:
            best, slope = self._projected(weights, swept)
        self.earlier = [best, *self.earlier][:_MEMORY]
        return best, slope

    def diagonal(self) -> np.ndarray:
        """Of the loss's Hessian at the last sweep, by position and output."""
        diagonal = self.sweeper.diagonal
        if n_joint := self.problem.design.n_joint:
            diagonal[:n_joint] = self.joint.diagonal()
        return diagonal

    def _sweep(self, weights: np.ndarray) -> Direction:
        problem, quadratic, penalty = self.problem, self.quadratic, self.problem.penalty
        moved, changes = weights.copy(), np.zeros_like(quadratic.gradients)
        uses_joint = problem.design.n_joint or not self.moves_intercept
        nestings = problem.design.nestings if penalty.is_smooth else []
        nesting.trade(nestings, problem.design.scales, penalty, moved)
        if uses_joint:
            self.joint.step(quadratic, moved, changes, refresh=True)
        if not self.joint.is_whole:
            self.n_sweeps += 1
            returns = self.n_sweeps > _ONE_WAY or not penalty.is_smooth
            self.sweeper.sweep_blocks(quadratic, penalty, moved, changes, self.n_threads, returns)
            if uses_joint:
                self.joint.step(quadratic, moved, changes, refresh=False)
        nesting.trade(nestings[::-1], problem.design.scales, penalty, moved)
        if moved.shape[1] > 1:
            _centre_classes(moved, problem)
        moved -= weights
        return Direction(moved, changes)

    def _best_combination(
        self, weights: np.ndarray, swept: Direction, out: np.ndarray | None
    ) -> tuple[Direction, float]:
        """L1 is taken as linear, with the signs that the sweep found. Overwrites `out`."""
        penalty, directions = self.problem.penalty, [swept, *self.earlier]
        changes = [direction.changes for direction in directions]
        gradient, hessian = rows.measure(self.quadratic, changes, self.n_threads())
        moved = penalty.moved(weights)
        for i, direction in enumerate(directions):
            gradient[i] += penalty.inner(moved, direction.weights)
            for j in range(i + 1):
                inner = penalty.inner(direction.weights, directions[j].weights)
                hessian[i, j] = hessian[j, i] = hessian[i, j] + inner
        if penalty.l1 is not None:
            signs = penalty.l1[:, None] * np.sign(weights[:-1] + swept.weights[:-1])
            gradient += [np.einsum("jk,jk->", signs, each.weights[:-1]) for each in directions]
        lengths = np.eye(len(directions))[0]
        if np.isfinite(hessian).all() and np.isfinite(gradient).all():
            units = np.sqrt(np.diag(hessian)) + 1e-150
            scaled = hessian / units / units[:, None] + 1e-7 * np.eye(len(units))
            lengths = -np.linalg.solve(scaled, gradient / units) / units
        step = lengths[0] * swept.weights
        for i, (length, earlier) in enumerate(zip(lengths[1:], self.earlier, strict=True)):
            step += length * earlier.weights
            if out is not None:
                rows.combine(out.ravel(), 1 if i else lengths[0], earlier.changes.ravel(), length)
        if out is not None and not self.earlier:
            out *= np.float32(lengths[0])
        return Direction(step, swept.changes if out is None else out), float(gradient @ lengths)

    def _projected(self, weights: np.ndarray, swept: Direction) -> tuple[Direction, float]:
        """The best combination, kept to the signs that the sweep found, if it beats the sweep."""
        penalty = self.problem.penalty
        step = self._best_combination(weights, swept, None)[0].weights
        has_kink = penalty.positive or penalty.l1 is None or penalty.l1[:, None] > 0
        crosses = has_kink & ((weights + step)[:-1] * (weights + swept.weights)[:-1] <= 0)
        step[:-1][crosses] = -weights[:-1][crosses]
        combined = Direction(step, np.zeros_like(swept.changes))
        self.joint.multiply(step[self.joint.places], combined.changes)
        self.sweeper.multiply(self.quadratic, step, combined.changes, self.n_threads)
        (slope, curve), (other_slope, other_curve) = (
            self._model(weights, each) for each in (swept, combined)
        )
        if other_slope + other_curve < slope + curve:
            return combined, other_slope
        return swept, slope

    def _model(self, weights: np.ndarray, step: Direction) -> tuple[float, float]:
        """The step's change of the approximate objective: all but its square, and that."""
        penalty = self.problem.penalty
        gradient, hessian = rows.measure(self.quadratic, [step.changes], self.n_threads())
        square = penalty.inner(step.weights, step.weights) / 2
        slope = gradient[0] + penalty.inner(penalty.moved(weights), step.weights)
        if penalty.l1 is not None:
            grown = np.abs(weights + step.weights) - np.abs(weights)
            slope += np.einsum("j,jk->", penalty.l1, grown[:-1])
        return float(slope), float(hessian[0, 0] / 2 + square)


def _relaxation(problem: Problem) -> float:
    """The share of each block's step that a sweep takes.

    With whole steps, the first of many overlapping blocks takes what all of them should share, and
    handing it back takes twice the sweeps. Independent blocks lose a little by shorter steps, and
    with L1 or a bound they only lose. Rival classes step at once, and each closes half their gap.
    """
    X = problem.design.X
    if not problem.penalty.is_smooth:
        return 1 if problem.loss.n_outputs == 1 else 0.75
    n_parents = len({parent.start for parent, _, _ in problem.design.nestings})
    return 1 / min(max(math.sqrt(max(X.nnz / X.shape[0] - n_parents, 0)) / 3, 1.6), 4)


def _centre_classes(weights: np.ndarray, problem: Problem) -> None:
    """Adding one number to a column's weights in all classes changes only the penalty."""
    weights[-1] -= weights[-1].mean()
    if problem.penalty.is_smooth:
        weights[:-1] -= problem.penalty.moved(weights).mean(axis=1, keepdims=True)


class Solver:
    """The problem's scores must be those of `weights`. Both then move together."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self.weights = problem, weights
        self.descent = Descent(problem, problem.quadratic)
        self.damping = _FIRST_DAMPING
        self.decreases: list[float] = []
        self.refresh()

    def refresh(self) -> None:
        """Take note of scores that were changed from outside."""
        self.is_stuck = False
        self.loss = self._advance(self.problem.quadratic.gradients, 0.0)
        self.refresh_penalty()

    def refresh_penalty(self) -> None:
        self.objective = self.loss + self.problem.penalty.value(self.weights)

    @property
    def scale(self) -> float:
        """What gaps are shares of: the objective, unless it is about zero or ruled by outliers."""
        n_rows = len(self.problem.scores)
        return min(max(self.objective, _NEGLIGIBLE * n_rows), n_rows)

    def sweep(self) -> None:
        step, slope = self.descent.step(self.weights)
        length, reached, before = 1.0, 0.0, self.objective
        rounding = _ROUNDING * before  # of the summed losses; a smaller gain is taken on trust
        for _ in range(_MAX_HALVINGS if -math.inf < slope < 0 else 0):
            weights = self.weights + length * step.weights
            loss, reached = self._advance(step.changes, length - reached), length
            objective = loss + self.problem.penalty.value(weights)
            if objective <= before + _SUFFICIENT * length * slope + rounding:
                self.weights, self.loss, self.objective = weights, loss, objective
                break
            length /= 2
        else:
            self.is_stuck = len(self.descent.earlier) < 2  # else the sweep alone may yet succeed
            self.descent.earlier.clear()
            self._advance(step.changes, -reached)
        # A step that fell short of its promise says that more is to be gained.
        promised = abs(slope) / 4 if math.isfinite(slope) else math.inf
        self.decreases.append(max(before - self.objective, promised))
        self.damping = min(max(self.damping * (0.25 if length == 1 else 16), 1e-6), _MAX_DAMPING)

    def gap(self) -> float:
        """About how far the objective is above the optimum, as a share of it.

        The decreases of the last quarter of the sweeps, and of the quarter before, are continued
        as a geometric series.
        """
        if self.is_stuck or self.decreases[-1] <= _ROUNDING * self.scale:
            return self.decreases[-1] / self.scale
        size = max(1, len(self.decreases) // 4)
        last, before = sum(self.decreases[-size:]), sum(self.decreases[-2 * size : -size])
        ratio = last / before if before else 1
        ratio = min(max(ratio, min(math.sqrt(ratio), 0.5), 0.25), 0.97)  # a fast fall may slow down
        return (
            float(np.clip(len(self.decreases), *_SAFETY)) * last * ratio / (1 - ratio) / self.scale
        )

    def _advance(self, changes: np.ndarray, length: float) -> float:
        return rows.advance(self.problem, changes, length, self.damping, self.descent.n_threads())
