import numpy as np

SHORT: int
SCRATCH_PER_BIN: int

def cut_segments(
    values: np.ndarray,
    weights: np.ndarray | None,
    through: np.ndarray | None,
    bounds: np.ndarray,
    left_out: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
    used: np.ndarray,
    scratch: np.ndarray,
    n_threads: int,
) -> None: ...
def copy_columns(
    dense: np.ndarray, columns: np.ndarray, out: np.ndarray, simd: int, n_threads: int
) -> None: ...
