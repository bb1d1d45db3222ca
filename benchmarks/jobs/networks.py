"""Training a network."""

from contextlib import ExitStack
from typing import Any

import skdisc
from benchmarks.harness import Contest, Job, Options, Rival
from benchmarks.records import ONE_THREAD
from benchmarks.rivals import pytorch
from benchmarks.tuning import Learner, Splits, at_step, best_step, click_splits, expect_alike, tuned

ROWS = 300_000
HIDDEN = 64


def _our_learner(splits: Splits, hogwild: bool) -> Learner:
    threads: dict[str, Any] = {"hogwild": True} if hogwild else {"n_jobs": 1}

    def train(step: float) -> Any:
        once: dict[str, Any] = {"max_iter": 1, "tol": None, "early_stopping": False}
        model = skdisc.SparseMLPClassifier(
            (HIDDEN,), learning_rate=step, random_state=0, **once, **threads
        )
        return model.fit(splits.train.X, splits.train.y)

    return Learner(
        "AdaGrad, shuffled, learning_rate={}",
        train,
        lambda model, split: model.predict_proba(getattr(splits, split).X)[:, 1],
    )


def one_pass(options: Options, stack: ExitStack) -> Contest:
    splits = click_splits(options.rows(ROWS), options)
    ours, serial = _our_learner(splits, hogwild=True), _our_learner(splits, hogwild=False)
    step = best_step(serial, splits)
    rivals = [
        Rival("PyTorch", lambda: tuned(pytorch.mlp(splits, HIDDEN), splits), expect_alike),
        Rival(ONE_THREAD, lambda: at_step(serial, splits, step), expect_alike, sets_ratio=False),
    ]
    return Contest(f"{options.rows(ROWS):,} rows of clicks", at_step(ours, splits, step), rivals)


JOBS = [Job("mlp", "SparseMLPClassifier((64,)), one pass with hogwild=True", 5, 15, one_pass)]
