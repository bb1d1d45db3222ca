"""Cuts a field's ordered bins into a few steps, by dynamic programming (Fisher, 1958)."""

import numpy as np
from scipy.optimize import isotonic_regression

from skdisc._additive import constants

_MOST_BINS = 1024  # more, which only given edges make, are thinned; the cost is their square


def best_cuts(
    pulls: np.ndarray,
    precisions: np.ndarray,
    shares: np.ndarray,
    most_steps: int,
    least_share: float,
    sign: int,
) -> np.ndarray:
    """The bins at which a new step starts.

    Each bin and output wants the value pull / precision, and `shares` has its share of the weight.
    The steps lose the least log likelihood, less a price for each.
    """
    precisions = precisions + 1e-12
    if sign:
        wanted = pulls[:, 0] / precisions[:, 0]
        fitted = isotonic_regression(wanted, weights=precisions[:, 0], increasing=sign > 0).x
        pulls = fitted[:, None] * precisions
    bounds = np.unique(np.linspace(0, len(shares), _MOST_BINS + 1).round().astype(np.intp))

    def between(values: np.ndarray) -> np.ndarray:
        """The sum from each bound, by row, to each bound, by column."""
        totals = np.r_[0, np.cumsum(values)][bounds]
        return totals - totals[:, None]

    gains = np.zeros((len(bounds), len(bounds)))
    for pull, precision in zip(pulls.T, precisions.T, strict=True):
        gains += between(pull) ** 2 / (2 * np.abs(between(precision)) + 1e-9)
    gains -= constants.PRICE_OF_STEP * (1 + pulls.shape[1]) / 2
    gains[between(shares) < max(least_share * (1 - 1e-9), 1e-300)] = -np.inf
    best, starts = [gains[0]], []
    for _ in range(min(most_steps, len(bounds) - 1) - 1):
        totals = best[-1][:, None] + gains
        starts.append(totals.argmax(axis=0))
        best.append(totals.max(axis=0))
    cuts = [len(bounds) - 1]
    for start in starts[: int(np.argmax([each[-1] for each in best]))][::-1]:
        cuts.append(int(start[cuts[-1]]))
    return bounds[cuts[:0:-1]]
