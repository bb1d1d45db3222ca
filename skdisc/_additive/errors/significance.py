"""Tests that an effect is zero, from scores that are then independent and about standard normal."""

import numpy as np
from scipy.special import chdtrc

_IMAGINED = 30  # observations that vouch for the fit's dispersion, as a table of counts has none


def squares(scores: np.ndarray, dof: float) -> np.ndarray:
    """Their sum of squares, with its mean and variance."""
    return np.array([scores @ scores, dof, 2 * dof])


def cell_squares(
    scores: np.ndarray, precisions: np.ndarray, kurtosis: float, n_fitted: float
) -> np.ndarray:
    """Like `squares`, after `n_fitted` degrees of freedom were taken out.

    A cell counts for less if a single event or outlier could make its score large.
    """
    seen = precisions > 0
    scores, precisions = scores[seen], precisions[seen]
    weights = precisions / (precisions + kurtosis)
    free = max(1 - n_fitted / max(len(scores), 1), 0.0)
    variance = weights**2 @ (2 + kurtosis / precisions)
    return np.array([weights @ scores**2, free * weights.sum(), free * variance])


def under_own_dispersion(moments: np.ndarray, n_observations: float) -> np.ndarray:
    """Rows of `squares`, against the dispersion that there would be without the effect.

    Else an id of single rows, which takes part of the noise for its own, would seem to matter.
    """
    scaled = moments.copy()
    scaled[:, 0] /= 1 + (moments[:, 0] - moments[:, 1]).clip(0) / (n_observations + _IMAGINED)
    return scaled


def p_value(moments: np.ndarray) -> float:
    """By the scaled chi-squared with that mean and variance (Satterthwaite, 1946)."""
    statistic, mean, variance = moments
    if not min(mean, variance) > 1e-9:
        return 1.0
    return float(chdtrc(2 * mean**2 / variance, 2 * mean * statistic / variance))
