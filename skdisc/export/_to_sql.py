"""A model as one SQL query."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from skdisc._core.params import check_int
from skdisc.export._formula import make_formula


def to_sql(
    model: Any,
    table: str | tuple[str, ...] = "data",
    *,
    dialect: str = "duckdb",
    keep: Sequence[str] = (),
    offset: str | int | None = None,
    max_bytes: int | None = None,
) -> str:
    """Write a SQL query that computes a model's predictions from a table's raw columns.

    It needs sqlglot. A field that SQL cannot express exactly, such as a hashed one, raises a
    ValueError that names it. In the query's result, a row that `predict` would refuse gets NULL.

    Parameters
    ----------
    model : estimator
        A fitted additive model, or a pipeline of one of skdisc's encoders, any crosses and a linear
        model, or a fitted search such as `GridSearchCV` over those.
    table : str or tuple of str, default="data"
        The table or view to read. Its columns are named as in `fit`, or ``x0``, ``x1``, ... if they
        had no names. A string is one name even if it has a dot, so pass ``("schema", "table")`` or
        ``("catalog", "schema", "table")`` for a qualified name.
    dialect : str, default="duckdb"
        One of "duckdb", "sqlite", "postgres", "mysql" (also for MariaDB), "spark", "databricks",
        "clickhouse", "tsql", "bigquery", "snowflake" and "trino".
    keep : list of str, default=()
        Columns of the table to return as they are. The rows may come back in any order, so include
        a key.
    offset : str or 0, optional
        The column that holds the offset, such as the log of the exposure, or 0 for the rate per
        unit. Required if the model was fitted with an offset.
    max_bytes : int, optional
        A longer query is refused. The default is the limit that the dialect's server has unless
        it is configured otherwise, such as ClickHouse's 256 KB.

    Returns
    -------
    str
        One SELECT, which can also serve as a subquery or a view. It returns the columns in `keep`,
        then ``prediction`` and, for a classifier, ``probability_<class>`` for each class.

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
    if max_bytes is not None:
        check_int("max_bytes", max_bytes, 1)
    return write_query(make_formula(model, offset), parts, dialect, kept, max_bytes)


def _names(argument: str, given: Any) -> list[str]:
    names = list(given) if hasattr(given, "__iter__") and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} takes names as strings; got {given!r:.80}.")
    return list(map(str, names))
