from typing import Any

import numpy as np

def predict(
    csr: Any,
    coef: np.ndarray,
    intercept: np.ndarray,
    offsets: np.ndarray | None,
    link: int,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
def total_loss(
    batch: Any, coef: np.ndarray, intercept: np.ndarray, loss: Any, n_threads: int
) -> tuple[float, float]: ...
