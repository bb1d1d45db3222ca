"""A binned field's effect: a line plus a random walk over its bins."""

import math

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.fields import SearchField, bin_shares
from skdisc._additive.rows.scores import Scores
from skdisc._additive.terms.random_walk import RandomWalk
from skdisc._core.descriptions.blocks import Bins, Categories


class Curve:
    """Its cells are the rows without an entry, the bins, and then codes and missing values.

    The bins' weights average zero, and the other cells' are drawn toward that.
    """

    def __init__(
        self,
        field: SearchField,
        block: Bins | Categories,
        scores: Scores,
        sign: int,
        is_code: np.ndarray,
    ) -> None:
        """A bin that `is_code` says nothing of its neighbours, so it is like a special value."""
        if isinstance(block, Categories):  # ordered levels count as bins at equal distances
            typical, first_other = np.arange(float(block.n_levels)), block.n_levels
        else:
            assert block.typical is not None
            typical, first_other = block.typical, block.n_bins
        self.ordered, self.apart = np.flatnonzero(~is_code), np.flatnonzero(is_code)
        self.sign, n_bins, n_outputs = sign, len(self.ordered), scores.n_outputs
        self.positions = np.r_[self.ordered, self.apart, first_other : field.width]
        self.bins, self.others = slice(1, n_bins + 1), slice(n_bins + 1, None)
        self.set_rows(field)
        totals = field.entries.totals(scores.weights, field.width)[self.ordered] + 1e-300
        self.shares = totals / totals.sum()
        self.line = np.zeros(len(self.positions) + 1)
        self.line[self.bins] = _line_values(typical[self.ordered], self.shares)
        spans = bin_shares(totals)
        rises, gaps = np.diff(self.line[self.bins]), (spans[1:] + spans[:-1]) / 2
        self.walk = RandomWalk(rises, gaps, n_outputs, sign, constants.TAIL)
        self.weights, self.variances = np.zeros((2, len(self.line), n_outputs))
        self.seen = np.zeros((len(self.positions) - n_bins, 1), bool)
        self.penalty, self.other_penalty = constants.FIRST_WALK_PENALTY, constants.FIRST_PENALTY

    def set_rows(self, field: SearchField) -> None:
        cells = np.zeros(field.width + 1, np.min_scalar_type(len(self.positions)))
        cells[self.positions] = np.arange(1, len(self.positions) + 1)
        self.codes = cells[field.entries.positions]

    def step(self, scores: Scores, slopes: np.ndarray, line_penalty: float, learns: bool) -> None:
        """`slopes` are the line's, by output, and may trade with the walk."""
        walk, weights, dispersion = self.walk, self.weights, scores.dispersion
        sums = scores.backfit.cell_sums(self.codes, len(weights))[:, : scores.n_outputs].copy()
        steps = np.zeros_like(weights)
        self.seen = sums[self.others, :1, 1] > 0
        if self.seen.any():
            self._step_others(sums, steps, dispersion if learns else 0.0)
        total = float(sums[:, :, 1].sum()) / scores.n_outputs
        for _ in range(constants.WALK_ROUNDS if learns else 1):
            walk.best_slopes(weights + steps, line_penalty / self.penalty, slopes)
            moves = dispersion * learns
            walk.solve(sums, weights, slopes, self.penalty, moves, steps, self.variances)
            if learns:
                prior_square = constants.WALK_PRIOR * dispersion / (total + constants.WALK_ROWS)
                dof = constants.WALK_SHARE_OF_DOF * walk.effective_dof + 1
                wanted = dispersion * dof / (walk.squared_norm + prior_square)
                self.penalty = max(wanted, constants.MIN_WALK_PENALTY * dispersion)
        longest = float(np.abs(steps).max())
        steps *= scores.relaxation * min(1.0, scores.longest_step / (longest + 1e-300))
        scores.add(self.codes, steps, sums[:, :, 1])
        weights += steps
        mean = self.shares @ weights[self.bins]
        weights[1:] -= mean
        scores.intercept += mean

    def _step_others(self, sums: np.ndarray, steps: np.ndarray, dispersion: float) -> None:
        """Their penalty ties them to the bins' mean, so it pulls on the bins too."""
        gradients, hessians = sums[self.others, :, 0], sums[self.others, :, 1]
        weights, penalty = self.weights[self.others], self.other_penalty
        self.variances[self.others] = inverse = self.seen / (hessians + penalty)
        steps[self.others] = -(gradients + penalty * weights) * inverse
        moved = (weights + steps[self.others]) * self.seen
        sums[self.bins, :, 0] -= np.outer(self.shares, penalty * moved.sum(axis=0))
        sums[self.bins, :, 1] += np.outer(self.shares, penalty * (hessians * inverse).sum(axis=0))
        if dispersion:
            dof, squares = float((hessians * inverse).sum()), float((moved * moved).sum())
            wanted = dispersion * (dof + 1) / (squares + constants.OTHER_PRIOR_SQUARE)
            self.other_penalty = math.sqrt(
                penalty * max(wanted, constants.MIN_PENALTY * dispersion)
            )

    def evidence(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """What its own rows say of each bin's weight, as a pull and a precision."""
        sums = scores.backfit.cell_sums(self.codes, len(self.weights))
        gradients, hessians = sums[self.bins, : scores.n_outputs].transpose(2, 0, 1)
        pulls = hessians * self.weights[self.bins] - gradients
        return pulls / scores.dispersion, hessians / scores.dispersion

    def effects(self, width: int) -> np.ndarray:
        """By position."""
        weights = self.weights.copy()
        weights[self.others] *= self.seen
        if self.sign:  # it is so already, but for rounding
            weights[self.bins] = self.sign * np.maximum.accumulate(self.sign * weights[self.bins])
        effects = np.zeros((width, weights.shape[1]))
        effects[self.positions] = weights[1:]
        return effects


def _line_values(typical: np.ndarray, shares: np.ndarray) -> np.ndarray:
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
    values /= (1 + (values / constants.SOFT_CLIP) ** 4) ** 0.25
    values -= shares @ values
    return values / math.sqrt(shares @ values**2 + constants.LINE_FLOOR)
