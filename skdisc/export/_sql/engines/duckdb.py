"""DuckDB."""

import sys

import numpy as np
from sqlglot import exp

from skdisc._columns.column import TIME_KINDS
from skdisc._core.descriptions.blocks import DATE_KINDS
from skdisc.export._sql.engines.base import SPACES, Engine, extract, parsed_element
from skdisc.export._sql.syntax import (
    Node,
    apply,
    call,
    case,
    cast,
    integer,
    name,
    real,
    text,
    try_cast,
)

# EPOCH counts a year as 365.25 days, but a fetched interval has twelve months of 30.
_EXCESS_SECONDS_PER_YEAR = 5.25 * 86_400


class DuckDB(Engine):
    has_arrays = is_vectorised = shares_nodes = True
    max_integer, max_columns = 2**64 - 1, sys.maxsize
    time_kinds = TIME_KINDS
    parsed_kinds = ("numbers", *DATE_KINDS)

    def trim(self, x: Node) -> Node:
        return call("TRIM", x, call("CONCAT", *(call("CHR", integer(ord(c))) for c in SPACES)))

    def as_text(self, column: Node) -> Node:
        return exp.Collate(this=cast(column, "text"), expression=name("C"))

    def comparable(self, x: Node) -> Node:
        return self.as_text(x)

    def is_float32(self, column: Node) -> Node:
        return apply(exp.EQ, call("TYPEOF", column), text("FLOAT"))

    def seconds(self, column: Node, kind: str) -> Node:
        if kind == "times of day":
            return extract("EPOCH", cast(column, "time"))
        if kind == "durations":
            excess = apply(exp.Mul, extract("YEAR", column), real(_EXCESS_SECONDS_PER_YEAR))
            return apply(exp.Sub, extract("EPOCH", column), excess)
        # Without a cast, TIMESTAMP_S and _MS go through nanoseconds, which end in 2262.
        types = ["TIMESTAMP WITH TIME ZONE", *["VARCHAR"] * (kind != "dates")]
        has_zone = exp.In(this=call("TYPEOF", column), expressions=list(map(text, types)))
        zoned, naive = (try_cast(column, to) for to in ("timestamptz", "timestamp"))
        return case([(has_zone, call("EPOCH", zoned))], call("EPOCH", naive))

    def element(self, values: np.ndarray, index: Node) -> Node:
        return parsed_element(values, index, "[]")
