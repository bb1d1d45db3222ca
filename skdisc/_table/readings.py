"""Decides whether a column of text holds categories, numbers, dates or free text."""

import re
import statistics
from collections import Counter
from typing import Any

import numpy as np

from skdisc._columns.column import TEXT_KINDS, Column
from skdisc._columns.text_forms import Form, form_of
from skdisc._columns.text_values import (
    FEW,
    NotParsedError,
    parse_column,
    parse_counts,
    tidy_values,
    word_column,
)
from skdisc._table.categories import Counts, count_categories
from skdisc._table.settings import DEFAULT_BINS, OF_NUMBERS, ColumnSettings

NUMBERS, DATES, WORDS = "numbers", "dates", "words"
KEEP = "To keep the column as it is, list it in encodings."

_MIN_ROWS = 50  # in fewer, ordinary categories may all be distinct
_MIN_WORDS = 3  # of free text; names and towns have two
_N_SCREENED = 100  # values; more would slow `fit`, and hardly sharpen a share
_NUMBER_FORMS = {Form.WHOLE, Form.DECIMAL, Form.LOCAL_NUMBER, Form.QUANTITY}
_DATE_FORMS = {Form.ISO_DATE, Form.LOCAL_DATE}
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")


def is_open(column: Column) -> bool:
    """Whether its type leaves open that its text was meant as anything but categories."""
    return not column.categorical and column.starts is None


def judge(seen: Counts, n_cells: int, where: str) -> tuple[str | None, str | None]:
    """The reading, None for categories, and any warning. `seen` may count only the first cells."""
    commonest = np.argpartition(-seen.counts, min(_N_SCREENED, len(seen.counts)) - 1)
    commonest = np.sort(commonest[:_N_SCREENED])
    cells: Counter[Any] = Counter()
    for value, count in zip(
        tidy_values(seen.values[commonest]), seen.counts[commonest].tolist(), strict=True
    ):
        if value is not None:
            cells[value] += count
    forms = {value: form for value in cells if (form := form_of(value)) is not Form.MARK}
    if not forms:
        return None, None

    def nearly_all(wanted: set[Form]) -> bool:
        others = [value for value, form in forms.items() if form not in wanted]
        n_others, n_filled = (sum(map(cells.__getitem__, each)) for each in (others, forms))
        return len(others) <= FEW * len(forms) or n_others <= FEW * n_filled

    if nearly_all(_DATE_FORMS):
        return _judge_dates(seen, where), None
    if are_numbers := nearly_all(_NUMBER_FORMS):
        reading, warning = _judge_numbers(seen, where)
        if reading or warning:
            return reading, warning

    # Repeats grow with the square of the rows, so those among a part stand for many more.
    n_counted, n_once = int(seen.counts.sum()), np.count_nonzero(seen.counts == 1)
    n_filled = sum(map(cells.__getitem__, forms)) + np.delete(seen.counts, commonest).sum()
    n_repeats = (n_filled - n_once + 3 * (n_counted < n_cells)) * max(n_cells / n_counted, 1)
    if n_filled < _MIN_ROWS:
        return None, None
    n_words = statistics.median(len(str(value).split()) for value in forms)
    if n_words >= _MIN_WORDS and 2 * len(seen.values) > n_filled:
        return WORDS, None
    if n_repeats > FEW * n_filled:
        return None, None
    fix = 'In encodings, give a row id "drop", and words "text".'
    for value in tidy_values(seen.values) if are_numbers else ():
        if value is not None and form_of(value) not in (Form.WHOLE, Form.DECIMAL, Form.MARK):
            fix = f"If it holds amounts, mend {value!r:.60}, which makes categories of them all."
            break
    return None, (
        f"Nearly every value of {where} is distinct, such as {list(forms)[-1]!r:.60}, so it can "
        f"predict nothing. {fix} {KEEP}"
    )


