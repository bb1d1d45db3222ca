"""Training a network."""

from contextlib import ExitStack
from typing import Any

import skdisc
from benchmarks.harness import Contest, Job, Options, Rival
from benchmarks.rivals import pytorch
from benchmarks.tuning import Learner, click_splits, expect_alike, tuned

ROWS = 300_000
HIDDEN = 64


def one_pass(options: Options, stack: ExitStack) -> Contest:
    splits = click_splits(options.rows(ROWS), options)

    def train(step: float) -> Any:
        once: dict[str, Any] = {"max_iter": 1, "tol": None, "early_stopping": False}
        model = skdisc.SparseMLPClassifier(
            (HIDDEN,), learning_rate=step, hogwild=True, random_state=0, **once
        )
        return model.fit(splits.train.X, splits.train.y)

    ours = Learner(
        "AdaGrad, shuffled, hogwild=True, learning_rate={}",
        train,
        lambda model, split: model.predict_proba(getattr(splits, split).X)[:, 1],
    )
    rival = Rival("PyTorch", lambda: tuned(pytorch.mlp(splits, HIDDEN), splits), expect_alike)
    return Contest(f"{options.rows(ROWS):,} rows of clicks", tuned(ours, splits), [rival])


JOBS = [Job("mlp", "SparseMLPClassifier((64,)), one pass with hogwild=True", 5, 15, one_pass)]
