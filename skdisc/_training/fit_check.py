"""Compares a fitted model with the best constant, on a sample of its training rows."""

from dataclasses import dataclass

import numpy as np

from skdisc._core.csr import take_rows
from skdisc._training.batches import Batch, make_batch
from skdisc._training.losses import Loss

# A fault must show in both. The first keeps the check quick, and the second rules out chance.
SAMPLE_SIZES = (4096, 65_536)
_MAX_OUTPUTS = 32  # with more, the samples shrink
_WORSE = 0.05  # of the constant's loss; early stopping on noise may end a little above it
_FITTED_NATS = 5  # at most what the constant gains by being fitted to the sample itself
_NEGLIGIBLE = 0.01  # of the loss's unit, for a y that is itself about constant


def sample_of(batch: Batch, size: int, n_outputs: int) -> Batch:
    """A copy of evenly spaced rows, with weights that sum to 1."""
    size = min(size, size * _MAX_OUTPUTS // n_outputs + 1, len(batch.rows))
    rows = np.sort(batch.rows[np.linspace(0, len(batch.rows) - 1, size).astype(np.intp)])
    weights = np.ones(size) if batch.weights is None else batch.weights[rows]
    offsets = None if batch.offsets is None else batch.offsets[rows]
    return make_batch(take_rows(batch.X, rows), batch.y[rows], weights / weights.sum(), offsets)


@dataclass(slots=True)
class ScoredSample:
    batch: Batch
    weights: np.ndarray  # they sum to 1
    scores: np.ndarray
    loss: Loss
    constant_losses: np.ndarray

    @classmethod
    def of(cls, batch: Batch, scores: np.ndarray, loss: Loss, intercept: bool) -> "ScoredSample":
        assert batch.weights is not None
        loss = loss.scaled(loss.summarise(batch, None), intercept)
        constant = np.zeros_like(scores) if batch.offsets is None else batch.offsets
        constant = constant + (loss.first_intercept(batch) if intercept else 0)
        return cls(batch, batch.weights, scores, loss, loss.evaluate(constant, batch.y)[0])

    @property
    def constant_loss(self) -> float:
        return max(float(self.weights @ self.constant_losses), _NEGLIGIBLE * self.loss.unit)

    def losses(self, change: np.ndarray | float = 0.0) -> np.ndarray:
        return self.loss.evaluate(self.scores + change, self.batch.y)[0]

    def worse_than_constant(self) -> str | None:
        constant = self.constant_loss
        with np.errstate(over="ignore", invalid="ignore"):
            excess = self.weights * (self.losses() - self.constant_losses)
            # A few wild rows make the standard error as large as the excess, so it is capped.
            chance = min(0.5 * constant, 3 * float(np.linalg.norm(excess)))
        chance += _FITTED_NATS * self.loss.unit * float(self.weights @ self.weights)
        if excess.sum() <= _WORSE * constant + chance:
            return None
        return (
            f"The fit ended worse than a constant: its training loss is about "
            f"{1 + excess.sum() / constant:.3g} times that of one. Lower learning_rate, raise "
            "max_iter (or epochs), and look for extreme values in X, y and offset. In a stream, "
            "the cause may also be strong drift, or batches in a sorted order."
        )
