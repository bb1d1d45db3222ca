"""A binned field's effect: a line plus a random walk over its bins."""

import math

import numpy as np

from skdisc._additive.rows.fields import bin_shares
from skdisc._additive.rows.rows import Rows
from skdisc._additive.terms.random_walk import RandomWalk
from skdisc._core.descriptions.blocks import Bins, Categories
from skdisc._training.evidence import evidence_penalty

_LINE_FLOOR = 0.05  # added to a line's variance, so that a rare value gets no steep slope


class Curve:
    """Its cells are the rows without an entry, the bins, and then codes and missing values.

    The bins' weights average zero, and the other cells' are drawn toward that.
    """

    def __init__(
        self, rows: Rows, place: int, block: Bins | Categories, sign: int, is_code: np.ndarray
    ) -> None:
        """A bin that `is_code` says nothing of its neighbours, so it is like a special value."""
        if isinstance(block, Categories):  # ordered levels count as bins at equal distances
            typical, first_other = np.arange(float(block.n_levels)), block.n_levels
        else:
            assert block.typical is not None
            typical, first_other = block.typical, block.n_bins
        self.ordered, self.apart = np.flatnonzero(~is_code), np.flatnonzero(is_code)
        self.sign, n_bins, n_outputs, tuning = sign, len(self.ordered), rows.n_outputs, rows.tuning
        self.positions = np.r_[self.ordered, self.apart, first_other : len(block.columns)]
        self.bins, self.others = slice(1, n_bins + 1), slice(n_bins + 1, None)
        self.cells = rows.field_cells(place, self.positions)
        totals = rows.weights_by_cell(self.cells)[self.bins] + 1e-300
        self.shares = totals / totals.sum()
        self.line = np.zeros(len(self.cells))
        self.line[self.bins] = _line_values(typical[self.ordered], self.shares, tuning.soft_clip)
        spans = bin_shares(totals)
        rises, gaps = np.diff(self.line[self.bins]), (spans[1:] + spans[:-1]) / 2
        self.walk = RandomWalk(rises, gaps, n_outputs, sign, tuning.tail)
        self.weights, self.variances = np.zeros((2, len(self.line), n_outputs))
        self.seen = np.zeros((len(self.positions) - n_bins, 1), bool)
        self.penalty, self.other_penalty = tuning.first_walk_penalty, tuning.first_penalty

    def step(self, rows: Rows, slopes: np.ndarray, line_penalty: float, learns: bool) -> None:
        """`slopes` are the line's, by output, and may trade with the walk."""
        walk, weights, dispersion, tuning = self.walk, self.weights, rows.dispersion, rows.tuning
        sums, steps = np.stack(rows.sums(self.cells), axis=2), np.zeros_like(weights)
        self.seen = sums[self.others, :1, 1] > 0
        if self.seen.any():
            self._step_others(rows, sums, steps, learns)
        total = float(sums[:, :, 1].sum()) / rows.n_outputs
        moves = dispersion if learns else 0.0
        for _ in range(2 if learns else 1):  # with one, the line and the walk can chase each other
            walk.best_slopes(weights + steps, line_penalty / self.penalty, slopes)
            walk.solve(sums, weights, slopes, self.penalty, moves, steps, self.variances)
            if learns:
                prior_square = tuning.walk_prior * dispersion / (total + tuning.walk_rows)
                dof = tuning.walk_share_of_dof * walk.effective_dof + 1
                wanted = evidence_penalty(dispersion, dof, walk.squared_norm + prior_square)
                self.penalty = max(wanted, tuning.min_walk_penalty * dispersion)
        longest = float(np.abs(steps).max())
        steps *= rows.relaxation * min(1.0, rows.max_step / (longest + 1e-300))
        rows.add(self.cells, steps, sums[:, :, 1])
        weights += steps
        mean = self.shares @ weights[self.bins]
        weights[1:] -= mean
        rows.intercept += mean

    def _step_others(self, rows: Rows, sums: np.ndarray, steps: np.ndarray, learns: bool) -> None:
        """Their penalty ties them to the bins' mean, so it acts on the bins too."""
        gradients, hessians = sums[self.others, :, 0], sums[self.others, :, 1]
        weights, penalty = self.weights[self.others], self.other_penalty
        self.variances[self.others] = inverse = self.seen / (hessians + penalty)
        steps[self.others] = -(gradients + penalty * weights) * inverse
        moved = (weights + steps[self.others]) * self.seen
        sums[self.bins, :, 0] -= np.outer(self.shares, penalty * moved.sum(axis=0))
        sums[self.bins, :, 1] += np.outer(self.shares, penalty * (hessians * inverse).sum(axis=0))
        if learns:
            dof, squares = float((hessians * inverse).sum()), float((moved * moved).sum())
            squares += rows.tuning.other_prior_square
            wanted = evidence_penalty(rows.dispersion, dof + 1, squares)
            lowest = rows.tuning.min_penalty * rows.dispersion
            self.other_penalty = math.sqrt(penalty * max(wanted, lowest))

    def evidence(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """What its own rows say of each bin: the weighted working response, and the precision."""
        gradients, hessians = (each[self.bins] for each in rows.sums(self.cells))
        responses = hessians * self.weights[self.bins] - gradients
        return responses / rows.dispersion, hessians / rows.dispersion

    def free_z_score(self, rows: Rows) -> float:
        """The slope of a line through the bins, with no penalty or sign, in standard errors."""
        responses, precisions = (each[:, 0] for each in self.evidence(rows))
        values = self.line[self.bins]
        values = values - precisions @ values / (precisions.sum() + 1e-300)
        return float(responses @ values / math.sqrt(precisions @ values**2 + 1e-300))

    def effects(self, width: int) -> np.ndarray:
        """By position."""
        weights = self.weights.copy()
        weights[self.others] *= self.seen
        if self.sign:  # it is so already, but for rounding
            weights[self.bins] = self.sign * np.maximum.accumulate(self.sign * weights[self.bins])
        effects = np.zeros((width, weights.shape[1]))
        effects[self.positions] = weights[1:]
        return effects


def _line_values(typical: np.ndarray, shares: np.ndarray, soft_clip: float) -> np.ndarray:
    """The bins' values, scaled robustly, clipped softly and standardised."""
    finite = typical[np.isfinite(typical)]
    if len(finite) < 2:
        return np.zeros(len(typical))
    values = np.nan_to_num(typical, nan=finite[0], posinf=finite[-1], neginf=finite[0])
    values = np.maximum.accumulate(values / (np.abs(finite).max() or 1.0))
    low, middle, high = values[np.searchsorted(np.cumsum(shares), [0.25, 0.5, 0.75])]
    values = values - middle
    spread = (high - low) / 1.35
    if not spread > 0:  # most rows share one value
        apart = shares * (values != 0)
        spread = np.abs(values) @ apart / (apart.sum() + 1e-300)
    values /= max(spread, 1e-60)
    values /= (1 + (values / soft_clip) ** 4) ** 0.25
    values -= shares @ values
    return values / math.sqrt(shares @ values**2 + _LINE_FLOOR)
