"""The "auto" settings of a table whose rows are multiplied in pairs."""

import math

_FIRST_PAIRS = 0.03  # the spread of the pairs' first sum; more is noise, and less is slow to grow
_PENALTY = 0.1  # more hides weak pairs, and less fits noise where there are none


def first_spread(row_length: float, n_factors: int) -> float:
    """A row's pairs number half its length squared, and each has a product for each factor."""
    return math.sqrt(_FIRST_PAIRS / (row_length * math.sqrt(n_factors / 2)))


def penalty(row_length: float) -> float:
    """Of a column that is in one row. The noise in its gradient grows with its pairs' root."""
    return _PENALTY * math.sqrt(max(row_length - 1, 1))
