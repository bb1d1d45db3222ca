"""Reads the numbers, dates or words in a column of text, converting each distinct cell once."""

from collections.abc import Callable, Container
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from skdisc._columns.category_table import CategoryTable
from skdisc._columns.cells import Cells
from skdisc._columns.column import Column, object_array
from skdisc._columns.from_numpy import read_array
from skdisc._columns.spelling import tidy
from skdisc._columns.text_forms import Form, form_of

FEW = 0.1  # of the rows or of the distinct values; above it, words are more than strays


class NotParsedError(ValueError):
    """A cell is neither what its column is read as, nor a stray."""

    def __init__(self, cell: Any) -> None:
        self.cell = cell


def _spread(values: Column, table: CategoryTable, column: Column) -> Column:
    """The column with `values` in place of the distinct ones in `table`."""
    cells = Cells().add_numbers(table.ids(column.cells), dictionary=values.cells)
    return replace(values, cells=cells, starts=column.starts)


def tidy_values(values: np.ndarray) -> list[Any]:
    return [tidy(value) if type(value) is str else value for value in values.tolist()]


def parse_column(
    column: Column, as_dates: bool, where: str, strays: Container[str] = ()
) -> tuple[Column, tuple[str, ...]]:
    """The numbers or dates, and the words that were taken as missing. `strays` are known to be."""
    table = CategoryTable().count(column.cells)
    parsed, words = parse_counts(table.values(), table.counts(), as_dates, where, strays)
    return _spread(parsed, table, column), words


def parse_counts(
    distinct: np.ndarray,
    counts: np.ndarray,
    as_dates: bool,
    where: str,
    strays: Container[str] = (),
) -> tuple[Column, tuple[str, ...]]:
    """Like `parse_column`, with a cell for each of the distinct values."""
    values = tidy_values(distinct)
    parsers = _DATE_PARSERS if as_dates else _NUMBER_PARSERS
    parsed: list[Any] = [None] * len(values)
    words, filled = [], []
    for i, value in enumerate(values):
        if value is None or value in strays or (form := form_of(value)) is Form.MARK:
            continue
        filled.append(i)
        if form is Form.WORD:
            words.append(i)
            continue
        try:
            parsed[i] = parsers[form](value)
        except (KeyError, ValueError):
            raise NotParsedError(value) from None
    if len(words) > FEW * len(filled) and counts[words].sum() > FEW * counts[filled].sum():
        raise NotParsedError(values[words[counts[words].argmax()]])
    column = read_array(object_array(parsed), where)
    if column.time_zone is not None and len({d.utcoffset() for d in parsed if d is not None}) > 1:
        column.time_zone = UTC  # offsets do not name their zone
    return column, tuple(sorted({values[i] for i in words}))


def _whole_number(value: str | int) -> int | float:
    number = int(value)
    return number if -(2**63) <= number < 2**64 else float(number)


_NUMBER_PARSERS: dict[Form, Callable[[Any], Any]] = {Form.WHOLE: _whole_number, Form.DECIMAL: float}
_DATE_PARSERS: dict[Form, Callable[[Any], Any]] = {
    Form.ISO_DATE: lambda text: datetime.fromisoformat(text.upper())
}


def word_column(column: Column, where: str) -> Column:
    """For each row, a list of its distinct words, in lower case."""
    analyse, table = CountVectorizer().build_analyzer(), CategoryTable().count(column.cells)
    texts = ("" if value is None else str(value) for value in tidy_values(table.values()))
    words = object_array([list(dict.fromkeys(analyse(text))) for text in texts])
    if not len(words):
        return replace(Column.of_nulls(0), starts=np.zeros(1, np.int64))
    return read_array(words[table.ids(column.cells)], where)


def digit_column(column: Column, where: str, categories: np.ndarray | None = None) -> Column:
    """Numbers among text, as text: a reader makes 7 of "7" or "007" in a chunk that has no other.

    A number becomes the one of the `categories` that reads as it, if there is just one.
    """
    table = CategoryTable().count(column.cells)
    spelt: dict[Any, list[str]] = {}
    if categories is not None:
        for text in categories.tolist():
            if type(text) is str and (parse := _NUMBER_PARSERS.get(form_of(text))):
                spelt.setdefault(parse(text), []).append(text)
    texts = []
    for value in table.values().tolist():
        if value is not None and type(value) is not str:
            if len(spellings := spelt.get(value, [str(value)])) > 1:
                raise TypeError(
                    f"In {where}, the number {value} could be the category {spellings[0]!r} or "
                    f"{spellings[1]!r}. Read the column as text (in pandas: dtype=str)."
                )
            value = spellings[0]
        texts.append(value)
    return _spread(read_array(object_array(texts), where), table, column)
