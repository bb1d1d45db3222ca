"""Jeffreys' divergence (1946), which is both the information value and the stability index."""

import numpy as np

# What a sample is credited with in a bin where it has no rows, as in the Haldane-Anscombe
# correction. Less would make such a bin weigh more than any other.
_ROWS_FOR_NONE = 0.5


def divergence(shares: np.ndarray, n_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's log of the ratio of two samples' `shares`, bins x 2, and its part of the sum.

    Where one share is 0, both get the share that half a row has in that sample. Adding the same
    to both keeps the logarithm's sign, and makes it 0 for an empty bin.
    """
    added = ((shares == 0) * _ROWS_FOR_NONE / n_rows).max(axis=1, keepdims=True)
    logs = np.log(shares + added)
    log_ratios = logs[:, 0] - logs[:, 1]
    return log_ratios, (shares[:, 0] - shares[:, 1]) * log_ratios
