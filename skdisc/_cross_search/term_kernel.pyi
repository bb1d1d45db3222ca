import numpy as np

from skdisc._core.csr import Csr

UNTIDY: int
OVERFLOW: int

class TermPlan:
    def __init__(self, state: dict[str, np.ndarray], columns: np.ndarray) -> None: ...
    def count(
        self, csr: Csr, first: int, last: int, longest: int, n_threads: int
    ) -> np.ndarray: ...
    def fill(
        self, csr: Csr, result: Csr, first: int, last: int, longest: int, most: int, n_threads: int
    ) -> int: ...
