"""Cuts a field's ordered bins into a few steps, by dynamic programming (Fisher, 1958)."""

from collections import defaultdict
from heapq import nlargest
from itertools import chain

import numpy as np
from scipy.optimize import isotonic_regression

from skdisc._additive import constants
from skdisc._additive.terms.curve import Curve
from skdisc._additive.terms.model import AdditiveModel
from skdisc._additive.terms.term import Term, cells_of

_MAX_BINS = 1024  # more, which only given edges make, are thinned; the cost is their square
_MAX_CELLS = 1 << 20  # of a cross that has a say; larger ones are crosses with ids
_MAX_CROSSES = 4  # that have a say in a field's steps, at a few passes over the rows each


def cross_slices(model: AdditiveModel, place: int, curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """What the rows want of a field's bins within its best crosses, as pulls and precisions.

    There is a column for each of the cells of their other fields in which this one matters most.
    """
    rows, scores, n_codes = model.rows, model.scores, len(curve.weights)
    crosses: dict[tuple[int, ...], list[Term]] = defaultdict(list)
    for term in model.terms:
        if place in (cross := rows.cross_of(term.views)) and term.cells.listed is None:
            crosses[cross].append(term)
    if not crosses:
        return np.empty((len(curve.shares), 0)), np.empty((len(curve.shares), 0))
    fitted, sums_of = scores.new_sums()  # all that the field adds, alone or not
    sums_of.add(curve.codes, curve.weights)
    for term in chain(*crosses.values()):
        term.add_to(sums_of, term.weights)
    sums_of.flush()
    scores.refresh()
    hessians = scores.curvatures()
    pulls = (
        hessians * fitted[:, : model.n_outputs] - scores.quadratic.gradients[:, : model.n_outputs]
    )
    columns: list[np.ndarray] = [np.empty((2, n_codes, 0))]
    for terms in nlargest(_MAX_CROSSES, crosses.values(), lambda ts: sum(t.gain for t in ts)):
        best = max(terms, key=lambda term: term.gain)
        others = cells_of(rows, tuple(v for v in best.views if rows.field_of[v] != place))
        n_slices = len(others.keys) + 1
        if others.codes is None or n_codes * n_slices * model.n_outputs > _MAX_CELLS:
            continue
        cells = curve.codes.astype(np.int64) * n_slices + others.codes
        sums = [np.bincount(cells, each, n_codes * n_slices) for each in (*pulls.T, *hessians.T)]
        table = np.reshape(sums, (2, model.n_outputs, n_codes, n_slices))
        columns.append(table.swapaxes(1, 2).reshape(2, n_codes, -1))
    pulls, precisions = np.concatenate(columns, axis=2)[:, curve.bins] / scores.dispersion
    filled = precisions.any(axis=0)
    return _strongest(pulls[:, filled], precisions[:, filled])


def _strongest(pulls: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    apart = (pulls**2 / (precisions + 1e-12)).sum(axis=0)
    together = pulls.sum(axis=0) ** 2 / (precisions.sum(axis=0) + 1e-12)
    kept = np.argsort(together - apart, kind="stable")[: constants.MAX_SLICES]
    return pulls[:, kept], precisions[:, kept]


def gain_of_cuts(pulls: np.ndarray, precisions: np.ndarray, cuts: np.ndarray) -> float:
    """The log likelihood that these steps gain over a single one."""

    def explained(starts: np.ndarray) -> float:
        pull, precision = (np.add.reduceat(each, starts) for each in (pulls, precisions))
        return float((pull**2 / (2 * precision + 1e-9)).sum())

    return explained(np.r_[0, cuts]) - explained(np.array([0]))


def code_cuts(curve: Curve, shares: np.ndarray, max_steps: int, min_share: float) -> np.ndarray:
    """The bins at which a step starts so that far-off codes, which the curve lacks, stand apart.

    Where the limits leave too little room, codes share a step, or else join their neighbours.
    """
    middle = curve.ordered[shares[curve.ordered].argmax()]
    low, high = curve.apart[curve.apart < middle] + 1, curve.apart[curve.apart > middle]
    cuts: list[int] = []
    for cut in [*low[-1:], *high[:1], *low[-2::-1], *high[1:]]:
        sizes = np.add.reduceat(shares, [0, *sorted([*cuts, cut])])
        if len(cuts) < max_steps - 2 and sizes.min() >= min_share:  # the rest keep two steps
            cuts.append(cut)
    return np.array(cuts, np.intp)


def best_cuts(
    pulls: np.ndarray,
    precisions: np.ndarray,
    shares: np.ndarray,
    max_steps: int,
    min_share: float,
    sign: int,
    n_outputs: int,
) -> np.ndarray:
    """The bins at which a new step starts.

    In each column, a bin wants the value pull / precision. `shares` has its share of the weight.
    The steps lose the least log likelihood, less a price for each.
    """
    if len(shares) <= max_steps and shares.min() >= min_share:
        return np.arange(1, len(shares))
    precisions = precisions + 1e-12
    if sign:
        wanted = pulls[:, 0] / precisions[:, 0]
        fitted = isotonic_regression(wanted, weights=precisions[:, 0], increasing=sign > 0).x
        pulls = fitted[:, None] * precisions
    bounds = np.unique(np.linspace(0, len(shares), _MAX_BINS + 1).round().astype(np.intp))

    def between(values: np.ndarray) -> np.ndarray:
        """The sum from each bound, by row, to each bound, by column."""
        totals = np.r_[0, np.cumsum(values)][bounds]
        return totals - totals[:, None]

    gains = np.zeros((len(bounds), len(bounds)))
    for pull, precision in zip(pulls.T, precisions.T, strict=True):
        gains += between(pull) ** 2 / (2 * np.abs(between(precision)) + 1e-9)
    gains -= constants.PRICE_OF_STEP * (1 + n_outputs) / 2
    gains -= (pulls.shape[1] - n_outputs) / 2  # what a slice's noise gains at any cut
    gains[between(shares) < max(min_share * (1 - 1e-9), 1e-300)] = -np.inf
    best, starts = [gains[0]], []
    for _ in range(min(max_steps, len(bounds) - 1) - 1):
        totals = best[-1][:, None] + gains
        if not totals[:, -1].max() > best[max(len(best) - 2, 0)][-1]:
            break
        starts.append(totals.argmax(axis=0))
        best.append(totals.max(axis=0))
    cuts = [len(bounds) - 1]
    for start in starts[: int(np.argmax([each[-1] for each in best]))][::-1]:
        cuts.append(int(start[cuts[-1]]))
    return bounds[cuts[:0:-1]]
