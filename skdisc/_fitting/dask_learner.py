"""A `Learner` whose rows stay on the workers, so that the one training loop drives a cluster.

The rows are shuffled into shards. In a round, every thread trains its own copy of the weights on a
slice of one shard, and the copies are merged. The rounds of a pass make one graph; between passes
the client holds the weights, so losing a worker costs its shards and at most one pass.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from skdisc._fitting.dask_tasks import compute, deserialise, persist, serialise, shared, task, tree
from skdisc._training import row_order
from skdisc._training.batches import Batch
from skdisc._training.learner import LocalLearner, Progress, TrainedArrays
from skdisc._training.losses import Loss

TRAINING, HELD, ALL = range(3)

_MIN_ROUNDS = 4  # in a pass


@dataclass(frozen=True, slots=True)
class Shard:
    """A uniform share of all the rows."""

    training: Batch
    held: np.ndarray

    def sizes(self) -> tuple[int, int]:
        return len(self.training.rows), len(self.held)

    def batch(self, which: int) -> Batch:
        """With a list of rows that the caller may shuffle."""
        whole = self.training
        rows = {TRAINING: [whole.rows], HELD: [self.held], ALL: [whole.rows, self.held]}[which]
        X = whole.X
        data, indices, indptr = map(_aligned, (X.data, X.indices, X.indptr))
        return replace(
            whole,
            X=replace(X, data=data, indices=indices, indptr=indptr),
            y=_aligned(whole.y),
            weights=None if whole.weights is None else _aligned(whole.weights),
            offsets=None if whole.offsets is None else _aligned(whole.offsets),
            rows=np.concatenate(rows),
        )


@dataclass(frozen=True, slots=True)
class Spread:
    """Stands in the loop for a `Batch`: the training rows, held rows or all rows of every shard."""

    which: int
    rows: range

    def parts(self) -> Iterator["Spread"]:
        yield self

    def with_rows(self, rows: range) -> "Spread":
        return self


@dataclass(frozen=True, slots=True)
class _Trained:
    """Weights, with the summed loss and weight of the rows that led to them."""

    weights: TrainedArrays
    totals: np.ndarray


@dataclass(frozen=True, slots=True)
class _Slice:
    """The rows of a shard that one thread trains on in one round."""

    which: int
    number: int
    n_slices: int
    first_step: int  # of the pass
    step: int
    epoch: int


class ClusterLearner:
    """Implements `Learner` around `local`, a learner on the client that never sees a row."""

    def __init__(
        self, local: LocalLearner, shards: list[Delayed], workers: list[str | None], n_threads: int
    ) -> None:
        self.local, self.n_threads = local, n_threads
        self.shards = list(zip(shards, workers, strict=True))
        self.state = Progress(seed=local.state.seed, steps=local.state.steps)
        self.pattern: Any = None  # on the workers: `local`, apart from later changes of weights
        self.sent: Delayed | None = None  # on the workers: the current weights

    @property
    def loss(self) -> Loss:
        return self.local.loss

    def observe(self, batch: Spread) -> None:
        """One learner visits every shard, so all copies scale the columns and y alike."""
        visit: Any = (shared(self.finished()), False)
        for shard, worker in self.shards:
            visit = task(_observe, visit, shard, batch.which, near=worker)
        self.local, self.sent = deserialise(compute([visit])[0][0]), None
        self.local.expect_any_column()
        (self.pattern,) = persist([shared(self.local)])

    def train(self, batch: Spread, position: int, epoch: int) -> tuple[int, float, float]:
        """A whole pass."""
        pattern, n_threads, first_step = self.pattern, self.n_threads, self.state.steps
        waves = [self.shards[at : at + n_threads] for at in range(0, len(self.shards), n_threads)]
        n_slices = math.ceil(_MIN_ROUNDS / len(waves)) if n_threads > 1 else 1
        share = 1 / (n_slices * len(self.shards))  # of a pass, per thread and round
        start, steps = self._weights(), float(first_step)
        for part in range(n_slices):
            for wave in waves:
                copies = []
                for shard, worker in wave:
                    rows = _Slice(batch.which, part, n_slices, first_step, int(steps), epoch)
                    copies.append(task(_train, pattern, start, shard, rows, near=worker))
                    steps += share * len(batch.rows)
                start = task(_merge, pattern, start, tree(_add, copies), n_threads, share, epoch)
        (trained,) = compute([start])
        _set_weights(self.local, trained.weights)
        self.sent = None
        total, weight = trained.totals.tolist()
        return len(batch.rows), total, weight

    def evaluate(self, batch: Spread) -> tuple[float, float]:
        arguments = (self.pattern, self._weights(), batch.which)
        sums = compute([task(_evaluate, *arguments, shard, near=at) for shard, at in self.shards])
        total, weight = np.sum(sums, axis=0).tolist()
        return total, weight

    def penalty(self) -> float:
        return self.local.penalty()

    def is_finite(self) -> bool:
        return self.local.is_finite()

    def snapshot(self) -> Any:
        return self.local.snapshot()

    def restore(self, snapshot: Any) -> None:
        self.local.restore(snapshot)
        self.sent = None

    def finished(self) -> LocalLearner:
        """The client's learner, as if it had made the steps itself."""
        self.local.state.steps = self.state.steps
        return self.local

    def _weights(self) -> Delayed:
        if self.sent is None:
            current = _Trained(self.local.trained_arrays(), np.zeros(2))
            (self.sent,) = persist([task(deserialise, shared(current))])
        return self.sent


