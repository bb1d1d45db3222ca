"""The splits of a batch that trial fits are judged on."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from scipy.special import entr
from tqdm import tqdm

from skdisc._training.batches import Batch
from skdisc._training.holdout import draw_folds

# Gives, afresh at each call, the same pairs of the rows to train on and the rows to judge by.
Splits = Callable[[], Iterable[tuple[Batch, Batch]]]

MIN_TRIAL_ROWS = 20
_N_FOLDS = 5
_ENOUGH_EVIDENCE = 2000  # nats in the folds that are used: 4,000 rows, or more if a class is rare


def trial_splits(
    batch: Batch, groups: np.ndarray | None, n_classes: int, seed: int, held: Batch | None = None
) -> Splits:
    """The `held` rows, or else cross-validation."""
    if held is not None:  # each trial starts from the same order
        return lambda: [(batch.with_rows(batch.rows.copy()), held)]
    return partial(_cross_validation, batch, groups, n_classes, seed)


def _cross_validation(
    batch: Batch, groups: np.ndarray | None, n_classes: int, seed: int
) -> Iterator[tuple[Batch, Batch]]:
    per_row = min(float(entr(batch.class_shares(n_classes)).sum()), 0.5) if n_classes else 0.5
    per_fold = max(per_row * batch.n_observations() / _N_FOLDS, 1.0)
    n_folds = min(_N_FOLDS, math.ceil(_ENOUGH_EVIDENCE / per_fold))
    folds = draw_folds(
        batch.y[batch.rows],
        n_folds / _N_FOLDS,
        n_folds,
        np.random.default_rng(seed ^ 1),  # not the rows that early stopping holds out
        has_classes=n_classes > 0,
        groups=None if groups is None else groups[batch.rows],
        frequencies=None if batch.frequencies is None else batch.frequencies[batch.rows],
    )
    for number in range(folds.n_folds):
        training, held = batch.split(folds.row_shares(len(batch.rows), folds.numbers == number))
        if len(training.rows):
            yield training, held


@contextmanager
def counting_fits(verbose: int) -> Iterator[Callable[[], object]]:
    """Gives what to call after each trial fit. Even a disabled bar would leave a thread behind."""
    if not verbose:
        yield lambda: None
        return
    with tqdm(desc="choosing alpha", unit=" fits", leave=False) as bar:
        yield bar.update
