"""Columns from one-dimensional NumPy arrays, those of Python objects included."""

from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from skdisc._columns import objects
from skdisc._columns.cells import Cells
from skdisc._columns.column import KINDS, Column, object_array
from skdisc._core.inputs.dense_input import float_sizes_of

_KIND_OF_BITS = {bits: kind for kind, bits in KINDS.items()} | {
    objects.NUMBER | objects.BOOLEAN: "numbers",
    objects.NUMBER: "numbers",
    objects.BOOLEAN: "booleans",
    objects.NUMBER | objects.TEXT: "numbers and text",
    objects.BOOLEAN | objects.TEXT: "numbers and text",
}
_MARKS = objects.INTERVAL | objects.LONG_DECIMAL | objects.ROUNDED


def read_array(values: np.ndarray, where: str, missing: np.ndarray | None = None) -> Column:
    """`where` names the column in errors; `missing` is a mask."""
    kind = values.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {where} must hold real numbers.")
    if kind not in "biufMm":
        values = values.astype(object, copy=missing is not None)
        if missing is not None:
            values[missing] = None
        return _read_objects(values, where)
    valid = None
    if missing is not None and missing.any():
        valid = (np.packbits(~missing, bitorder="little"), 0)
    if kind in "Mm":
        unit = np.datetime_data(values.dtype)[0]
        unit = unit if unit in objects.TICKS else "ns" if unit in ("ps", "fs", "as") else "s"
        ticks = np.require(values, f"{kind}8[{unit}]", "A").view(np.int64)
        cells = Cells().add_numbers(ticks, valid, objects.TICKS[unit])
        return Column(cells, "dates" if kind == "M" else "durations")
    float_sizes, values = float_sizes_of(values), plain_numbers(values)
    return Column(
        Cells().add_numbers(values, valid),
        "booleans" if kind == "b" else "numbers",
        floats=values if kind == "f" and valid is None else None,
        float_sizes=float_sizes,
    )


def plain_numbers(values: np.ndarray) -> np.ndarray:
    """The same numbers in a type that `Cells` reads; usually the same array."""
    dtype = values.dtype
    if dtype.kind == "b":
        return values.view(np.uint8)
    if dtype.isnative and dtype.char not in "eg" and values.flags.aligned:
        return values
    size = min(max(dtype.itemsize, 4), 8) if dtype.kind == "f" else dtype.itemsize
    values = values.astype(f"{dtype.kind}{size}", copy=False)
    return values if values.flags.aligned else values.copy()


def _read_objects(values: np.ndarray, where: str, starts: np.ndarray | None = None) -> Column:
    distinct, ids, bits = objects.factorize(values)
    if bits == objects.LIST and starts is None:
        lists = [cell if objects.kind_of(cell) else () for cell in values]
        items = object_array([item for cell in lists for item in cell])
        return _read_objects(items, where, np.cumsum([0, *map(len, lists)]))
    codes = ids.astype(np.min_scalar_type(len(distinct)))
    column = Column(Cells().add_numbers(codes, dictionary=distinct.cells()), "", starts=starts)
    if bits & ~_MARKS not in _KIND_OF_BITS:
        raise _unreadable(values, column, where)
    column.kind = _KIND_OF_BITS[bits & ~_MARKS]
    column.intervals = column.categorical = bool(bits & objects.INTERVAL)
    if bits & objects.LONG_DECIMAL:
        column.exact = cache(lambda: _read_objects(_with_digits(values), where).cells)
    if bits & objects.NUMBER:
        column.float_sizes = float_sizes_of(values)
        column.has_rounded = bool(bits & objects.ROUNDED)
    if bits == objects.ZONED_DATE:
        column.time_zone = values[column.cells.first_present()].tzinfo
    return column


def _with_digits(values: np.ndarray) -> np.ndarray:
    """A decimal becomes the text of its digits if its float may stand for another one too."""

    def exact(value: Any) -> Any:
        if not isinstance(value, Decimal) or not value.is_finite():
            return value
        number, whole = float(value), value == value.to_integral_value()
        if value == Decimal(number) or (whole and -(2**63) <= value < 2**64):
            return value
        if whole:
            return f"{value.to_integral_value():f}"
        return value if value == Decimal(repr(number)) else f"{value:f}".rstrip("0")

    return object_array(list(map(exact, values)))


def _unreadable(values: np.ndarray, column: Column, where: str) -> TypeError:
    def shown(cell: int) -> str:
        value: Any = values[cell]
        huge = isinstance(value, int) and kinds[cell] == objects.UNSUPPORTED
        text = "an integer beyond 64 bits" if huge else f"{value!r:.60}"
        return f"{text} in row {column.row_of(cell)}"

    kinds = np.array([objects.kind_of(cell) & ~_MARKS for cell in values])
    refused = objects.UNSUPPORTED | (0 if column.starts is None else objects.LIST)
    if (kinds & refused).any():
        return TypeError(
            f"Found {shown(int((kinds & refused).argmax()))} of {where}, but every cell of the "
            "argument must be a string, a number, a date, a time or a flat list of those. "
            "Convert the column to strings, or drop it."
        )
    first = int((kinds != 0).argmax())
    plain = KINDS["numbers and text"]
    other = int((kinds & ~(plain if kinds[first] & plain else kinds[first]) != 0).argmax())
    return TypeError(
        f"Values of different kinds are mixed in {where}: {shown(first)} and {shown(other)}. "
        "Convert the column to one type."
    )
