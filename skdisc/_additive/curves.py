"""The effects of numeric fields: each is a line plus a random walk over its bins.

The lines take one joint Newton step, as correlated fields defeat steps taken one at a time. Each
has its own penalty, pooled with the others'.
"""

from dataclasses import dataclass

import numpy as np

from skdisc._additive import constants
from skdisc._additive.random_walk import RandomWalk
from skdisc._additive.scores import Scores
from skdisc._additive.search_rows import SearchField, bin_shares

_VALUES_PER_CHUNK = 1 << 23


@dataclass(eq=False)
class Line:
    """One column of an unbinned field."""

    field: int
    position: int
    sign: int = 0

    def values(self, field: SearchField, rows: slice) -> np.ndarray:
        entries = field.entries
        if entries.starts is None or entries.values is None:
            return entries.positions[rows] == self.position
        starts, stops = entries.starts[:-1][rows], entries.starts[1:][rows]
        if not len(entries.values):
            return np.zeros(len(starts))
        at = np.minimum(starts, len(entries.values) - 1)
        return np.where(
            (stops > starts) & (entries.positions[at] == self.position), entries.values[at], 0
        )


class Curve:
    """Its cells are the rows without an entry, the bins, and then missing and special values."""

    def __init__(
        self, place: int, field: SearchField, typical: np.ndarray, scores: Scores, sign: int
    ) -> None:
        self.field, self.sign, self.n_bins = place, sign, field.n_bins
        counts = field.entries.totals(scores.weights, field.width)[: self.n_bins]
        self.first_other = field.width - len(typical)
        self.others = np.arange(self.n_bins, field.width)
        self.cell_of = np.arange(field.width + 1)
        self.set_rows(field)
        self.line = np.zeros(field.width + 1)
        self.line[1 : self.n_bins + 1] = _soft_scores(typical, counts)
        shares = bin_shares(counts)
        gaps = (shares[1:] + shares[:-1]) / 2
        rises = np.diff(self.line[1 : self.n_bins + 1])
        self.walk = RandomWalk(rises, gaps, scores.n_outputs, sign, constants.TAIL)
        self.weights = np.zeros((field.width + 1, scores.n_outputs))
        self.variances = np.zeros_like(self.weights)
        self.penalty, self.other_penalty = constants.FIRST_WALK_PENALTY, constants.FIRST_PENALTY
