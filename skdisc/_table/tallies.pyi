import numpy as np

from skdisc._columns.category_table import CategoryTable
from skdisc._columns.cells import Cells
from skdisc._core.csr import Csr

def tally_cells(
    cells: Cells, sample: np.ndarray, known: CategoryTable | None = None
) -> tuple[int, int, int]: ...
def suspect_fields(
    csr: Csr, sample: np.ndarray, columns: np.ndarray, limits: np.ndarray
) -> list[int]: ...
