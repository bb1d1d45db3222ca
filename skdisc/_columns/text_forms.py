"""What a cell of text looks like: a number, a date, a mark for a missing value, or a code."""

import re
from enum import Enum, auto


class Form(Enum):
    MARK = auto()  # for a missing value, such as ? or a spreadsheet's #DIV/0!
    WORD = auto()  # any other text without a digit
    WHOLE = auto()
    DECIMAL = auto()
    LOCAL_NUMBER = auto()  # 1,234 or $5
    QUANTITY = auto()  # 12 kg or <0.5, but also 36 months or 1234 AB
    ISO_DATE = auto()
    LOCAL_DATE = auto()
    CODE = auto()  # V57, 1.2.10 or 12:30


_MARKS = {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "nan", "nat", "null", "none", "\\n"}
_DIGIT = re.compile(r"\d")

_DIGITS = r"(\d+([.,'\u2019\s]\d{3}|,\d\d(?=,))*([.,]\d+)?|[.,]\d+)(e[+-]\d+)?"
_SIGNS = r"[-+\u2212$€£¥₹₩₽%‰()'\"=\s]*"
_UNIT = r"(°|[^\W\d])[^\W\d]{0,6}[./²³]?[^\W\d]?"
_DAY, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(1[6-9]|2[01])\d\d"
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
# The first that matches decides. The hash 12e45678 is no float, and 3+ no number with a sign.
_PATTERNS = {
    Form.WHOLE: r"[+-]?\d+",
    Form.DECIMAL: r"[+-]?((\d+\.\d*|\.\d+)(e[+-]?\d+)?|\d+e[+-]\d+|inf|infinity)",
    Form.ISO_DATE: r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d(:\d\d([.,]\d+)?)? ?(z|[+-]\d\d(:?\d\d)?)?)?",
    Form.LOCAL_DATE: (
        rf"([a-z]{{3,9}},? )?({_YEAR}[-/]{_DAY}[-/]{_DAY}|{_YEAR}\.\d\d\.\d\d"
        rf"|{_DAY}[-/.] ?{_DAY}[-/.] ?{_YEAR}|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"
        rf"|{_DAY}\w{{0,2}}[-. ]*{_MONTH}[-, ]*(\d\d)?\d\d|{_MONTH} {_DAY}\w{{0,2}},? {_YEAR})"
        r"((t|:|,? )\d\d?:\d\d.{0,20})?"
    ),
    Form.LOCAL_NUMBER: rf"{_SIGNS}{_DIGITS}{_SIGNS}(?<!\+)",
    Form.QUANTITY: (
        rf"[<>≤≥~]=? ?-?{_DIGITS}|-?{_DIGITS}(\+|[ \xa0]?(?!e\d){_UNIT})"
        rf"|([a-z]{{3}}\s|[a-z]{{1,2}}\$\s?)-?{_DIGITS}(?<=[.,]\d\d)"
    ),
}
_FORMS = [(form, re.compile(pattern, re.IGNORECASE)) for form, pattern in _PATTERNS.items()]
_MAX_LENGTH = 80  # no longer text is a number or a date, and matching it would take long


def form_of(value: str | int | float) -> Form:
    """Text has no outer spaces."""
    if not isinstance(value, str):
        return Form.WHOLE if isinstance(value, int) else Form.DECIMAL
    if len(value) <= _MAX_LENGTH:
        for form, pattern in _FORMS:
            if pattern.fullmatch(value):
                return form
    if value.startswith("#") or value.lower() in _MARKS:
        return Form.MARK
    return Form.CODE if _DIGIT.search(value) else Form.WORD
