from typing import Any

import numpy as np

def train(
    batch: Any,
    position: int,
    budget: int,
    loss: Any,
    rule: Any,
    slots: np.ndarray,
    intercept: np.ndarray | None,
    scaling: np.ndarray | None,
    alphas: np.ndarray | None,
    priors: np.ndarray | None,
    strength: float,
    weight_scale: float,
    n_steps: float,
    instruction_set: int,
) -> tuple[int, float, float]: ...
