import numpy as np

from skdisc._training.optimizers import Merge

def merge_arrays(
    slots: np.ndarray, sums: np.ndarray, intervals: np.ndarray | None, merge: Merge
) -> None: ...
