"""A linear model's weights, and the state that stochastic gradient steps keep beside them."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from skdisc._core.memory import aligned_array, reserving
from skdisc._training.learner import Progress, load_progress
from skdisc._training.optimizers import AVERAGE

NARROWER = "Use fewer columns, for example with a smaller out_bits or hash_bits."


class LinearWeights(NamedTuple):
    """All that prediction needs. A row's scores are `coef @ x + intercept`."""

    coef: np.ndarray  # outputs x columns; float32 or float64, with any strides
    intercept: np.ndarray


@dataclass(slots=True, kw_only=True)
class SgdState(Progress):
    """A weight lies beside its optimizer's numbers, so that a step reads one cache line."""

    optimizer: str
    slots: np.ndarray  # columns x outputs x slots; float32 unless the scales need float64
    intercept: np.ndarray  # outputs x slots; it goes with the centred columns
    moments: np.ndarray  # each column's count, and its size once a value other than 1 was seen
    scaling: np.ndarray | None = None  # from then on, each column's scale and centre
    centred: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    alpha_factor: float = 1.0  # multiplies the rule for alpha="auto"; see alpha_search.py
    # Behind the "auto" settings:
    entries: float = 0.0
    inverse_squares: float = 0.0  # the sum over the entries of 1 / scale**2
    largest_norm: float = 0.0
    largest_scale: float = 0.0

    @property
    def coef(self) -> np.ndarray:
        """A view of the weights that predict, outputs x columns."""
        return self.slots[:, :, AVERAGE].T

    def saved(self) -> dict[str, Any]:
        own = fields(self)[len(fields(Progress)) :]
        return {key.name: getattr(self, key.name) for key in own} | Progress.saved(self)

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved | load_progress(saved))


def allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros, with a row per column of the model."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    with reserving(n_bytes, f"A model of {shape[0]:,} columns", NARROWER):
        return aligned_array(shape, dtype, zeroed=True)


def copied(array: np.ndarray, dtype: Any) -> np.ndarray:
    copy = allocate(array.shape, dtype)
    copy[...] = array
    return copy