def _judge_dates(seen: Counts, where: str) -> str:
    try:
        parse_counts(seen.values, seen.counts, True, where)
    except NotParsedError as error:
        raise ValueError(
            f"The dates in {where} are text, and {error.cell!r:.60} is not an ISO 8601 date such "
            "as 2024-02-01, so it cannot be read for sure. Parse the column with its format, as "
            f"with to_datetime in pandas or polars. {KEEP}"
        ) from None
    return DATES


def _judge_numbers(seen: Counts, where: str) -> tuple[str | None, str | None]:
    given = [value for value in seen.values.tolist() if value is not None]
    if set(map(type, given)) == {str} and all(map(str.isdecimal, given)):  # as ids are, in bulk
        return None, _compact_date_warning(given, where)
    values = tidy_values(seen.values)
    found: dict[Form, list[Any]] = {form: [] for form in Form}
    for value in values:
        if value is not None:
            found[form_of(value)].append(value)
    local = found[Form.LOCAL_NUMBER]
    # With no more values than bins, each may as well be a category, as "36 months" is.
    units = {re.sub(r"[-\d.,\s]", "", text) for text in found[Form.QUANTITY]}
    if len(values) > DEFAULT_BINS and len(units) <= 3:
        local = local + found.pop(Form.QUANTITY)
    n_codes = sum(len(found.get(form, ())) for form in (Form.CODE, Form.QUANTITY, *_DATE_FORMS))
    if local and n_codes <= FEW * len(local):
        raise ValueError(
            f"The numbers in {where} are text with a unit or with two readings, such as "
            f"{local[0]!r:.60}. Tell the reader how the file writes numbers (in pandas: decimal, "
            f"thousands), or strip the units and convert the column. {KEEP}"
        )
    if n_codes or _are_versions(found[Form.DECIMAL]):
        return None, None
    if found[Form.DECIMAL]:
        try:
            parse_counts(seen.values, seen.counts, False, where)
        except NotParsedError:
            return None, None
        return NUMBERS, None
    texts = [value for value in given if type(value) is str]
    strays = (text for text in texts if not text.removeprefix("-").isdecimal())
    stray = next(strays, texts[0] if 0 < len(texts) < len(given) else None)
    if stray is None:
        return None, None
    return None, (
        f"Nearly all of {where} is whole numbers, but it holds text such as {stray!r:.60}, so "
        'it is encoded as categories, as ids would be. If they are amounts, list it as "numeric" '
        'in encodings; if they are ids, as "categorical".'
    )


def _are_versions(decimals: list[Any]) -> bool:
    """1.1 and 1.10 would be one number."""
    texts = {text for text in decimals if type(text) is str}
    return len(texts) <= DEFAULT_BINS and len(set(map(float, texts))) < len(texts)


def _compact_date_warning(texts: list[str], where: str) -> str | None:
    if not all(map(_COMPACT_DATE.fullmatch, texts)):
        return None
    return (
        f"The values of {where}, such as {texts[0]!r}, may be dates, but are encoded as "
        "categories, so later ones will be unknown. Parse them with their format, as with "
        f"to_datetime in pandas or polars. {KEEP}"
    )


def listed_reading(column: Column, settings: ColumnSettings, where: str) -> str | None:
    """The reading that the column's entry in `encodings` calls for."""
    if settings.encoding == "text":
        if column.starts is not None:
            raise TypeError(
                f'encodings asks for "text", but {where} holds lists. Use "categorical" for lists '
                "of words."
            )
        return WORDS
    wants_numbers = settings.edges is not None or settings.encoding in OF_NUMBERS
    if not wants_numbers or column.kind not in TEXT_KINDS or column.starts is not None:
        return None
    return numeric_reading(column)


def numeric_reading(column: Column) -> str:
    """For text that has to be either numbers or dates."""
    first = tidy_values(count_categories(column, _N_SCREENED).values)
    is_date = (value is not None and form_of(value) in _DATE_FORMS for value in first)
    return DATES if any(is_date) else NUMBERS


def read_as(reading: str, column: Column, where: str) -> tuple[Column, tuple[str, ...]]:
    """The column in this reading, and the words in it that count as missing."""
    if reading == WORDS:
        return word_column(column, where), ()
    return parse_column(column, reading == DATES, where)
