"""The rows of a search as the Newton engine holds them: their scores, and the loss's quadratic."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.backfit import Backfit
from skdisc._additive.rows.weights import DesignEffects, observations
from skdisc._core.csr import allocate_rows
from skdisc._core.threads import instruction_set, thread_count
from skdisc._newton import rows as row_kernels
from skdisc._newton.problem import Quadratic
from skdisc._training.batches import Batch, make_batch
from skdisc._training.losses import Loss

_ENTRIES_PER_SCORE = 8  # what a pass over the rows costs, in a scan's entries
_IDLE_SCORE = -1000.0  # of a class that only fills a vector
_MAX_WEIGHT = 1e18  # whose square float32 still holds
_OUTLIERS = 0.005  # the share of the rows at each end that has no say in a robust loss's unit


class Scores:
    """A row's weight is what it is worth as evidence. Rows of weight 0 get scores too."""

    def __init__(
        self,
        loss: Loss,
        y: np.ndarray,
        weights: np.ndarray,
        offsets: np.ndarray | None,
        are_frequencies: bool,
        n_jobs: int | None,
        like: "Scores | None" = None,
    ) -> None:
        """`like` has other rows, whose units, intercept and dispersion these take over."""
        if weights.max() > _MAX_WEIGHT:
            raise ValueError(
                "With frequency_weights, sample_weight counts observations, and must be at most "
                f"{_MAX_WEIGHT:g}. Pass counts, or frequency_weights=False."
            )
        self.y, self.offsets, self.n_jobs, self.n_outputs = y, offsets, n_jobs, loss.n_outputs
        self.has_dispersion, self.are_frequencies = loss.has_dispersion, are_frequencies
        width = 1 if self.n_outputs == 1 else -(-self.n_outputs // 8) * 8
        self.loss: Loss
        self.intercept: np.ndarray
        self.dispersion: float
        if like is None:
            batch = _batch(y, weights, offsets)
            self.loss = loss.scaled(loss.summarise(batch, None), True).unclipped()
            if loss.is_robust:  # its own unit ignores even a large group that lies far away
                unit = max(self.loss.score_unit, _clipped_spread(batch))
                self.loss = replace(self.loss, score_unit=unit)
            if self.loss.unit < np.finfo(float).tiny:
                raise ValueError("y is too small to be squared in float64. Multiply it by 1e100.")
            self.intercept = self.loss.first_intercept(batch) / self.loss.score_unit
            self.loss, self.dispersion = replace(self.loss, n_outputs=width), 1.0
            self.constant: np.ndarray = self.intercept.copy()
        else:
            self.loss, self.intercept, self.dispersion = like.loss, like.intercept, like.dispersion
            self.constant = like.constant
        self.scores = np.full((len(y), width), _IDLE_SCORE)
        self._fill(self.intercept)
        gradients, hessians, self.changes = (
            np.zeros((len(y), width), np.float32) for _ in range(3)
        )
        self.weights = np.array(weights, np.float64)
        self.quadratic = Quadratic(gradients, hessians, self.weights)
        self.relaxation = 1.0 if self.n_outputs == 1 else constants.CLASS_RELAXATION
        self.longest_step = math.inf if loss.is_quadratic else constants.LONGEST_STEP
        self.threads = partial(thread_count, n_jobs, _ENTRIES_PER_SCORE * self.scores.size)
        self.backfit = self._backfit(self.changes)
        self.leverage: np.ndarray | float = 0.0
        self.set_weights(weights)
        if self.has_dispersion and like is None:  # so that the dispersion starts at 1
            self.fit_kink(constants.KINK)
            self.refresh()
            unit = self.loss.gradient_unit * max(self._pearson(), 1e-12)
            self.loss = replace(self.loss, gradient_unit=unit)
            self.refresh()

    def _fill(self, intercept: np.ndarray) -> None:
        self.scores[:, : self.n_outputs] = intercept * self.loss.score_unit
        if self.offsets is not None:
            self.scores[:, : self.n_outputs] += self.offsets

    def _backfit(self, changes: np.ndarray) -> Backfit:
        return Backfit(
            self.quadratic,
            changes,
            self.intercept,
            self.relaxation,
            self.longest_step,
            self.threads,
            instruction_set(),
        )

    def new_sums(self) -> tuple[np.ndarray, Backfit]:
        """Zeros for each row and output, and what adds cells' values to them."""
        sums = np.zeros_like(self.changes)
        return sums, self._backfit(sums)

    def set_weights(self, weights: np.ndarray) -> None:
        self.weights[:] = weights
        self.quadratic.gradients[:] = self.quadratic.hessians[:] = 0
        self.observations: np.ndarray | None = None
        if self.are_frequencies:
            self.observations = observations(weights)
        elif not weights.all():
            self.observations = np.sign(weights)
        self.n_observations = len(weights) if self.observations is None else self.observations.sum()
        self.design_effects: DesignEffects | None = None
        if not self.are_frequencies and weights[weights > 0].min() < weights.max():
            labels = None if self.has_dispersion else self.y
            self.design_effects = DesignEffects(weights, labels, self.n_outputs)
        self.refresh()

    def refresh(self) -> None:
        """Move the scores by the steps so far, and fit the quadratic approximation there."""
        self.backfit.flush()
        damping = constants.ROBUST_DAMPING if self.loss.is_robust else constants.DAMPING
        self.total_loss = row_kernels.advance(self, self.changes, 1.0, damping, self.threads())
        self.changes[:], self.backfit.drift = 0, 0.0

    def add(self, codes: np.ndarray, steps: np.ndarray, hessians: np.ndarray) -> None:
        """Take the steps of some cells, which have these Hessians."""
        self.backfit.add(codes, steps)
        self.backfit.drift += float(((hessians + 1) * steps * steps).sum() / (hessians + 1).sum())

    def refresh_if_stale(self) -> None:
        if self.backfit.drift > constants.MAX_DRIFT and not self.loss.is_quadratic:
            self.refresh()

    def state(self) -> tuple:
        self.refresh()
        return self.scores.copy(), self.intercept.copy(), self.dispersion, self.leverage, self.loss

    def restore(self, state: tuple) -> None:
        self.refresh()
        self.scores[:], self.intercept[:], self.dispersion, self.leverage, self.loss = state
        self.refresh()

    def curvatures(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The diagonal of these rows' weighted Hessians."""
        hessians = self.quadratic.hessians[rows, : self.n_outputs]
        if self.n_outputs == 1:
            return hessians
        return hessians * (1 - hessians) * self.weights[rows, None].astype(np.float32)

    def probabilities(self, rows: np.ndarray) -> np.ndarray | None:
        if self.has_dispersion:
            return None
        if self.n_outputs > 1:
            return self.quadratic.hessians[rows, : self.n_outputs]
        return (1 + np.tanh(self.scores[rows] / 2)).astype(np.float32) / 2

    def set_leverage(self, variances: np.ndarray, shared: float) -> None:
        """From the variance of each score, and degrees of freedom that all the rows share."""
        curvatures = self.curvatures()
        if self.are_frequencies:  # one observation is left out, and the rest of its row stays in
            curvatures = curvatures / np.maximum(self.weights, 1).astype(np.float32)[:, None]
        share = min(shared / (self.n_outputs * self.n_observations), 0.9)
        self.leverage = variances[:, : self.n_outputs] * curvatures + share / (1 - share)

    def measure_dispersion(self) -> None:
        if self.has_dispersion:
            self.dispersion = max(self._pearson(), constants.MIN_DISPERSION)
            self.fit_kink(constants.KINK)

    def _pearson(self) -> float:
        """The variance of the summed gradient over the summed Hessian (White, 1982).

        A row's residual is smaller than its noise by what the terms took of it.
        """
        gradients, hessians, _ = self.quadratic
        squares = (gradients.astype(np.float64) ** 2 * (1 + self.leverage))[:, 0]
        curvature = damped = float(hessians.sum(dtype=np.float64))
        if self.loss.is_robust:  # much of whose Hessian is only damping
            exact = self.loss.evaluate(self.y - self._residuals(), self.y)[2][:, 0] * self.weights
            exact *= self.loss.score_unit / self.loss.gradient_unit
            curvature = min(max(float(exact.sum()), damped / 10), damped)
        return float((squares / np.maximum(self.weights, 1e-300)).sum()) / curvature

    def _residuals(self) -> np.ndarray:
        """Each row's, had it been left out."""
        return ((self.y[:, None] - self.scores) * (1 + self.leverage))[:, 0]

    def fit_kink(self, share: float) -> None:
        """Round a loss's kink over this share of the residuals' size."""
        if self.loss.has_kink:
            size = float(np.median(np.abs(self._residuals())[self.weights > 0]))
            self.loss = self.loss.rounded(share * max(size, 1e-3 * self.loss.score_unit))

    def settle_intercept(self) -> None:
        """Move to the best intercept at once. The scores are not kept up to date."""
        self.refresh()
        shift = self.loss.first_intercept(_batch(self.y, self.weights, self.scores))
        self.intercept += shift / self.loss.score_unit

    def loss_over_constant(self) -> float:
        """The training loss over that of the first intercept alone. The scores are lost."""
        self.refresh()
        fitted, negligible = self.total_loss, 1e-9 * float(self.weights.sum())
        self._fill(self.constant)
        self.refresh()
        return fitted / (self.total_loss + negligible)

    def losses(self, rows: np.ndarray, factor: float = 1.0) -> np.ndarray:
        """Of these rows, in the loss's unit, if their scores were multiplied by `factor`."""
        loss = self.loss.rounded(1e-9 * self.loss.score_unit)
        return loss.evaluate(factor * self.scores[rows], self.y[rows])[0] / loss.unit


def _clipped_spread(batch: Batch) -> float:
    values = (batch.y if batch.offsets is None else batch.y - batch.offsets[:, 0])[batch.rows]
    n_clipped = min(math.ceil(_OUTLIERS * len(values)), (len(values) - 1) // 2)
    ends = [n_clipped, len(values) - 1 - n_clipped]
    return float(values.clip(*np.partition(values, ends)[ends]).std())


def _batch(y: np.ndarray, weights: np.ndarray, offsets: np.ndarray | None) -> Batch:
    return make_batch(allocate_rows(np.zeros(len(y), int), 0, float), y, weights, offsets)
