"""`Model.fit` for rows that stay on the workers: from partitions to the training loop, and back."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdisc._core.matrix import Matrix
from skdisc._core.params import check_bool, draw_seed
from skdisc._fitting.dask_learner import ALL, HELD, TRAINING, ClusterLearner, Shard, Spread
from skdisc._fitting.dask_partitions import Partitions, Rows, naming_partition
from skdisc._fitting.dask_tasks import compute, persist, shared, task, unseal, worker_threads
from skdisc._linear.model import LinearModel
from skdisc._training import loop, targets
from skdisc._training.batches import Batch, hold_out
from skdisc._training.model import Model, Task
from skdisc._training.settings import Settings, check_settings
from skdisc._training.tasks import Classifier

_FEWEST_ROWS = 500  # per thread; fewer are not worth a copy of the model
_SHARD_BYTES = 1 << 27


@dataclass(frozen=True, slots=True)
class _Survey:
    """What the client must know of a partition."""

    columns: Matrix  # without rows
    n_bytes: int
    labels: np.ndarray
    label_counts: np.ndarray


def train_model(model: Model, data: Partitions, sample_size: int, rng: np.random.Generator) -> Any:
    resuming = check_bool("warm_start", model.warm_start) and hasattr(model, "n_features_in_")
    (sealed,) = persist([shared(model)])
    pairs = zip(data.parts, data.numbers, strict=True)
    surveys = compute([task(_survey, sealed, resuming, part, number) for part, number in pairs])
    columns = _common_columns(surveys, data.numbers)
    settings = check_settings(model, columns.shape[1])
    goal = _read_task(model, surveys, resuming)
    if resuming:
        local = model._resumed_learner(settings, goal, new_data=True)
    else:
        local = model._new_learner(settings, goal, columns, draw_seed(model.random_state))
    (job,) = persist([shared((model, goal, resuming))])
    seed, n_rows = local.state["seed"], sum(data.sizes)

    tuned = False
    automatic = settings.alpha is None and not settings.unit_prior
    if isinstance(model, LinearModel) and automatic and settings.can_stop and not resuming:
        trials = task(_tune, job, seed, data.sample(sample_size, rng))
        tuned, local.state["alpha_factor"] = compute([trials])[0]

    stops_early = settings.early_stopping
    if stops_early is None:
        stops_early = settings.can_stop and n_rows >= model._rows_for_early_stopping
    fraction = settings.validation_fraction if stops_early else 0.0
    threads = worker_threads()[: max(1, n_rows // _FEWEST_ROWS)]
    n_bytes = sum(survey.n_bytes for survey in surveys)
    n_waves = min(math.ceil(n_bytes / len(threads) / _SHARD_BYTES), n_rows // len(threads))
    homes = threads * max(1, n_waves)
    hands = zip(data.dealt(homes, rng), homes, strict=True)
    shards = persist([task(_shard, job, rows, fraction, seed, near=home) for rows, home in hands])
    n_training, n_held = np.sum(compute([task(Shard.sizes, shard) for shard in shards]), 0).tolist()
    if settings.early_stopping and not n_held:
        raise ValueError(
            f"There are too few rows to set validation_fraction={fraction} of them aside. Raise "
            "it, or pass early_stopping=False."
        )

    learner = ClusterLearner(local, shards, homes, len(threads))
    history = _run(learner, settings, n_training, n_held, tuned)
    model._keep(columns, goal, learner.finished(), history)
    return model


def _run(
    learner: Any, settings: Settings, n_training: int, n_held: int, tuned: bool
) -> loop.History:
    settings = replace(settings, shuffle=False)  # the workers do that
    training: Any = Spread(TRAINING, range(n_training))
    held: Any = Spread(HELD, range(n_held)) if n_held else None
    history = loop.train(learner, lambda: [training], settings, validation=held, n_rows=n_training)
    if tuned and n_held and settings.early_stopping is None:
        everything: Any = Spread(ALL, range(n_training + n_held))
        loop.absorb(learner, lambda: [everything], held, settings, history)
    return history


def _survey(sealed: bytes, resuming: bool, rows: Rows, number: int) -> _Survey:
    """Check a partition while its rows still have the user's numbers."""
    model = unseal(sealed)
    with naming_partition(number):
        csr, matrix, _ = model._read_training_matrix(rows.X, resuming)
        n_rows, n_columns = csr.shape
        labels, counts = np.empty(0), np.empty(0, np.intp)
        if isinstance(model, Classifier):
            column = targets.read_column(rows.y, n_rows, "y")
            if (column != column[0]).any():
                targets.find_classes(column, "y")  # so that a continuous y is never gathered
            labels, counts = np.unique(column, return_counts=True)
        else:
            goal, y = model._read_task(rows.y, n_rows, None, resuming)
            model._read_targets(goal, y, None, n_rows, "y")
    columns = Matrix(np.empty((0, n_columns), np.int8), matrix.names, matrix.layout)
    return _Survey(columns, csr.data.nbytes + csr.indices.nbytes + 24 * n_rows, labels, counts)


def _common_columns(surveys: list[_Survey], numbers: list[int]) -> Matrix:
    first = surveys[0].columns
    for survey, number in zip(surveys, numbers, strict=True):
        if (survey.columns.shape, survey.columns.names) != (first.shape, first.names):
            raise ValueError(
                f"Partition {number} of X has other columns than partition {numbers[0]}. Give all "
                "partitions the same columns, in the same order."
            )
    return first


def _read_task(model: Model, surveys: list[_Survey], resuming: bool) -> Task:
    labels = np.concatenate([survey.labels for survey in surveys])
    goal, _ = model._read_task(labels, len(labels), None, resuming)
    if isinstance(model, Classifier) and model.class_weight is not None:
        assert goal.classes is not None
        numbers = targets.number_labels(labels, goal.classes, "y").astype(np.intp)
        counts = np.concatenate([survey.label_counts for survey in surveys])
        shares = np.bincount(numbers, counts, len(goal.classes)) / counts.sum()
        goal.class_factors = targets.class_factors(model.class_weight, goal.classes, shares)
    return goal


def _read(job: bytes, rows: Rows) -> tuple[Model, Task, Matrix, Settings, Batch]:
    model, goal, resuming = unseal(job)
    csr, matrix, settings = model._read_training_matrix(rows.X, resuming)
    return model, goal, matrix, settings, model._read_batch(goal, csr, rows.y, None, None)


def _tune(job: bytes, seed: int, sample: Rows) -> tuple[bool, float]:
    model, goal, matrix, settings, batch = _read(job, sample)
    learner = model._new_learner(replace(settings, verbose=0), goal, matrix, seed)
    return model._tune(learner, goal, batch, None, None), learner.state["alpha_factor"]


def _shard(job: bytes, rows: Rows, fraction: float, seed: int) -> Shard:
    _, goal, _, _, batch = _read(job, rows)
    batch.longest_row()  # measured once for all the rounds
    n_classes = 0 if goal.classes is None else len(goal.classes)
    held = hold_out(batch, fraction, None, n_classes, seed) if fraction else None
    return Shard(batch, np.empty(0, np.int64) if held is None else held.rows)
