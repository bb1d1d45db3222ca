"""Recognises numbers and dates that a file's reader left as text."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np

from skdisc._columns.column import Column
from skdisc._table.categories import Counts

NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")

_DIGITS = (
    r"(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"  # 1.5 and 1,5
    r"|\d{1,3}([,'\u2019\s]\d{2,3})*[,'\u2019\s]\d{3}([.,]\d+)?"  # 1,234.5 and 1 234,5
    r"|\d{1,3}(\.\d{3})+(,\d+)?"  # 1.234,5
)
_SIGN, _UNIT = r"[-+\u2212]?", r"[$€£¥₹%]"
_SPELLED_NUMBER = re.compile(
    rf"['(]?{_SIGN}({_UNIT}\s?{_SIGN})?({_DIGITS})(\s?{_UNIT})?[-)]?|=\"\d+\""
)
_DECIMAL_COMMA = re.compile(r"[^,]*,\d+([eE][+-]?\d+)?\D*")

_DAY, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(1[6-9]|2[01])\d\d"
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE = (
    rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}"
    rf"|{_DAY}[-/.] ?{_DAY}[-/.] ?{_YEAR}"
    rf"|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"  # not the version 1.2.10
    rf"|{_DAY}(\.|st|nd|rd|th)?[- ]?{_MONTH}[-, ]*(\d\d)?\d\d"
    rf"|{_MONTH} {_DAY}(st|nd|rd|th)?,? {_YEAR}"
)
_TIME = r"[0-2]?\d:[0-5]\d(:\d\d([.,]\d+)?)?(\s?[ap]m)?(\s?(z|utc|gmt|[+-]\d\d(:?\d\d)?))?"
_SPELLED_TIME = re.compile(rf"([a-z]{{3,9}},? )?({_DATE})((t|,? ){_TIME})?|{_TIME}", re.IGNORECASE)

_HEXADECIMAL = re.compile(r"[0-9a-fA-F]{6,}")
_MISSING_MARKS = frozenset(
    ("", "?", "-", "--", "\u2013", "\u2014", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
)
_NEARLY_ALL = 0.9
_VALUES_TO_SAMPLE = 100
_VALUES_TO_COMPARE = 1000
_LONGEST_SPELLING = 60
_RESPELL = "Strip the spaces around the text, and use one form of spaces and accents (NFC)."
_KEEP = 'To keep it as it is, set it to "categorical" in encodings.'


def text_warning(seen: Counts, where: str) -> str | None:
    """What is suspect about a column that is to be encoded as categories, if anything."""
    if _nearly_all(seen, _is_number):
        return _numbers_warning(_commonest_first(seen), where)
    if _nearly_all(seen, _is_time):
        example = next(filter(_is_time, _commonest_first(seen)))
        return (
            f"The dates or times in {where} are text, such as {example!r}, so they are encoded as "
            "categories and later ones will be unknown. Parse them with their format, as in "
            f'pandas.to_datetime(column, format="%d/%m/%Y") or polars\' str.to_datetime. {_KEEP}'
        )
    return _lookalike_warning(seen, where)


def respelling_warning(column: Column, categories: np.ndarray, where: str) -> str | None:
    """For `transform`. A reader pads a whole column or none, so one cell tells."""
    first = column.cells.first_present()
    text = column.cells.value(first) if first >= 0 else None
    if not isinstance(text, str) or (plain := _plain(text)) == text:
        return None
    if categories.dtype != object or plain not in categories or text in categories:
        return None
    return f"Found {text!a:.60} in {where}, which is unknown, as fit saw {plain!a:.60}. {_RESPELL}"


def _lookalike_warning(seen: Counts, where: str) -> str | None:
    spellings: dict[str, str] = {}
    for text in seen.values[:_VALUES_TO_COMPARE]:
        if isinstance(text, str) and (other := spellings.setdefault(_plain(text), text)) != text:
            return (
                f"{other!a:.60} and {text!a:.60} look alike, but are two categories of {where}. "
                f"{_RESPELL} {_KEEP}"
            )
    return None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").strip())


def _is_number(value: object) -> bool:
    return not isinstance(value, str) or value.isdecimal() or _spells(_SPELLED_NUMBER, value)


def _is_time(value: object) -> bool:
    return isinstance(value, str) and _spells(_SPELLED_TIME, value)


def _spells(pattern: re.Pattern[str], text: str) -> bool:
    text = text.strip()
    return len(text) <= _LONGEST_SPELLING and pattern.fullmatch(text) is not None


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _MISSING_MARKS)


def _nearly_all(seen: Counts, test: Callable[[object], bool]) -> bool:
    """By rows or by distinct values, leaving out marks such as "?", however common they are."""
    sample = [test(value) for value in seen.values[:_VALUES_TO_SAMPLE] if not _is_missing(value)]
    if not sample or 2 * sum(sample) < len(sample):
        return False
    present = np.array([not _is_missing(value) for value in seen.values])
    passed = np.array([test(value) for value in seen.values[present]])
    return bool(max(passed.mean(), np.average(passed, weights=seen.counts[present])) >= _NEARLY_ALL)


def _commonest_first(seen: Counts) -> list[object]:
    values = seen.values[np.argsort(-seen.counts, kind="stable")].tolist()
    return [value for value in values if value is not None]


def _numbers_warning(values: list[object], where: str) -> str | None:
    texts = [value for value in values if isinstance(value, str)]
    strays = [text for text in texts if not text.removeprefix("-").isdecimal()]
    if len(texts) == len(values) and _are_ids(texts, strays):
        return None
    # Best is a text that stopped the reader; failing that, any that shows the problem.
    stray = next((text for text in strays if not NUMBER.fullmatch(text)), None)
    if stray is None:
        if not texts:
            return None
        stray = (strays or texts)[0]
    return (
        f"Nearly all of {where} is numbers, but it holds text such as {stray!r:.60}, so it is "
        f"encoded as categories. {_number_fix(stray)} {_KEEP}"
    )


def _are_ids(texts: list[str], strays: list[str]) -> bool:
    """Whole numbers, which readers leave as text only on request, or hashes such as 12e45678."""
    filled = [text for text in texts if text]
    return not strays or (
        any(strays) and len(set(map(len, filled))) == 1 and all(map(_HEXADECIMAL.fullmatch, filled))
    )


def _number_fix(stray: str) -> str:
    if _is_missing(stray) or not _is_number(stray):
        return (
            "If that marks a missing value, tell the reader: na_values in pandas, null_values in "
            "polars and pyarrow."
        )
    if NUMBER.fullmatch(stray):
        return "Convert the column to numbers."
    if NUMBER.fullmatch(stray.strip()):
        return "Strip the spaces (skipinitialspace=True in pandas) and convert it to numbers."
    if _DECIMAL_COMMA.fullmatch(stray):
        return (
            'If the comma is a decimal mark, read the file with decimal="," in pandas (and '
            'thousands="." for 1.234,5), decimal_comma=True in polars or decimal_point="," in '
            'pyarrow; if it groups thousands, with thousands="," in pandas.'
        )
    return "Remove units and group marks (thousands= in pandas) and convert it to numbers."
