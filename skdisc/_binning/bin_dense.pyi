import numpy as np

from skdisc._binning.bin_plan import BinPlan
from skdisc._core.csr import Csr

def count_dense(
    bins: BinPlan, dense: np.ndarray, counts: np.ndarray, skip_zeros: bool, n_threads: int
) -> None: ...
def fill_dense(
    bins: BinPlan, dense: np.ndarray, result: Csr, skip_zeros: bool, simd: int, n_threads: int
) -> int: ...
