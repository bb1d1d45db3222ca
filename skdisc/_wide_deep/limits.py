"""Bounds on a network's scores.

Each input is bounded, but a row with a combination that training never saw can still get a wild
score, which would outvote the other networks. A single score is kept between "lowest" and
"highest". With many classes, none may be more than "gap" below the row's largest.
"""

import math

import numpy as np

from skdisc._training.batches import Batch

Limits = dict[str, float]

_MARGIN = 0.05  # of the training scores' range; more extrapolates further, for good or ill
_SPARE_ODDS = 2.0  # log odds beyond those of one row in all; fewer would blunt a sure prediction


def range_limits(lowest: float, highest: float) -> Limits:
    """From the extremes of the training rows' scores."""
    margin = _MARGIN * (highest - lowest)
    return {"lowest": lowest - margin, "highest": highest + margin}


def odds_limits(training: Batch, base: np.ndarray) -> Limits:
    """For log odds, which grow without end where the classes are separable."""
    gap = math.log(max(training.n_observations(), len(training.rows))) + _SPARE_ODDS
    if training.offsets is not None:  # which the network may have to undo
        gap += float(np.ptp(training.offsets[training.rows]))
    if len(base) > 1:
        return {"gap": gap + float(np.ptp(base))}
    return {"lowest": min(float(base[0]), 0) - gap, "highest": max(float(base[0]), 0) + gap}


def limited(scores: np.ndarray, limits: Limits) -> np.ndarray:
    """In place."""
    if "gap" in limits:
        return np.maximum(scores, scores.max(axis=1, keepdims=True) - limits["gap"], out=scores)
    return np.clip(scores, limits["lowest"], limits["highest"], out=scores)
