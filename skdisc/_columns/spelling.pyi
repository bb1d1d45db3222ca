import numpy as np

from skdisc._columns.cells import Cells

UPPER: int
LOWER: int
UNUSUAL: int

def tidy(text: str) -> str: ...
def survey(cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]: ...
