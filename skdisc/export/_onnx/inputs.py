"""The graph's inputs: the type of each raw column, and how it says that a value is missing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from skdisc._core.descriptions import blocks
from skdisc._core.descriptions.description import Description
from skdisc._core.layout import suggest
from skdisc._core.user_warnings import warn_user
from skdisc.export._fields import (
    check_categories,
    check_source,
    kind_as_exported,
    plain_categories,
    refusal,
)
from skdisc.export._onnx.graph import Chunk, Tensor, describe

EXACT_INTEGERS = 2**53  # below this size, no two integers are the same float64
_AMBIGUOUS = -3  # the position of a text that may be a missing value or an unknown category

_FLOAT, _TEXT = np.dtype(np.float64), np.dtype(object)
_MISSING_IDS = {np.dtype(np.int64): -(2**63), np.dtype(np.uint64): 2**64 - 1}
# onnxruntime turns any Python object into text, so these are how its missing values arrive.
_PRINTED_NULLS = ("None", "nan", "<NA>", "NaT")
_UNITS = {
    "booleans": "1 for true and 0 for false",
    "dates": "seconds since 1970",
    "dates with a time zone": "seconds since 1970 in UTC",
    "durations": "seconds",
    "times of day": "seconds since midnight",
}


class Inputs:
    """The raw table. Like `Rows`, it gives the numbers of any of its columns."""

    dense, float32 = True, False

    def __init__(
        self, graph: Chunk, names: list[str], readers: Iterable[Description], input_types: Any
    ) -> None:
        """`readers` describe the encoders that take the table, which must all agree on it."""
        self.graph, self.names = graph, names
        self.dtypes: dict[int, np.dtype] = defaultdict(lambda: _FLOAT)
        self.missing: dict[int, Any] = {}  # of the columns that have no NaN
        self._used: set[int] = set()
        self._kinds: dict[int, str] = {}
        categories: dict[int, set[Any]] = defaultdict(set)
        for description in readers:
            for name, block in named_blocks(description):
                if (source := getattr(block, "source", None)) is None:
                    continue
                check_field(name, block)
                if (kind := kind_as_exported(source)) is not None:
                    self._kinds[source.column] = kind
                if isinstance(block, blocks.Categories):
                    categories[source.column].update(plain_categories(block))
        for column, dtype in _read_input_types(input_types, names).items():
            self._take_integers(column, dtype, categories.pop(column, set()) - {None})
        for column, values in categories.items():
            self._choose_type(column, values - {None})

    def _take_integers(self, column: int, dtype: np.dtype, values: set[Any]) -> None:
        name, limits, missing = self.names[column], np.iinfo(dtype), _MISSING_IDS[dtype]
        asked, fix = f"input_types asks for {dtype}, but", "Leave it out of input_types."
        if (kind := self._kinds.get(column, "numbers")) != "numbers":
            raise refusal(name, f"{asked} it holds {kind}", fix)
        for value in values:
            if type(value) is not int or not limits.min <= value <= limits.max or value == missing:
                raise refusal(name, f"{asked} it has the category {value!r}", fix)
        self.dtypes[column], self.missing[column] = dtype, missing

    def _choose_type(self, column: int, values: set[Any]) -> None:
        name, kind, types = self.names[column], self._kinds.get(column), set(map(type, values))
        as_text = "Convert it to text, and fit again."
        if kind == "numbers and text" or (str in types and len(types) > 1):
            raise refusal(name, "it holds both numbers and text", as_text)
        if str in types and kind not in (None, "text"):
            raise refusal(name, "it holds long decimals", as_text)
        if str in types or kind == "text":
            check_categories(name, values)
            marker = ""
            while marker in values:
                marker = f"<{marker or 'missing'}>"
            if marker:
                warn_user(
                    f"The column {name!r} has the empty string as a category, so pass the ONNX "
                    f"model {marker!r} where it is missing."
                )
            self.dtypes[column], self.missing[column] = _TEXT, marker
        elif types == {int} and max(map(abs, values)) >= EXACT_INTEGERS:
            dtype = np.dtype(np.int64 if max(values) < 2**63 else np.uint64)
            if min(values) < np.iinfo(dtype).min or _MISSING_IDS[dtype] in values:
                raise refusal(name, "no type holds both its ids and a missing one", as_text)
            self.dtypes[column], self.missing[column] = dtype, _MISSING_IDS[dtype]
        elif any(float(value) != value for value in values):
            raise refusal(name, "it holds both fractions and very large integers", as_text)

    def column(self, column: int) -> Tensor:
        """In the outer graph, as it is given."""
        self._used.add(column)
        return Tensor(self.graph.outer, self.names[column], self.dtypes[column])

    def numbers(self, columns: Sequence[int]) -> Tensor:
        """A line for each of these columns."""
        return self.graph.read([self._as_numbers(column) for column in columns])

    def _as_numbers(self, column: int) -> Tensor:
        given = self.column(column)
        if given.dtype == _TEXT:
            reason = "it is read both as text and as a number"
            raise refusal(self.names[column], reason, "Give it one type.")
        if given.dtype == _FLOAT:
            return given
        return given.cast(_FLOAT).where(~given.equals(self.missing[column]), np.nan)

    def positions(self, column: int, of: dict[Any, int], missing: int, unknown: int) -> Tensor:
        """In the outer graph, for a column of text or of large ids."""
        given, of = self.column(column), of | {self.missing[column]: missing}
        if given.dtype != _TEXT:
            keys = np.array(list(of), given.dtype).view("i8").tolist()
            return given.cast(np.int64).look_up(keys, list(of.values()), unknown)
        name, marker = self.names[column], self.missing[column]
        if taken := [null for null in _PRINTED_NULLS if of.get(null, missing) != missing]:
            warn_user(
                f"The column {name!r} has the category {taken[0]!r}, which is also how onnxruntime "
                f"reads a missing Python value. Pass the ONNX model {marker!r} where it is missing."
            )
        if missing != unknown:
            of = dict.fromkeys(_PRINTED_NULLS, _AMBIGUOUS) | of
        found = given.look_up([key.encode() for key in of], list(of.values()), unknown)
        if missing != unknown:
            message = f"{name!r} holds None or NaN, or their text. Pass {marker!r} for missing text"
            self.graph.fail_if(self.graph.read([found]).equals(_AMBIGUOUS), message)
        return found

    def extra(self, name: str) -> Tensor:
        """By row: a column of numbers that the encoders need not know."""
        if name not in self.names:
            self.names = [*self.names, name]
        return self.numbers([self.names.index(name)]).transpose()

    def declared(self, outputs: Sequence[str]) -> list[onnx.ValueInfoProto]:
        """Of the columns that were read; of them all if none was, as the rows must be counted."""
        used = sorted(self._used or range(len(self.names)))
        for column in used:
            _check_name(self.names[column], outputs)
        return [describe(self.column(column), ["n", 1], self._usage(column)) for column in used]

    def _usage(self, column: int) -> str:
        if column in self.missing:
            what = "text" if self.dtypes[column] == _TEXT else "ids"
            return f"{what}; {self.missing[column]!r} is missing"
        return f"{_UNITS.get(self._kinds.get(column, ''), 'numbers')}; NaN is missing"


def _read_input_types(input_types: Any, names: list[str]) -> dict[int, np.dtype]:
    """By the column's position."""
    if not isinstance(input_types, Mapping | None):
        raise TypeError(
            'input_types must map the names of columns to types, as {"user": "int64"} does; got '
            f"{input_types!r:.80}."
        )
    dtypes = {}
    for name, given in (input_types or {}).items():
        if name not in names:
            raise ValueError(
                f"input_types names an unknown column, {name!r}. {suggest(name, names)}"
            )
        found = [own for own in _MISSING_IDS if given in (own.name, own.type)]
        if not found:
            raise ValueError(
                f'input_types[{name!r}] must be "int64" or "uint64"; got {given!r:.60}. Leave out '
                "the columns that are passed as doubles or text."
            )
        dtypes[names.index(name)] = found[0]
    return dtypes


def _check_name(name: str, outputs: Sequence[str]) -> None:
    fix = "Rename the column, and fit again."
    if name in outputs:
        raise refusal(name, "an output of the ONNX model has that name", fix)
    if not name or "\0" in name or any("\ud800" <= letter <= "\udfff" for letter in name):
        raise refusal(name, "ONNX does not allow that name for an input", fix)


def named_blocks(description: Description) -> list[tuple[str, blocks.Block]]:
    """Those that are a whole field."""
    layout = description.layout
    found = ((field, description.field_block(field)) for field in range(layout.n_fields))
    return [(layout.name(field), block) for field, block in found if block is not None]


def check_field(name: str, block: Any) -> None:
    """Refuse a block with a source that no graph can express."""
    check_source(name, block)
    if isinstance(block, blocks.Hashed) and "text" in (block.source.kind or "text"):
        fix = (
            "Turn its values into integers before fitting. Or fit with "
            f'encodings={{{name!r}: "categorical"}}, and a hash_above of at least their number.'
        )
        raise refusal(name, "ONNX has no operator that can hash its text", fix)
