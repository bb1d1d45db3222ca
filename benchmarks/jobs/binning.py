"""PercentileDiscretizer."""

from contextlib import ExitStack
from typing import Any

import numpy as np

import skdisc
from benchmarks import workloads
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from benchmarks.rivals import pytorch, scikit_learn

N_BINS = 64
N_SPARSE_BINS = 16
_CHECKED_ROWS = 500


def _bin_numbers(matrix: Any, stride: int) -> np.ndarray:
    expect((np.diff(matrix.indptr) == workloads.N_NUMBERS).all(), "a value has no bin")
    return matrix.indices.reshape(-1, workloads.N_NUMBERS) - stride * np.arange(workloads.N_NUMBERS)


def _expect_same_quantiles(ours: Any, theirs: Any) -> None:
    """The two rules for quantiles may put the values next to an edge on different sides."""
    gaps = np.abs(_bin_numbers(ours, N_BINS + 1) - _bin_numbers(theirs, N_BINS))
    expect(gaps.max() <= 1 and gaps.sum(axis=0).max() <= 2 * N_BINS, "the bins differ")


def transform(options: Options, stack: ExitStack) -> Contest:
    X = workloads.numbers(options.rows(workloads.ROWS))
    fitted = skdisc.PercentileDiscretizer(N_BINS).fit(X)

    def expect_same_bins(ours: Any, theirs: np.ndarray) -> None:
        expect(np.array_equal(_bin_numbers(ours, N_BINS + 1), theirs.T), "the bins differ")

    edges = np.array(list(fitted.bin_edges_))
    rivals = [
        Rival("torch.searchsorted", lambda: pytorch.searchsorted(X, edges), expect_same_bins),
        Rival(
            "KBinsDiscretizer",
            lambda: scikit_learn.bin_transform(X, N_BINS),
            _expect_same_quantiles,
            sets_ratio=False,
        ),
    ]
    return Contest(f"{len(X):,} rows of numbers", Side("", lambda: fitted.transform(X)), rivals, X)


def fit(options: Options, stack: ExitStack) -> Contest:
    X = workloads.numbers(options.rows(workloads.ROWS))
    rival = Rival(
        "KBinsDiscretizer",
        lambda: scikit_learn.bin_fit(X, N_BINS),
        lambda ours, theirs: _expect_same_quantiles(ours.transform(X), theirs.transform(X)),
    )
    ours = Side("", lambda: skdisc.PercentileDiscretizer(N_BINS).fit(X))
    return Contest(f"{len(X):,} rows of numbers", ours, [rival], X)


def sparse_transform(options: Options, stack: ExitStack) -> Contest:
    X = workloads.valued_clicks(options.rows(workloads.ROWS))
    fitted = skdisc.PercentileDiscretizer(N_SPARSE_BINS).fit(X)

    def check(ours: Any, copy: Any) -> None:
        """A copy bins nothing, so NumPy bins its first rows."""
        expect(np.array_equal(ours.indptr, copy.indptr), "the rows have other lengths")
        end, edges = copy.indptr[_CHECKED_ROWS], fitted.bin_edges_
        calibrated = np.searchsorted(fitted.calibrated_columns_, copy.indices[:end]).tolist()
        expected = [
            k * (N_SPARSE_BINS + 1) + np.searchsorted(edges[k], value, side="right")
            for k, value in zip(calibrated, copy.data[:end].tolist(), strict=True)
        ]
        expect(np.array_equal(ours.indices[:end], expected), "the bins differ from NumPy's")

    rival = Rival("X.copy()", lambda: Side("no rival bins sparse input", X.copy), check)
    workload = f"{X.shape[0]:,} rows of clicks with lognormal values"
    return Contest(workload, Side("", lambda: fitted.transform(X)), [rival], X)


JOBS = [
    Job("bin-transform", "PercentileDiscretizer(64).transform", 8, 15, transform),
    Job("bin-fit", "PercentileDiscretizer(64).fit", 8, 15, fit),
    Job("bin-sparse", "PercentileDiscretizer(16).transform", 1 / 8, 1 / 3, sparse_transform),
]
