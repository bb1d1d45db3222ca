"""The warnings of `fit`: text and column names that are unlikely to be meant as they stand."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from skdisc._table.categories import Counts

NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")

_AFFIX = r"[-+\u2212$€£¥₹%()'\"=\s]*"
_DIGITS = r"\d+([.,'\u2019\s]\d{3}|,\d\d(?=,))*([.,]\d*)?|[.,]\d+"  # not the version 1.2.10
_ANY_NUMBER = re.compile(rf"{_AFFIX}({_DIGITS})([eE][+-]?\d+)?{_AFFIX}")
_DAY, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(1[6-9]|2[01])\d\d"
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_TIME = r"[0-2]?\d:[0-5]\d(:\d\d([.,]\d+)?)?(\s?[ap]m)?(\s?(z|utc|gmt|[+-]\d\d(:?\d\d)?))?"
_DATE = re.compile(
    rf"([a-z]{{3,9}},? )?({_YEAR}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/.] ?{_DAY}[-/.] ?{_YEAR}"
    rf"|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d"
    rf"|{_DAY}\w{{0,2}}[-. ]*{_MONTH}[-, ]*(\d\d)?\d\d"
    rf"|{_MONTH} {_DAY}\w{{0,2}},? {_YEAR})((t|,? ){_TIME})?|{_TIME}"
    r"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(t?[0-2]\d([0-5]\d){0,2}z?)?",
    re.IGNORECASE,
)
_WHOLE_OR_HASH = re.compile(r"-?\d+|[\da-fA-F]{8,}")  # the hash 12e45678 is no float
_BLANK_NAME = re.compile(r"\s*|Unnamed: \d+|_duplicated_\d+")  # or the stand-ins of readers
# A space left after a separator, a byte-order mark read as Latin-1, or several names in one.
_ODD_NAME = re.compile(r"^( |ï»¿|ÿþ|þÿ)|[;|].*[;|]|(,\S[^,]*){3}")
_MARKS = {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "#n/a", "nan", "null", "none"}

_NEARLY_ALL = 0.9
_FEWEST_ROWS = 50  # in fewer, ordinary categories may all be distinct
_VALUES_TO_MATCH = 100  # more would slow `fit`, and hardly sharpen a share
_KEEP = "To keep the column as it is, list it in encodings."


def text_warning(seen: Counts, n_cells: int, where: str, plain: bool) -> str | None:
    """If there are more than it counts, `seen` has the first of `n_cells`."""
    commonest = np.argpartition(-seen.counts, min(_VALUES_TO_MATCH, len(seen.counts)) - 1)
    top = np.sort(commonest[:_VALUES_TO_MATCH])
    top = top[np.argsort(-seen.counts[top], kind="stable")]
    cells = dict(zip(seen.values[top].tolist(), seen.counts[top].tolist(), strict=True))
    cells.pop(None, None)
    filled = {cell: n for cell, n in cells.items() if str(cell).strip().lower() not in _MARKS}
    if not filled:
        return None
    if plain and (message := _unparsed_warning(list(cells), filled, where)):
        return message
    # Repeats grow with the square of the rows, so those among a part stand for many more.
    n_counted, n_once = int(seen.counts.sum()), np.count_nonzero(seen.counts == 1)
    n_filled = sum(filled.values()) + np.delete(seen.counts, top).sum()
    n_repeats = (n_filled - n_once + 3 * (n_counted < n_cells)) * max(n_cells / n_counted, 1)
    if n_filled >= _FEWEST_ROWS and n_repeats <= (1 - _NEARLY_ALL) * n_filled:
        return (
            f"Nearly every value of {where} is distinct, such as {list(filled)[-1]!r:.60}, so it "
            "can predict nothing. In encodings, give free text a TfidfVectorizer and a row id "
            f'"drop". If it holds whole lines of a file, read that with its own separator. {_KEEP}'
        )
    texts = [value for value in seen.values.tolist() if type(value) is str]
    spellings = {text: _plain(text) for text in texts if not text.isascii() or text != text.strip()}
    firsts: dict[str, str] = {}
    for text in texts if spellings else ():
        if (other := firsts.setdefault(spellings.get(text, text), text)) != text:
            return (
                f"{other!a:.60} and {text!a:.60} look alike, but are two categories of {where}. "
                f'Strip the outer spaces, and normalise the text to "NFKC". {_KEEP}'
            )
    return None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().strip("\u200b\ufeff")


def _unparsed_warning(values: list[Any], filled: dict[Any, int], where: str) -> str | None:
    """`values` come commonest first; `filled` counts those that are no mark such as "?"."""
    texts = [value for value in values if isinstance(value, str)]
    are_ids = len(texts) == len(values) and all(map(_WHOLE_OR_HASH.fullmatch, texts))
    if dates := _nearly_all(_DATE, filled, 1.0 if are_ids else _NEARLY_ALL):
        return (
            f"The dates or times in {where} are text, such as {dates[0]!r}, so they are encoded as "
            "categories and later ones will be unknown. Parse them with their format, as with "
            f"to_datetime in pandas or polars. {_KEEP}"
        )
    if texts and not are_ids and _nearly_all(_ANY_NUMBER, filled, _NEARLY_ALL):
        stray = min(texts, key=lambda text: (bool(NUMBER.fullmatch(text)), text.isdecimal()))
        return (
            f"Nearly all of {where} is numbers, but it holds text such as {stray!r:.60}, so it is "
            "encoded as categories. Tell the reader how the file writes missing values and numbers "
            "(in pandas: na_values, decimal, thousands), or strip spaces and units and convert the "
            f"column. {_KEEP}"
        )
    return None


def _nearly_all(pattern: re.Pattern[str], counts: dict[Any, int], share: float) -> list[Any]:
    """The values that match, if they make up that share of the rows or of the distinct values."""
    found = [value for value in counts if pattern.fullmatch(str(value)[:80].strip())]
    by_rows = sum(counts[value] for value in found) / sum(counts.values())
    return found if max(by_rows, len(found) / len(counts)) >= share else []


def name_warnings(columns: Mapping[str, np.ndarray | None]) -> Iterator[str]:
    """From each column's name to its distinct values, if it holds text."""
    for name, values in columns.items():
        lines = values if len(columns) == 1 and values is not None else [""]
        unsplit = any(
            all(mark in line for line in (name, *lines) if type(line) is str) for mark in ",;|"
        )
        if _BLANK_NAME.fullmatch(name):
            yield (
                f"Column {name!r} had no name in its file. That comes from a saved index, a "
                "separator at the end of each line, or a title above the header. Drop the column "
                f"or skip the title. {_KEEP}"
            )
            break
        if unsplit or not name.isprintable() or _ODD_NAME.search(name):
            yield (
                f"The column name {name!a:.80} holds an invisible character or a whole line. Read "
                'the file with its own separator, line ends and encoding ("utf-8-sig" drops a '
                f"byte-order mark), or strip or rename it. {_KEEP}"
            )
            break
    echoed = [name for name, values in columns.items() if values is not None and name in values]
    numbers = [name for name in columns if NUMBER.fullmatch(name.strip())]
    # Years, wavelengths and positions are in order, or are whole and distinct.
    labels = [float(name) for name in numbers]
    ordered = sorted(labels) in (labels, labels[::-1]) or all(map(float.is_integer, labels))
    if len({*echoed, *numbers}) >= max(2, len(columns) / 2) and (echoed or not ordered):
        yield (
            f"The column names, such as {(echoed or numbers)[0]!r:.60}, look like a row of data. "
            "If the file has no header, tell the reader (in pandas: header=None). If it repeats "
            "its header, drop those rows."
        )
