import numpy as np

def tally(
    positions: list[np.ndarray],
    steps: list[np.ndarray],
    weights: np.ndarray | None,
    totals: np.ndarray,
) -> None: ...
def fit_shifts(
    groups: np.ndarray,
    weights: np.ndarray,
    inverse_totals: np.ndarray,
    values: np.ndarray,
    enough: float,
    max_steps: int,
) -> np.ndarray: ...
