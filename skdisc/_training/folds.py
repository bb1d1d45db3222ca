"""Cross-validation splits for trial fits."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import entr

from skdisc._training import loop
from skdisc._training.batches import Batch, hold_out

# Gives, afresh at each call, pairs of the rows to train on and the rows to judge by.
Splits = Callable[[], Iterable[tuple[loop.Batches, Batch]]]

MIN_TRIAL_ROWS = 20
_N_FOLDS = 5
_ENOUGH_EVIDENCE = 2000  # nats in the folds that are used: 4,000 rows, or more if a class is rare


@contextmanager
def folds(batch: Batch, groups: np.ndarray | None, n_classes: int, seed: int) -> Iterator[Splits]:
    """Cross-validation splits of a batch. To save memory, its list of rows is gone meanwhile."""
    per_row = min(float(entr(batch.class_shares(n_classes)).sum()), 0.5) if n_classes else 0.5
    per_fold = max(per_row * batch.n_observations() / _N_FOLDS, 1.0)
    wanted = min(_N_FOLDS, math.ceil(_ENOUGH_EVIDENCE / per_fold))
    if batch.frequencies is not None and groups is None:
        yield lambda: _thinned_folds(batch, wanted, seed)
        return
    fold_of = np.full(batch.X.shape[0], -1, np.int8)
    fold_of[batch.rows] = _N_FOLDS - 1
    n_folds = 0
    while n_folds < min(wanted, _N_FOLDS - 1):
        held = hold_out(batch, 1 / (_N_FOLDS - n_folds), groups, n_classes, seed ^ 1)
        if held is None:
            break
        fold_of[held.rows] = n_folds
        n_folds += 1
    if n_folds == _N_FOLDS - 1:
        n_folds = wanted  # the rows that are left make the last fold
    held, batch.rows = None, np.empty(0, np.int64)

    def listed(chosen: np.ndarray) -> np.ndarray:
        return np.flatnonzero(chosen).astype(np.int64, copy=False)

    def split(fold: int) -> tuple[loop.Batches, Batch]:
        training = batch.with_rows(listed((fold_of >= 0) & (fold_of != fold)))
        return lambda: [training], batch.with_rows(listed(fold_of == fold))

    try:
        yield lambda: map(split, range(n_folds))
    finally:
        batch.rows = listed(fold_of >= 0)


def _thinned_folds(batch: Batch, n_folds: int, seed: int) -> Iterator[tuple[loop.Batches, Batch]]:
    """Folds of the observations, so that a row that stands for several lies on both sides."""
    frequencies, weights, rng = batch.frequencies, batch.weights, np.random.default_rng(seed)
    assert frequencies is not None and weights is not None
    counts = np.clip(np.ceil(frequencies), 1, 2**62).astype(np.int64)

    def part(shares: np.ndarray) -> Batch:
        rows = batch.rows[shares[batch.rows] > 0]
        return replace(batch, weights=weights * shares, frequencies=frequencies * shares, rows=rows)

    left = counts.copy()
    for fold in range(n_folds):
        drawn = rng.binomial(left, 1 / (_N_FOLDS - fold))
        left -= drawn
        training, held = part(1 - drawn / counts), part(drawn / counts)
        if len(training.rows) and len(held.rows):
            yield partial(list, [training]), held
