"""Matches the ways in which people type one category: with outer spaces, or in another case."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from skdisc._columns.category_table import CategoryTable
from skdisc._columns.cells import Cells
from skdisc._columns.column import object_array
from skdisc._columns.from_numpy import read_array
from skdisc._columns.spelling import LOWER, UNUSUAL, UPPER, survey


class Spellings(NamedTuple):
    """Where the kernels look for a text that is no category as it stands."""

    digests: CategoryTable
    positions: np.ndarray  # of each digest's category
    traits: int  # a text without any of these cannot match


def spellings_of(categories: CategoryTable, blank_is_missing: bool) -> Spellings:
    """A category is found by its caseless digest or, if another shares that, by its tidy one."""
    tidy, caseless, _, traits = survey(categories.cells())
    positions = np.arange(len(categories))
    wanted = UNUSUAL | UPPER * bool(traits & LOWER) | LOWER * bool(traits & UPPER)
    if traits & UNUSUAL:
        wanted = UNUSUAL | UPPER | LOWER
        others, owners = _upper_forms(categories.values().tolist())
        caseless, positions = np.r_[caseless, others], np.r_[positions, owners]
    table, alone = _unshared(caseless, positions)
    if len(table) == len(caseless) and not blank_is_missing:
        return Spellings(table, positions, wanted)
    digests, owners = caseless[alone], positions[alone]
    shared = np.unique(positions[~alone])
    shared = shared[_unshared(tidy[shared], shared)[1]]
    digests, owners = np.r_[digests, tidy[shared]], np.r_[owners, shared]
    missing = categories.ids(Cells().add_nulls(1))
    if blank_is_missing and missing[0] >= 0:  # last, so that a category "" comes first
        digests, owners = np.r_[digests, survey(_cells([""]))[1]], np.r_[owners, missing]
    table = _table(digests)
    spelt = np.empty(len(table), np.int64)
    spelt[table.ids(Cells().add_numbers(digests))[::-1]] = owners[::-1]
    return Spellings(table, spelt, wanted)


def _upper_forms(categories: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Lowering each letter of STRASSE does not give straße, so such forms get their own digests."""
    owners = [i for i, text in enumerate(categories) if type(text) is str and not text.isascii()]
    forms = [change(categories[i]) for change in (str.upper, str.lower, str.title) for i in owners]
    return survey(_cells(forms))[1], np.array(owners * 3, np.int64)


def _unshared(digests: np.ndarray, owners: np.ndarray) -> tuple[CategoryTable, np.ndarray]:
    """A table of the digests, and whether each has only one owner."""
    table = _table(digests)
    if len(table) == len(digests):
        return table, np.ones(len(digests), bool)
    ids, one_owner = table.ids(Cells().add_numbers(digests)), np.empty(len(table), np.int64)
    one_owner[ids] = owners
    return table, ~np.isin(ids, ids[one_owner[ids] != owners])


def _table(digests: np.ndarray) -> CategoryTable:
    return CategoryTable().count(Cells().add_numbers(digests))


def _cells(texts: list[str]) -> Cells:
    return read_array(object_array(texts), "the categories").cells


def is_spelt_apart(categories: CategoryTable) -> bool:
    """Whether all are tidy, and differ by more than case."""
    _, caseless, is_tidy, traits = survey(categories.cells())
    if not traits & UNUSUAL and traits != UPPER | LOWER:
        return True
    caseless = np.sort(caseless)
    return bool(is_tidy.all() and (caseless[1:] != caseless[:-1]).all())


def case_warning(categories: np.ndarray | None, where: str) -> str | None:
    if categories is None or categories.dtype != object:
        return None
    caseless = survey(read_array(categories, where).cells)[1]
    alone = _unshared(caseless, np.arange(len(caseless)))[1]
    if alone.all():
        return None
    one, other = categories[caseless == caseless[alone.argmin()]][:2]
    return (
        f"{one!r:.60} and {other!r:.60} differ only in case or in the kind of a space, and are "
        f"kept as two categories of {where}. If they mean the same, spell them alike, as with "
        ".str.lower()."
    )


def typed_forms(categories: np.ndarray, seen: Iterable[str]) -> list[str]:
    """What an export lists besides the categories, as it has no rule for spaces or case."""
    texts = [text for text in categories.tolist() if type(text) is str]
    changed = (change(text) for text in texts for change in (str.lower, str.upper, str.title))
    return sorted({*changed, *seen, ""}.difference(texts)) if texts else []
