"""The search behind a linear model's alpha="auto": short fits, compared on held-out rows.

It finds a factor on the rule of thumb, not an alpha. The rule follows the number of rows and the
scales, so a factor found on some rows carries over to more of them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from skdisc._linear.learner import LinearLearner
from skdisc._training import loop
from skdisc._training.batches import Batch
from skdisc._training.folds import Splits, counting_fits
from skdisc._training.losses import Loss

_RATIO = 3.0  # between neighbouring candidates
_MAX_STEPS = 8
# What each step from the rule must gain. Short trials flatter both ends: they stop before a weak
# penalty does its harm, and a strong one damps their noise.
_TRIAL_ERROR = 0.005
_SETTLED = 0.002  # a pass's relative change of the loss; candidates rank long before they converge
_MAX_PASSES = 10
_MIN_STEPS = 2000
_MANY_ROWS = 100_000


def search_factor(learner: LinearLearner, splits: Splits, n_rows: int, seed: int) -> float:
    """Walk from the rule's alpha in the direction that lowers the held-out loss.

    `learner` is only the pattern of the trials. `n_rows` is about how many rows they train on.
    """
    with counting_fits(learner.settings.verbose) as after_fit:
        return walk(_Trials(learner, splits, n_rows, seed, after_fit), learner.loss, _TRIAL_ERROR)


def walk(
    trial: Callable[[float], tuple[float, float]],
    loss: Loss,
    trial_error: float,
    *,
    refines: bool = False,
) -> float:
    """The best factor. `trial` gives one's held-out loss, and how many rows that is worth."""
    first, n_held = trial(1.0)
    if not 0 < first < math.inf:
        return 1.0
    # A cost is minus the log likelihood, over the first's, with a standard normal prior on the
    # steps. The prior keeps the rule where few rows, or few positives, say little.
    evidence = n_held * loss.nats_per_row(first)
    costs = {0.0: 0.0}

    def cost(step: float) -> float:
        if step not in costs:
            try:
                ratio = trial(_RATIO**step)[0] / first
            except loop.DivergenceError:  # only this candidate is at fault, as the first was not
                ratio = math.inf
            costs[step] = math.log(max(ratio, 1e-30)) + step**2 / 2 / evidence
            costs[step] += trial_error * abs(step)
        return costs[step]

    direction = 1 if cost(1) < 0 else -1
    best, stride = 0.0, 1.0
    while cost(best + direction) < cost(best):
        best += direction
        if abs(best) == _MAX_STEPS:
            return _RATIO**best
    if refines:  # by half steps, which only exact trials can tell apart
        best, stride = min(best, best - 0.5, best + 0.5, key=cost), 0.5
    below, above = cost(best - stride) - cost(best), cost(best + stride) - cost(best)
    if not 0 < below + above < math.inf:
        return _RATIO**best
    return _RATIO ** (best + stride * (below - above) / (below + above) / 2)  # a quadratic's vertex


def mean_over(splits: Splits, loss_of: Callable[[int, Batch, Batch], float]) -> tuple[float, float]:
    """The mean held-out loss of the numbered splits, and how many equal rows it is worth."""
    total = n_held = 0.0
    for number, (training, held) in enumerate(splits()):
        worth = held.effective_rows()
        total += worth * loss_of(number, training, held)
        n_held += worth
    return (total / n_held if n_held else math.nan), n_held


class _Trials:
    """Short fits. The first on a split runs until it settles; the others make as many passes."""

    def __init__(
        self, pattern: LinearLearner, splits: Splits, n_rows: int, seed: int, after_fit: Any
    ) -> None:
        self.pattern, self.splits, self.seed, self.after_fit = pattern, splits, seed, after_fit
        self.min_passes = 2 if n_rows >= _MANY_ROWS else max(3, _MIN_STEPS // n_rows)
        self.n_passes: list[int] = []

    def __call__(self, factor: float) -> tuple[float, float]:
        return mean_over(self.splits, partial(self._loss, factor))

    def _loss(self, factor: float, number: int, training: Batch, held: Batch) -> float:
        self.after_fit()
        pattern = self.pattern
        settings = replace(
            pattern.settings, tol=None, early_stopping=False, verbose=0, alpha_factor=factor
        )
        learner = LinearLearner(settings, pattern.loss, pattern.positive, pattern.prior)
        learner.start(held.X.shape[1], self.seed)
        history = loop.History()

        def loss_after(n_passes: int) -> float:
            until = replace(settings, max_iter=n_passes)
            loop.train(learner, lambda: [training], until, history=history)
            return loop.mean_loss(learner, [held])

        if number < len(self.n_passes):
            return loss_after(self.n_passes[number])
        max_passes = min(_MAX_PASSES, settings.max_iter)
        n_passes = min(self.min_passes, max_passes) - 1
        loss = loss_after(n_passes) if n_passes else math.inf
        while n_passes < max_passes:
            n_passes += 1
            before, loss = loss, loss_after(n_passes)
            if abs(before - loss) < _SETTLED * loss:
                break
        self.n_passes.append(n_passes)
        return loss
