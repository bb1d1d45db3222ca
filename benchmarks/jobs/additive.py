"""An additive model's predictions, beside those of boosted trees."""

from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

import skdisc
from benchmarks import workloads
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from benchmarks.rivals import catboost

TRAINING_ROWS = 30_000


@lru_cache(2)
def fitted(n_rows: int, ours: bool) -> Any:
    train = workloads.measurements(n_rows, seed=1)
    model = skdisc.AdditiveClassifier(random_state=0) if ours else catboost.classifier()
    return model.fit(train.X, train.y)


def _side(options: Options, ours: bool, X: Any, form: str) -> Side:
    n_rows = options.rows(TRAINING_ROWS)
    model, test = fitted(n_rows, ours), workloads.measurements(n_rows, seed=2)
    size = f"{len(model.crosses_)} crosses" if ours else f"{model.tree_count_:,} trees"
    return Side(
        f"defaults, {size}; {form}",
        lambda: model.predict_proba(X),
        lambda _: float(log_loss(test.y, model.predict_proba(test.X))),
    )


def _expect_alike(ours: np.ndarray, theirs: np.ndarray) -> None:
    gap = np.abs(ours - theirs).mean()
    expect(gap < 0.2, f"the probabilities differ by {gap:.2f} on average")


def _rival(options: Options, X: Any, form: str, sets_ratio: bool = True) -> Rival:
    return Rival("CatBoost", lambda: _side(options, False, X, form), _expect_alike, sets_ratio)


def many_rows(options: Options, stack: ExitStack) -> Contest:
    X = workloads.measurements(options.rows(workloads.PREDICTED_ROWS)).X
    rivals = [
        _rival(options, X, "the same array"),
        _rival(options, np.asfortranarray(X, np.float32), "float32 by columns", sets_ratio=False),
    ]
    ours = _side(options, True, X, "float64 by rows")
    return Contest(f"{len(X):,} rows of 50 measurements", ours, rivals, reads=X)


def _one_row(options: Options, as_dict: bool) -> Contest:
    X = workloads.measurements(1).X
    record = {f"x{i}": value for i, value in enumerate(X[0].tolist())}
    request, form = ([record], "a dict") if as_dict else (X, "an array")
    rival = _rival(options, X, "an array")
    return Contest(f"50 measurements in {form}", _side(options, True, request, form), [rival])


def array_row(options: Options, stack: ExitStack) -> Contest:
    return _one_row(options, as_dict=False)


def dict_row(options: Options, stack: ExitStack) -> Contest:
    return _one_row(options, as_dict=True)


JOBS = [
    Job("additive", "AdditiveClassifier.predict_proba", 3, 8, many_rows),
    Job("additive-row", "AdditiveClassifier.predict_proba of one row", 3, 8, array_row),
    Job("additive-dict", "AdditiveClassifier.predict_proba of one row", 3, 8, dict_row),
]
