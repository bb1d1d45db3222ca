"""The one driver that fits a pipeline from batches, whichever source they come from."""

from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone

from skdisc._core.summaries import SummarisingEncoder
from skdisc._fitting.chunks import Chunk
from skdisc._fitting.job import Job, Start
from skdisc._fitting.protocols import Source
from skdisc._fitting.steps import Steps


def fit_steps(
    steps: Steps,
    source: Source,
    start: Start = Start.AFRESH,
    classes: np.ndarray | None = None,
    *,
    resumed: bool = False,
) -> Steps:
    """Fitted copies of the steps, each fitted on the output of those before it.

    A `resumed` run comes with fitted transformers, and its source knows how far the model got.
    """
    job = None if steps.model is None else Job(steps.model, start, classes)
    learning = not resumed and start is not Start.CONTINUED
    tuning = learning and job is not None and job.runs_trials
    sampled = learning and not all(_reads_every_row(step, source) for step in steps.transformers)
    source.begin(job, tuning or sampled)

    transformers = []
    for step in steps.transformers:
        transformers.append(_fit_transformer(clone(step), source) if learning else step)
        source.add_step(transformers[-1])
    if job is None:
        return Steps(transformers, None)

    job.set_task(*source.survey(job))
    if tuning:
        factor = source.on_sample(partial(job.tune, quietly=not source.is_local))
        job.settings = replace(job.settings, alpha_factor=factor)
    return Steps(transformers, job.finish(*source.train(job, job.make_learner())))


def _reads_every_row(step: Any, source: Source) -> bool:
    if isinstance(step, SummarisingEncoder):
        return step._can_summarise()
    return source.is_local and hasattr(step, "partial_fit")


def _fit_transformer(step: Any, source: Source) -> Any:
    if not _reads_every_row(step, source):
        return source.on_sample(partial(_call, step, "fit"))
    label = type(step).__name__
    # Summaries spare the work of fitting after each chunk, but take no weights.
    if source.is_local and (not isinstance(step, SummarisingEncoder) or _takes_weights(step.fit)):
        return source.reduce(label, partial(_call, step, "partial_fit"), lambda _, last: last)
    return step._fit_summary(source.reduce(label, partial(_summarise, step), step._merge))


def _summarise(step: SummarisingEncoder, chunk: Chunk) -> Any:
    return step._summarise(chunk.X)


def _call(step: Any, method_name: str, chunk: Chunk) -> Any:
    method = getattr(step, method_name)
    weighted = chunk.weights is not None and _takes_weights(method)
    method(chunk.X, chunk.y, **{"sample_weight": chunk.weights} if weighted else {})
    return step


def _takes_weights(method: Any) -> bool:
    return "sample_weight" in signature(method).parameters
