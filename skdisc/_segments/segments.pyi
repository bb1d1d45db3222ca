import numpy as np

BAD_ID: int
OVERFLOW: int

def reduce_segments(
    table: np.ndarray,
    ids: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray | None,
    reducer: int,
    out: np.ndarray,
    scratch: np.ndarray,
    simd: int,
) -> int: ...
