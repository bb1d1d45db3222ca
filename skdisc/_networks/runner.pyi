from typing import Any

import numpy as np

NO_MEMORY: int
NEGATIVE_WEIGHT: int
NOT_FINITE: int

class Runner:
    def __init__(
        self, network: Any, last: int, n_threads: int, simd: int, most_bytes: float
    ) -> None: ...
    def failure(self) -> tuple[int, int] | None: ...
    def train(
        self,
        batch: Any,
        start: int,
        stop: int,
        batch_size: int,
        loss: Any,
        steps: dict[int, Any],
        gradient_scale: float,
        weight_scale: float,
        n_rows: float,
        seed: int,
        step: int,
    ) -> tuple[float, float]: ...
    def total_loss(self, batch: Any, loss: Any) -> tuple[float, float]: ...
    def predict(
        self, X: Any, rows: np.ndarray, offsets: np.ndarray | None, link: int, out: np.ndarray
    ) -> None: ...
    def sparse_rows(self, X: Any, rows: np.ndarray) -> Any: ...

def randomise(
    slots: np.ndarray, rows: np.ndarray, seed: int, low: float, high: float, n_threads: int
) -> None: ...
