"""The queries run on real engines. SKDISC_POSTGRES, a connection string, adds that server."""

import os
import sqlite3
import sys
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skdisc
from skdisc.export import to_sql
from tests.export.export_cases import N_CASES, Case, expected, make_case

ENGINES = ["duckdb", "sqlite", *["postgres"] * ("SKDISC_POSTGRES" in os.environ)]
each_engine = pytest.mark.parametrize("dialect", ENGINES)
case_of = cache(make_case)


def connect(dialect):
    if dialect == "postgres":
        import psycopg

        return psycopg.connect(os.environ["SKDISC_POSTGRES"], options="-c jit=off")
    return duckdb.connect() if dialect == "duckdb" else sqlite3.connect(":memory:")


def column_type(column):
    if column.dtype.kind == "M":
        return "TIMESTAMPTZ" if column.dt.tz else "TIMESTAMP"
    return {"f": "FLOAT8", "i": "BIGINT", "b": "BOOLEAN"}.get(column.dtype.kind, "TEXT")


def run(query, X, dialect):
    """The result in the order of X, by its first column."""
    X = X.assign(row=np.arange(len(X)))
    names = ['"' + name.replace('"', '""') + '"' for name in X]
    types = ", ".join(f"{name} {column_type(X[own])}" for name, own in zip(names, X, strict=True))
    with closing(connect(dialect)) as database:
        database.execute(f"CREATE TEMPORARY TABLE data ({types})")
        if dialect == "duckdb":
            database.from_df(X).insert_into("data")
        else:
            cells = X.astype(object).where(X.notna(), None).to_numpy().tolist()
            rows = [[str(c) if isinstance(c, pd.Timestamp) else c for c in row] for row in cells]
            marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * X.shape[1])
            database.cursor().executemany(f"INSERT INTO data VALUES ({marks})", rows)
        cursor = database.execute(query)
        result = pd.DataFrame(cursor.fetchall(), columns=[own[0] for own in cursor.description])
    return result.sort_values("row").reset_index(drop=True)


def check(case, dialect):
    X, offset = case.X, None
    if case.offset is not None:
        X, offset = X.assign(shift=case.offset), "shift"
    result = run(to_sql(case.model, dialect=dialect, keep=["row"], offset=offset), X, dialect)
    if is_classifier(case.model):
        names = [f"probability_{label}" for label in case.model.classes_]
        assert list(result) == ["row", "prediction", *names]
        np.testing.assert_allclose(result[names], expected(case, "predict_proba"), 0, 1e-5)
        assert result["prediction"].tolist() == expected(case).tolist()
    else:
        np.testing.assert_allclose(result["prediction"], expected(case), 5e-6, 5e-6)


def linear(*steps):
    return make_pipeline(*steps, skdisc.SparseLinearRegressor(max_iter=2, random_state=0))


@each_engine
@pytest.mark.parametrize("seed", range(N_CASES))
def test_the_query_agrees_with_predict(seed, dialect):
    check(case_of(seed), dialect)


@each_engine
@pytest.mark.filterwarnings("ignore")
def test_many_categories_and_a_sparse_cross(dialect):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.integers(0, 1500, 3000), "b": rng.integers(0, 200, 3000)})
    X["a"] = "k" + X["a"].astype(str)
    encoder = skdisc.TableEncoder(encodings="categorical")
    model = linear(encoder, skdisc.SparseKernelExpander("a^b", out_bits=20)).fit(
        X, rng.normal(size=3000)
    )
    check(Case(model, pd.concat([X[:200], X[:200].assign(b=7)]), None), dialect)


@each_engine
@pytest.mark.filterwarnings("ignore")
def test_edges_of_any_size_are_exact(dialect):
    rng = np.random.default_rng(0)
    edges = np.sort(rng.normal(size=200) * 10.0 ** rng.integers(-300, 300, 200))
    X = pd.DataFrame({"x": np.r_[edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]})
    for encoder in (
        skdisc.TableEncoder(encodings={"x": list(edges)}),
        skdisc.BucketOneHotEncoder([edges]),
    ):
        check(Case(linear(encoder).fit(X, rng.normal(size=600)), X, None), dialect)


@each_engine
@pytest.mark.filterwarnings("ignore")
def test_a_row_that_predict_refuses_gets_null(dialect):
    X = pd.DataFrame({"a": ["u", "v"] * 10, "x": np.arange(20.0)})
    encoder = skdisc.TableEncoder(encodings={"x": "passthrough"}, handle_unknown="error")
    model = linear(encoder).fit(X, X["x"])
    new = pd.DataFrame({"a": ["u", "w", None, "u", "u"], "x": [1, 1, 1, np.nan, np.inf]})
    result = run(to_sql(model, dialect=dialect, keep="row"), new, dialect)
    assert result["prediction"].isna().tolist() == [False, True, True, True, True]


