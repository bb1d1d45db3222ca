"""BatchOneHotEncoder and TableEncoder."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

import skdisc
from benchmarks import tables, workloads
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from benchmarks.rivals import scikit_learn


def _expect_same_matrix(ours: Any, theirs: Any) -> None:
    expect(ours.shape == theirs.shape and not (ours != theirs).nnz, "the matrices differ")


def transform(options: Options, stack: ExitStack) -> Contest:
    X = workloads.ids(options.rows(workloads.ROWS))
    fitted = skdisc.BatchOneHotEncoder().fit(X)
    rival = Rival("OneHotEncoder", lambda: scikit_learn.one_hot_transform(X), _expect_same_matrix)
    return Contest(f"{len(X):,} rows of ids", Side("", lambda: fitted.transform(X)), [rival], X)


def _check_table(frame: Any, ours: Any, rival: tuple[Any, Any]) -> None:
    """Categories must match. The rules for tied numbers differ, so bins need only be as fine."""
    theirs, encoder = rival
    expect(ours.nnz == theirs.nnz == frame.size, "a cell has no entry")
    their_order = [name for _, _, names in encoder.transformers for name in names]
    our_ids = ours.indices.reshape(frame.shape)
    their_ids = theirs.tocsr().sorted_indices().indices.reshape(frame.shape)
    for position, name in enumerate(frame):
        own, other = our_ids[:, position], their_ids[:, their_order.index(name)]
        if frame[name].dtype.kind in "iuf":
            in_order = own[np.argsort(frame[name].to_numpy())]
            expect((np.diff(in_order) >= 0).all(), f"the bins of {name} are out of order")
            expect(len(np.unique(own)) >= len(np.unique(other)), f"{name} has fewer bins")
        else:
            expect(np.array_equal(own - own.min(), other - other.min()), f"{name} differs")


def table(options: Options, stack: ExitStack) -> Contest:
    frame = tables.flights().X
    frame = frame.iloc[np.arange(options.rows(len(frame))) % len(frame)].reset_index(drop=True)
    rivals = [
        Rival(
            "ColumnTransformer",
            partial(scikit_learn.table_fit_transform, frame, backend),
            partial(_check_table, frame),
        )
        for backend in (None, "threading", "loky")
    ]
    ours = Side("", lambda: skdisc.TableEncoder().fit_transform(frame))
    return Contest(f"{len(frame):,} flights in pandas", ours, rivals, frame)


JOBS = [
    Job("one-hot", "BatchOneHotEncoder.transform", 30, 120, transform),
    Job("table", "TableEncoder.fit_transform", 10, 25, table),
]
