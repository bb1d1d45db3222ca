"""Recognises a table whose file was split, decoded or headed wrongly by its reader."""

import re
from collections.abc import Sequence

import numpy as np

from skdisc._columns.column import Column
from skdisc._columns.table import Table
from skdisc._table.fit import FieldState
from skdisc._table.text_checks import NUMBER

# As themselves, and as Latin-1 shows those of UTF-8 and UTF-16.
_BYTE_ORDER_MARKS = ("\ufeff", "\xef\xbb\xbf", "\xff\xfe", "\xfe\xff")
_NAMELESS = re.compile(r"\s*|Unnamed: \d+|_duplicated_\d+")
_SPACED_NUMBERS = re.compile(r"( +[-+\d][\d.:e+-]*){4}")
_ROWS_TO_SAMPLE = 100
_FEWEST_COLUMNS_OF_EMPTY_ROW = 4  # with fewer, a row may well miss every value by chance


def byte_order_mark_warning(table: Table) -> str | None:
    if not table.names or not table.names[0].startswith(_BYTE_ORDER_MARKS):
        return None
    return (
        f"The name of {table.where(0)} starts with a byte-order mark. Read the file with "
        'encoding="utf-8-sig" (or "utf-16", if it was saved so), or rename the column.'
    )


def check_line_ends(table: Table) -> None:
    if table.shape[0] == 0 and any("\r" in name for name in table.names or ()):
        raise ValueError(
            "X has no rows, and its column names hold carriage returns: the whole file was read "
            'as its header. Read it with eol_char="\\r" in polars.'
        )


def file_warnings(
    table: Table, columns: Sequence[Column | None], fields: Sequence[FieldState], chosen: list[bool]
) -> list[str]:
    """Dropped columns are None; `chosen` marks those that the user gave an encoding."""
    unsplit = _title_warning(table) or _separator_warning(table, columns, chosen)
    found = [byte_order_mark_warning(table), unsplit]
    if table.names is not None and unsplit is None:
        found += [
            _header_warning(table.names, fields),
            _nameless_warning(table.names, chosen),
            _shift_warning(table, columns[-1], chosen[-1]),
            _empty_rows_warning(columns, fields, table.shape[0]),
        ]
    return [warning for warning in found if warning is not None]


def _title_warning(table: Table) -> str | None:
    """pandas makes an index of all the fields that the first line lacks."""
    index = table.index
    if index is None or table.shape[1] > 1 or index.nlevels < 3 or any(index.names):
        return None
    if table.names is None or ";" in table.names[0] or "\t" in table.names[0]:
        return None  # split at decimal commas
    return (
        f"X has only {table.where(0):.80}, and {index.nlevels} more in its index. If the file's "
        "first line is a title, skip it with skiprows=1."
    )


def _separator_warning(
    table: Table, columns: Sequence[Column | None], chosen: list[bool]
) -> str | None:
    first = columns[0]
    if first is None or chosen[0]:
        return None
    name, alone = table.names[0] if table.names else "", table.shape[1] == 1
    texts = []
    if alone and first.kind == "text" and first.starts is None:
        cells = map(first.cells.value, range(min(table.shape[0], _ROWS_TO_SAMPLE)))
        texts = [cell for cell in cells if isinstance(cell, str)]

    def splits(separator: str) -> bool:
        if separator == " ":
            return alone and _SPACED_NUMBERS.search(name) is not None
        in_name, in_rows = name.count(separator), {text.count(separator) for text in texts}
        if separator != "," and in_name >= (1 if alone else 2):
            return True
        if in_name:
            return bool(in_rows) and min(in_rows) >= in_name
        return len(texts) >= 10 and len(in_rows) == 1 and min(in_rows) >= 3  # without a header

    separator = next(filter(splits, " ;\t|,"), None)
    if separator is None:
        return None
    return (
        f"It looks as if whole lines of a file were read into {table.where(0):.80}. Read it with "
        f"sep={separator!r} in pandas (separator in polars, delimiter in pyarrow). To keep the "
        "column as it is, list it in encodings."
    )


def _header_warning(names: list[str], fields: Sequence[FieldState]) -> str | None:
    texts = [
        (name, field["categories"])
        for name, field in zip(names, fields, strict=True)
        if field["kind"] == "text" and "categories" in field
    ]
    echoed = [name for name, categories in texts if name in categories]
    numbers = [name for name in names if NUMBER.fullmatch(name.strip())]
    if echoed and len(echoed) + len(numbers) >= max(3, len(names) / 2):
        sign = f"{echoed[0]!r:.60} is both a column's name and one of its values"
    elif len(numbers) == len(names) and not _could_be_labels([float(name) for name in numbers]):
        sign = f"they are numbers in no order, such as {numbers[0]!r}"
    else:
        return None
    return (
        f"The column names look like a row of data: {sign}. If the file has no header, read it "
        "with header=None in pandas, has_header=False in polars or column_names in pyarrow. If it "
        "repeats its header, drop those rows."
    )


def _could_be_labels(numbers: list[float]) -> bool:
    """Years, wavelengths and positions are in order, or are whole and distinct."""
    in_order = sorted(numbers) in (numbers, numbers[::-1])
    return in_order or len({number for number in numbers if number.is_integer()}) == len(numbers)


def _nameless_warning(names: list[str], chosen: list[bool]) -> str | None:
    for position, name in enumerate(names):
        if not chosen[position] and _NAMELESS.fullmatch(name):
            return (
                f"Column {position} had no name in its file (it is called {name!r}). That comes "
                "from a separator at the end of each line, a saved index, or a title above the "
                "header. Drop the column, skip the title (skiprows in pandas, skip_rows in polars "
                "and pyarrow), or list the column in encodings."
            )
    return None


def _shift_warning(table: Table, last: Column | None, chosen: bool) -> str | None:
    """pandas makes an index of the first column when the rows are longer than the header."""
    index = table.index
    if index is None or last is None or chosen or last.starts is not None or not last.is_null():
        return None
    if any(index.names) or np.array_equal(index, np.arange(len(index))):
        return None
    return (
        f"The last column, {table.where(table.shape[1] - 1).removeprefix('column ')}, is empty. If "
        "the file's rows end with a separator, pandas has moved every value one column to the "
        "left: read it with index_col=False. Otherwise drop the column, or list it in encodings."
    )


def _empty_rows_warning(
    columns: Sequence[Column | None], fields: Sequence[FieldState], n_rows: int
) -> str | None:
    kept = [column for column in columns if column is not None and column.starts is None]
    binned = [field for field in fields if field["method"] == "numeric"]
    if len(kept) < _FEWEST_COLUMNS_OF_EMPTY_ROW or any(f["counts"].sum() == n_rows for f in binned):
        return None
    rows = np.arange(n_rows)
    for column in kept:
        if len(rows) and column.kind == "numbers":
            rows = rows[np.isnan(column.to_floats()[rows])]
    for row in dict.fromkeys([*rows[:_ROWS_TO_SAMPLE].tolist(), *rows[-1:].tolist()]):
        if all(column.cells.value(row) in (None, "") for column in kept):
            return (
                f"Row {row} of X is empty, and is encoded as a row of missing values. If it is a "
                'blank line of the file, drop such rows, as with dropna(how="all") in pandas.'
            )
    return None
