"""segment_reduce."""

from contextlib import ExitStack
from functools import partial

import numpy as np

import skdisc
from benchmarks import workloads
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from benchmarks.rivals import pytorch


def _check(ours: np.ndarray, theirs: np.ndarray) -> None:
    expect(np.allclose(ours, theirs, atol=1e-4), "the reductions differ")


def lookup(reducer: str, width: int, options: Options, stack: ExitStack) -> Contest:
    X = workloads.clicks(options.rows(workloads.ROWS))
    table = np.random.default_rng(0).normal(size=(X.shape[1], width)).astype(np.float32)
    ids, lengths = X.indices, np.diff(X.indptr)
    rival = Rival("embedding_bag", lambda: pytorch.embedding_bag(table, X, reducer), _check)
    ours = Side("", lambda: skdisc.segment_reduce(table, ids, lengths, reducer))
    return Contest(f"{X.shape[0]:,} rows of clicks as bags", ours, [rival], ids)


JOBS = [
    Job(
        f"{reducer}-{width}",
        f'segment_reduce, "{reducer}" at width {width}',
        must,
        goal,
        partial(lookup, reducer, width),
    )
    for reducer, width, must, goal in [
        ("sum", 16, 1.3, 3),
        ("sum", 64, 1.3, 3),
        ("mean", 16, 1.3, 3),
        ("mean", 64, 1.3, 3),
        ("max", 16, 10, 25),
    ]
]
