"""Lets a model with a long history follow a change in its rows.

The weights that predict are an average over the last sixth of all the training, which may be
months. So after an update, two Newton steps on its rows move that average: toward the optimizer's
latest weights, and along the intercept. Each is one number, which the rows can estimate well.

The intercept takes a share of its step at each update, which is exponential smoothing and adds
little noise. The latest weights are far noisier, so that step is cut by what chance could explain.
"""

from typing import NamedTuple

import numpy as np

from skdisc._training.batches import Batch
from skdisc._training.learner import LocalLearner, Progress
from skdisc._training.losses import Loss, TargetSummary
from skdisc._training.optimizers import AVERAGE, AVERAGED_PARTS, WEIGHT
from skdisc._training.row_losses import EXP, IDENTITY

_MAX_GAIN = 0.6  # of a step; more catches up sooner, and chases one odd day further
_MEMORY = 600  # in informative rows; a step's noise costs up to 1 / (2 * this) of the loss
_CHANCE = 3.0  # standard errors; with fewer, the latest weights' noise builds up in the average
_MAX_LOG_STEP = 1.0  # beyond it, the quadratic approximation fails under a link
_MIN_HUBER_CURVATURE = 0.1  # after a large shift, every row is on the linear part


def lags(history: Progress, n_rows: float) -> bool:
    """Whether this many new rows would move the average less than the steps here do."""
    if history.targets is None:
        return False
    return AVERAGED_PARTS * n_rows / history.observed.rows < min(_MAX_GAIN, n_rows / _MEMORY)


class _Quadratic(NamedTuple):
    """The quadratic approximation of the rows' weighted losses."""

    gradients: np.ndarray  # rows x outputs
    hessians: np.ndarray
    gains: np.ndarray  # the share of the intercept's Newton step to take, by output


def lead_share(learner: LocalLearner, batch: Batch) -> float:
    """How far the average should move toward the latest weights, judged on rows new to both."""
    scores = learner.scores(batch, AVERAGE)
    gradients, hessians, gains = _approximate(learner, batch, scores)
    lead = learner.scores(batch, WEIGHT) - scores
    with np.errstate(all="ignore"):
        if learner.has_intercept():  # which follows a common shift with far less noise
            lead -= np.einsum("ik,ik->k", hessians, lead) / hessians.sum(axis=0)
        slopes = np.einsum("ik,ik->i", gradients, lead)
        fall = -slopes.sum() - _CHANCE * np.sqrt(np.square(slopes).sum())
        step = fall / np.einsum("ik,ik,ik", hessians, lead, lead)
    return float(gains.mean() * min(step, 1.0)) if step > 0 else 0.0


def catch_up(learner: LocalLearner, share: float, batch: Batch) -> None:
    """After training on the batch: move the average by `share`, and then the intercept."""
    if share:
        learner.move_average(share)
    if learner.has_intercept():
        learner.shift_intercept(_level_shift(learner, batch))


def _level_shift(learner: LocalLearner, batch: Batch) -> np.ndarray:
    gradients, hessians, gains = _approximate(learner, batch, learner.scores(batch, AVERAGE))
    with np.errstate(all="ignore"):
        shift = -gains * gradients.sum(axis=0) / hessians.sum(axis=0)
    if learner.loss.link != IDENTITY:
        shift = shift.clip(-_MAX_LOG_STEP, _MAX_LOG_STEP)
    n_outputs = len(shift)
    if n_outputs > 1:  # each class's step ignores the others', which move the opposite way
        shift *= (n_outputs - 1) / n_outputs
    return np.where(np.isfinite(shift), shift, 0.0)


def _approximate(learner: LocalLearner, batch: Batch, scores: np.ndarray) -> _Quadratic:
    targets, weights = learner.state.observed, batch.row_weights()
    loss = learner.loss.scaled(targets, learner.has_intercept())
    losses, gradients, hessians = loss.evaluate(scores, batch.y[batch.rows])
    if loss.has_kink:  # its mean Hessian is the residuals' density, here as if Laplace's
        mean_loss = max(np.average(losses, weights=weights), loss.parameter)
        hessians[:] = loss.gradient_unit**2 / mean_loss
    elif loss.is_robust:
        hessians = np.maximum(hessians, _MIN_HUBER_CURVATURE)
    information = batch.effective_rows() * _information(loss, targets, hessians)
    if weights is not None:
        weights = (weights / weights.max())[:, None]
        gradients, hessians = gradients * weights, hessians * weights
    return _Quadratic(gradients, hessians, np.minimum(information / _MEMORY, _MAX_GAIN))


def _information(loss: Loss, targets: TargetSummary, hessians: np.ndarray) -> np.ndarray:
    """What a row says about the level, for its loss: 1 if y is normal, less if y is mostly 0.

    It must not depend on these rows' y, or lucky and unlucky days would count differently.
    """
    if not loss.has_dispersion:
        return 6 * hessians.mean(axis=0)
    if loss.link == EXP and targets.squares:
        return np.array([min(1.0, 4 * targets.mean**2 * targets.weight / targets.squares)])
    return np.array([4 * loss.gradient_unit**2 if loss.has_kink else 1.0])
