"""What a row's weight is worth as evidence, which a mean loss never needs to know.

Frequencies count observations. Other weights only have ratios, and are divided by their design
effect (Kish, 1965; Rao and Scott, 1984): the factor that makes the variance of a sum of weighted
gradients equal to the sum of the weighted Hessians, as it is for unweighted rows.
"""

import math

import numpy as np

from skdisc._additive.task import Examples
from skdisc._training.losses import Loss

_MAX_OBSERVATIONS = 2.0**53  # in a row; more would not fit a binomial draw
_MIN_RATIO = 1e-20  # which float32 still holds


def observations(frequencies: np.ndarray) -> np.ndarray:
    """How many equal parts each row can be split into."""
    return np.minimum(np.ceil(frequencies), _MAX_OBSERVATIONS)


def thinned(frequencies: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """What is left of each row if each of its observations stays with probability `share`."""
    parts = observations(frequencies)
    drawn = rng.binomial(parts.astype(np.int64), share)
    return drawn * (frequencies / np.maximum(parts, 1))


def sample_rows(
    weights: np.ndarray, are_frequencies: bool, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows and their weights: at most `size` rows, or about `size` observations."""
    if are_frequencies and (total := observations(weights).sum()) > size:
        drawn = thinned(weights, size / total, rng)
        weights = drawn if drawn.any() else weights
    kept = np.flatnonzero(weights)
    if len(kept) > size:
        kept = np.sort(rng.choice(kept, size, replace=False))
    return kept, weights[kept]


def trimmed(weights: np.ndarray) -> np.ndarray:
    """Capped at √n times their mean (Ionides, 2008), so that no one row sets their scale."""
    root = math.sqrt(np.count_nonzero(weights))
    while weights.max() > 1.01 * (cap := weights.sum() / root):
        weights = np.minimum(weights, cap)
    return weights


def effective_weights(weights: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """Weights over their design effect.

    Kish's effect takes all gradients to be of one size. That is too cautious once a common class
    was downsampled, as its heavy rows mostly have small gradients. The gradients of a constant
    prediction are too bold, as they miss the cells where the rare class is likely. So classes get
    the geometric mean of the two effects, which was near the best for rates of 1/10 to 1/100.
    """
    weights = np.maximum(weights / weights.max(), _MIN_RATIO)
    usual = trimmed(weights)
    effect = np.average(usual, weights=usual)
    if labels is not None:
        labels = labels.astype(np.intp)
        shares = np.bincount(labels, usual) / usual.sum()
        squared_gradients = np.maximum(1 - 2 * shares + shares @ shares, _MIN_RATIO)[labels]
        effect = np.sqrt(effect * np.average(usual, weights=usual * squared_gradients))
    # Rounded, so that the weights' unit leaves no trace in their last digits.
    return (weights / effect).astype(np.float32).astype(np.float64)


def evidence_weights(examples: Examples, loss: Loss) -> np.ndarray:
    if examples.weights is None:
        return np.ones(len(examples.y))
    if examples.frequencies is not None:
        return examples.weights * (examples.frequencies.sum() / examples.weights.sum())
    return effective_weights(examples.weights, None if loss.has_dispersion else examples.y)


class DesignEffects:
    """Each row's own design effect, which differs where weights go with X or with the class.

    A row of weight w adds w h to its cell's Hessian. To the variance of the cell's gradient it adds
    w h times (1 - p) w₊ + p w₋ for a class of probability p, where w₊ and w₋ are what the row
    would weigh in that class and outside it. In a regression the factor is w to some power, which
    is 1 for survey weights and 0 for precisions or exposures. `kept` is the share of each weight
    that is left once they are trimmed; the rest always counts as a survey weight.
    """

    def __init__(self, weights: np.ndarray, labels: np.ndarray | None, n_outputs: int) -> None:
        self._usual = trimmed(weights)
        self.kept = np.divide(self._usual, weights, out=np.ones(len(weights)), where=weights > 0)
        if labels is not None:
            labels, n_classes = labels.astype(np.intp), max(n_outputs, 2)
            sums, squares = (np.bincount(labels, self._usual**power, n_classes) for power in (1, 2))
            inside = squares / np.maximum(sums, _MIN_RATIO**2)
            outside = (squares.sum() - squares) / np.maximum(sums.sum() - sums, _MIN_RATIO)
            weights = weights / inside[labels]
            self._inside, self._outside = np.array([inside, outside], np.float32)[:, -n_outputs:]
        self._relative = weights.astype(np.float32)[:, None]

    def learn_power(self, squares: np.ndarray, hessians: np.ndarray) -> None:
        """From the rows' squared gradients: those of the heavier rows against the lighter."""
        usual = self._usual
        is_heavy = usual > np.average(usual, weights=usual)
        totals = np.array(
            [np.bincount(is_heavy, each, 2) for each in (squares, hessians, usual * hessians)]
        )
        if totals.min() > 0:
            light, heavy = np.log(totals[::2] / totals[1]).T
            power = np.clip((heavy[0] - light[0]) / (heavy[1] - light[1] + 1e-9), 0, 1)
            self._relative[:, 0] = usual**power / self.kept

    def of(self, rows: np.ndarray | slice, probabilities: np.ndarray | None) -> np.ndarray:
        """Rows x outputs. None is below 1, in case the light rows are also the noisy ones."""
        effects = self._relative[rows]
        if probabilities is not None:
            effects = effects * (self._inside + probabilities * (self._outside - self._inside))
        return np.maximum(effects, 1)
