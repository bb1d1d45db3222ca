from collections.abc import Callable

import numpy as np

from skdisc._newton.design import Design
from skdisc._newton.problem import Penalty, Quadratic

class Sweeper:
    diagonal: np.ndarray
    def __init__(
        self, design: Design, n_outputs: int, has_intercept: bool, relaxation: float
    ) -> None: ...
    def sweep_blocks(
        self,
        quadratic: Quadratic,
        penalty: Penalty,
        weights: np.ndarray,
        changes: np.ndarray,
        thread_count: Callable[[], int],
        returns: bool,
    ) -> None: ...
    def multiply(
        self,
        quadratic: Quadratic,
        weights: np.ndarray,
        changes: np.ndarray,
        thread_count: Callable[[], int],
    ) -> None: ...
