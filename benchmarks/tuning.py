"""Gives every learner, ours included, the same search for its step size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.harness import Options, Side, expect
from benchmarks.workloads import Labelled, labelled_clicks

STEP_SIZES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
HELD_OUT_ROWS = 100_000


@dataclass(frozen=True)
class Splits:
    train: Labelled
    validation: Labelled
    test: Labelled


@dataclass(frozen=True)
class Learner:
    """`train` takes a step size. `probabilities` takes its result and a split's name."""

    settings: str  # with a {} for the step size
    train: Callable[[float], Any]
    probabilities: Callable[[Any, str], np.ndarray]


def _loss(learner: Learner, model: Any, splits: Splits, split: str) -> float:
    return float(log_loss(getattr(splits, split).y, learner.probabilities(model, split)))


def best_step(learner: Learner, splits: Splits, steps: tuple[float, ...] = STEP_SIZES) -> float:
    """The step size with the lowest validation loss."""
    return min(steps, key=lambda step: _loss(learner, learner.train(step), splits, "validation"))


def tuned(learner: Learner, splits: Splits, steps: tuple[float, ...] = STEP_SIZES) -> Side:
    return at_step(learner, splits, best_step(learner, splits, steps))


def at_step(learner: Learner, splits: Splits, step: float) -> Side:
    return Side(
        learner.settings.format(step),
        lambda: Trained(learner, learner.train(step)),
        lambda trained: _loss(learner, trained.model, splits, "test"),
    )


@dataclass(frozen=True)
class Trained:
    learner: Learner
    model: Any

    def test_probabilities(self) -> np.ndarray:
        return self.learner.probabilities(self.model, "test")


def click_splits(n_rows: int, options: Options) -> Splits:
    sizes = (n_rows, options.rows(HELD_OUT_ROWS), options.rows(HELD_OUT_ROWS))
    return Splits(*(labelled_clicks(n, seed) for seed, n in enumerate(sizes)))


def expect_alike(ours: Trained, theirs: Trained) -> None:
    correlation = np.corrcoef(ours.test_probabilities(), theirs.test_probabilities())[0, 1]
    expect(correlation > 0.7, f"the predictions correlate by only {correlation:.2f}")
