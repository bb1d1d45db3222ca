"""Columns from anything that exports an Arrow C stream, read in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skdisc._columns.arrow import Array, read_stream
from skdisc._columns.cells import Cells
from skdisc._columns.column import Column, object_array
from skdisc._columns.from_numpy import plain_numbers, read_array

# An Arrow format string, and the type of a dictionary's values or a list's items.
ArrowType = tuple[str, Any]
# A chunk and a range of its cells.
Piece = tuple[Array, int, int]

_NUMBERS = {"c": "i1", "s": "i2", "i": "i4", "l": "i8", "e": "f2", "f": "f4", "g": "f8"}
_NUMBERS |= {"C": "u1", "S": "u2", "I": "u4", "L": "u8"}
_TEXT_OFFSETS = {"u": np.int32, "z": np.int32, "U": np.int64, "Z": np.int64}
_TICKS = {"s": 1, "m": 10**3, "u": 10**6, "n": 10**9}
_TIME_KINDS = {"td": "dates", "ts": "dates", "tD": "durations", "tt": "times of day"}
_LIST_OFFSETS = {"+l": np.int32, "+L": np.int64}


class _RareTypeError(Exception):
    """A type that is read through Python objects instead, such as a decimal."""


def read_arrow(series: Any, where: str) -> Column:
    """A pyarrow ChunkedArray or a polars Series."""
    arrow_type, chunks = read_stream(series.__arrow_c_stream__())
    pieces = [(chunk, 0, chunk.length) for chunk in chunks if chunk.length]
    try:
        if arrow_type[0] in _LIST_OFFSETS or arrow_type[0].startswith("+w:"):
            return _read_lists(arrow_type, pieces)
        return _read_values(arrow_type, pieces)
    except _RareTypeError:
        cells = series.to_pylist() if hasattr(series, "to_pylist") else series.to_list()
        return read_array(object_array(cells), where)


def _read_values(arrow_type: ArrowType, pieces: Sequence[Piece]) -> Column:
    code, inner = arrow_type
    column = Column(Cells(), "numbers", float_sizes={"e": 2, "f": 4, "g": 8}.get(code, 0))
    if code in _NUMBERS and inner is not None:
        column = _read_values(inner, [])
        column.categorical = True
    elif code in _TEXT_OFFSETS or code in ("vu", "vz"):
        column.kind = "text"
    elif code[:2] in _TIME_KINDS:
        column.zone = code[4:] or None
        column.kind = "dates with a time zone" if column.zone else _TIME_KINDS[code[:2]]
    elif code in ("n", "b"):
        column.kind = "nothing" if code == "n" else "booleans"
    elif code not in _NUMBERS:
        raise _RareTypeError
    for chunk, start, stop in pieces:
        _add_piece(column.cells, arrow_type, chunk, chunk.offset + start, chunk.offset + stop)
    return column


def _add_piece(cells: Cells, arrow_type: ArrowType, chunk: Array, start: int, stop: int) -> None:
    code, inner = arrow_type
    if code == "n":
        cells.add_nulls(stop - start)
        return
    valid = _bitmap(chunk, 0, start, stop) if chunk.has_nulls else None
    if code in _TEXT_OFFSETS:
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
            values = chunk.inner()
            whole = [(values, 0, values.length)] if values.length else []
            dictionary = _read_values(inner, whole).cells
        numbers = plain_numbers(chunk.buffer(1, _NUMBERS[code], start, stop))
        cells.add_numbers(numbers, valid, dictionary=dictionary)


def _bitmap(chunk: Array, buffer: int, start: int, stop: int) -> tuple[np.ndarray, int]:
    return chunk.buffer(buffer, np.uint8, start // 8, (stop + 7) // 8), start % 8


def _bits(chunk: Array, buffer: int, start: int, stop: int) -> np.ndarray:
    bitmap, first = _bitmap(chunk, buffer, start, stop)
    return np.unpackbits(bitmap, bitorder="little")[first : first + stop - start]


def _read_lists(arrow_type: ArrowType, pieces: Sequence[Piece]) -> Column:
    code, item_type = arrow_type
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
