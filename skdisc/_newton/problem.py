"""What the solver minimises, in units that do not depend on those of y or of the weights.

    F(w) = Σ weight[i] loss(score[i], y[i]) / loss.unit + Σ l2 (w - prior)² / 2 + l1 |w|

The rows' weights average 1, and w is in the loss's `score_unit`. An array of weights has a row per
position of the design and a last one for the intercept, and a column per output.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skdisc._newton.design import Design
from skdisc._training.losses import Loss


class Quadratic(NamedTuple):
    """The rows' losses near the present scores; quadratic.pxd has the details."""

    gradients: np.ndarray  # float32, rows x outputs
    hessians: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True, slots=True)
class Penalty:
    """By position. The intercept is free."""

    l2: np.ndarray
    l1: np.ndarray | None = None
    priors: np.ndarray | None = None
    positive: bool = False

    @property
    def is_smooth(self) -> bool:
        return self.l1 is None and not self.positive

    def moved(self, weights: np.ndarray) -> np.ndarray:
        return weights[:-1] if self.priors is None else weights[:-1] - self.priors

    def inner(self, a: np.ndarray, b: np.ndarray) -> float:
        """Σ l2 a b. Unlike BLAS, einsum starts no threads and always rounds alike."""
        n = len(self.l2)
        return float(np.einsum("j,jk,jk->", self.l2, a[:n], b[:n]))

    def value(self, weights: np.ndarray) -> float:
        moved = self.moved(weights)
        total = self.inner(moved, moved) / 2
        if self.l1 is not None:
            total += float(np.einsum("j,jk->", self.l1, np.abs(weights[:-1])))
        return total


@dataclass(slots=True)
class Problem:
    design: Design
    loss: Loss
    y: np.ndarray
    has_intercept: bool
    penalty: Penalty
    quadratic: Quadratic
    scores: np.ndarray  # float64, rows x outputs, with the offsets; in the unit of y's link
    n_jobs: int | None
