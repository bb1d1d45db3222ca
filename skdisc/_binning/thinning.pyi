import numpy as np

def thin_segments(
    values: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    left_out: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
    used: np.ndarray,
    scratch: np.ndarray,
) -> None: ...
