"""Trial fits of a network, judged after each pass on rows that they do not train on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skdisc._networks.learner import NetworkLearner
from skdisc._training import loop
from skdisc._training.folds import Splits
from skdisc._training.settings import Settings

_MIN_PATIENCE = 10  # passes; on few rows each is a few steps, and interactions take time to grow
_SHRINKAGES = (1.0, 0.85, 0.7, 0.5, 0.3, 0.1)  # not 0, from which no training could go on


def held_out_curve(
    new_learner: Callable[[Settings], NetworkLearner], settings: Settings, splits: Splits
) -> np.ndarray:
    """The splits' mean held-out loss after each pass. One that has stopped keeps its last."""
    settings = replace(settings, early_stopping=True, verbose=0)
    curves, sizes = [], []
    for training, held in splits():
        source: loop.Batches = partial(list, [training])
        learner = new_learner(settings)
        try:
            history = loop.train(learner, source, settings, validation=held, warn=False)
        except loop.DivergenceError:  # the fit itself reports it, if no candidate does better
            return np.array([math.inf])
        curves.append(history.watched)
        sizes.append(held.effective_rows())
    if not curves:  # there is only one group
        return np.array([math.inf])
    n_passes = max(map(len, curves))
    padded = [np.pad(curve, (0, n_passes - len(curve)), mode="edge") for curve in curves]
    return np.average(padded, axis=0, weights=sizes)


def limit_passes(learner: NetworkLearner, settings: Settings, splits: Splits) -> Settings:
    """Stop where copies of the learner have their lowest held-out loss."""
    patient = replace(settings, n_iter_no_change=max(settings.n_iter_no_change, _MIN_PATIENCE))
    curve = held_out_curve(lambda _: learner.copy(), patient, splits)
    n_passes = int(curve.argmin()) + 1
    if n_passes == settings.max_iter or not np.isfinite(curve.min()):
        return settings
    return replace(settings, max_iter=n_passes, tol=None)


def choose_shrinkage(learner: NetworkLearner, settings: Settings, splits: Splits) -> float:
    """The factor on the network's output that suits held-out rows (Copas, 1983).

    On few rows, even one pass fits noise, and leaves much of that of the first weights.
    """
    if settings.can_stop or learner.state.steps or not learner.has_intercept():
        return 1.0  # it has not overfitted, it knows more than these rows, or it has no constant
    totals = np.zeros(len(_SHRINKAGES))
    for training, held in splits():
        trial = learner.copy()
        loop.train(trial, partial(list, [training]), replace(settings, verbose=0))
        scale = trial.state.scale
        for number, shrinkage in enumerate(_SHRINKAGES):
            trial.state.scale = scale * shrinkage
            totals[number] += trial.evaluate(held)[0]
    return _SHRINKAGES[totals.argmin()]
