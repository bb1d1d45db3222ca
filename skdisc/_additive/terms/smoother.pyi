from typing import Any

import numpy as np

SPLINE: int
WALK: int
BINS: int
JUMP: int
KINK: int
SPIKE: int

class Smoother:
    variances: Any
    features: Any
    def __init__(
        self,
        gaps: np.ndarray,
        line: np.ndarray,
        costs: np.ndarray,
        n_outputs: int,
        slope_share: float,
        rough_cost: float,
    ) -> None: ...
    def solve(
        self, estimates: np.ndarray, precisions: np.ndarray, line_variance: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def evidence(
        self, estimates: np.ndarray, precisions: np.ndarray, line_variance: float
    ) -> float: ...
    def learn_roughness(
        self, estimates: np.ndarray, precisions: np.ndarray, line_variance: float, log_odds: float
    ) -> None: ...
    def learn_spline(
        self, estimates: np.ndarray, precisions: np.ndarray, line_variance: float
    ) -> float: ...
