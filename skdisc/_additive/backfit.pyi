import numpy as np

SQUARED: int
LOGISTIC: int
SOFTMAX: int

class Backfit:
    def __init__(
        self, loss: int, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray, n_threads: int
    ) -> None: ...
    def flush(self) -> None: ...
    def step_coded(
        self, cells: np.ndarray | None, weights: np.ndarray, curvatures: np.ndarray, strength: float
    ) -> tuple[float, float]: ...
    def step_listed(
        self,
        starts: np.ndarray,
        rows: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        curvatures: np.ndarray,
        strength: float,
    ) -> tuple[float, float]: ...
    def slopes(self, out: np.ndarray) -> None: ...
    def add_leverage(
        self,
        cells: np.ndarray | None,
        curvatures: np.ndarray,
        strength: float,
        own: np.ndarray,
        leverage: np.ndarray,
    ) -> None: ...
