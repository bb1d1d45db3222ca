"""Places a quantile by the residuals of rows that the fit did not see.

Those of the training rows are too small, so that an interval would cover too few new rows. This is
conformalised quantile regression (Romano, Patterson and Candès, 2019), by cross-validation.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skdisc._additive.rows.units import target_batch
from skdisc._additive.task import Examples, part_of
from skdisc._effects.model import Effects
from skdisc._training.holdout import draw_folds
from skdisc._training.losses import Loss

_FOLD_SHARE = 0.2  # more makes the folds' models worse than the real one, and the interval too wide
_ENOUGH_ROWS = 2000  # held out, in up to all the folds; each fold costs a fit
_MAX_HELD = 50_000  # in a fold; more place the quantile no better
_MIN_ROWS = 50  # held out; fewer would place it worse than the training rows do


def placed(
    fit: Callable[[Examples], Effects],
    score: Callable[[Effects, Examples], np.ndarray],
    examples: Examples,
    loss: Loss,
    seed: int,
) -> Effects:
    """The intercept suits new groups. Known clusters get their own shift, with their luck.

    A fit that follows its rows more closely needs a larger shift. What varies little between fits
    is the distance from the median training residual to the right place, so that is carried over.
    """

    def median_residual(own: Effects, rows: Examples) -> float:
        scores = score(own, rows) + (0 if rows.offsets is None else rows.offsets)
        return float(np.median(rows.y - scores[:, 0]))

    effects = fit(examples)
    has_luck = any(cross.is_cluster for cross in effects.crosses)
    n_rows, counts = len(examples.y), examples.frequencies
    n_observations = n_rows if counts is None else np.ceil(counts).sum()
    share = min(_FOLD_SHARE, _MAX_HELD / n_observations)
    n_folds = min(math.ceil(_ENOUGH_ROWS / (share * n_observations)), round(1 / _FOLD_SHARE))
    rng, units = np.random.default_rng(seed), _units(examples, has_luck)
    folds = draw_folds(
        examples.y,
        min(share * n_folds, 1),
        n_folds,
        rng,
        has_classes=False,
        groups=units,
        frequencies=counts,
    )
    if n_observations < _MIN_ROWS or not folds.n_folds:
        return effects

    held, fitted = part_of(examples, folds.rows, folds.shares), np.zeros((len(folds.rows), 1))
    is_known, gaps = np.zeros(len(folds.rows), bool), np.zeros_like(fitted)
    median = median_residual(effects, examples)
    for number in range(folds.n_folds):
        pieces = np.flatnonzero(folds.numbers == number)
        shares = 1 - folds.row_shares(n_rows, pieces)
        if not len(rows := np.flatnonzero(shares)):
            return effects
        own = part_of(examples, folds.rows[pieces], folds.shares[pieces])
        training = part_of(examples, rows, shares[rows])
        without = fit(training)
        fitted[pieces] = score(without, own)
        gaps[pieces] = median_residual(without, training) - median
        if has_luck and examples.groups is not None:
            is_known[pieces] = np.isin(examples.groups[folds.rows[pieces]], examples.groups[rows])
    if has_luck:  # the training residuals are those of known clusters
        gaps[~is_known] = 0
    fitted += 0 if held.offsets is None else held.offsets
    weights = np.ones(len(held.y)) if held.weights is None else held.weights

    def shift(chosen: np.ndarray) -> np.ndarray:
        chosen = np.flatnonzero(chosen if chosen.sum() >= _MIN_ROWS else np.ones_like(chosen))
        own, carried = (
            loss.first_intercept(target_batch(held.y[chosen], weights[chosen], scores[chosen]))
            for scores in (fitted, fitted + gaps)
        )
        return carried - share / 2 * own  # errors fall as the root of the number of rows

    effects = replace(effects, intercept=effects.intercept + shift(~is_known))
    if not has_luck:
        return effects
    *crosses, luck = effects.crosses
    grid = replace(
        luck.grids[0], weights=luck.grids[0].weights + shift(is_known) - shift(~is_known)
    )
    return replace(effects, crosses=(*crosses, replace(luck, grids=(grid,))))


def _units(examples: Examples, has_luck: bool) -> np.ndarray | None:
    """What is held out whole. If their luck is kept, that is only every other cluster."""
    groups, copies = examples.groups, examples.copies
    if groups is None or not has_luck:
        return copies if groups is None else groups
    rows = np.arange(len(groups)) if copies is None else copies
    return np.unique(np.where(groups % 2, -groups, rows), return_inverse=True)[1]
