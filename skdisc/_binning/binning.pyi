import numpy as np

from skdisc._core.csr import Csr

UNTIDY: int
OVERFLOW: int

class BinPlan:
    def __init__(
        self,
        columns: np.ndarray,
        offsets: np.ndarray,
        lower: np.ndarray,
        special: np.ndarray,
        bin_ids: np.ndarray | None,
        n_bins: int,
        n_binned: int,
        n_passed: int,
        keep_inputs: bool,
        mix: bool,
        is_float64: bool,
    ) -> None: ...
    def count_calibrated(self, csr: Csr, counts: np.ndarray, n_threads: int) -> None: ...
    def count_dense(
        self, dense: np.ndarray, counts: np.ndarray, skip_zeros: bool, n_threads: int
    ) -> None: ...
    def fill_sparse(
        self, csr: Csr, result: Csr, fill_zeros: bool, simd: int, n_threads: int
    ) -> int: ...
    def fill_dense(
        self, dense: np.ndarray, result: Csr, skip_zeros: bool, simd: int, n_threads: int
    ) -> int: ...
