"""Columns from anything that exports an Arrow C stream, read in place."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from skdisc._columns.arrow import Array, read_stream, read_type
from skdisc._columns.cells import Cells
from skdisc._columns.column import Column, object_array
from skdisc._columns.from_numpy import plain_numbers, read_array
from skdisc._core.inputs.libraries import (
    as_list,
    library_of,
)

# An Arrow format string; the type of a dictionary's values or of the first child, or None; and an
# extension type's name and metadata, or None.
ArrowType = tuple[str, Any, Any]
# A chunk and a range of its cells.
Piece = tuple[Array, int, int]

_NUMBERS = {"c": "i1", "s": "i2", "i": "i4", "l": "i8", "e": "f2", "f": "f4", "g": "f8"}
_NUMBERS |= {"C": "u1", "S": "u2", "I": "u4", "L": "u8"}
_TEXT_OFFSETS = {"u": np.int32, "z": np.int32, "U": np.int64, "Z": np.int64}
_TICKS = {"s": 1, "m": 10**3, "u": 10**6, "n": 10**9}
_TIME_KINDS = {"td": "dates", "ts": "dates", "tD": "durations", "tt": "times of day"}
_LIST_OFFSETS = {"+l": np.int32, "+L": np.int64}
_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
# The extension types whose values are not those of their storage, and the formats of that.
_BOOL8, _UUID, _PERIOD, _INTERVAL = "arrow.bool8", "arrow.uuid", "pandas.period", "pandas.interval"
_EXTENSIONS = {(_BOOL8, "c"): "booleans", (_UUID, "w:16"): "text"}
_EXTENSIONS |= {(_PERIOD, "l"): "dates", (_INTERVAL, "+s"): "text"}


class _RareTypeError(Exception):
    """A type that is read through Python objects instead, such as a decimal."""


def read_arrow(series: Any, where: str, field: Any = None) -> Column:
    """A polars Series, or a pyarrow ChunkedArray and its `field` in the table's schema."""
    arrow_type, chunks = read_stream(series.__arrow_c_stream__())
    if field is not None and field.metadata:  # where pyarrow leaves an extension it does not know
        arrow_type = read_type(field.__arrow_c_schema__())
    pieces = [(chunk, 0, chunk.length) for chunk in chunks if chunk.length]
    is_list = arrow_type[0] in _LIST_OFFSETS or arrow_type[0].startswith("+w:")
    read = _read_lists if is_list else _read_values
    try:
        column = read(arrow_type, pieces)
    except _RareTypeError:
        column = read_array(object_array(as_list(series)), where)
        column.categorical |= arrow_type[0] in _NUMBERS  # the codes of a dictionary
        return column
    if column.categorical and not is_list:
        column.levels = _levels_of(series)
    if column.kind in ("dates", "booleans") and (storage := _storage_of(arrow_type)) != arrow_type:
        column.storage = lambda: read(storage, pieces)
    return column


def _levels_of(series: Any) -> Cells | None:
    """Those of a polars Enum, or of the longest of an ordered pyarrow column's dictionaries."""
    if library_of(series) == "polars":
        is_enum = type(series.dtype).__name__ == "Enum"
        return read_arrow(series.dtype.categories, "the levels").cells if is_enum else None
    if not (getattr(series.type, "ordered", False) and series.chunks):
        return None
    import pyarrow as pa

    longest = max((chunk.dictionary for chunk in series.chunks), key=len)
    return read_arrow(pa.chunked_array([longest]), "the levels").cells


def take_pyarrow(series: Any, rows: np.ndarray) -> Any:
    """These rows of a ChunkedArray."""
    import pyarrow as pa

    try:
        return series.take(rows)
    except pa.ArrowException:  # it cannot take string views, nor over 2 GB of one chunked text
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        pieces = [series.slice(run[0], len(run)).chunks for run in runs if len(run)]
        return pa.chunked_array([chunk for piece in pieces for chunk in piece], series.type)


def _storage_of(arrow_type: ArrowType) -> ArrowType:
    code, inner, _ = arrow_type
    return code, inner and _storage_of(inner), None


def _extension_of(arrow_type: ArrowType) -> str | None:
    code, _, extension = arrow_type
    return extension[0] if extension and (extension[0], code) in _EXTENSIONS else None


def _read_values(arrow_type: ArrowType, pieces: Sequence[Piece]) -> Column:
    code, inner, _ = arrow_type
    column = Column(Cells(), "numbers", float_sizes={"e": 2, "f": 4, "g": 8}.get(code, 0))
    if extension := _extension_of(arrow_type):
        column.kind = _EXTENSIONS[extension, code]
        column.intervals = column.categorical = extension == _INTERVAL
    elif code in _NUMBERS and inner is not None:
        column = _read_values(inner, [])
        column.categorical = True
    elif code in _TEXT_OFFSETS or code in ("vu", "vz"):
        column.kind = "text"
    elif code[:2] in _TIME_KINDS:
        column.time_zone = code[4:] or None
        column.kind = "dates with a time zone" if code[4:] else _TIME_KINDS[code[:2]]
    elif code in ("n", "b"):
        column.kind = "nothing" if code == "n" else "booleans"
    elif code not in _NUMBERS:
        raise _RareTypeError
    for chunk, start, stop in pieces:
        _add_piece(column.cells, arrow_type, chunk, chunk.offset + start, chunk.offset + stop)
    return column


