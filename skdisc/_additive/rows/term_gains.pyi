from collections.abc import Sequence

import numpy as np

MAX_ENTRIES: int

class CodedRows:
    def __init__(
        self,
        fields: Sequence[tuple[np.ndarray, np.ndarray | None, np.ndarray | None]],
        views: np.ndarray,
        merges: np.ndarray,
        n_rows: int,
        simd: int,
    ) -> None: ...
    def gains(
        self,
        terms: np.ndarray,
        derivatives: np.ndarray,
        sums: np.ndarray,
        bits: int,
        penalty: float,
        by_evidence: bool,
    ) -> np.ndarray: ...
    def sums(self, term: np.ndarray, derivatives: np.ndarray, n_cells: int) -> np.ndarray: ...
    def keys(self, term: np.ndarray, out: np.ndarray, shift: int) -> np.ndarray: ...
    def entries(self, term: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

def number_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def group_by_cell(
    rows: np.ndarray, cells: np.ndarray, values: np.ndarray, n_cells: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
