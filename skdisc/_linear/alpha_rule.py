"""Where the search for alpha="auto" starts."""

import math

from skdisc._training.losses import Loss

_SCORE_VARIANCE = 6  # under the prior, in the loss's units; higher trusts the rows more


def rule_of_thumb(
    loss: Loss, l1_ratio: float, n_observations: float, row_length: float, square: float
) -> float:
    """A prior under which a row's score is a few units, however many entries share it.

    `square` is the harmonic mean of the entries' squared sizes. It follows the smallest columns,
    which a penalty would silence first.
    """
    l2 = row_length / _SCORE_VARIANCE * square * loss.gradient_unit / loss.score_unit
    l1 = math.sqrt(square) * loss.gradient_unit
    return 1 / (l1_ratio / l1 + (1 - l1_ratio) / l2) / n_observations
