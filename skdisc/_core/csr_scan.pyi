import numpy as np

from skdisc._core.csr import Csr

BAD_INDPTR: int
BAD_INDEX: int
UNSORTED: int
HAS_ZERO: int
NOT_FINITE: int
NOT_ONE: int

def scan_structure(indptr: np.ndarray, indices: np.ndarray, n_cols: int, n_threads: int) -> int: ...
def scan_values(data: np.ndarray, n_threads: int) -> int: ...
def count_nonzero(dense: np.ndarray, counts: np.ndarray, n_threads: int) -> None: ...
def compress(dense: np.ndarray, csr: Csr, keep_zeros: bool, n_threads: int) -> None: ...
