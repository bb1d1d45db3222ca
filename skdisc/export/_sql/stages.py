"""Nested SELECTs, so that a value with many uses is computed once."""

from sqlglot import exp

from skdisc.export._sql.engines import Engine
from skdisc.export._sql.syntax import Node, integer, name

_TABLE = "raw"


def raw(column: str) -> Node:
    """Qualified, or SQLite would read the name of an absent column as text."""
    return exp.Column(this=name(column), table=name(_TABLE))


class Stages:
    """Each value goes in the first SELECT that can compute it, and is passed on to its last use."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._values: dict[str, tuple[int, Node]] = {}
        self._last_use: dict[str, int] = {}

    def define(self, node: Node) -> Node:
        """A column that holds it. It may read raw columns or defined ones, but not both."""
        used = _defined_in(node)
        stage = max((self._values[column][0] + 1 for column in used), default=0)
        for column in used:
            self._last_use[column] = max(self._last_use[column], stage)
        own = f"v{len(self._values)}"
        self._values[own], self._last_use[own] = (stage, node), stage
        return exp.Column(this=exp.Identifier(this=own, quoted=False))

    def select(self, outputs: list[tuple[str, Node]], table: list[str]) -> Node:
        n_stages = 1 + max((stage for stage, _ in self._values.values()), default=-1)
        for _, node in outputs:
            self._last_use.update(dict.fromkeys(_defined_in(node), n_stages))
        parts = dict(zip(("this", "db", "catalog"), map(name, table[::-1]), strict=False))
        source = exp.Table(**parts, alias=exp.TableAlias(this=name(_TABLE)))
        for number in range(n_stages):
            columns = [
                exp.alias_(node, own, copy=False) if stage == number else exp.column(own)
                for own, (stage, node) in self._values.items()
                if stage <= number < self._last_use[own]
            ]
            inner = self._select(columns or [exp.alias_(integer(1), "one")], source)
            if self.engine.inlines:
                inner.set("offset", exp.Offset(expression=integer(0)))
            if self.engine.no_limit is not None:
                inner.set("limit", exp.Limit(expression=integer(self.engine.no_limit)))
            source = inner.subquery(f"s{number}", copy=False)
        return self._select([exp.Alias(this=n, alias=name(own)) for own, n in outputs], source)

    def _select(self, columns: list[Node], source: Node) -> Node:
        if len(columns) > self.engine.most_columns:
            raise ValueError(
                f"The query needs {len(columns):,} columns at once, but this dialect allows "
                f"{self.engine.most_columns:,}. Use fewer fields or classes, or dialect='duckdb'."
            )
        return exp.Select(expressions=columns).from_(source, copy=False)


def _defined_in(node: Node) -> set[str]:
    return {column.name for column in node.find_all(exp.Column) if not column.table}
