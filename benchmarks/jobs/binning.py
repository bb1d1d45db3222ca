"""PercentileDiscretizer, and TableEncoder on numbers."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

import skdisc
from benchmarks import workloads
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from benchmarks.rivals import lightgbm, polars, pytorch, scikit_learn

N_BINS = 64
N_SPARSE_BINS = 16
_CHECKED_ROWS = 500


def _bin_numbers(matrix: Any, stride: int) -> np.ndarray:
    expect((np.diff(matrix.indptr) == workloads.N_NUMBERS).all(), "a value has no bin")
    return matrix.indices.reshape(-1, workloads.N_NUMBERS) - stride * np.arange(workloads.N_NUMBERS)


def _expect_same_quantiles(ours: Any, theirs: np.ndarray) -> None:
    """The two rules for quantiles may put the values next to an edge on different sides."""
    gaps = np.abs(_bin_numbers(ours, N_BINS + 1) - theirs)
    expect(gaps.max() <= 1 and gaps.sum(axis=0).max() <= 2 * N_BINS, "the bins differ")


def _expect_same_one_hot(ours: Any, theirs: Any) -> None:
    _expect_same_quantiles(ours, _bin_numbers(theirs, N_BINS))


def _expect_near_bins(ours: Any, theirs: np.ndarray) -> None:
    """Edges that come from a sample are near the exact ones."""
    expect(np.abs(_bin_numbers(ours, N_BINS + 1) - theirs).max() <= 1, "the bins differ")


def _expect_full_dataset(_: Any, dataset: Any) -> None:
    """LightGBM does not show its bins, only their number."""
    sizes = [dataset.feature_num_bin(i) for i in range(workloads.N_NUMBERS)]
    expect(min(sizes) >= N_BINS - 1, "it made fewer bins")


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
            _expect_same_one_hot,
            sets_ratio=False,
        ),
        Rival(
            "_BinMapper",
            lambda: scikit_learn.bin_mapper_transform(X, N_BINS),
            _expect_near_bins,
            sets_ratio=False,
        ),
        Rival(
            "LightGBM's Dataset",
            lambda: lightgbm.bin_transform(X, N_BINS),
            _expect_full_dataset,
            sets_ratio=False,
        ),
    ]
    return Contest(f"{len(X):,} rows of numbers", Side("", lambda: fitted.transform(X)), rivals, X)


def fit(options: Options, stack: ExitStack) -> Contest:
    X = workloads.numbers(options.rows(workloads.ROWS))
    rivals = [
        Rival(
            "KBinsDiscretizer",
            lambda: scikit_learn.bin_fit(X, N_BINS),
            lambda ours, theirs: _expect_same_one_hot(ours.transform(X), theirs.transform(X)),
        ),
        Rival(
            "_BinMapper",
            lambda: scikit_learn.bin_mapper_fit(X, N_BINS),
            lambda ours, theirs: _expect_near_bins(ours.transform(X), theirs.transform(X)),
            sets_ratio=False,
        ),
        Rival(
            "LightGBM's Dataset",
            lambda: lightgbm.bin_fit_transform(X, N_BINS),
            _expect_full_dataset,
            sets_ratio=False,
        ),
    ]
    ours = Side("", lambda: skdisc.PercentileDiscretizer(N_BINS).fit(X))
    return Contest(f"{len(X):,} rows of numbers", ours, rivals, X)


def frame_fit_transform(options: Options, stack: ExitStack) -> Contest:
    X = workloads.numbers(options.rows(workloads.ROWS))
    frame = polars.frame_of(X)

    def check(ours: Any, theirs: Any) -> None:
        _expect_same_quantiles(ours, theirs.to_numpy().astype(np.int64))

    rivals = [
        Rival("polars' bin_quantiles", partial(polars.bin_quantiles, frame, N_BINS, engine), check)
        for engine in ("in-memory", "streaming")
    ]
    ours = Side("", lambda: skdisc.TableEncoder(N_BINS).fit_transform(frame))
    return Contest(f"{len(X):,} rows of numbers in polars", ours, rivals, X)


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
    Job("bin-transform", "PercentileDiscretizer(64).transform", 8, 30, transform),
    Job("bin-fit", "PercentileDiscretizer(64).fit", 8, 30, fit),
    Job("bin-sparse", "PercentileDiscretizer(16).transform", 1 / 4, 1 / 2, sparse_transform),
    Job("bin-polars", "TableEncoder(64).fit_transform", 2.2, 5, frame_fit_transform),
]
