"""Lets a model with a long history follow a change in its rows.

The weights that predict are an average over the last sixth of all the training, which may be
months. So after an update, two Newton steps move that average: toward the optimizer's latest
weights, and along the intercept. Each is one number, which a sample of the new rows estimates well.

The intercept takes a share of its step at each update, which is exponential smoothing and adds
little noise. The latest weights are far noisier, so that step is cut by what chance could explain.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skdisc._training.batches import Batch
from skdisc._training.learner import LocalLearner, Progress
from skdisc._training.losses import Loss, TargetSummary
from skdisc._training.optimizers import AVERAGE, AVERAGED_PARTS, WEIGHT
from skdisc._training.row_losses import EXP, IDENTITY

# Gives about this many of the new rows, or all of them.
Draw = Callable[[int], Batch]

# The sample, in informative rows and as a share of all. More finds fainter drift, and takes longer.
_ENOUGH, _SAMPLED_SHARE = 2000, 1 / 32
_MAX_SHORTFALL = 4  # a sample with this many times too little information is drawn again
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


class Lag(NamedTuple):
    """The two steps that `catch_up` takes."""

    share: float  # of the way from the average to the latest weights
    shift: np.ndarray  # of the intercept


class _Quadratic(NamedTuple):
    """The quadratic approximation of a sample's weighted losses, about the average's scores."""

    sample: Batch
    scores: np.ndarray  # rows x outputs, like the next two
    gradients: np.ndarray
    hessians: np.ndarray
    information: np.ndarray  # in informative rows, by output


def sampler(batch: Batch, seed: int) -> Draw:
    def draw(size: int) -> Batch:
        if size >= len(batch.rows):
            return batch
        rows = np.random.default_rng(seed).choice(batch.rows, size, replace=False, shuffle=False)
        return batch.with_rows(np.sort(rows)).compacted()

    return draw


def measure(learner: LocalLearner, draw: Draw, n_rows: float, *, is_trained: bool) -> Lag:
    """Once it `is_trained` on these rows, they can judge only the intercept."""
    size = math.ceil(max(_ENOUGH, _SAMPLED_SHARE * n_rows))
    if not len((sample := draw(size)).rows):
        return Lag(0.0, np.zeros(learner.loss.n_outputs))
    quadratic = _approximate(learner, sample)
    shortfall = _ENOUGH / max(quadratic.information.min(), 1.0)
    if shortfall > _MAX_SHORTFALL and size < n_rows:  # rare events, or uneven weights
        quadratic = _approximate(learner, draw(math.ceil(size * shortfall)))
    sample, scores, gradients, hessians, information = quadratic
    gains, share = np.minimum(information / _MEMORY, _MAX_GAIN), 0.0
    with np.errstate(all="ignore"):
        curvatures = hessians.sum(axis=0)
        shift = -gradients.sum(axis=0) / curvatures
        if not is_trained:
            lead = learner.scores(sample, WEIGHT) - scores
            # The intercept follows a common shift with far less noise.
            level = learner.has_intercept() * np.einsum("ik,ik->k", hessians, lead) / curvatures
            share = float(gains.mean()) * _newton_step(gradients, hessians, lead - level)
            left_by_pass = 1 - AVERAGED_PARTS * n_rows / (learner.state.observed.rows + n_rows)
            shift = (shift - share * level) * left_by_pass
        shift *= gains
    if learner.loss.link != IDENTITY:
        shift = shift.clip(-_MAX_LOG_STEP, _MAX_LOG_STEP)
    if len(shift) > 1:  # each class's step ignores the others', which move the opposite way
        shift *= 1 - 1 / len(shift)
    return Lag(share, np.where(np.isfinite(shift), shift, 0.0))


def catch_up(learner: LocalLearner, lag: Lag) -> None:
    """After training on the rows that measured the lag."""
    if lag.share:
        learner.move_average(lag.share)
    if learner.has_intercept():
        learner.shift_intercept(lag.shift)


def _newton_step(gradients: np.ndarray, hessians: np.ndarray, direction: np.ndarray) -> float:
    """Between 0 and 1, and without what chance could explain."""
    slopes = np.einsum("ik,ik->i", gradients, direction)
    fall = -slopes.sum() - _CHANCE * np.sqrt(np.square(slopes).sum())
    if not fall > 0:
        return 0.0
    return float(min(fall / np.einsum("ik,ik,ik", hessians, direction, direction), 1.0))


def _approximate(learner: LocalLearner, batch: Batch) -> _Quadratic:
    scores = learner.scores(batch, AVERAGE)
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
    return _Quadratic(batch, scores, gradients, hessians, information)


def _information(loss: Loss, targets: TargetSummary, hessians: np.ndarray) -> np.ndarray:
    """What a row says about the level, for its loss: 1 if y is normal, less if y is mostly 0.

    It must not depend on these rows' y, or lucky and unlucky days would count differently.
    """
    if not loss.has_dispersion:
        return 6 * hessians.mean(axis=0)
    if loss.link == EXP and targets.squares:
        return np.array([min(1.0, 4 * targets.mean**2 * targets.weight / targets.squares)])
    return np.array([4 * loss.gradient_unit**2 if loss.has_kink else 1.0])
