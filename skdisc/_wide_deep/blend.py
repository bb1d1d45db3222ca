"""Weighs the wide and the deep score on held-out rows, by stacking (Wolpert, 1992).

The weights are the mode of a posterior, whose likelihood is the loss over its dispersion.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from skdisc._additive.rows.weights import evidence_weights
from skdisc._additive.task import Examples
from skdisc._core.csr import allocate_rows
from skdisc._training.batches import make_batch
from skdisc._training.losses import Loss

# The priors. Narrower ones help small tables, and need more rows to be overruled.
_WEIGHT_SPREAD, _SUM_SPREAD = 0.15, 0.1
_SHIFT_SPREAD = 0.25  # of the intercept, in the score's unit
# With this much held-out evidence the networks are expected to deserve a quarter of the weight,
# and with far more a half. More protects small tables, and wastes good networks there.
_HALF_TRUST_NATS = 50.0
_ROUNDS = 3  # each measures the dispersion at the last one's weights
_KINK = 0.1  # of the usual residual; a sharper one stalls the optimizer
_MIN_DISPERSION = 1e-14


class Blend(NamedTuple):
    """The score is `wide * the wide score + deep * the deep score + intercept`."""

    wide: float
    deep: float
    intercept: np.ndarray

    def of(self, wide: np.ndarray, deep: np.ndarray) -> np.ndarray:
        return self.wide * wide + self.deep * deep + self.intercept


def wide_alone(n_outputs: int) -> Blend:
    return Blend(1.0, 0.0, np.zeros(n_outputs))


class Judge:
    """The loss of some rows, as a function of their scores without offsets."""

    def __init__(self, loss: Loss, examples: Examples) -> None:
        """The loss has its units, as from `scaled_loss`."""
        self.loss, self.y, self.offsets = loss, examples.y, examples.offsets
        self.weights = evidence_weights(examples, loss)

    def evaluate(self, scores: np.ndarray, loss: Loss | None = None) -> tuple[np.ndarray, ...]:
        scores = scores if self.offsets is None else scores + self.offsets
        return (loss or self.loss).evaluate(scores, self.y)

    def mean_loss(self, scores: np.ndarray) -> float:
        exact = self.loss.rounded(1e-12 * self.loss.score_unit)
        return float(np.average(self.evaluate(scores, exact)[0], weights=self.weights))

    def dispersion(self, scores: np.ndarray) -> float:
        """The loss per nat: Pearson's estimate, or at a kink that of a Laplace likelihood."""
        loss = self.loss
        if not loss.has_dispersion and not (self.y % 1).any():
            return 1.0
        dispersion = self.mean_loss(scores)
        if not loss.has_kink:
            _, gradients, hessians = self.evaluate(scores)
            gradients, least = gradients[:, 0] / loss.gradient_unit, 0.1 * loss.is_robust
            curvature = np.average(hessians[:, 0], weights=self.weights)
            squares = np.average(gradients**2, weights=self.weights) * loss.gradient_unit
            dispersion = squares * (loss.gradient_unit / max(curvature, least, 1e-300))
        return max(float(dispersion), _MIN_DISPERSION * loss.unit)


def scaled_loss(loss: Loss, examples: Examples) -> tuple[Loss, np.ndarray]:
    """The loss in the units of these targets, and their best constant score."""
    empty = allocate_rows(np.zeros(len(examples.y), int), 0, float)
    batch = make_batch(empty, examples.y, examples.weights, examples.offsets)
    loss = loss.scaled(loss.summarise(batch, None), True).unclipped()
    return loss, loss.first_intercept(batch)


def learn_blend(judge: Judge, centre: np.ndarray, wide: np.ndarray, deep: np.ndarray) -> Blend:
    """From the parts' scores of the judge's rows. The weights stretch them about `centre`.

    The less the rows can tell, the more the prior leans to the wide part: networks need more data,
    and a checkpoint that was chosen on few rows flatters them there. The wide part alone is as
    likely as the prior's mode, since the networks may have learnt nothing.
    """
    unit, parts = judge.loss.score_unit, np.array([wide - centre, deep - centre])
    evidence = judge.weights.sum() * judge.loss.nats_per_row(judge.mean_loss(wide))
    share = evidence / (evidence + _HALF_TRUST_NATS) / 2
    point = expected = np.r_[1 - share, share, np.zeros(len(centre))]

    def scores_at(point: np.ndarray) -> np.ndarray:
        return point[0] * parts[0] + point[1] * parts[1] + (centre + unit * point[2:])

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        nats, gradients = _nats(judge, scores_at(point), dispersion)
        penalty, pulls = _prior(point - expected)
        slopes = np.r_[(parts * gradients).sum(axis=(1, 2)), unit * gradients.sum(axis=0)]
        return nats + penalty, slopes + pulls

    bounds = [(0, None)] * 2 + [(None, None)] * len(centre)
    # From the least, or else the errors of the worse part would pass for noise.
    dispersion = min(map(judge.dispersion, (wide, deep, scores_at(point))))
    for _ in range(_ROUNDS):
        point, earlier = _minimum(objective, point, bounds), dispersion
        if (dispersion := judge.dispersion(scores_at(point))) == earlier:
            break
    dispersion = min(dispersion, judge.dispersion(wide))
    alone = _nats(judge, wide, dispersion)[0]
    if not (point[1] > 0 and objective(point)[0] < alone):
        return wide_alone(len(centre))
    intercept = (1 - point[:2].sum()) * centre + unit * point[2:]
    return Blend(float(point[0]), float(point[1]), intercept)


def best_shift(judge: Judge, scores: np.ndarray) -> np.ndarray:
    """What to add to the scores of the training rows, so that the predicted totals are right."""
    unit, dispersion = judge.loss.score_unit, judge.dispersion(scores)
    # Classes that are told apart without fail would leave the intercept free.
    precision = 0 if judge.loss.has_dispersion else _SHIFT_SPREAD**-2

    def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
        nats, gradients = _nats(judge, scores + unit * shift, dispersion)
        pulls = precision * shift
        return nats + pulls @ shift / 2, unit * gradients.sum(axis=0) + pulls

    return unit * _minimum(objective, np.zeros(scores.shape[1]), None)


def _nats(judge: Judge, scores: np.ndarray, dispersion: float) -> tuple[float, np.ndarray]:
    """Minus the log likelihood, and its gradient by score."""
    losses, gradients, _ = judge.evaluate(scores, judge.loss.rounded(_KINK * dispersion))
    gradients *= (judge.weights / dispersion)[:, None]
    return float(losses @ judge.weights / dispersion), gradients


def _prior(errors: np.ndarray) -> tuple[float, np.ndarray]:
    """Minus the log density, and its gradient, this far from the mode."""
    spreads = np.r_[_WEIGHT_SPREAD, _WEIGHT_SPREAD, np.full(len(errors) - 2, _SHIFT_SPREAD)]
    gradient = errors / spreads**2
    gradient[:2] += errors[:2].sum() / _SUM_SPREAD**2
    return float(errors @ gradient) / 2, gradient


def _minimum(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, bounds: object
) -> np.ndarray:
    options = {"ftol": 1e-12, "maxiter": 100}
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
