"""Rows that stay on the workers: reading them from Dask collections, sampling and shuffling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof
from scipy import sparse

from skdisc._fitting.chunks import Chunk, stack_chunks
from skdisc._fitting.dask_tasks import compute, deserialise, persist, shared, task
from skdisc._training.targets import read_column


@dataclass(frozen=True, slots=True)
class Partitions:
    """The partitions that have rows, each a `Chunk` that a worker holds."""

    parts: list[Delayed]
    sizes: list[int]
    numbers: list[int]  # in the user's collection

    def map(self, function: Callable[[bytes, Chunk, int], Any], sent: Delayed) -> list[Delayed]:
        """A task for each partition, which gets a serialised value, the rows and their number."""
        pairs = zip(self.parts, self.numbers, strict=True)
        return [task(function, sent, part, number) for part, number in pairs]

    def transformed(self, step: Any) -> "Partitions":
        (sent,) = persist([shared(step)])
        return Partitions(persist(self.map(_transform, sent)), self.sizes, self.numbers)

    def sample(self, size: int, rng: np.random.Generator) -> Delayed:
        """One `Chunk` of at most `size` rows, drawn uniformly and left in their order."""
        ends = np.cumsum(self.sizes)
        counts = self.sizes
        if ends[-1] > size:
            owners = np.searchsorted(ends, rng.choice(ends[-1], size, replace=False), side="right")
            counts = np.bincount(owners, minlength=len(ends)).tolist()
        pairs = zip(self.parts, counts, strict=True)
        return task(_stack, *(task(_draw, part, n, _seed(rng)) for part, n in pairs if n))

    def shuffled(self, workers: list[str | None], rng: np.random.Generator) -> list[Delayed]:
        """A `Chunk` for each worker. Each has an equal, random share of every partition."""
        n_shards, firsts = len(workers), (np.cumsum(self.sizes) - self.sizes).tolist()
        shards: list[list[Delayed]] = [[] for _ in workers]
        for part, size, first in zip(self.parts, self.sizes, firsts, strict=True):
            pieces: Any = task(_split, part, n_shards, _seed(rng))
            for piece in range(min(size, n_shards)):
                shards[(first + piece) % n_shards].append(pieces[piece])
        pairs = zip(shards, workers, strict=True)
        return [task(_mix, _seed(rng), *shard, near=worker) for shard, worker in pairs]


def read_partitions(X: Any, y: Any) -> Partitions:
    blocks = row_blocks(X, "X")
    targets: list[Any] = [None] * len(blocks)
    if y is not None:
        if isinstance(X, da.Array) and isinstance(y, da.Array) and X.shape[0] == y.shape[0]:
            y = y.rechunk({0: X.chunks[0]})
        targets = row_blocks(y, "y")
        if len(targets) != len(blocks):
            raise ValueError(
                f"X has {len(blocks)} partitions, but y has {len(targets)}. {_PARTITION_ALIKE}"
            )
    pairs = enumerate(zip(blocks, targets, strict=True))
    parts = persist([task(_pair, block, target, number) for number, (block, target) in pairs])
    sizes = compute([task(_count, part) for part in parts])
    numbers = [number for number, size in enumerate(sizes) if size]
    if not numbers:
        raise ValueError("X is empty: none of its partitions has a row.")
    return Partitions([parts[i] for i in numbers], [sizes[i] for i in numbers], numbers)


_PARTITION_ALIKE = "Partition both alike, for example by taking them from one frame."


def row_blocks(collection: Any, name: str) -> list[Delayed]:
    """A Dask frame's partitions, or a Dask array's blocks of whole rows."""
    if not (dask.is_dask_collection(collection) and hasattr(collection, "to_delayed")):
        raise TypeError(
            f"{name} must be a Dask frame or array; got {type(collection).__name__}. Wrap it with "
            "dask.dataframe.from_pandas or dask.array.from_array, or call the pipeline itself."
        )
    if name == "X" and collection.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns; it has {collection.ndim}.")
    if not isinstance(collection, da.Array):
        return list(collection.to_delayed())
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed().ravel())


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"This is in partition {number}, and rows are counted from its start.")
        raise


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def _pair(X: Any, y: Any, number: int) -> Chunk:
    if y is not None and len(y) != X.shape[0]:
        raise ValueError(
            f"Partition {number} has {X.shape[0]} rows in X, but {len(y)} in y. {_PARTITION_ALIKE}"
        )
    return Chunk(
        X.tocsr() if sparse.issparse(X) else X, None if y is None else read_column(y, len(y), "y")
    )


def _count(rows: Chunk) -> int:
    return int(rows.X.shape[0])


def _transform(step: bytes, rows: Chunk, number: int) -> Chunk:
    with naming_partition(number):
        return rows._replace(X=deserialise(step).transform(rows.X))


def _draw(rows: Chunk, size: int, seed: int) -> Chunk:
    if size == _count(rows):
        return rows
    return rows.take(np.sort(np.random.default_rng(seed).choice(_count(rows), size, replace=False)))


def _stack(*parts: Chunk) -> Chunk:
    return stack_chunks(parts)


def _split(rows: Chunk, n_pieces: int, seed: int) -> list[Chunk]:
    order = np.random.default_rng(seed).permutation(_count(rows))
    return [
        rows.take(np.sort(order[piece::n_pieces])) for piece in range(min(n_pieces, len(order)))
    ]


def _mix(seed: int, *pieces: Chunk) -> Chunk:
    rows = _stack(*pieces)
    return rows.take(np.random.default_rng(seed).permutation(_count(rows)))


@sizeof.register(Chunk)
def _chunk_size(chunk: Chunk) -> int:
    return sum(map(sizeof, chunk))
