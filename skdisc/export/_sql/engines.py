"""What differs between databases, beyond the syntax that sqlglot knows."""

import sys
from typing import Any

import numpy as np
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, Dialects

from skdisc._core.blocks import DATE_KINDS
from skdisc.export._sql.syntax import Node, apply, call, case, cast, integer, real, text

_LARGEST_SHIFT = 62  # of a power of two that is a 64-bit integer


class Engine:
    """Any of sqlglot's dialects. The subclasses know more."""

    collation: str | None = None  # which compares text exactly
    orders_text = False  # by code point, in that collation
    has_nan = True
    has_arrays = False
    has_booleans = True  # as values that a SELECT can return
    is_vectorised = False  # so that branches are slow
    inlines = False  # whether it copies a subquery's expressions to each use, unless it has OFFSET
    no_limit: int | None = None  # the LIMIT for all rows, if an OFFSET needs one
    folds_case = True  # of quoted names
    longest_name = sys.maxsize  # in bytes
    largest_integer = 2**63 - 1
    most_columns = 1000
    time_kinds: tuple[str, ...] = DATE_KINDS
    greatest = "GREATEST"

    def exact(self, value: float) -> Node:
        """A finite float64, to its last bit."""
        return real(value)

    def seconds(self, column: Node) -> Node:
        return cast(exp.TimeToUnix(this=column), "double")

    def misread(self, column: Node, kind: str) -> Node | None:
        """Whether a cell has a type that a cast would silently turn into something else."""
        return None

    def element(self, values: np.ndarray, index: Node) -> Node:
        """Counted from 1."""
        raise NotImplementedError


class _WithArrays(Engine):
    orders_text = has_arrays = True
    time_kinds = (*DATE_KINDS, "durations", "times of day")
    brackets: str

    def seconds(self, column: Node) -> Node:
        return cast(exp.Extract(this=exp.Var(this="EPOCH"), expression=column), "double")

    def element(self, values: np.ndarray, index: Node) -> Node:
        """One literal is parsed far faster than an expression for each number."""
        listed = ",".join(map(repr, values.tolist())).join(self.brackets)
        array = cast(text(listed), f"array<{'double' if values.dtype.kind == 'f' else 'int'}>")
        return exp.Bracket(this=exp.Paren(this=array), expressions=[index], offset=1)


class DuckDB(_WithArrays):
    collation, brackets = "C", "[]"
    largest_integer = 2**64 - 1
    most_columns, is_vectorised = sys.maxsize, True


class Postgres(_WithArrays):
    collation, brackets = "C", "{}"
    inlines, folds_case = True, False
    longest_name, largest_integer, most_columns = 63, 2**64 - 1, 1664


class SQLite(Engine):
    collation, greatest = "BINARY", "MAX"
    orders_text, has_nan, inlines = True, False, True
    most_columns, no_limit = 2000, -1

    def exact(self, value: float) -> Node:
        """SQLite may read a decimal one bit off, so this is an integer and powers of two."""
        whole, divisor = float(value).as_integer_ratio()
        shift = 1 - divisor.bit_length() if divisor > 1 else abs(whole).bit_length() - 53
        shift = shift if divisor > 1 else max(shift, 0)
        # It compares each constant with all the earlier ones, unless that calls a function.
        node = call("ROUND", integer(whole >> max(shift, 0)))
        for left in range(abs(shift), 0, -_LARGEST_SHIFT):
            power = integer(1 << min(left, _LARGEST_SHIFT))
            if shift > 0:
                node = exp.Mul(this=node, expression=power)
            else:
                node = exp.Div(this=node, expression=power, typed=True, safe=True)
        return node

    def seconds(self, column: Node) -> Node:
        """From ISO 8601 text. Its own functions would round the fraction to milliseconds."""
        tail = call("SUBSTR", column, integer(20))
        zone = call("LTRIM", tail, text(".0123456789"))
        whole = apply(exp.DPipe, call("SUBSTR", column, integer(1), integer(19)), zone)
        has_fraction = apply(exp.EQ, call("SUBSTR", column, integer(20), integer(1)), text("."))
        fraction = case([(has_fraction, cast(tail, "double"))], integer(0))
        return apply(exp.Add, cast(call("STRFTIME", text("%s"), whole), "double"), fraction)

    def misread(self, column: Node, kind: str) -> Node | None:
        held = call("TYPEOF", column)
        if kind in DATE_KINDS:
            is_date = apply(exp.Glob, column, text("[0-9][0-9][0-9][0-9]-*"))
            unread = apply(exp.Is, self.seconds(column), exp.Null())
            wrong = apply(exp.Or, exp.Not(this=is_date), unread)
            return apply(exp.And, apply(exp.NEQ, held, text("null")), wrong)
        others = ("integer", "real", "blob") if kind == "text" else ("text", "blob")
        return exp.In(this=held, expressions=list(map(text, others)))


class MySQL(Engine):
    collation, has_nan = "utf8mb4_0900_bin", False


class TSQL(Engine):
    collation, has_nan = "Latin1_General_100_BIN2", False
    has_booleans = False


_ENGINES = {engine.__name__: engine for engine in (DuckDB, Postgres, SQLite, MySQL, TSQL)}


def find_engine(dialect: Any) -> Engine:
    if not isinstance(dialect, str):
        raise TypeError(f"dialect must be a name such as 'duckdb'; got {dialect!r:.60}.")
    try:
        found = Dialect.get_or_raise(dialect)
    except ValueError as error:  # its one suggestion may be another database: "mysql" for "mssql"
        known = ", ".join(sorted(each.value for each in Dialects if each.value))
        raise ValueError(f"dialect must be one of {known}; got {dialect!r:.60}.") from error
    return _ENGINES.get(type(found).__name__, Engine)()
