"""A model as one SQL query."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from skdisc.export._plan import make_plan


def to_sql(
    model: Any,
    table: str | tuple[str, ...] = "data",
    *,
    dialect: str = "duckdb",
    keep: Sequence[str] = (),
    offset: str | int | None = None,
) -> str:
    """Write a SELECT that computes a model's predictions from a table's raw columns.

    What SQL cannot express exactly is refused, with the field's name. A row that `predict` would
    refuse gets NULL.

    Parameters
    ----------
    model : estimator
        A fitted additive estimator, or a pipeline of skdisc's encoders, crosses and a linear model.
    table : str or tuple of str, default="data"
        A table or view with the columns of `fit`. With a schema, pass ``("schema", "table")``.
    dialect : str, default="duckdb"
        One of sqlglot's dialects, such as "sqlite" or "postgres".
    keep : list of str, default=()
        Columns to return as they are. Rows come in any order, so name a key.
    offset : str or 0, optional
        The column that holds the offset, or 0 for the rate. A model fitted with one needs it.

    Returns
    -------
    str
        The query. It returns the columns in `keep`, then ``prediction`` and, for a classifier,
        ``probability_<class>`` for each class.

    Examples
    --------
    >>> import sqlite3
    >>> from skdisc import AdditiveClassifier
    >>> from skdisc.export import to_sql
    >>> rows = [{"age": age} for age in range(100)]
    >>> model = AdditiveClassifier().fit(rows, ["young"] * 50 + ["old"] * 50)
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE people AS SELECT 20 AS age")
    >>> database.execute(to_sql(model, "people", dialect="sqlite")).fetchone()[0]
    'young'
    >>> database.close()
    """
    try:
        import sqlglot  # noqa: F401
    except ImportError as error:
        raise ImportError('to_sql needs sqlglot. Run: pip install "sqlglot>=30"') from error
    from skdisc.export._sql.query import write_query

    parts = _names("table", table)
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"table must be a name, or a tuple of up to three; got {table!r:.80}.")
    kept = _names("keep", keep)
    if repeated := [name for name, count in Counter(kept).items() if count > 1]:
        raise ValueError(f"keep lists {repeated[0]!r} more than once. List each column once.")
    return write_query(make_plan(model, offset), parts, dialect, kept)


def _names(argument: str, given: Any) -> list[str]:
    names = list(given) if hasattr(given, "__iter__") and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} takes names as strings; got {given!r:.80}.")
    return list(map(str, names))
