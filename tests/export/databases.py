"""Real databases to run the queries on.

SKDISC_ENGINES lists those to test, and one that cannot be reached is a failure. The servers are
found through SKDISC_POSTGRES, a connection string, and SKDISC_MYSQL, a socket's path.
"""

import os
import sqlite3
import tempfile
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

ENGINES = os.environ.get("SKDISC_ENGINES", "duckdb,sqlite").split(",")


def on(*dialects):
    """Runs a test with `database` as each of these engines, or as all, if they are listed."""
    wanted = [dialect for dialect in ENGINES if dialect in dialects or not dialects]
    return pytest.mark.parametrize("database", wanted, indirect=True)


class Database:
    """Holds one table, `data`. Its sessions have settings that a query must not depend on."""

    quote, mark = '"', "%s"
    settings = ()

    def __init__(self):
        self.connection = self.connect()
        for setting in self.settings:
            self.execute(setting)

    def close(self):
        self.connection.close()

    def execute(self, statement):
        cursor = self.connection.cursor()
        cursor.execute(statement)
        if cursor.description is None:
            return None
        return pd.DataFrame(list(cursor.fetchall()), columns=[c[0] for c in cursor.description])

    def quoted(self, name):
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote

    def create(self, column_type, cells):
        """A column `x` of cells that are written in SQL."""
        self.execute("DROP TABLE IF EXISTS data")
        self.execute(f"CREATE TABLE data ({self.quoted('row')} INT, x {column_type}){self.storage}")
        rows = ", ".join(f"({row}, {cell})" for row, cell in enumerate(cells))
        self.execute(f"INSERT INTO data VALUES {rows}")

    storage = ""

    def load(self, X):
        self.execute("DROP TABLE IF EXISTS data")
        columns = ", ".join(f"{self.quoted(name)} {self.type_of(X[name])}" for name in X)
        self.execute(f"CREATE TABLE data ({columns})")
        self.insert(X)

    def type_of(self, column):
        if column.dtype.kind == "M":
            return "TIMESTAMPTZ" if column.dt.tz else "TIMESTAMP"
        if column.dtype == np.float32:
            return "FLOAT4"
        types = {"f": "FLOAT8", "i": "BIGINT", "u": "DECIMAL(20)", "b": "BOOLEAN"}
        return types.get(column.dtype.kind, "TEXT")

    def insert(self, X):
        cells = X.astype(object).where(X.notna(), None).to_numpy().tolist()
        rows = [[self.time(c) if isinstance(c, pd.Timestamp) else c for c in row] for row in cells]
        marks = ", ".join([self.mark] * X.shape[1])
        self.connection.cursor().executemany(f"INSERT INTO data VALUES ({marks})", rows)

    def time(self, cell):
        return str(cell)

    def fetch(self, query="SELECT * FROM data"):
        return self.execute(query).sort_values("row").reset_index(drop=True)

    def run(self, query, X):
        """The result in the order of X. The query has to keep the column `row`."""
        self.load(X.assign(row=np.arange(len(X))))
        return self.fetch(query)


class DuckDB(Database):
    dialect, settings = "duckdb", ["SET TimeZone = 'America/St_Johns'"]

    def connect(self):
        return duckdb.connect()

    def execute(self, statement):
        return self.connection.execute(statement).df()

    def insert(self, X):
        self.connection.from_df(X).insert_into("data")


class SQLite(Database):
    dialect, mark = "sqlite", "?"

    def connect(self):
        return sqlite3.connect(":memory:")


class Postgres(Database):
    dialect = "postgres"
    settings = (
        "SET jit = off",
        "SET search_path = pg_temp",
        "SET TimeZone = 'America/St_Johns'",
        "SET standard_conforming_strings = off",
    )

    def connect(self):
        import psycopg

        return psycopg.connect(os.environ["SKDISC_POSTGRES"], autocommit=True)


class MySQL(Database):
    dialect, quote = "mysql", "`"
    settings = (
        "CREATE DATABASE skdisc_tests CHARACTER SET utf8mb4",
        "USE skdisc_tests",
        "SET time_zone = '+00:00'",
    )

    def connect(self):
        import pymysql

        return pymysql.connect(unix_socket=os.environ["SKDISC_MYSQL"], user="root", autocommit=True)

    def close(self):
        self.execute("DROP DATABASE skdisc_tests")
        super().close()

    def type_of(self, column):
        return "DATETIME(6)" if column.dtype.kind == "M" else super().type_of(column)

    def time(self, cell):
        return str(cell.tz_convert(None) if cell.tz else cell)


class _FromParquet(Database):
    quote = "`"

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        super().__init__()

    def close(self):
        self.folder.cleanup()

    def load(self, X):
        path = Path(self.folder.name, "data.parquet")
        X.to_parquet(path, index=False, coerce_timestamps="us")
        self.execute("DROP TABLE IF EXISTS data")
        self.read(path, X)


@cache
def _spark():
    from pyspark.sql import SparkSession

    warehouse = tempfile.TemporaryDirectory()
    settings = {"spark.ui.enabled": "false", "spark.sql.warehouse.dir": warehouse.name}
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate(), warehouse


class Spark(_FromParquet):
    dialect, storage = "spark", " USING parquet"
    settings = ("SET TIME ZONE 'America/St_Johns'", "SET spark.sql.ansi.enabled = true")

    def connect(self):
        return _spark()[0]

    def execute(self, statement):
        result = self.connection.sql(statement)
        return pd.DataFrame(list(map(tuple, result.collect())), columns=result.columns)

    def read(self, path, X):
        self.connection.read.parquet(str(path)).createOrReplaceTempView("data")


class ClickHouse(_FromParquet):
    dialect, storage = "clickhouse", " ENGINE = Memory"
    settings = ("SET session_timezone = 'America/St_Johns'", "SET max_query_size = 10000000")

    def connect(self):
        from chdb.session import Session

        return Session()

    def close(self):
        self.connection.close()
        super().close()

    def execute(self, statement):
        import pyarrow as pa

        result = self.connection.query(statement, "Arrow").bytes()
        return pa.ipc.open_file(result).read_pandas() if result else None

    def read(self, path, X):
        self.execute(f"CREATE TABLE data{self.storage} AS SELECT * FROM file('{path}')")


DATABASES = {kind.dialect: kind for kind in (DuckDB, SQLite, Postgres, MySQL, Spark, ClickHouse)}
