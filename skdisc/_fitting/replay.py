"""Corrects a model whose stream was sorted by a column of X, by training on a shuffled sample.

The intercept and the common columns follow the last batches, so such a model is off on the earlier
rows. So is one that followed drift, and rightly. The last rows tell the two apart: shuffled
training stays right for them only if X explains how they differ.
"""

import math
from dataclasses import replace

import numpy as np

from skdisc._training import loop
from skdisc._training.batches import Batch
from skdisc._training.learner import LocalLearner
from skdisc._training.optimizers import AVERAGE

_CHANCE = 4.0  # standard errors; fewer would cost more streams a trial
_N_PASSES = 3  # more correct a longer stream, and overfit the sample
_LAST_SHARE = 0.1


def is_miscalibrated(learner: LocalLearner, sample: Batch) -> bool:
    biases, errors = _mean_gradients(learner, sample)
    return bool((np.abs(biases) > _CHANCE * errors).any())


def replay(learner: LocalLearner, copy: LocalLearner, sample: Batch) -> LocalLearner:
    """The copy after more passes, if they halve the bias and add none in the last rows."""
    last = sample.with_rows(sample.rows[-math.ceil(_LAST_SHARE * len(sample.rows)) :].copy())
    settings = replace(copy.settings, max_iter=1 + _N_PASSES, tol=None, shuffle=True, verbose=0)
    history = loop.History(losses=[math.nan])  # from the second pass, as the rows are not new
    loop.train(copy, lambda: [sample], settings, history=history)
    before, after, after_in_last = (
        np.linalg.norm(_mean_gradients(*pair)[0])
        for pair in [(learner, sample), (copy, sample), (copy, last)]
    )
    return copy if max(after, after_in_last) < before / 2 else learner


def _mean_gradients(learner: LocalLearner, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """By output, with their standard errors. They are zero for a calibrated model."""
    gradients = learner.loss.evaluate(learner.scores(batch, AVERAGE), batch.y[batch.rows])[1]
    with np.errstate(over="ignore", invalid="ignore"):
        means, squares = (np.average(g, 0, batch.row_weights()) for g in (gradients, gradients**2))
    return means, np.sqrt(squares / batch.effective_rows())
