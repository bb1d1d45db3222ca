"""Tells which of a column's fitted bins hold a rare far-off code, and nothing else."""

import numpy as np

from skdisc._core.descriptions.blocks import Bins

# As in far_codes.pxd, which says what each trades off.
_MIN_ROWS, _MAX_CODES, _N_NEIGHBOURS, _BREAK_RATIO = 10, 8, 4, 6
# Of the rows. A commoner value, such as the 0 of an amount, makes a curve jump by itself if it has
# to, and otherwise helps its neighbours.
_MAX_SHARE = 0.05


def code_bins(block: Bins, counts: np.ndarray) -> np.ndarray:
    """A mask of the used bins, which have `counts` rows, by the wide gaps of far_codes.pxd."""
    assert block.typical is not None and block.above is not None
    typical, above = block.typical, block.above
    with np.errstate(all="ignore"):
        below = block.edges - (above - block.edges)
        rounding = 4 * np.spacing(np.maximum(np.abs(below), np.abs(above)))
        low = _outer_codes(typical, below, above, rounding, counts)
        mirrored = -typical[::-1], -above[::-1], -below[::-1]
        high = _outer_codes(*mirrored, rounding[::-1], counts[::-1])
    return low | high[::-1]


def _outer_codes(
    typical: np.ndarray,
    below: np.ndarray,
    above: np.ndarray,
    rounding: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """At the low end. `below` and `above` are the values on either side of each edge."""
    n_outer, n_bins, gaps = 0, len(typical), above - below
    for i in range(min(_MAX_CODES, n_bins - 2)):
        is_wide = gaps[i] > _BREAK_RATIO * gaps[i + 1 : i + 1 + _N_NEIGHBOURS].mean()
        # A tail thins out, so the gap before a cap is wide too, but not beside the next bin.
        is_far = _BREAK_RATIO * gaps[i] > typical[i + 1] - above[i]
        if is_wide and is_far and 2 * counts[: i + 1].sum() < counts.sum():
            n_outer = i + 1
    has_one_value = np.abs(below - typical[:-1]) <= rounding
    codes = np.zeros(n_bins, bool)
    codes[:n_outer] = has_one_value[:n_outer]
    return codes & (counts >= _MIN_ROWS) & (counts < _MAX_SHARE * counts.sum())
