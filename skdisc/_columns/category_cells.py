"""A column's cells as categories, for the two types whose plain cells would not do.

A long decimal is binned as a float, but as a category it is its digits. An interval of pandas is
its printed form, but (0, 18] and (0.0, 18.0] are one category: pandas widens the edges to floats
once a value is missing.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from skdisc._columns.category_table import CategoryTable
from skdisc._columns.column import Column, object_array
from skdisc._columns.from_numpy import read_array

_WHOLE_FLOAT = re.compile(r"(?<=[(\[ ])(-?\d+\.0|-?\d(\.\d+)?e\+\d+)(?=[,)\]])")


def as_categories(column: Column, known: Iterable[Any] | None) -> Column:
    """`known` are the categories so far, or None if the column is hashed."""
    if column.exact is not None:
        return replace(column, cells=column.exact(), exact=None)
    if column.intervals:
        texts = CategoryTable().count(column.dictionary or column.cells).values().tolist()
        if changes := respellings(texts, known):
            printed: list[Any] = column.cells.to_list()
            cells = object_array([changes.get(text, text) for text in printed])
            return replace(column, cells=read_array(cells, "the intervals").cells)
    return column


def respellings(intervals: Iterable[Any], known: Iterable[Any] | None) -> dict[str, str]:
    """The new spellings that make equal intervals one: as in `known`, or else as first seen.

    Without `known`, whole edges are spelt as integers.
    """
    kept = dict.fromkeys(text for text in (() if known is None else known) if isinstance(text, str))
    new = [text for text in intervals if isinstance(text, str) and text not in kept]
    spellings = {_plain(text): text for text in kept} if new else {}
    spelt = (
        _plain(text) if known is None else spellings.setdefault(_plain(text), text) for text in new
    )
    return {text: spelling for text, spelling in zip(new, spelt, strict=True) if spelling != text}


def _plain(interval: str) -> str:
    return _WHOLE_FLOAT.sub(lambda edge: str(int(float(edge[0]))), interval)


def as_first_released(column: Column, numbers: bool, hashed: bool) -> Column:
    """The column as an encoder from an older file knows it; `numbers` if that is what it saw."""
    if numbers and column.storage is not None:
        return column.storage()
    return replace(column, exact=None, intervals=column.intervals and not hashed)
