"""Reads a `crosses=` argument."""

import re
from collections.abc import Collection, Mapping, Set
from typing import Any, Literal

import numpy as np

from skdisc._core.fields import NO_FIELDS
from skdisc._core.layout import Layout

# "pairs", or the sorted field numbers of each cross.
Crosses = Literal["pairs"] | list[list[int]]

_FORMS = (
    'crosses must be "pairs", None, a string such as "age^job,0^1^3", or a list of tuples of '
    'field names such as [("age", "job")]'
)


def means_pairs(crosses: Any) -> bool:
    return isinstance(crosses, str) and crosses == "pairs"


def parse_crosses(crosses: Any, layout: Layout | None) -> Crosses:
    """The distinct crosses, in the order in which they first appear."""
    if means_pairs(crosses):
        return "pairs"
    if crosses is None:
        return []
    if isinstance(crosses, bytes | Mapping) or not isinstance(crosses, Collection):
        raise ValueError(f"{_FORMS}; got {crosses!r:.80}.")
    if not len(crosses):
        return []
    if layout is None:
        raise ValueError(
            f'crosses={crosses!r:.80} needs fields. {NO_FIELDS} Pass fields="columns" if each '
            "column is a field."
        )
    if isinstance(crosses, str):
        parsed = _parse_text(crosses, layout)
    else:
        parsed = [cross for item in crosses for cross in _parse_item(item, layout)]
    distinct = [list(cross) for cross in dict.fromkeys(tuple(sorted(cross)) for cross in parsed)]
    return sorted(distinct) if isinstance(crosses, Set) else distinct  # a set's order varies


def _parse_item(item: Any, layout: Layout) -> list[list[int]]:
    if isinstance(item, str) and "^" in item:
        return _parse_text(item, layout)
    names = list(item) if np.iterable(item) and not isinstance(item, str) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{_FORMS}; got the item {item!r:.80}. Field numbers go in a string.")
    return [[layout.number(name, "crosses") for name in names]]


def _parse_text(text: str, layout: Layout) -> list[list[int]]:
    return [[_field(word, text, layout) for word in cross.split("^")] for cross in text.split(",")]


def _field(word: str, text: str, layout: Layout) -> int:
    name = word if layout.find(word) is not None else word.strip()
    if layout.find(name) is None:
        if not name:
            raise ValueError(f"crosses={text!r:.80} lacks a field beside a '^' or ','.")
        if name.isascii() and name.isdigit():
            if int(name) >= layout.n_fields:
                raise ValueError(
                    f"crosses names field {name}, but X has the fields 0 to {layout.n_fields - 1}."
                )
            return int(name)
        parts = [part.strip() for part in re.split("[*:×&]", name)]
        if len(parts) > 1 and all(layout.find(part) is not None for part in parts):
            raise ValueError(f"crosses joins fields with '^': write {'^'.join(parts)!r}.")
    return layout.number(name, "crosses")
