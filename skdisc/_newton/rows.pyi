from typing import Protocol

import numpy as np

from skdisc._newton.problem import Quadratic
from skdisc._training.losses import Loss

class _Scored(Protocol):
    loss: Loss
    y: np.ndarray
    quadratic: Quadratic
    scores: np.ndarray

def advance(
    problem: _Scored, direction: np.ndarray, length: float, damping: float, n_threads: int
) -> float: ...
def measure(
    quadratic: Quadratic, directions: list[np.ndarray], n_threads: int
) -> tuple[np.ndarray, np.ndarray]: ...
def combine(out: np.ndarray, length: float, other: np.ndarray, other_length: float) -> None: ...
