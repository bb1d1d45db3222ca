"""Fitting a pipeline on partitions, one step after another."""

from functools import reduce
from typing import Any

import numpy as np

from skdisc._core.params import check_int, draw_seed
from skdisc._fitting.dask_partitions import Partitions, Rows, naming_partition, read_partitions
from skdisc._fitting.dask_tasks import compute, persist, seal, shared, task, tree, unseal
from skdisc._fitting.dask_training import train_model
from skdisc._fitting.steps import flat_steps
from skdisc._training.model import Model


def fit_pipeline(pipeline: Any, X: Any, y: Any, sample_size: int) -> None:
    sample_size = check_int("sample_size", sample_size, 1)
    steps = flat_steps(pipeline)
    for step in steps:
        if isinstance(step, Model) and step is steps[-1]:
            if y is None:
                raise ValueError(f"{type(step).__name__} requires y to be passed, but y is None.")
        elif not hasattr(step, "transform"):
            raise TypeError(
                f"{type(step).__name__} cannot be trained on Dask. Use transformers, followed by "
                "at most one of skdisc's linear models or networks."
            )
    data, rng = read_partitions(X, y), _generator(steps)
    fitted: list[Any] = []
    for step in steps:
        if fitted:
            data = data.transformed(fitted[-1])
        if isinstance(step, Model):
            fitted.append(train_model(unseal(seal(step)), data, sample_size, rng))
        else:
            fitted.append(_fit_transformer(step, data, sample_size, rng))
    for step, result in zip(steps, fitted, strict=True):  # only now that nothing can fail
        step.__dict__ = result.__dict__


def _generator(steps: list[Any]) -> np.random.Generator:
    """Samples and shuffles follow the last step that has a seed."""
    states = [getattr(step, "random_state", None) for step in reversed(steps)]
    return np.random.default_rng(draw_seed(next((s for s in states if s is not None), None)))


def _fit_transformer(
    step: Any, data: Partitions, sample_size: int, rng: np.random.Generator
) -> Any:
    (sealed,) = persist([shared(step)])
    if hasattr(step, "_can_summarise") and step._can_summarise():
        pairs = zip(data.parts, data.numbers, strict=True)
        summaries = [task(_summarise, sealed, part, number) for part, number in pairs]
        result = task(_fit_summary, sealed, tree(_merge, summaries, sealed))
    else:
        result = task(_fit_rows, sealed, data.sample(sample_size, rng))
    return unseal(compute([result])[0])


def _summarise(step: bytes, rows: Rows, number: int) -> bytes:
    with naming_partition(number):
        return seal(unseal(step)._summarise(rows.X))


def _merge(step: bytes, *summaries: bytes) -> bytes:
    return seal(reduce(unseal(step)._merge, map(unseal, summaries)))


def _fit_summary(step: bytes, summary: bytes) -> bytes:
    return seal(unseal(step)._fit_summary(unseal(summary)))


def _fit_rows(step: bytes, rows: Rows) -> bytes:
    transformer = unseal(step)
    transformer.fit(rows.X, rows.y)
    return seal(transformer)
