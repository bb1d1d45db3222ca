"""SparseKernelExpander."""

from contextlib import ExitStack
from typing import Any

import numpy as np

import skdisc
from benchmarks import workloads
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from benchmarks.rivals import scikit_learn

ROWS = 500_000
N_FIELDS = 10
_CHECKED_ROWS = 20_000


def _check(ours: Any, theirs: Any) -> None:
    """Both list a row's pairs in one order. We hash them; the rival gives each its own column."""
    expect(np.array_equal(ours.indptr, theirs.indptr), "the rows have other lengths")
    expect(np.array_equal(ours.data, theirs.data), "the values differ")
    own, other = (matrix[:_CHECKED_ROWS].sorted_indices().indices for matrix in (ours, theirs))
    kept = other < N_FIELDS * workloads.IDS_PER_FIELD
    expect(np.array_equal(own[kept], other[kept]), "the input's columns differ")
    _, first, pair = np.unique(other, return_index=True, return_inverse=True)
    expect(np.array_equal(own, own[first][pair]), "one pair has two columns")
    expect(len(np.unique(own)) > 0.5 * len(first), "more pairs collide than hashing explains")


def pairs(options: Options, stack: ExitStack) -> Contest:
    X = workloads.clicks(options.rows(ROWS), N_FIELDS)
    fields = np.arange(X.shape[1]) // workloads.IDS_PER_FIELD
    fitted = skdisc.SparseKernelExpander("pairs", fields=fields).fit(X)
    rival = Rival("PolynomialFeatures", lambda: scikit_learn.pairs_transform(X), _check)
    workload = f"{X.shape[0]:,} rows of clicks in {N_FIELDS} fields"
    return Contest(workload, Side("", lambda: fitted.transform(X)), [rival], X)


JOBS = [Job("pairs", 'SparseKernelExpander("pairs").transform', 5, 10, pairs)]