def _add_piece(cells: Cells, arrow_type: ArrowType, chunk: Array, start: int, stop: int) -> None:
    code, inner, _ = arrow_type
    if code == "n":
        cells.add_nulls(stop - start)
        return
    valid = _bitmap(chunk, 0, start, stop) if chunk.has_nulls else None
    extension = _extension_of(arrow_type)
    if extension == _BOOL8:
        cells.add_numbers(plain_numbers(chunk.buffer(1, np.int8, start, stop) != 0), valid)
    elif extension == _UUID:
        text = chunk.buffer(1, np.uint8, 16 * start, 16 * stop)
        cells.add_text(np.arange(0, len(text) + 1, 16, dtype=np.int64), text, valid)
    elif extension is not None:
        present = np.ones(stop - start, bool) if valid is None else _bits(chunk, 0, start, stop) > 0
        values = _read_pandas_values(arrow_type, chunk, start, stop, present)
        cells.add_numbers(np.cumsum(present) - 1, valid, dictionary=values.cells)
    elif code in _TEXT_OFFSETS:
        offsets = chunk.buffer(1, _TEXT_OFFSETS[code], start, stop + 1)
        cells.add_text(offsets, chunk.buffer(2, np.uint8, 0, offsets[-1]), valid)
    elif code in ("vu", "vz"):
        sizes = chunk.buffer(chunk.n_buffers - 1, np.int64, 0, chunk.n_buffers - 3)
        buffers = [chunk.buffer(2 + i, np.uint8, 0, size) for i, size in enumerate(sizes)]
        cells.add_text_views(chunk.buffer(1, np.int32, 4 * start, 4 * stop), buffers, valid)
    elif code == "b":
        cells.add_numbers(_bits(chunk, 1, start, stop), valid)
    elif code == "tdD":
        cells.add_numbers(chunk.buffer(1, np.int32, start, stop) * np.int64(86_400), valid, 1)
    elif code[:2] in _TIME_KINDS:
        ticks = chunk.buffer(1, np.int32 if code in ("tts", "ttm") else np.int64, start, stop)
        cells.add_numbers(ticks, valid, _TICKS[code[2]])
    else:
        dictionary = None
        if inner is not None:
            child = chunk.inner()
            whole = [(child, 0, child.length)] if child.length else []
            dictionary = _read_values(inner, whole).cells
        numbers = plain_numbers(chunk.buffer(1, _NUMBERS[code], start, stop))
        cells.add_numbers(numbers, valid, dictionary=dictionary)


def _read_pandas_values(
    arrow_type: ArrowType, chunk: Array, start: int, stop: int, present: np.ndarray
) -> Column:
    """The periods or intervals that are not null. Only pandas knows what they stand for."""
    import pandas as pd

    _, inner, (name, metadata) = arrow_type
    settings = json.loads(metadata)
    if name == _PERIOD:
        ordinals = chunk.buffer(1, np.int64, start, stop)[present]
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=settings["freq"])
        return read_array(np.asarray(periods.to_timestamp()), name)
    code, edges = inner[0], []
    dtype = _NUMBERS.get(code) or f"{'m' if code[1] == 'D' else 'M'}8[{_UNITS[code[2]]}]"
    for side in (chunk.inner(0), chunk.inner(1)):
        edge = pd.Index(side.buffer(1, dtype, side.offset + start, side.offset + stop)[present])
        edges.append(edge.tz_localize("UTC").tz_convert(code[4:]) if code[4:] else edge)
    intervals = pd.IntervalIndex.from_arrays(*edges, closed=settings["closed"])
    return read_array(object_array(list(map(str, intervals))), name)


def _bitmap(chunk: Array, buffer: int, start: int, stop: int) -> tuple[np.ndarray, int]:
    return chunk.buffer(buffer, np.uint8, start // 8, (stop + 7) // 8), start % 8


def _bits(chunk: Array, buffer: int, start: int, stop: int) -> np.ndarray:
    bitmap, first = _bitmap(chunk, buffer, start, stop)
    return np.unpackbits(bitmap, bitorder="little")[first : first + stop - start]


def _read_lists(arrow_type: ArrowType, pieces: Sequence[Piece]) -> Column:
    code, item_type, _ = arrow_type
    items: list[Piece] = []
    all_lengths: list[np.ndarray] = [np.zeros(1, np.int64)]
    any_list = False
    for chunk, _, n_rows in pieces:
        start, stop = chunk.offset, chunk.offset + n_rows
        if code in _LIST_OFFSETS:
            offsets = chunk.buffer(1, _LIST_OFFSETS[code], start, stop + 1)
        else:
            offsets = np.arange(start, stop + 1) * int(code[3:])
        lengths, child = np.diff(offsets), chunk.inner()
        if offsets[0] < 0 or offsets[-1] > child.length or lengths.min() < 0:
            raise ValueError("An Arrow list column has broken offsets; rebuild it.")
        valid = _bits(chunk, 0, start, stop) if chunk.has_nulls else np.ones(n_rows, np.uint8)
        any_list = any_list or bool(valid.any())
        # A null list may still cover items, which are skipped.
        gaps = np.flatnonzero((valid == 0) & (lengths > 0))
        firsts, stops = offsets[np.r_[0, gaps + 1]].tolist(), offsets[np.r_[gaps, n_rows]].tolist()
        items += [(child, a, b) for a, b in zip(firsts, stops, strict=True) if a < b]
        all_lengths.append(lengths * valid)
    starts = np.cumsum(np.concatenate(all_lengths))
    if not any_list:
        return Column.of_nulls(len(starts) - 1)
    column = _read_values(item_type, items)
    column.starts = starts
    return column
