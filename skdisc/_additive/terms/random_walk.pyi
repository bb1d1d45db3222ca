import numpy as np

class RandomWalk:
    local_weights: np.ndarray
    effective_dof: float
    squared_norm: float
    def __init__(
        self, rises: np.ndarray, gaps: np.ndarray, n_outputs: int, sign: int, tail: float
    ) -> None: ...
    def best_slopes(self, weights: np.ndarray, ratio: float, slopes: np.ndarray) -> None: ...
    def solve(
        self,
        sums: np.ndarray,
        weights: np.ndarray,
        slopes: np.ndarray,
        penalty: float,
        dispersion: float,
        steps: np.ndarray,
        variances: np.ndarray,
    ) -> None: ...
