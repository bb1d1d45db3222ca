"""Default fits beside one busy process, against the same fits on one thread."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

import skdisc
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from skdisc._core import runtime, threads
from skdisc._core.contention import Backoff

ROWS, COLUMNS = 30_000, 5
# It ends with its input, and so with the benchmark, however that ends.
_BUSY = """
import sys, threading
reader = threading.Thread(target=sys.stdin.read)
reader.start()
print(flush=True)
while reader.is_alive():
    pass
"""
_STEPPED_LINEAR = partial(skdisc.SparseLinearClassifier, optimizer="adagrad")


def _encoded(model: Any, n_jobs: int | None) -> Pipeline:
    return make_pipeline(skdisc.TableEncoder(n_jobs=n_jobs), model(random_state=0, n_jobs=n_jobs))


def _searched(n_jobs: int | None) -> Pipeline:
    return skdisc.tabular_pipeline("classifier", random_state=0, n_jobs=n_jobs)


def beside_a_busy_process(
    make: Callable[[int | None], Pipeline], n_fits: int, options: Options, stack: ExitStack
) -> Contest:
    """A sample is `n_fits` fits, as the best single one would be one that met no stall."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(options.rows(ROWS), COLUMNS))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.5 * rng.logistic(size=len(X)) > 0
    command = [sys.executable, "-c", _BUSY]
    busy = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    )
    assert busy.stdout is not None
    busy.stdout.readline()
    stack.callback(setattr, threads, "_backoff", threads._backoff)  # later jobs inherit no pause

    def fits(n_jobs: int | None) -> Pipeline:
        for _ in range(n_fits):
            threads._backoff = Backoff()  # each starts as in a new process
            runtime.release_threads()
            fitted = make(n_jobs).fit(X, y)
        return fitted

    def check(ours: Pipeline, theirs: Pipeline) -> None:
        expect(np.allclose(ours.predict_proba(X), theirs.predict_proba(X)), "predictions differ")

    serial = Side("n_jobs=1", partial(fits, 1))
    return Contest(
        f"{len(X):,} rows of {COLUMNS} normal columns" + (f", {n_fits} fits" if n_fits > 1 else ""),
        Side("default settings", partial(fits, None)),
        [Rival("skdisc with n_jobs=1", lambda: serial, check)],
    )


JOBS = [
    Job(
        f"busy-{name}",
        f"{title}.fit beside a busy process",
        0.75,
        1,
        partial(beside_a_busy_process, make, n_fits),
    )
    for name, title, make, n_fits in [
        ("pipeline", "tabular_pipeline", _searched, 1),
        ("linear", "SparseLinearClassifier", partial(_encoded, _STEPPED_LINEAR), 5),
        ("mlp", "SparseMLPClassifier", partial(_encoded, skdisc.SparseMLPClassifier), 5),
    ]
]
