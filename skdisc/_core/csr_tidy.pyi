import numpy as np

from skdisc._core.csr import Csr

def tidy_rows(csr: Csr, lengths: np.ndarray, scratch: np.ndarray, n_threads: int) -> int: ...
