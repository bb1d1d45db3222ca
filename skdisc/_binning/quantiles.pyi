import numpy as np

def scratch_size(n_bins: int, longest: int, item_size: int, weighted: bool) -> int: ...
def cut_segments(
    values: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    left_out: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
    used: np.ndarray,
    scratch: np.ndarray,
) -> None: ...
def copy_columns(
    dense: np.ndarray, columns: np.ndarray, out: np.ndarray, simd: int, n_threads: int
) -> None: ...
