"""The engines that the tests cannot run. Their rules follow their manuals."""

import re

from sqlglot import exp

from skdisc.export._sql.engines.base import SPACES, Engine, from_microseconds
from skdisc.export._sql.syntax import (
    Node,
    apply,
    call,
    cast,
    combine,
    escaped,
    integer,
    text,
    verbatim,
)

_MAX_NESTED_CASES = 10  # in T-SQL


class TSQL(Engine):
    has_nan = has_subnormals = has_booleans = False
    orders_text = False  # it pads the shorter text, and sorts by UTF-16

    def text(self, value: str) -> Node:
        """A backslash before a line break would join the lines."""
        pieces = re.split(r"(?<=\\)(?=[\r\n])", value)
        return combine(exp.Add, [exp.National(this=piece) for piece in pieces])

    def as_text(self, column: Node) -> Node:
        collation = verbatim("Latin1_General_100_BIN2")
        return exp.Collate(this=cast(column, "nvarchar(max)"), expression=collation)

    def trim(self, x: Node) -> Node:
        return exp.Trim(this=x, expression=self.text(SPACES))

    def equals_text(self, x: Node, value: str) -> Node:
        """Its `=` ignores trailing spaces, in any collation."""
        size = apply(exp.EQ, call("DATALENGTH", x), integer(len(value.encode("utf-16-le"))))
        return exp.And(this=super().equals_text(x, value), expression=size)

    def seconds(self, column: Node, kind: str) -> Node:
        start, end = (cast(each, "timestamptz") for each in (text("1970-01-01"), column))
        return from_microseconds(call("DATEDIFF_BIG", verbatim("MICROSECOND"), start, end))

    def write(self, query: Node) -> str:
        if _case_depth(query) > _MAX_NESTED_CASES:
            raise ValueError(
                f"The query nests more than {_MAX_NESTED_CASES} CASE expressions, which 'tsql' "
                "does not allow. Use crosses of fewer fields."
            )
        return super().write(query)


def _case_depth(node: Node) -> int:
    return isinstance(node, exp.Case) + max(map(_case_depth, node.iter_expressions()), default=0)


class BigQuery(Engine):
    max_bytes = 1024 * 1000  # its manual says 1,024K characters
    forbidden_in_names = r"[\\`\n]"

    def text(self, value: str) -> Node:
        return escaped(value)

    def as_text(self, column: Node) -> Node:
        return call("COLLATE", cast(column, "text"), text(""))

    def is_nan(self, x: Node) -> Node:
        return call("IS_NAN", x)

    def seconds(self, column: Node, kind: str) -> Node:
        return from_microseconds(call("UNIX_MICROS", cast(column, "timestamptz")))


class Snowflake(Engine):
    folds_case = False

    def infinity(self) -> Node:
        return cast(text("inf"), "double")

    def text(self, value: str) -> Node:
        return escaped(value)

    def as_text(self, column: Node) -> Node:
        return call("COLLATE", cast(column, "text"), text(""))

    def seconds(self, column: Node, kind: str) -> Node:
        time = call("TO_TIMESTAMP_NTZ", column) if kind == "dates" else column
        return from_microseconds(call("DATE_PART", verbatim("EPOCH_MICROSECOND"), time))

    def write(self, query: Node) -> str:
        """A literal is a fixed-point NUMBER there, even with an exponent."""

        def as_double(node: Node) -> Node:
            is_real = isinstance(node, exp.Literal) and not node.is_string and "e" in node.this
            return cast(text(node.this), "double") if is_real else node

        return super().write(query.transform(as_double))


class Trino(Engine):
    max_bytes = 1_000_000  # query.max-length

    def seconds(self, column: Node, kind: str) -> Node:
        if kind == "dates":
            column = call("WITH_TIMEZONE", cast(column, "timestamp(6)"), text("UTC"))
        return call("TO_UNIXTIME", column)
