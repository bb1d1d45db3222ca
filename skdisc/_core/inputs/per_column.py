"""Settings that give each input column a list of its own."""

from itertools import pairwise
from typing import Any

import numpy as np

from skdisc._core.inputs.ids import segment_starts


def _is_list(item: Any) -> bool:
    return np.iterable(item) and not isinstance(item, str | bytes)


def split_by_column(name: str, lists: Any, lengths: Any, n_columns: int) -> list[list[Any]]:
    """From a list of lists, a flat list with `lengths`, or a flat list for every column."""
    if not _is_list(lists) or isinstance(lists, set | frozenset | dict):
        raise ValueError(f"{name} must be a list, or one list per column; got {lists!r:.80}.")
    items = list(lists)
    nested = [_is_list(item) for item in items]
    if any(nested):
        if not all(nested):
            position = nested.index(False)
            raise ValueError(
                f"{name} mixes lists and single values: {name}[{position}] is "
                f"{items[position]!r:.60}. Give one list per column, or one flat list."
            )
        if any(isinstance(item, set | frozenset) for item in items):
            raise ValueError(f"{name} holds a set, which has no order; pass sorted() of it.")
        if lengths is not None:
            raise ValueError(f"lengths goes with a flat list, but {name} is a list of lists.")
        split = [list(item) for item in items]
    elif lengths is None:
        return [items] * n_columns
    else:
        ends = segment_starts(lengths, len(items), name).tolist()
        split = [items[start:stop] for start, stop in pairwise(ends)]
    if len(split) != n_columns:
        raise ValueError(
            f"{name if lengths is None else 'lengths'} describes {len(split)} columns, but X has "
            f"{n_columns}. Give one entry per column."
        )
    return split
