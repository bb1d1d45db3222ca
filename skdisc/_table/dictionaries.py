"""The list of categories that `BatchOneHotEncoder` has for each column, and its look-up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdisc._columns.category_cells import as_categories
from skdisc._columns.column import TIME_KINDS, Column, object_array
from skdisc._columns.from_numpy import read_array
from skdisc._core.csr import Csr, allocate_csr
from skdisc._core.estimator import DAMAGED
from skdisc._core.inputs.ids import join_ranges
from skdisc._core.inputs.per_column import split_by_column
from skdisc._core.layout import Layout
from skdisc._core.user_warnings import warn_user
from skdisc._table.categories import (
    lookup_table,
    typed_categories,
)
from skdisc._table.field_plan import FieldRule
from skdisc._table.one_hot import EncodingPlan
from skdisc._table.spellings import spellings_of


class Dictionary(NamedTuple):
    categories: np.ndarray
    counts: np.ndarray | None = None  # if they were learnt
    spellings: Sequence[str] = ()  # the untidy texts of `fit`
    n_levels: int = 0  # the first categories are those of an ordered categorical
    is_clean: bool = True  # as in `Counts`


def given_dictionaries(values: Any, lengths: Any, n_columns: int) -> list[Dictionary]:
    dictionaries = []
    for position, own in enumerate(split_by_column("values", values, lengths, n_columns)):
        where = f"the values given for column {position}"
        column = as_categories(check_plain(read_array(object_array(own), where), where), ())
        categories = typed_categories(object_array(column.cells.to_list()), column.kind)
        dictionaries.append(Dictionary(categories))
    return dictionaries


def check_plain(column: Column, where: str) -> Column:
    if column.kind in TIME_KINDS and column.storage is not None:
        column = column.storage()  # Arrow numbers its periods
    if column.starts is not None or column.kind in TIME_KINDS:
        raise TypeError(
            f"BatchOneHotEncoder takes numbers, booleans and strings, but {where} holds "
            f"{column.kind if column.starts is None else 'lists'}. Use TableEncoder for those."
        )
    return column


def check_some_can_match(column: Column, categories: Any, where: str, is_error: bool) -> None:
    """Numbers sort before strings, so the ends of a dictionary usually settle this."""
    if column.kind not in ("text", "numbers") or column.exact or column.is_null():
        return
    is_text, known = column.kind == "text", False
    for value in reversed(categories) if is_text else categories:
        if value is not None and value == value:
            if isinstance(value, str) == is_text:
                return
            known = True
    if known:
        example = column.cells.value(column.cells.first_present())
        message = (
            f"The categories of {where} are {'numbers' if is_text else 'text'}, but it now holds "
            f"{column.kind}, such as {example!r:.60}, so every value is unknown. Convert it to "
            "the type of its categories."
        )
        if is_error:
            raise TypeError(message)
        warn_user(message)


def category_rule(categories: Any, handle_unknown: str, tidies: bool) -> FieldRule:
    table = lookup_table(categories)
    has_text = tidies and np.asarray(categories).dtype.kind in "OU"
    spellings = spellings_of(table, blank_is_missing=False) if has_text else None
    width = len(table) + (handle_unknown == "bucket")
    return FieldRule("categorical", width, "", 0, table, handle_unknown, spellings=spellings)


def compile_plan(
    exact: list[Any], rounded: tuple[int, ...], layout: Layout, handle_unknown: str, tidies: bool
) -> tuple[EncodingPlan, Any]:
    """A plan for the distinct categories; if some repeat, also their map to output columns."""
    categories = list(exact)
    for position in rounded:
        categories[position] = round_categories(categories[position])
    bucket = handle_unknown == "bucket"
    width = sum(len(values) + bucket for values in categories)
    if width != layout.n_columns or len(categories) != layout.n_fields:
        raise ValueError(DAMAGED)
    plan = EncodingPlan(category_rule(values, handle_unknown, tidies) for values in categories)
    if plan.width == width:
        return plan, None
    sources, start = [], 0
    for field, values in enumerate(categories):
        sources.append(start + plan.positions(field, read_array(values, "values").cells, 1))
        start += plan.fields[field].width
        sources.append(np.full(int(bucket), start - 1))
    entries = np.ones(width), (np.concatenate(sources), np.arange(width))
    return plan, sparse.csr_array(entries, shape=(plan.width, width))


def round_categories(values: np.ndarray) -> np.ndarray:
    """Integers stay exact, and a value beyond float32's range stays finite."""

    def rounded(value: Any) -> Any:
        if not isinstance(value, float) or (value.is_integer() and abs(value) < 2**64):
            return value
        return float(np.float32(value)) if abs(value) <= float(np.finfo("f").max) else value

    return object_array([rounded(value) for value in np.asarray(values).tolist()])


def repeat_entries(distinct: Csr, copies: Any, dtype: Any) -> Csr:
    """Replace each entry by one for every output column that lists its value."""
    ids = distinct.indices[: distinct.nnz]
    repeats = np.diff(copies.indptr)[ids]
    starts = np.r_[0, np.cumsum(repeats, dtype=np.int64)]
    csr = allocate_csr((distinct.shape[0], copies.shape[1]), int(starts[-1]), dtype)
    listed = join_ranges(copies.indptr[ids], repeats)
    csr.data[:], csr.indices[:], csr.indptr[:] = 1, copies.indices[listed], starts[distinct.indptr]
    return csr