def _aligned(array: np.ndarray) -> np.ndarray:
    """An array that came from another worker lies anywhere in the message."""
    return np.require(array, requirements=["C", "A"])


def _set_weights(learner: LocalLearner, weights: TrainedArrays) -> None:
    for key, array in learner.trained_arrays().items():
        array[...] = weights[key]


def _observe(visit: tuple[bytes, bool], shard: Shard, which: int) -> tuple[bytes, bool]:
    """`visit` is the learner, and whether it has seen any row yet."""
    learner, started, batch = deserialise(visit[0]), visit[1], shard.batch(which)
    if not len(batch.rows):
        return visit
    steps = learner.state.steps
    learner.state.steps = max(steps, int(started))  # at 0, the weights would be started again
    learner.observe(batch)
    learner.state.steps = steps
    return serialise(learner), True


def _train(pattern: bytes, start: _Trained, shard: Shard, part: _Slice) -> _Trained:
    learner, batch = deserialise(pattern), shard.batch(part.which)
    _set_weights(learner, start.weights)
    if learner.settings.shuffle:  # alike for all the slices of a pass
        row_order.shuffle(batch.rows, learner.state.seed, part.first_step + 1)
    batch = batch.with_rows(np.array_split(batch.rows, part.n_slices)[part.number])
    totals, position = np.zeros(2), 0
    while position < len(batch.rows):
        learner.state.steps = part.step + position
        position, *sums = learner.train(batch, position, part.epoch)
        totals += sums
    return _Trained(learner.trained_arrays(), totals)


def _add(*copies: _Trained) -> _Trained:
    with np.errstate(over="ignore", invalid="ignore"):  # the loop reports divergence
        sums = {key: array.copy() for key, array in copies[0].weights.items()}
        for copy in copies[1:]:
            for key, array in sums.items():
                array += copy.weights[key]
        return _Trained(sums, np.sum([copy.totals for copy in copies], axis=0))


def _merge(
    pattern: bytes, start: _Trained, added: _Trained, n_copies: int, share: float, epoch: int
) -> _Trained:
    if n_copies == 1:
        return _Trained(added.weights, start.totals + added.totals)
    learner = deserialise(pattern)
    _set_weights(learner, start.weights)
    with np.errstate(over="ignore", invalid="ignore"):
        learner.merge_copies(added.weights, n_copies, share, epoch)
    return _Trained(learner.trained_arrays(), start.totals + added.totals)


def _evaluate(pattern: bytes, current: _Trained, which: int, shard: Shard) -> tuple[float, float]:
    learner, batch = deserialise(pattern), shard.batch(which)
    if not len(batch.rows):
        return 0.0, 0.0
    _set_weights(learner, current.weights)
    sums = np.sum([learner.evaluate(part) for part in batch.parts()], axis=0)
    return sums[0], sums[1]


@sizeof.register(Shard)
def _shard_size(shard: Shard) -> int:
    batch, X = shard.training, shard.training.X
    by_row = [batch.y, batch.weights, batch.offsets, batch.rows, shard.held]
    return sizeof([X.data, X.indices, X.indptr, *by_row])


@sizeof.register(_Trained)
def _trained_size(trained: _Trained) -> int:
    return sum(array.nbytes for array in trained.weights.values())
