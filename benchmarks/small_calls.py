"""Calls on a few rows, which should pay neither for threads nor for the model's width."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import skdisc
from benchmarks.harness import Options, best_time
from benchmarks.records import SmallCall

NARROW, WIDE = 2**10, 2**24
N_FIELDS = 8
_FITTED_ROWS = 1_000


def _calls(width: int) -> tuple[Any, dict[str, Callable[[Any], Any]]]:
    """Rows with one entry in each field, and the methods of estimators fitted on them."""
    rng, span = np.random.default_rng(0), width // N_FIELDS
    columns = rng.integers(span, size=(_FITTED_ROWS, N_FIELDS)) + span * np.arange(N_FIELDS)
    values = rng.lognormal(size=columns.size).astype(np.float32)
    indptr = np.arange(_FITTED_ROWS + 1) * N_FIELDS
    X = sparse.csr_matrix((values, columns.ravel(), indptr), (_FITTED_ROWS, width))
    y = np.arange(_FITTED_ROWS) % 2
    once: dict[str, Any] = {"max_iter": 1, "tol": None, "random_state": 0}
    linear = skdisc.SparseLinearClassifier(optimizer="adagrad", **once).fit(X, y)
    learning = skdisc.SparseLinearClassifier(random_state=0).partial_fit(X, y, classes=[0, 1])
    encoders: list[Any] = [
        skdisc.PercentileDiscretizer(),
        skdisc.HashLimitBits(8),
        skdisc.SparseKernelExpander(fields=np.arange(width, dtype=np.int32) // span),
        skdisc.SparseLookup(4, random_state=0),
    ]
    return X, {
        **{f"{type(encoder).__name__}.transform": encoder.fit(X).transform for encoder in encoders},
        "SparseLinearClassifier.predict_proba": linear.predict_proba,
        "SparseLinearClassifier.partial_fit": lambda X: learning.partial_fit(X, y[: X.shape[0]]),
        "SparseMLPClassifier.predict_proba": (
            skdisc.SparseMLPClassifier((4,), **once).fit(X, y).predict_proba
        ),
    }


def _seconds(width: int, repeats: int) -> dict[tuple[str, int], float]:
    X, calls = _calls(width)
    return {
        (name, n_rows): best_time(partial(call, X[:n_rows]), repeats)[0]
        for name, call in calls.items()
        for n_rows in (1, 100)
    }


def measure(options: Options) -> list[SmallCall]:
    narrow, wide = (_seconds(width, options.repeats) for width in (NARROW, WIDE))
    return [SmallCall(*key, narrow[key], wide[key]) for key in narrow]
