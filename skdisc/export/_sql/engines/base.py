"""What the query needs from a database, with the standard's answer where there is one."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
from sqlglot import ErrorLevel, exp

from skdisc._core.descriptions.blocks import DATE_KINDS
from skdisc.export._fields import Input
from skdisc.export._sql.syntax import (
    Node,
    apply,
    call,
    case,
    cast,
    integer,
    real,
    search,
    text,
    try_cast,
)

_KEYS_PER_LEAF = 8

# What `_columns/spelling.pyx` drops from both ends of a text.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"


class Engine(ABC):
    orders_text = True  # whether `comparable` text sorts by code point
    has_nan = True  # and the infinities
    has_subnormals = True
    has_arrays = False
    has_maps = False
    has_booleans = True  # as values that a SELECT can return
    is_vectorised = False  # so that branches are slow
    aborts_on_underflow = False
    nests = True  # whether SELECTs can be nested deeply; if not, they are listed in a WITH
    shares_nodes = False  # whether sqlglot writes a tree without changing it, so needs no copy
    folds_case = True  # of quoted names
    forbidden_in_names: str | None = None  # a regular expression
    max_name_bytes = sys.maxsize
    max_integer = 2**63 - 1
    max_columns = 1000
    max_bytes = sys.maxsize  # of a query, under the server's default settings
    time_kinds: tuple[str, ...] = DATE_KINDS
    parsed_kinds: tuple[str, ...] = ()  # those that the tests show it to read from text
    greatest = "GREATEST"

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def exact(self, value: float) -> Node:
        """A finite float64, to its last bit."""
        return real(value)

    def infinity(self) -> Node:
        return cast(text("Infinity"), "double") if self.has_nan else exp.Null()

    def text(self, value: str) -> Node:
        """A literal to return."""
        return text(value)

    def key(self, value: str) -> Node:
        """A literal to compare with `comparable` text."""
        return self.text(value)

    def equals_text(self, x: Node, value: str) -> Node:
        return exp.EQ(this=x, expression=self.key(value))

    def as_text(self, column: Node) -> Node:
        """The text that a client would fetch."""
        return cast(column, "text")

    def trim(self, x: Node) -> Node:
        return call("TRIM", x, self.text(SPACES))

    def comparable(self, x: Node) -> Node:
        """A text in a form that is compared exactly, whatever its collation."""
        return x

    def parse_double(self, x: Node) -> Node:
        """From the text of a number."""
        return try_cast(x, "double")

    def as_double(self, column: Node, given: Input) -> Node:
        """The number that a client would fetch."""
        return cast(column, "double")

    def is_float32(self, column: Node) -> Node | None:
        """Whether a client would fetch the column as float32, if it ever does."""
        return None

    def is_nan(self, x: Node) -> Node:
        """NaN equals itself in some engines, and nothing in others."""
        equal = apply(exp.EQ, x, cast(text("NaN"), "double"))
        return apply(exp.Or, equal, apply(exp.NEQ, x, x))

    @abstractmethod
    def seconds(self, column: Node, kind: str) -> Node:
        """A double, whatever the session's time zone, or NULL if the cell is no finite time."""

    def misread(self, column: Node, kind: str) -> Node | None:
        """Whether a cell has a type that a cast would silently turn into something else."""
        return None

    def element(self, values: np.ndarray, index: Node) -> Node:
        """Counted from 1, if the engine `has_arrays`."""
        raise NotImplementedError

    def weight(self, key: Node, keys: np.ndarray, weights: np.ndarray) -> Node:
        """Zero if the key is not listed. Only if the engine `has_maps`."""
        raise NotImplementedError

    def steps(self, x: Node, edges: Sequence[float], values: Sequence[int]) -> Node | None:
        """The value after the last edge that x has reached, if the engine has its own way."""
        return None

    def month(self, days: Node) -> Node | None:
        """From 0, if the engine has its own way for any number of days since 1970."""
        return None

    def look_up_text(self, x: Node, positions: Mapping[str, int], unknown: int) -> Node:
        keys = sorted(positions)

        def leaf(places: range) -> Node:
            found = [(self.equals_text(x, keys[i]), integer(positions[keys[i]])) for i in places]
            return case(found, integer(unknown))

        def below(place: int) -> Node:
            return exp.LT(this=x, expression=self.key(keys[place]))

        per_leaf = _KEYS_PER_LEAF if self.orders_text else len(keys)
        return search(range(len(keys)), below, leaf, per_leaf)

    def fence(self, select: Node) -> None:  # noqa: B027
        """Stop the optimiser from copying the SELECT's expressions to each of their uses."""

    def write(self, query: Node) -> str:
        copy = not self.shares_nodes
        return query.sql(self.dialect, copy=copy, unsupported_level=ErrorLevel.RAISE)


def space_class(escape: str) -> str:
    """SPACES in a regular expression, where `escape` formats a code point."""
    codes = set(map(ord, SPACES))
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    runs = (dict.fromkeys(run) for run in zip(firsts, lasts, strict=True))
    return f"[{''.join('-'.join(map(escape.format, run)) for run in runs)}]"


def from_microseconds(count: Node) -> Node:
    return apply(exp.Div, cast(count, "double"), real(1e6))


def extract(part: str, column: Node) -> Node:
    return cast(exp.Extract(this=exp.Var(this=part), expression=column), "double")


def parsed_element(values: np.ndarray, index: Node, brackets: str) -> Node:
    """One literal is parsed far faster than an expression for each number."""
    listed = ",".join(map(repr, values.tolist())).join(brackets)
    array = cast(text(listed), f"array<{'double' if values.dtype.kind == 'f' else 'int'}>")
    return exp.Bracket(this=exp.Paren(this=array), expressions=[index], offset=1)
