import numpy as np

from skdisc._core.csr import Csr

UNTIDY: int
OVERFLOW: int

class TermPlan:
    def __init__(
        self,
        views: np.ndarray,
        merges: np.ndarray,
        stretches: np.ndarray,
        stretch_scales: np.ndarray,
        n_slots: int,
        terms: np.ndarray,
        term_scales: np.ndarray,
        members: np.ndarray,
        keys: np.ndarray,
        columns: np.ndarray,
    ) -> None: ...
    def count(self, csr: Csr, longest: int, n_threads: int) -> np.ndarray: ...
    def fill(self, csr: Csr, result: Csr, longest: int, most: int, n_threads: int) -> int: ...
