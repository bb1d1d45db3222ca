"""Training a linear model."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import skdisc
from benchmarks import workloads
from benchmarks.harness import Contest, Job, Options, Rival
from benchmarks.rivals import scikit_learn, vowpal_wabbit
from benchmarks.tuning import Learner, Splits, click_splits, expect_alike, tuned

ALPHA = 1e-6


def _our_learner(splits: Splits) -> Learner:
    def train(step: float) -> Any:
        one_pass: dict[str, Any] = {"max_iter": 1, "tol": None, "early_stopping": False}
        model = skdisc.SparseLinearClassifier(
            learning_rate=step, alpha=ALPHA, n_jobs=1, random_state=0, **one_pass
        )
        return model.fit(splits.train.X, splits.train.y)

    return Learner(
        f"AdaGrad, shuffled, alpha={ALPHA:g}, learning_rate={{}}",
        train,
        lambda model, split: model.predict_proba(getattr(splits, split).X)[:, 1],
    )


def one_pass(options: Options, stack: ExitStack) -> Contest:
    n_rows = options.rows(workloads.ROWS)
    splits = click_splits(n_rows, options)
    folder = Path(stack.enter_context(TemporaryDirectory()))
    rivals = [
        Rival(
            "SGDClassifier",
            lambda: tuned(scikit_learn.one_pass(splits, ALPHA), splits),
            expect_alike,
        ),
        Rival(
            "Vowpal Wabbit",
            lambda: tuned(vowpal_wabbit.one_pass(splits, folder), splits),
            expect_alike,
        ),
    ]
    ours = tuned(_our_learner(splits), splits)
    return Contest(f"{n_rows:,} rows of clicks", ours, rivals, splits.train.X, n_threads=1)


JOBS = [Job("linear", "SparseLinearClassifier, one shuffled pass on one thread", 3, 6, one_pass)]
