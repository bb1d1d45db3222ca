"""Cuts a field's ordered bins into a few steps, by dynamic programming (Fisher, 1958)."""

import math

import numpy as np
from scipy.optimize import isotonic_regression

from skdisc._additive import constants
from skdisc._additive.model import AdditiveModel

_MOST_BINS = 1024  # more, which only given edges make, are thinned; the cost is their square
_MOST_CELLS = 1 << 14  # of a grid that has a say; larger ones are crosses with ids


def cross_slices(
    model: AdditiveModel, place: int, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the crosses want of a field's bins, as pulls and precisions.

    There is a column for each of the cells of their other fields in which this one matters most.
    """
    rows, pulls, precisions = model.rows, [np.empty((len(shares), 0))], [np.empty((len(shares), 0))]
    crosses = [rows.cross_of(term.views) for term in model.terms]
    for term, cross in zip(model.terms, crosses, strict=True):
        if place not in cross:
            continue
        axis, sizes = cross.index(place), [rows.size_of[view] for view in term.views]
        if math.prod(sizes) > _MOST_CELLS:
            continue
        table = np.zeros((2, math.prod(sizes), model.n_outputs))
        table[:, term.cells.keys] = (
            term.weights[term.cells.first :],
            term.hessians[term.cells.first :],
        )
        table = np.moveaxis(table.reshape(2, *sizes, -1), 1 + axis, 1).reshape(2, sizes[axis], -1)
        groups = rows.groups_of(term.views[axis])
        groups = np.arange(len(shares)) if groups is None else groups[: len(shares)]
        within = shares / (np.bincount(groups, shares)[groups] + 1e-300)
        # The grids of a cross add up, so each stands for all.
        hessians = (
            table[1, groups] * within[:, None] * crosses.count(cross) / model.scores.dispersion
        )
        best = _strongest(table[0, groups] * hessians, hessians)
        pulls.append(best[0])
        precisions.append(best[1])
    return _strongest(np.hstack(pulls), np.hstack(precisions))


def _strongest(pulls: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    apart = (pulls**2 / (precisions + 1e-12)).sum(axis=0)
    together = pulls.sum(axis=0) ** 2 / (precisions.sum(axis=0) + 1e-12)
    kept = np.argsort(together - apart, kind="stable")[: constants.MOST_SLICES]
    return pulls[:, kept], precisions[:, kept]


def best_cuts(
    pulls: np.ndarray,
    precisions: np.ndarray,
    shares: np.ndarray,
    most_steps: int,
    least_share: float,
    sign: int,
    n_outputs: int,
) -> np.ndarray:
    """The bins at which a new step starts.

    In each column, a bin wants the value pull / precision. `shares` has its share of the weight.
    The steps lose the least log likelihood, less a price for each.
    """
    if len(shares) <= most_steps and shares.min() >= least_share:
        return np.arange(1, len(shares))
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
    gains -= constants.PRICE_OF_STEP * (1 + n_outputs) / 2
    gains[between(shares) < max(least_share * (1 - 1e-9), 1e-300)] = -np.inf
    best, starts = [gains[0]], []
    for _ in range(min(most_steps, len(bounds) - 1) - 1):
        totals = best[-1][:, None] + gains
        if not totals[:, -1].max() > best[max(len(best) - 2, 0)][-1]:
            break
        starts.append(totals.argmax(axis=0))
        best.append(totals.max(axis=0))
    cuts = [len(bounds) - 1]
    for start in starts[: int(np.argmax([each[-1] for each in best]))][::-1]:
        cuts.append(int(start[cuts[-1]]))
    return bounds[cuts[:0:-1]]
