"""Dask collections as lists of blocks of rows, read so that the rows of several stay paired.

Dask optimises each collection apart. It fuses Parquet files differently for each choice of
columns, and gives each choice its own shuffle, which may order the rows in its own way.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dask.array as da
import dask.dataframe as dd
from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.utils import ensure_dict

NAME_COLUMNS = (
    "Keep them as columns of one frame, pass that as X, and give the others by name, as in "
    'y="label" or offset="log_exposure".'
)

# How the names of Dask's tasks begin. They are not public, so test_dask_pairing.py checks each.
_UNREPEATABLE = "diskshuffle-"  # keeps the order in which its inputs happened to finish
_BROADCAST_JOIN = "inter-broadcastjoin-"  # its order depends on how both sides are partitioned
_REORDERING = (
    *(_UNREPEATABLE, _BROADCAST_JOIN),
    *("p2pshuffle-", "hashjoinp2p-", "taskshuffle-", "simpleshuffle-"),
)


@dataclass(frozen=True, slots=True)
class Blocks:
    """A frame's partitions, or an array's blocks of whole rows."""

    parts: list[Delayed]
    reorderings: frozenset[str]  # the shuffles and joins that the rows pass through
    order: frozenset[str]  # equal for two collections whose shuffles give one order


def read_together(collections: dict[str, Any], keep_partitions: bool) -> dict[str, Blocks]:
    """The blocks of X and of the other arguments. Compute them at once, to share their tasks.

    With `keep_partitions`, those of X are the ones that the user's other results will have.
    """
    for name, collection in collections.items():
        _check(name, collection)
    X, best = collections["X"], None
    if isinstance(X, da.Array):
        collections = {name: _chunked_like(X, own) for name, own in collections.items()}
    given = list(collections.values())
    for form in _forms(given):
        read = list(map(_blocks, form))
        own_shuffle = any(name.startswith(_UNREPEATABLE) for name in read[0].reorderings)
        changed = form is not given and (own_shuffle or len(read[0].parts) != X.npartitions)
        differences = [
            keep_partitions and changed,
            len({len(own.parts) for own in read}) > 1,
            len({own.order for own in read}) > 1,
            len({own.reorderings for own in read}) > 1,
        ]
        if best is None or differences < best[0]:
            best = differences, dict(zip(collections, read, strict=True))
        if not any(differences):
            break
    assert best is not None
    for name, own in best[1].items():
        if own.order != best[1]["X"].order:
            raise ValueError(
                f"X and {name} do not come out of one shuffle or merge, so Dask may order their "
                f"rows differently. {NAME_COLUMNS}"
            )
    return best[1]


def _check(name: str, collection: Any) -> None:
    if not isinstance(collection, da.Array | dd.DataFrame | dd.Series):
        raise TypeError(
            f"{name} must be a Dask frame or array{'' if name == 'X' else ', or a column name'}; "
            f"got {type(collection).__name__}. Wrap it with dask.dataframe.from_pandas or "
            "dask.array.from_array, or call the pipeline itself."
        )
    if name == "X" and collection.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns; it has {collection.ndim}.")
    if collection.ndim not in (1, 2):
        raise ValueError(f"{name} must have a value per row; it has {collection.ndim} dimensions.")


def _chunked_like(X: da.Array, other: Any) -> Any:
    known = isinstance(other, da.Array) and X.shape[0] == other.shape[0]
    return other.rechunk({0: X.chunks[0]}) if known else other


def _forms(collections: list[Any]) -> Iterator[list[Any]]:
    """The same collections with their frames optimised in several ways, the cheapest first."""
    frames = [own for own in collections if not isinstance(own, da.Array)]
    if len({frame.npartitions for frame in frames}) == 1:
        # In one expression, the frames share a reader and a shuffle of the columns that any needs.
        joined = dd.map_partitions(_first, *frames, meta=frames[0]._meta, align_dataframes=False)
        simplified = iter(joined.simplify().expr.dependencies())
        yield [c if isinstance(c, da.Array) else type(c)(next(simplified)) for c in collections]
    yield collections
    if frames:  # as an array or a persisted frame was, when it was made from one
        yield [own if isinstance(own, da.Array) else own.optimize() for own in collections]


def _first(*partitions: Any) -> Any:
    return partitions[0]


def _blocks(collection: Any) -> Blocks:
    is_array = isinstance(collection, da.Array)
    if is_array and collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    blocks = collection.to_delayed(optimize_graph=False)
    parts = list(blocks.ravel() if is_array else blocks)
    graph = ensure_dict(parts[0].dask)
    n_tasks = Counter(map(_name, graph))
    names = {name for name in n_tasks if name.startswith(_REORDERING)}
    if names:
        names &= _names_along_rows(graph, [part.key for part in parts], n_tasks)
    order = {name for name in names if name.startswith(_UNREPEATABLE)}
    order |= {f"{n_tasks[name]} joins" for name in names if name.startswith(_BROADCAST_JOIN)}
    return Blocks(parts, frozenset(names), frozenset(order))


def _name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _names_along_rows(graph: dict[Any, Any], keys: list[Any], n_tasks: Counter[str]) -> set[str]:
    """The tasks that lead to these, without those behind one value that every block looks up."""
    seen, waiting = set(keys), list(keys)
    while waiting:
        inputs = get_dependencies(graph, waiting.pop())
        inputs = {key for key in inputs if n_tasks[_name(key)] > 1} or inputs
        waiting += inputs - seen
        seen |= inputs
    return set(map(_name, seen))
