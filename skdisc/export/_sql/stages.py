"""Nested SELECTs, so that a value with many uses is computed once."""

import re
from collections.abc import Iterable

from sqlglot import exp

from skdisc.export._sql.engines import Engine
from skdisc.export._sql.syntax import Node, integer, name

_TABLE = "raw"


def raw(column: str) -> Node:
    """Qualified, or SQLite would read the name of an absent column as text."""
    return exp.Column(this=name(column), table=name(_TABLE))


class Stages:
    """Each value goes in the first SELECT that can compute it, and is passed on to its last use."""

    def __init__(self, engine: Engine, taken: Iterable[str]) -> None:
        """`taken` are the user's names, which some engines would prefer to the query's own."""
        self.engine, self._prefix = engine, "v"
        names = [own.lower() for own in taken]
        while any(re.fullmatch(rf"{self._prefix}s?\d+", own) for own in names):
            self._prefix += "v"
        self._values: dict[str, tuple[int, Node]] = {}
        self._last_use: dict[str, int] = {}

    def define(self, node: Node) -> Node:
        """A column that holds it. It may read raw columns or defined ones, but not both."""
        used = _defined_in(node)
        stage = max((self._values[column][0] + 1 for column in used), default=0)
        for column in used:
            self._last_use[column] = max(self._last_use[column], stage)
        own = f"{self._prefix}{len(self._values)}"
        self._values[own], self._last_use[own] = (stage, node), stage
        return exp.Column(this=exp.Identifier(this=own, quoted=False))

    def select(self, outputs: list[tuple[str, Node]], table: list[str]) -> Node:
        n_stages = 1 + max((stage for stage, _ in self._values.values()), default=-1)
        for _, node in outputs:
            self._last_use.update(dict.fromkeys(_defined_in(node), n_stages))
        parts = dict(zip(("this", "db", "catalog"), map(name, table[::-1]), strict=False))
        source = exp.Table(**parts, alias=exp.TableAlias(this=name(_TABLE)))
        listed = []
        for number in range(n_stages):
            columns = [
                exp.alias_(node, own, copy=False) if stage == number else exp.column(own)
                for own, (stage, node) in self._values.items()
                if stage <= number < self._last_use[own]
            ]
            inner = self._select(columns or [exp.alias_(integer(1), "one")], source)
            self.engine.fence(inner)
            alias = f"{self._prefix}s{number}"
            if self.engine.nests:
                source = inner.subquery(alias, copy=False)
            else:
                listed.append((alias, inner))
                source = exp.table_(alias)
        query = self._select([exp.Alias(this=n, alias=name(own)) for own, n in outputs], source)
        for alias, inner in listed:
            query.with_(alias, inner, copy=False)
        return query

    def _select(self, columns: list[Node], source: Node) -> Node:
        if len(columns) > self.engine.max_columns:
            raise ValueError(
                f"The query needs {len(columns):,} columns at once, but this dialect allows "
                f"{self.engine.max_columns:,}. Use fewer fields or classes, or dialect='duckdb'."
            )
        return exp.Select(expressions=columns).from_(source, copy=False)


def _defined_in(node: Node) -> set[str]:
    return {column.name for column in node.find_all(exp.Column) if not column.table}
