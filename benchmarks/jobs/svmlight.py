"""skdisc.io."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

from benchmarks import workloads
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from skdisc.io import load_svmlight


def _write_clicks(path: Path, n_rows: int) -> None:
    X, y = workloads.valued_clicks(n_rows), workloads.labelled_clicks(n_rows).y
    line = "%d" + " %d:%.6g" * workloads.N_FIELDS
    pairs = np.column_stack([X.indices, X.data]).reshape(n_rows, -1)
    np.savetxt(path, np.column_stack([y, pairs]), fmt=line)


def _check(ours: Any, theirs: Any) -> None:
    expect(ours[0].shape == theirs[0].shape and not (ours[0] != theirs[0]).nnz, "X differs")
    expect(np.array_equal(ours[1], theirs[1]), "y differs")


def load(options: Options, stack: ExitStack) -> Contest:
    n_rows = options.rows(200_000)
    path = Path(stack.enter_context(TemporaryDirectory()), "clicks.svm")
    _write_clicks(path, n_rows)
    theirs = Side("float32", lambda: load_svmlight_file(path, dtype=np.float32, zero_based=True))
    return Contest(
        f"{n_rows:,} rows of clicks, six-digit values",
        Side("", lambda: load_svmlight(path)),
        [Rival("load_svmlight_file", lambda: theirs, _check)],
    )


JOBS = [Job("svmlight", "io.load_svmlight", 15, 60, load)]
