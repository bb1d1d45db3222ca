"""The losses as kernels take them, and the units in which a target is measured."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdisc._training.batches import Batch

# Both in the order of _training/row_losses.pxd.
LOSSES = ("squared_error", "huber", "poisson", "logistic", "softmax")
IDENTITY, EXP, SIGMOID, TWO_CLASSES, MANY_CLASSES = range(5)

REGRESSION_LINKS = {
    "squared_error": IDENTITY,
    "huber": IDENTITY,
    "poisson": EXP,
    "logistic": SIGMOID,
}

_HUBER_SPREADS = 1.35  # 95% efficient on normal noise
_SPREADS_PER_MAD = 1.4826
_ROWS_FOR_A_MEDIAN = 8
_SUMMARY_KEYS = ("rows", "weight", "mean", "squares", "largest", "robust_rows", "robust_spread")


@dataclass(frozen=True, slots=True)
class Loss:
    """A loss, with the sizes that make a step independent of the scale of y."""

    name: str
    n_outputs: int = 1
    score_unit: float = 1.0
    gradient_unit: float = 1.0
    curvature: float = 1.0  # a bound on the second derivative
    epsilon: float = 0.0
    ceiling: float = math.inf

    @property
    def code(self) -> int:
        return LOSSES.index(self.name)

    @property
    def unit(self) -> float:
        """About the loss of a model that knows nothing."""
        return self.score_unit * self.gradient_unit


def summarise_targets(name: str, batch: Batch, earlier: dict[str, float] | None) -> dict[str, Any]:
    """Running totals of the weights and of y, with this batch added."""
    summary = dict(earlier or dict.fromkeys(_SUMMARY_KEYS, 0.0))
    n_rows, known_weight = len(batch.rows), summary["weight"]
    weight = batch.total_weight()
    summary["rows"] += n_rows
    summary["weight"] += weight
    if name in ("logistic", "softmax"):
        return summary

    mean = batch.mean(lambda part: _residuals(name, part))
    with np.errstate(over="ignore"):
        variance = batch.mean(lambda part: np.square(_residuals(name, part) - mean))
    shift, share = mean - summary["mean"], weight / summary["weight"]
    summary["mean"] += shift * share
    summary["squares"] += variance * weight + shift * share * shift * known_weight
    summary["largest"] = max(summary["largest"], float(batch.y.max()))
    if not math.isfinite(summary["squares"]):
        raise ValueError("y is too large to be squared in float64. Divide it by a constant.")
    if name == "huber" and n_rows >= _ROWS_FOR_A_MEDIAN:
        values = _residuals(name, batch)
        values -= np.median(values, overwrite_input=True)
        spread = _SPREADS_PER_MAD * float(np.median(np.abs(values, out=values)))
        summary["robust_rows"] += n_rows
        summary["robust_spread"] += (
            (spread - summary["robust_spread"]) * n_rows / summary["robust_rows"]
        )
    return summary


def scaled_loss(
    name: str, n_outputs: int, summary: dict[str, float], epsilon: float | None, centred: bool
) -> Loss:
    """The loss for these targets. `centred` says that an intercept takes care of their mean."""
    if name in ("logistic", "softmax"):
        return Loss(name, n_outputs, curvature=0.25 if name == "logistic" else 0.5)
    mean = summary["mean"]
    if name == "poisson":
        largest = summary["largest"] or 1.0
        return Loss(name, gradient_unit=mean or 1.0, curvature=largest, ceiling=10 * largest)
    spread = summary["robust_spread"] or math.sqrt(summary["squares"] / summary["weight"])
    if spread <= 1e-14 * abs(mean):  # constant but for rounding
        spread = abs(mean) or 1.0
    unit = spread if centred else math.hypot(spread, mean)
    if name == "squared_error":
        return Loss(name, score_unit=unit, gradient_unit=unit)
    epsilon = _HUBER_SPREADS * spread if epsilon is None else epsilon
    return Loss(name, score_unit=unit, gradient_unit=min(unit, epsilon), epsilon=epsilon)


def starting_intercept(loss: Loss, batch: Batch) -> np.ndarray:
    """About the best constant score."""
    if loss.name == "huber":
        return np.array([np.median(_residuals(loss.name, batch), overwrite_input=True)])
    if loss.name == "squared_error":
        return np.array([batch.mean(lambda part: _residuals(loss.name, part))])
    if loss.name == "poisson":
        rate = batch.mean(lambda part: part.y[part.rows]) or 1 / len(batch.rows)
        if batch.offsets is None:
            return np.log([rate])
        offsets, top = batch.offsets, batch.offsets[batch.rows].max()
        return np.log([rate / batch.mean(lambda part: np.exp(offsets[part.rows, 0] - top))]) - top

    smoothing = 0.5 / len(batch.rows)  # a class may be absent from a first batch
    if loss.name == "logistic":
        rate = batch.mean(lambda part: part.y[part.rows])
        scores = np.log([(rate + smoothing) / (1 - rate + smoothing)])
    else:
        scores = np.log(batch.class_shares(loss.n_outputs) + smoothing)
        scores -= scores.mean()
    if batch.offsets is not None:
        scores -= sum(batch.offsets[part.rows].sum(0) for part in batch.parts()) / len(batch.rows)
    return scores


def _residuals(name: str, batch: Batch) -> np.ndarray:
    """What is left of y for the model to explain, in a new array."""
    values = batch.y[batch.rows]
    if batch.offsets is not None and name != "poisson":
        values -= batch.offsets[batch.rows, 0]
    return values
