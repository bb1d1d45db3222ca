"""What differs between databases, beyond the syntax that sqlglot knows."""

from typing import Any

from skdisc.export._sql.engines.base import Engine
from skdisc.export._sql.engines.clickhouse import ClickHouse
from skdisc.export._sql.engines.duckdb import DuckDB
from skdisc.export._sql.engines.from_manuals import TSQL, BigQuery, Snowflake, Trino
from skdisc.export._sql.engines.mysql import MySQL
from skdisc.export._sql.engines.postgres import Postgres
from skdisc.export._sql.engines.spark import Spark
from skdisc.export._sql.engines.sqlite import SQLite

# sqlglot writes other dialects too, but it does not know how they compare text or read dates.
_ENGINES: dict[str, type[Engine]] = {
    "bigquery": BigQuery,
    "clickhouse": ClickHouse,
    "databricks": Spark,
    "duckdb": DuckDB,
    "mysql": MySQL,
    "postgres": Postgres,
    "snowflake": Snowflake,
    "spark": Spark,
    "sqlite": SQLite,
    "trino": Trino,
    "tsql": TSQL,
}


def find_engine(dialect: Any) -> Engine:
    if not isinstance(dialect, str):
        raise TypeError(f"dialect must be a name such as 'duckdb'; got {dialect!r:.60}.")
    if dialect not in _ENGINES:
        raise ValueError(
            f"dialect must be one of {', '.join(_ENGINES)}; got {dialect!r:.60}. MariaDB takes "
            "'mysql' and SQL Server 'tsql'. For another database, score an extract with DuckDB, "
            "or use to_onnx."
        )
    return _ENGINES[dialect](dialect)
