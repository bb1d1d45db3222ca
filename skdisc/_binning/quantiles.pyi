import numpy as np

from skdisc._binning.calibration import Segments

def scratch_size(n_bins: int, longest: int, item_size: int, weighted: bool) -> int: ...
def cut_segments(
    given: Segments,
    out_bounds: np.ndarray,
    out: np.ndarray,
    used: np.ndarray,
    scratch: np.ndarray,
    simd: int,
) -> None: ...
def copy_columns(
    dense: np.ndarray, columns: np.ndarray, out: np.ndarray, simd: int, n_threads: int
) -> None: ...
