"""Rows are paired by position, so a pandas index that pairs them otherwise is refused."""

from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from skdisc._core.inputs.libraries import (
    has_index,
)

_INDEX_ATTRIBUTE = "_skdisc_index"

T = TypeVar("T")


class _Unsaved(tuple[Any, ...]):
    """Pickled as an empty tuple, so that a saved matrix loads without pandas."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tuple, ()


def _index_of(values: Any) -> Any:
    if has_index(values):
        return values.index
    return next(iter(getattr(values, _INDEX_ATTRIBUTE, ())), None)


def with_index_of(X: Any, encoded: T) -> T:
    """Lets an encoder's matrix carry the index of its table, for the later steps to check."""
    if (index := _index_of(X)) is not None and sparse.issparse(encoded):
        setattr(encoded, _INDEX_ATTRIBUTE, _Unsaved([index]))
    return encoded


def check_row_order(X: Any, **arguments: Any) -> None:
    """Refuse an argument whose index has the labels of X's in another order.

    Other labels, as when a subset's index was reset, say nothing about the order.
    """
    if (index := _index_of(X)) is None:
        return
    for name, values in arguments.items():
        other = _index_of(values)
        if other is None or len(other) != len(index) or index.equals(other):
            continue
        if index.nlevels != other.nlevels:
            continue
        ours, theirs = np.split(index.append(other).factorize()[0], 2)
        if (ours != theirs).any() and np.array_equal(np.sort(ours), np.sort(theirs)):
            table = "X_val" if name.endswith("_val") else "X"
            row = int((ours != theirs).argmax())
            raise ValueError(
                f"{name} has the pandas index of {table} in another order: row {row} is labelled "
                f"{index[row]} in {table}, but {other[row]} in {name}. To pair the rows by label, "
                f"pass {name}.loc[{table}.index]. If they are already paired by position, pass "
                f"{name}.to_numpy()."
            )
