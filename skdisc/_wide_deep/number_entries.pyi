import numpy as np

SOFT_LIMIT: float

def write_numbers(
    values: np.ndarray,
    centre: float,
    scale: float,
    knots: np.ndarray,
    start: int,
    ends: np.ndarray,
    columns: np.ndarray | None,
    data: np.ndarray | None,
) -> None: ...
