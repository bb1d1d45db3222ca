import numpy as np

from skdisc._columns.cells import Cells
from skdisc._core.csr import Csr

def count_missing(cells: Cells, sample: np.ndarray) -> int: ...
def suspect_fields(
    csr: Csr, sample: np.ndarray, columns: np.ndarray, limits: np.ndarray
) -> list[int]: ...
