"""The rows that judge a search's trials."""

from dataclasses import dataclass

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.weights import observations, thinned

_MIN_EXCEPTIONS = 15  # with fewer, luck decides a trial; more deny rare classes their trials


@dataclass(frozen=True)
class Holdout:
    """The scores' own weights leave these out."""

    rows: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    n_draws: np.ndarray | float  # how many independent draws each group is

    def can_judge(self, y: np.ndarray, are_frequencies: bool) -> bool:
        """Not if nearly all have one y, as whatever learns the exceptions by heart would win."""
        counts = observations(self.weights) if are_frequencies else None
        totals = np.bincount(np.unique(y[self.rows], return_inverse=True)[1], counts)
        return bool(totals.sum() - totals.max() >= _MIN_EXCEPTIONS)

    @classmethod
    def drawn(
        cls,
        weights: np.ndarray,
        labels: np.ndarray | None,
        groups: np.ndarray | None,
        are_frequencies: bool,
        rng: np.random.Generator,
    ) -> "Holdout":
        """Whole groups, or else single observations, or else that share of each class."""
        if groups is not None:
            held = weights * (rng.random(groups.max() + 1) < constants.HELD_OUT)[groups]
            rows = np.flatnonzero(held)
            return cls(rows, held[rows], groups[rows], 1.0)
        if are_frequencies:
            held = thinned(weights, constants.HELD_OUT, rng)
            rows = np.flatnonzero(held)
            n_draws = (held * observations(weights))[rows] / weights[rows]
            return cls(rows, held[rows], np.arange(len(rows)), n_draws)
        order = rng.permutation(len(weights))
        if labels is not None:
            order = order[np.argsort(labels[order], kind="stable")]
        period = round(1 / constants.HELD_OUT)
        rows = order[period - 1 :: period]
        if labels is not None:  # a class needs a row to be learnt from
            rows = rows[np.bincount(labels.astype(np.intp))[labels[rows].astype(np.intp)] > 1]
        rows.sort()
        return cls(rows, weights[rows], np.arange(len(rows)), 1.0)
