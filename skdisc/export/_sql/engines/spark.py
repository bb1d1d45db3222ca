"""Spark SQL, which Databricks runs too."""

from sqlglot import exp

from skdisc._core.descriptions.blocks import DATE_KINDS
from skdisc.export._sql.engines.base import SPACES, Engine, extract, from_microseconds
from skdisc.export._sql.syntax import Node, apply, call, cast, combine, escaped, real, text


class Spark(Engine):
    """It substitutes ${x} anywhere in a query, before it parses it."""

    max_integer = 2**64 - 1  # as a DECIMAL
    parsed_kinds = ("numbers", *DATE_KINDS)
    forbidden_in_names = r"\$\{"

    def text(self, value: str) -> Node:
        return escaped(value)

    def trim(self, x: Node) -> Node:
        return call("BTRIM", x, self.text(SPACES))

    def as_text(self, column: Node) -> Node:
        """The way through bytes drops the column's collation."""
        return cast(cast(cast(column, "text"), "binary"), "text")

    def is_float32(self, column: Node) -> Node:
        return apply(exp.EQ, call("TYPEOF", column), text("float"))

    def is_nan(self, x: Node) -> Node:
        return call("ISNAN", x)

    def seconds(self, column: Node, kind: str) -> Node:
        if kind == "dates with a time zone":
            return from_microseconds(call("UNIX_MICROS", call("TIMESTAMP", column)))
        # What the clock shows, as a cast to TIMESTAMP would bring in the session's zone.
        days = cast(call("UNIX_DATE", cast(column, "date")), "double")
        parts = [(days, 86_400), (extract("HOUR", column), 3600), (extract("MINUTE", column), 60)]
        whole = combine(exp.Add, [apply(exp.Mul, count, real(unit)) for count, unit in parts])
        return apply(exp.Add, whole, extract("SECOND", column))
