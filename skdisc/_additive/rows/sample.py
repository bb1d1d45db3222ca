"""Weighs candidate terms on the rows whose gradients say the most."""

import math

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.fields import SearchRows, TermViews
from skdisc._additive.rows.scores import Scores
from skdisc._additive.rows.weights import thinned
from skdisc._core.threads import max_threads, thread_count


class Scratch:
    """The sums of the kernel that weighs terms. A term of more than 2**bits cells is hashed."""

    def __init__(self, n_rows: int, n_outputs: int, n_jobs: int | None) -> None:
        self.width = 1 if n_outputs == 1 else -(-n_outputs // 4) * 4
        self.bits = max(min(n_rows.bit_length() + 1, 22 - n_outputs.bit_length()), 12)
        shape = max_threads(n_jobs, 256 * n_rows), 2 * self.width * (2**self.bits + 16)
        self.sums = np.zeros(shape, np.float32)


class RowSample:
    """Rows drawn by the size of their derivatives, and weighted to stand for all.

    This is minimal variance sampling (Ibragimov and Gusev, 2019). Where classes are rare or well
    separated, a few rows hold nearly all of the gradient.
    """

    def __init__(
        self,
        rows: SearchRows,
        scores: Scores,
        scratch: Scratch,
        rng: np.random.Generator,
        variance: float,
        max_rows: int | None,
    ) -> None:
        """Sampling adds the share `variance` to that of a sum of gradients.

        With `max_rows`, it stands for only about that many of the observations.
        """
        self.rows, self.scores, self.scratch = rows, scores, scratch
        n, dispersion = scores.n_outputs, scores.dispersion
        gradients, curvatures = scores.quadratic.gradients[:, :n], scores.curvatures()
        squares = np.einsum("ik,ik->i", gradients, gradients)
        shares = np.sign(scores.weights)
        if max_rows is not None and max_rows < scores.n_observations:
            weights = scores.weights if scores.are_frequencies else shares
            drawn = thinned(weights, max_rows / scores.n_observations, rng)
            shares = drawn / np.maximum(weights, 1e-300)
        chances = np.ones(len(shares))
        if not scores.are_frequencies:
            sizes = np.sqrt(squares + constants.HESSIAN_SHARE * dispersion * curvatures.sum(axis=1))
            chances = _chances(sizes, squares, variance)
        self.chosen = np.flatnonzero((rng.random(len(shares)) < chances) & (shares > 0))
        chosen, weights = self.chosen, (shares[self.chosen] / chances[self.chosen])
        self.scales = (weights / math.sqrt(dispersion)).astype(np.float32)

        # The Hessian that the terms have left for a new one, or the gradient's variance if larger.
        hessians = curvatures[chosen] * weights.astype(np.float32)[:, None]
        if scores.design_effects is not None:  # or heavy rows' noise would pass for evidence
            hessians *= scores.design_effects.of(chosen, scores.probabilities(chosen))
        if isinstance(scores.leverage, np.ndarray):
            hessians /= 1 + scores.leverage[chosen]
        self.cautious: np.ndarray | None = None
        if scores.has_dispersion:  # or outliers would
            repeats = 1.0 if scores.observations is None else scores.observations[chosen]
            observed = (squares[chosen] * weights / (repeats * dispersion))[:, None]
            share = 1.0 if scores.loss.is_robust else constants.OBSERVED_SHARE
            expected = hessians
            if scores.loss.is_robust:  # whose Hessian says nothing of a gradient's variance
                masses = (scores.weights[chosen] * weights)[:, None]
                expected = masses * (observed.sum() / (masses.sum() + 1e-300))
            self.cautious = np.maximum(observed, expected)
            hessians += share * (observed - hessians)
        inflated = squares[chosen] / chances[chosen]
        added = (inflated / chances[chosen]).sum() / (inflated.sum() + 1e-300)
        self.derivatives = np.zeros((len(chosen), scratch.width, 2), np.float32)
        self.derivatives[:, :n, 1] = hessians * np.float32(max(added, 1.0))
        self.kernel = rows.kernel if len(chosen) == rows.n_rows else rows.compile(chosen)
        self.follow_steps()

    def follow_steps(self) -> None:
        """Bring the gradients up to date."""
        self.scores.backfit.derivatives(self.chosen, self.derivatives, self.scales)

    def rests_on_outliers(self, term: TermViews) -> bool:
        """Whether its evidence is gone once each row's noise is at least its own residual."""
        if self.cautious is None:
            return False
        hessians = self.derivatives[:, :, 1].copy()
        self.derivatives[:, :, 1] = self.cautious
        gain = self.gains([term])[0, 0]
        self.derivatives[:, :, 1] = hessians
        return bool(gain <= constants.MIN_CROSS)

    def gains(self, terms: list[TermViews], penalty: float | None = None) -> np.ndarray:
        """Each term's best evidence and its penalty; given a penalty, the objective's fall."""
        order = max(map(len, terms), default=1)
        padding = (-1,) * order
        table = np.array([(term + padding)[:order] for term in terms], np.int32).reshape(-1, order)
        visits = self.derivatives.size * len(terms) if len(terms) > 1 else 0
        sums = self.scratch.sums[: thread_count(self.scores.n_jobs, visits, len(self.scratch.sums))]
        bits = min(self.scratch.bits, max(len(self.chosen).bit_length() + 1, 12))
        least = penalty or constants.MIN_NEW_PENALTY
        return self.kernel.gains(table, self.derivatives, sums, bits, least, penalty is None)


def _chances(sizes: np.ndarray, squares: np.ndarray, variance: float) -> np.ndarray:
    """The lowest chances, in proportion to `sizes`, that add this share to the variance."""
    stride = 1 + len(sizes) // 8192
    order = np.argsort(sizes[::stride])
    some, their_squares = sizes[::stride][order] + 1e-30, squares[::stride][order].astype(float)
    # With the rows up to one sampled, a sure size τ adds Σ g² (τ / size - 1).
    sures = (variance * their_squares.sum() + np.cumsum(their_squares)) / (
        np.cumsum(their_squares / some) + 1e-200
    )
    sure = sures[max(np.count_nonzero(sures >= some) - 1, 0)] + 1e-300
    return np.minimum(sizes.astype(np.float64), sure) / sure
