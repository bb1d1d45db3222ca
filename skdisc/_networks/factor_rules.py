"""The "auto" settings of a table whose rows are multiplied in pairs."""

import math

_FIRST_PAIRS = 0.01  # the spread of the pairs' first sum; more is noise, and less is slow to grow
_SHORT_ROW = 12  # entries, up to which steps are whole; more is noisy, and fewer is slow
_PENALTY = 0.3  # more hides weak pairs, and less fits noise where there are none


def first_spread(row_length: float, n_factors: int) -> float:
    """A row's pairs number half its length squared, and each has a product for each factor."""
    return math.sqrt(_FIRST_PAIRS / (row_length * math.sqrt(n_factors / 2)))


def step_factor(row_length: float) -> float:
    """On the learning rate. A step moves both sides of each pair, so its noise counts twice."""
    return min(1.0, math.sqrt(_SHORT_ROW / row_length))


def penalty(row_length: float) -> float:
    """Of a column that is in one row. The noise in its gradient grows with its pairs' root."""
    return _PENALTY * math.sqrt(max(row_length - 1, 1))
