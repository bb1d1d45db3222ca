"""ClickHouse."""

from collections.abc import Mapping

import numpy as np
from sqlglot import exp

from skdisc.export._sql.engines.base import Engine, from_microseconds
from skdisc.export._sql.syntax import Node, call, cast, integer, text, verbatim


class ClickHouse(Engine):
    """It limits the nodes of a query too, and an array of literals counts as one."""

    has_arrays = is_vectorised = True
    folds_case = False
    max_integer = 2**64 - 1
    max_bytes = 2**18  # max_query_size

    def is_nan(self, x: Node) -> Node:
        return call("isNaN", x)

    def seconds(self, column: Node, kind: str) -> Node:
        # A DateTime is an instant. Without a zone, the date is what its clock shows.
        shown = call("toString", column) if kind == "dates" else column
        instant = call("toDateTime64", shown, integer(6), text("UTC"))
        return from_microseconds(call("toUnixTimestamp64Micro", instant))

    def element(self, values: np.ndarray, index: Node) -> Node:
        """Its parser of text may be one bit off, so these are numeric literals."""
        listed = ",".join(map(repr, values.tolist()))
        found = call("arrayElement", verbatim(f"[{listed}]"), index)
        return found if values.dtype.kind == "f" else cast(found, "bigint")

    def write(self, query: Node) -> str:
        """Lazy evaluation would copy each SELECT's expressions to their uses, exponentially."""
        return f"{super().write(query)} SETTINGS short_circuit_function_evaluation = 'disable'"

    def look_up_text(self, x: Node, positions: Mapping[str, int], unknown: int) -> Node:
        if not positions:
            return integer(unknown)
        keys = exp.Array(expressions=list(map(self.key, positions)))
        return call("transform", x, keys, verbatim(str(list(positions.values()))), integer(unknown))
