import numpy as np

from skdisc._binning.bin_plan import BinPlan
from skdisc._core.csr import Csr

def count_calibrated(bins: BinPlan, csr: Csr, counts: np.ndarray, n_threads: int) -> None: ...
def fill_sparse(
    bins: BinPlan, csr: Csr, result: Csr, fill_zeros: bool, simd: int, n_threads: int
) -> int: ...
