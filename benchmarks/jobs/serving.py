"""One request through a whole pipeline."""

from contextlib import ExitStack

import numpy as np
from sklearn.pipeline import make_pipeline

import skdisc
from benchmarks import tables
from benchmarks.harness import Contest, Job, Options, Rival, Side, expect
from benchmarks.rivals import scikit_learn


def one_row(options: Options, stack: ExitStack) -> Contest:
    if options.data is None:
        table, workload = tables.flights(), "flights, as adult needs --data"
    else:
        table, workload = tables.adult(options.data), "adult"
    X, y = table.train()
    rows = np.random.default_rng(0).permutation(len(y))[: options.rows(len(y))]
    X, y = X.iloc[rows], y[rows]
    batch = table.test()[0].head(100)
    frame = batch.head(1)
    request = frame.to_dict("records")
    pipe = make_pipeline(
        skdisc.TableEncoder(),
        skdisc.SparseKernelExpander("pairs"),
        skdisc.SparseLinearClassifier(random_state=0),
    ).fit(X, y)
    their_pipe = scikit_learn.fitted_pipeline(X, y)

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        """The models differ, so each must repeat its own prediction from a batch."""
        for answer, model in ((ours, pipe), (theirs, their_pipe)):
            expect(
                np.allclose(answer, model.predict_proba(batch)[:1]), "a batch gives another answer"
            )

    theirs = Side(
        "KBinsDiscretizer, OneHotEncoder and SGDClassifier, no crosses; a one-row frame",
        lambda: their_pipe.predict_proba(frame),
        lambda _: table.test_loss(their_pipe),
    )
    ours = Side(
        "TableEncoder, pairs and SparseLinearClassifier; a dict",
        lambda: pipe.predict_proba(request),
        lambda _: table.test_loss(pipe),
    )
    return Contest(workload, ours, [Rival("scikit-learn's Pipeline", lambda: theirs, check)])


JOBS = [Job("one-row", "Pipeline.predict_proba of one row", 30, 200, one_row)]
