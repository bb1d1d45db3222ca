from collections.abc import Callable

import numpy as np

from skdisc._newton.design import Design
from skdisc._newton.problem import Parabola, Penalty

class Sweeper:
    diagonal: np.ndarray
    def __init__(
        self, design: Design, n_outputs: int, has_intercept: bool, relaxation: float
    ) -> None: ...
    def sweep_blocks(
        self,
        parabola: Parabola,
        penalty: Penalty,
        weights: np.ndarray,
        changes: np.ndarray,
        thread_count: Callable[[], int],
        returns: bool,
    ) -> None: ...
    def multiply(
        self,
        parabola: Parabola,
        weights: np.ndarray,
        changes: np.ndarray,
        thread_count: Callable[[], int],
    ) -> None: ...
