"""Tells when stochastic gradient steps have stalled far from the optimum.

They crawl along directions in which common columns nearly cancel, and then pass for converged.
One Newton step on the commonest columns of a sample shows what was left to gain there.
"""

import numpy as np
from scipy import sparse

from skdisc._core.csr import wrap_arrays
from skdisc._linear.learner import LinearLearner
from skdisc._training.fit_check import ScoredSample

_MOST_COLUMNS = 48  # more find more stalls, at their square in time
_ROWS_PER_COLUMN = 80  # so that fitting the sample's noise gains about 1% of the loss
_FAR = 0.05  # of a constant's loss, and so a difference in R²


def shortfall_warning(sample: ScoredSample, learner: LinearLearner) -> str | None:
    X, weights = sample.batch.X, sample.weights
    columns, counts = np.unique(X.indices, return_counts=True)
    most = min(_MOST_COLUMNS, int(1 / (weights @ weights) / _ROWS_PER_COLUMN))
    if not most or not len(columns):
        return None
    columns = np.sort(columns[np.argsort(-counts, kind="stable")[:most]])
    matrix = wrap_arrays(sparse.csr_array, X.data, X.indices, X.indptr, X.shape)
    design = matrix[:, columns].toarray().astype(np.float64)
    if learner.settings.fit_intercept:
        design = np.column_stack([design - weights @ design, np.ones(len(design))])
    coef = learner.state.coef[:, columns].astype(np.float64)
    with np.errstate(over="ignore"):  # Huber's loss may leave a column without curvature
        steps = _newton_steps(sample, design, coef, learner, columns)

    def objective(length: float) -> float:
        step = length * steps
        if learner.positive:
            step[:, : len(columns)] = np.maximum(step[:, : len(columns)], -coef)
        penalty = learner.penalty_of(columns, coef + step[:, : len(columns)])
        return float(weights @ sample.losses(design @ step.T)) + penalty

    with np.errstate(over="ignore", invalid="ignore"):
        gain = (objective(0) - min(objective(1), objective(0.5))) / sample.constant_loss
    if not gain > _FAR:
        return None
    return (
        f"Training stalled far from the optimum: its loss could fall by at least {gain:.0%} of a "
        "constant's. Some columns nearly cancel, as one far from zero that holds 0 for unknown "
        "does with its flag. Pass optimizer='newton', or centre or bin such columns."
    )


def _newton_steps(
    sample: ScoredSample,
    design: np.ndarray,
    coef: np.ndarray,
    learner: LinearLearner,
    columns: np.ndarray,
) -> np.ndarray:
    """For each output by itself. They leave L1 out, which can only understate the gain."""
    _, gradients, hessians = sample.loss.evaluate(sample.scores, sample.batch.y)
    if sample.loss.has_corner:  # its mean Hessian is the residuals' density, here as if Laplace's
        hessians[:] = sample.loss.gradient_unit**2 / sample.constant_loss
    l2, pull = np.zeros(design.shape[1]), np.zeros((len(coef), design.shape[1]))
    l2[: len(columns)] = (1 - learner.settings.l1_ratio) * learner.alphas(columns)
    pull[:, : len(columns)] = coef if learner.prior is None else coef - learner.prior[:, columns]
    steps = np.zeros_like(pull)
    for output in range(len(coef)):
        hessian = (design.T * (sample.weights * hessians[:, output])) @ design + np.diag(l2)
        gradient = (sample.weights * gradients[:, output]) @ design + l2 * pull[output]
        units = np.sqrt(np.diag(hessian)) + 1e-150
        if np.isfinite(hessian).all() and np.isfinite(gradient).all():
            scaled = hessian / units / units[:, None] + 1e-12 * np.eye(len(units))
            steps[output] = -np.linalg.solve(scaled, gradient / units) / units
    return steps
