"""Finds and mends a stall of stochastic gradient steps far from the optimum.

They crawl along directions in which common columns nearly cancel, and then pass for converged.
One Newton step on the commonest columns of a sample shows what was left to gain there.
"""

from typing import NamedTuple

import numpy as np

from skdisc._linear.learner import LinearLearner
from skdisc._linear.state import LinearWeights
from skdisc._training.batches import Batch
from skdisc._training.fit_check import ScoredSample, sample_of
from skdisc._training.losses import Loss
from skdisc._training.optimizers import AVERAGE

_MAX_COLUMNS = 48  # more find more stalls, at their square in time
_ROWS_PER_COLUMN = 80  # so that fitting the sample's noise gains about 1% of the loss
_FAR = 0.05  # of a constant's loss, and so a difference in R²
_NEAR = 0.01  # where mending stops; less would mostly fit the sample's noise
_MAX_MENDING_STEPS = 10


class _Step(NamedTuple):
    columns: np.ndarray
    coef: np.ndarray  # the change, outputs x columns
    intercept: np.ndarray
    # As a share of a constant's loss, and beyond the intercept's part, which drift may explain.
    gain: float


def shortfall_warning(sample: ScoredSample, learner: LinearLearner) -> str | None:
    step = _best_step(sample, learner)
    if step is None or not step.gain > _FAR:
        return None
    return (
        f"Training stalled far from the optimum: its loss could fall by at least {step.gain:.0%} "
        "of a constant's. Unless the rows drift, some columns nearly cancel, as one far from zero "
        "that holds 0 for unknown does with its flag. Centre or bin such columns, or call fit "
        "with optimizer='newton'."
    )


def mend_stall(learner: LinearLearner, loss: Loss, batch: Batch) -> None:
    """Take Newton steps on half of the rows, for as long as the other half confirms them."""
    if len(batch.rows) < 2 * _ROWS_PER_COLUMN:
        return
    halves = [batch.with_rows(batch.rows[first::2]) for first in (0, 1)]
    halves = [sample_of(half, len(half.rows), loss.n_outputs) for half in halves]
    is_auto = learner.settings.alpha is None and not learner.settings.unit_prior
    alpha, n_steps = learner.alpha, 0
    if is_auto:  # stalled trials chose it, and columns this common can do without
        learner.alpha = 0.0
    while n_steps < _MAX_MENDING_STEPS:
        fitted, held = (
            ScoredSample.of(half, learner.scores(half, AVERAGE), loss, learner.has_intercept())
            for half in halves
        )
        step, enough = _best_step(fitted, learner), _NEAR if n_steps else _FAR
        if step is None or not (step.gain > enough and _confirmed_gain(step, held) > enough):
            break
        coef, intercept = learner.weights()
        coef = coef.astype(np.float64)
        coef[:, step.columns] += step.coef
        learner.set_weights(LinearWeights(coef, intercept + step.intercept))
        n_steps += 1
    learner.alpha = alpha
    if is_auto and n_steps:
        _loosen_penalty(learner)


def _confirmed_gain(step: _Step, held: ScoredSample) -> float:
    """The step's gain on other rows, less three standard errors."""
    with np.errstate(over="ignore", invalid="ignore"):
        change = _dense_columns(held.batch, step.columns) @ step.coef.T + step.intercept
        gains = held.losses() - held.losses(change)
        mean = held.weights @ gains
        error = np.linalg.norm(held.weights * (gains - mean))
    return float(mean - 3 * error) / held.constant_loss


def _loosen_penalty(learner: LinearLearner) -> None:
    """To half a nat for each weight, as under the best prior, or updates would undo the steps."""
    state, loss = learner.state, learner.loss
    n_weights = np.count_nonzero(state.moments[:, 0]) * loss.n_outputs
    allowed = n_weights / 2 * loss.unit / state.observed.observations
    state.alpha_factor *= allowed / max(learner.penalty(), allowed)
    learner.choose_settings()


def _dense_columns(batch: Batch, columns: np.ndarray) -> np.ndarray:
    return batch.X.view()[:, columns].toarray().astype(np.float64)


def _best_step(sample: ScoredSample, learner: LinearLearner) -> _Step | None:
    X, weights = sample.batch.X, sample.weights
    columns, counts = np.unique(X.indices, return_counts=True)
    n_columns = min(_MAX_COLUMNS, int(1 / (weights @ weights) / _ROWS_PER_COLUMN))
    if not n_columns or not len(columns):
        return None
    columns = np.sort(columns[np.argsort(-counts, kind="stable")[:n_columns]])
    design = _dense_columns(sample.batch, columns)
    means = weights @ design
    if learner.has_intercept():
        design = np.column_stack([design - means, np.ones(len(design))])
    coef = learner.state.coef[:, columns].astype(np.float64)
    with np.errstate(over="ignore"):  # Huber's loss may leave a column without curvature
        steps = _newton_steps(sample, design, coef, learner, columns)

    def objective(step: np.ndarray) -> float:
        penalty = learner.penalty_of(columns, coef + step[:, : len(columns)])
        return float(weights @ sample.losses(design @ step.T)) + penalty

    candidates = [steps, steps / 2]
    for step in candidates if learner.positive else ():
        step[:, : len(columns)] = np.maximum(step[:, : len(columns)], -coef)
    with np.errstate(over="ignore", invalid="ignore"):
        best = min(candidates, key=objective)
        level = np.where(np.arange(design.shape[1]) < len(columns), 0, best)
        before = min(objective(np.zeros_like(best)), objective(level))
        gain = (before - objective(best)) / sample.constant_loss
        change = best[:, : len(columns)]
        intercept = best[:, -1] - change @ means if learner.has_intercept() else np.zeros(len(coef))
    return _Step(columns, change, intercept, gain)


def _newton_steps(
    sample: ScoredSample,
    design: np.ndarray,
    coef: np.ndarray,
    learner: LinearLearner,
    columns: np.ndarray,
) -> np.ndarray:
    """For each output by itself. They leave L1 out, which can only understate the gain."""
    _, gradients, hessians = sample.loss.evaluate(sample.scores, sample.batch.y)
    if sample.loss.has_kink:  # its mean Hessian is the residuals' density, here as if Laplace's
        hessians[:] = sample.loss.gradient_unit**2 / sample.constant_loss
    l2, moved = np.zeros(design.shape[1]), np.zeros((len(coef), design.shape[1]))
    l2[: len(columns)] = (1 - learner.settings.l1_ratio) * learner.alphas(columns)
    moved[:, : len(columns)] = coef if learner.prior is None else coef - learner.prior[:, columns]
    steps = np.zeros_like(moved)
    for output in range(len(coef)):
        hessian = (design.T * (sample.weights * hessians[:, output])) @ design + np.diag(l2)
        gradient = (sample.weights * gradients[:, output]) @ design + l2 * moved[output]
        units = np.sqrt(np.diag(hessian)) + 1e-150
        if np.isfinite(hessian).all() and np.isfinite(gradient).all():
            scaled = hessian / units / units[:, None] + 1e-12 * np.eye(len(units))
            steps[output] = -np.linalg.solve(scaled, gradient / units) / units
    return steps