def test_nan_and_collations_in_duckdb_and_text_for_a_number_in_sqlite():
    X = pd.DataFrame({"a": ["u", "U"] * 10, "x": [1.0, 2.0, 3.0, np.nan] * 5})
    model = linear(skdisc.TableEncoder()).fit(X, np.arange(20) % 4)
    for dialect, x in ("duckdb", "'NaN'"), ("sqlite", "NULL"):
        with closing(connect(dialect)) as database:
            database.execute("CREATE TABLE data (a TEXT COLLATE NOCASE, x DOUBLE)")
            database.execute(f"INSERT INTO data VALUES ('U', {x}), ('u', 3)")
            query = to_sql(model, dialect=dialect)
            found = database.execute(query).fetchall()
            np.testing.assert_allclose(np.ravel(found), model.predict(X.iloc[[3, 2]]), 1e-6)
            if dialect == "sqlite":
                database.execute("UPDATE data SET x = ''")
                assert database.execute(query).fetchall() == [(None,), (None,)]


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark", "trino", "mysql", "tsql"])
def test_other_dialects_parse_as_one_select(dialect):
    (query,) = sqlglot.parse(to_sql(case_of(1).model, dialect=dialect), dialect)
    assert query.named_selects[0] == "prediction"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("columns", "steps", "message"),
    [
        ({"a": ["u", "v"]}, [skdisc.TableEncoder(encodings="hashed")], "'a'.*hashes text"),
        ({"a": [1, 2]}, [skdisc.TableEncoder(encodings="hashed")], "'a'.*hashed"),
        ({"a": [[1], [2]]}, [skdisc.TableEncoder()], "'a'.*lists"),
        ({"a": ["u", "v\0"]}, [skdisc.TableEncoder()], "'a'.*NUL"),
        ({"a": [1, 2], "A": [1, 2]}, [skdisc.TableEncoder()], "'A'.*'a'"),
        ({"a": [1, 2]}, [StandardScaler()], "'a'.*StandardScaler"),
        ({"a": [1, 2]}, [skdisc.TableEncoder(encodings={"a": StandardScaler()})], "'a'.*Scaler"),
        (
            {"a": range(50), "b": range(50)},
            [skdisc.TableEncoder(), skdisc.SparseKernelExpander("a^b", out_bits=8)],
            "'a\\^b'.*hashed",
        ),
    ],
)
def test_refusals_name_the_field(columns, steps, message):
    X = pd.concat([pd.DataFrame(columns)] * 10)
    with pytest.raises(ValueError, match=message):
        to_sql(linear(*steps).fit(X, np.arange(len(X)) % 2))


def test_boolean_classes_are_numbers_in_tsql():
    """A condition such as (1 = 0) is no value there."""
    model = skdisc.AdditiveClassifier().fit(np.arange(20.0)[:, None], np.arange(20) > 9)
    assert 'THEN FALSE ELSE TRUE END AS "prediction"' in to_sql(model)
    assert "THEN 0 ELSE 1 END AS [prediction]" in to_sql(model, dialect="tsql")


def named_query(dialect, column="x", label="a", table="data", keep="row", offset="shift"):
    X = pd.DataFrame({column: np.arange(20.0)})
    model = skdisc.AdditiveClassifier().fit(X, [label] * 10 + ["b"] * 10)
    return to_sql(model, table, dialect=dialect, keep=keep, offset=offset)


@pytest.mark.parametrize(
    ("argument", "room", "message"),
    [
        ("column", 63, "column name"),
        ("keep", 63, "column name"),
        ("offset", 63, "column name"),
        ("table", 63, "table name"),
        ("label", 63 - len("probability_"), "output column"),
    ],
)
def test_postgres_takes_names_of_up_to_63_bytes(argument, room, message):
    fits, too_long = "é" + "n" * (room - 2), "é" + "n" * (room - 1)
    assert fits in named_query("postgres", **{argument: fits})
    with pytest.raises(ValueError, match=f"{message} '.*{too_long}' has 64 bytes.*allows 63"):
        named_query("postgres", **{argument: too_long})
    assert too_long in named_query("duckdb", **{argument: too_long})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("argument", ["column", "keep", "offset", "table"])
def test_an_empty_name_is_refused(argument):
    with pytest.raises(ValueError, match="name '' is empty"):
        named_query("duckdb", **{argument: ""})


def wide_case(n_fields):
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, n_fields))).add_prefix("x")
    encoder = skdisc.TableEncoder(encodings="categorical")
    return Case(linear(encoder).fit(X, np.arange(30) % 3), X, None)


@pytest.mark.filterwarnings("ignore")
def test_the_widest_query_that_is_written_for_sqlite_runs():
    """Each field takes two columns there, its value and the check of its type; `row` takes one."""
    check(wide_case(999), "sqlite")
    with pytest.raises(ValueError, match="needs 2,001 columns.*allows 2,000"):
        to_sql(wide_case(1000).model, dialect="sqlite", keep="row")


@pytest.mark.parametrize(("dialect", "most"), [("postgres", 1664), ("snowflake", 1000)])
def test_too_many_columns_are_refused(dialect, most):
    model = skdisc.AdditiveRegressor().fit(np.arange(20.0)[:, None], np.arange(20))
    keep = [f"k{number}" for number in range(most)]
    assert f"k{most - 2}" in to_sql(model, dialect=dialect, keep=keep[:-1])
    with pytest.raises(ValueError, match=f"needs {most + 1:,} columns.*allows {most:,}"):
        to_sql(model, dialect=dialect, keep=keep)
    assert keep[-1] in to_sql(model, dialect="duckdb", keep=keep)


def test_bad_arguments(monkeypatch):
    model = case_of(0).model
    with pytest.raises(ValueError, match="offset=0"):
        to_sql(model)
    with pytest.raises(TypeError, match="column's name"):
        to_sql(model, offset=1)
    with pytest.raises(ValueError, match="'prediction'"):
        to_sql(model, offset=0, keep=["prediction"])
    with pytest.raises(ValueError, match="postgres"):
        to_sql(model, offset=0, dialect="postgresql")
    with pytest.raises(ValueError, match="tsql.*got 'mssql'"):
        to_sql(model, offset=0, dialect="mssql")
    with pytest.raises(ValueError, match="keep lists 'row' more than once"):
        to_sql(model, offset=0, keep=["row", "row"])
    with pytest.raises(TypeError, match="got WideDeepClassifier.*to_onnx"):
        to_sql(skdisc.WideDeepClassifier())
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match='pip install "sqlglot'):
        to_sql(model)
