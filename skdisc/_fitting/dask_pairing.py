"""Joining X, y, the weights and the offsets into one value for each partition of X."""

from itertools import zip_longest
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from narwhals import dependencies as libraries

from skdisc._core.inputs.libraries import (
    has_index,
)
from skdisc._fitting.chunks import count_rows, stack_rows
from skdisc._fitting.dask_collections import NAME_COLUMNS, read_together
from skdisc._fitting.dask_tasks import compute, persist, task
from skdisc._fitting.examples import ColumnNames, names_columns

# A block of X and of each other collection, by the name of its argument.
Joined = dict[str, Any]


class Arguments(NamedTuple):
    """Those that come with X, by their form."""

    names: ColumnNames
    collections: dict[str, Any]

    @classmethod
    def of(cls, **given: Any) -> "Arguments":
        names = {key: value for key, value in given.items() if names_columns(key, value)}
        others = {key: own for key, own in given.items() if own is not None and key not in names}
        return cls(ColumnNames(**names), others)


def join_lazily(X: Any, others: dict[str, Any]) -> list[Delayed]:
    """One `Joined` for each partition of X. The others must be partitioned alike."""
    read = read_together({"X": X, **others}, keep_partitions=True)
    n_blocks = len(read["X"].parts)
    for name, own in read.items():
        if len(own.parts) != n_blocks:
            raise ValueError(
                f"X has {n_blocks} partitions, but {name} has {len(own.parts)}. {NAME_COLUMNS}"
            )
    rows = enumerate(zip(*(own.parts for own in read.values()), strict=True))
    return [task(_join, number, tuple(read), *blocks) for number, blocks in rows]


def join_now(X: Any, others: dict[str, Any]) -> dict[int, Delayed]:
    """One `Joined` for each partition of X that has rows, by its number.

    Rows are paired by position, so a collection with other partitions is cut like X.
    """
    read = read_together({"X": X, **others}, keep_partitions=False)
    columns = zip_longest(*(own.parts for own in read.values()))
    # Kept or lost together, as a block that is computed again may come in another order.
    bundles = persist([task(_bundle, *blocks) for blocks in columns])
    lengths = np.array(compute([task(_lengths, bundle) for bundle in bundles])).T
    ends = lengths.cumsum(axis=1)
    for (name, own), own_ends in zip(read.items(), ends, strict=True):
        if own_ends[-1] != ends[0, -1]:
            raise ValueError(
                f"X has {ends[0, -1]:,} rows, but {name} has {own_ends[-1]:,}. {NAME_COLUMNS}"
            )
        if own.reorderings != read["X"].reorderings and (own_ends != ends[0]).any():
            raise ValueError(
                f"X and {name} do not come out of one shuffle or merge, and their partitions "
                f"differ in length. {NAME_COLUMNS}"
            )

    def cut(member: int, number: int) -> Delayed:
        if (ends[member] == ends[0]).all():
            return task(getitem, bundles[number], member)
        stop = int(ends[0, number])
        start, firsts = stop - int(lengths[0, number]), ends[member] - lengths[member]
        owners = np.flatnonzero((firsts < stop) & (ends[member] > start) & (lengths[member] > 0))
        pieces = [
            task(_slice, bundles[at], member, max(0, start - first), stop - first)
            for at, first in zip(owners.tolist(), firsts[owners].tolist(), strict=True)
        ]
        return task(_rejoin, list(read)[member], number, bundles[number], *pieces)

    numbers, names = np.flatnonzero(lengths[0]).tolist(), tuple(read)
    if (ends == ends[0]).all():
        return {at: task(_join_bundle, at, names, bundles[at]) for at in numbers}
    return {at: task(_join, at, names, *(cut(i, at) for i in range(len(names)))) for at in numbers}


def _bundle(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def _lengths(bundle: tuple[Any, ...]) -> list[int]:
    return [0 if block is None else count_rows(block) for block in bundle]


def _slice(bundle: tuple[Any, ...], member: int, start: int, stop: int) -> Any:
    block = bundle[member]
    return (block.iloc if has_index(block) else block)[start:stop]


def _rejoin(name: str, number: int, bundle: tuple[Any, ...], *pieces: Any) -> Any:
    if not has_index(pieces[0]):
        return stack_rows(pieces)
    block = libraries.get_pandas().concat(pieces)
    if has_index(bundle[0]) and not block.index.equals(bundle[0].index):
        raise ValueError(
            f"X and {name} are partitioned differently, and their indexes differ in partition "
            f"{number} of X. {NAME_COLUMNS}"
        )
    return block


def _join_bundle(number: int, names: tuple[str, ...], bundle: tuple[Any, ...]) -> Joined:
    return _join(number, names, *bundle)


def _join(number: int, names: tuple[str, ...], *blocks: Any) -> Joined:
    X = blocks[0]
    for name, block in zip(names[1:], blocks[1:], strict=True):
        if count_rows(block) != count_rows(X):
            raise ValueError(
                f"Partition {number} has {count_rows(X)} rows in X, but {count_rows(block)} in "
                f"{name}. {NAME_COLUMNS}"
            )
        if has_index(X) and has_index(block) and _is_reordered(X.index, block.index):
            raise ValueError(
                f"Partition {number} has the same index labels in X and in {name}, but in another "
                f"order. {NAME_COLUMNS}"
            )
    return dict(zip(names, blocks, strict=True))


def _is_reordered(first: Any, second: Any) -> bool:
    """An index that only counts the rows says nothing about them."""
    counting = libraries.get_pandas().RangeIndex(len(first))
    if first.equals(second) or first.equals(counting) or second.equals(counting):
        return False
    return first.nlevels == second.nlevels and first.isin(second).all() and second.isin(first).all()
