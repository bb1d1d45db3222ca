"""Rows per second of a large model's SQL query, beside `predict`."""

import argparse
import sqlite3
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

import skdisc
from benchmarks.harness import MissingPackageError, best_time, expect, require
from skdisc.export import to_sql


def workloads(n_rows: int, scale: float) -> dict[str, tuple[Any, Any]]:
    """Each one's table and fitted model."""
    pandas, rng = require("pandas"), np.random.default_rng(0)
    n_fields, n_words, n_shops = (max(2, round(n * scale)) for n in (100, 20_000, 250))
    rows = rng.permutation(n_rows)
    numbers = {f"x{i}": rng.normal(size=n_rows) for i in range(n_fields)}
    words = {"word": [f"w{i}" for i in rows % n_words]}
    pairs = {"shop": rows % n_shops, "item": rows // n_shops % 200}
    ids = {"encodings": "categorical"}
    cross = skdisc.SparseKernelExpander("shop^item")
    found = {}
    for title, columns, steps in [
        (f"{n_fields} fields of 256 bins", numbers, [skdisc.TableEncoder(n_bins=256)]),
        (f"{n_words:,} text categories", words, [skdisc.TableEncoder(**ids)]),
        (f"A cross of {n_shops * 200:,} cells", pairs, [skdisc.TableEncoder(**ids), cross]),
    ]:
        X = pandas.DataFrame(columns)
        model = make_pipeline(*steps, skdisc.SparseLinearRegressor(max_iter=1, random_state=0))
        with warnings.catch_warnings(action="ignore"):
            found[title] = X, model.fit(X, rng.normal(size=n_rows))
    return found


def measure_sql(model: Any, X: Any, dialect: str, repeats: int) -> str:
    require("sqlglot")
    driver = sqlite3 if dialect == "sqlite" else require("duckdb")
    start = time.perf_counter()
    query = to_sql(model, dialect=dialect, keep=["id"])
    writing, table = time.perf_counter() - start, X.assign(id=np.arange(len(X)))
    with closing(driver.connect(":memory:")) as database:
        if dialect == "sqlite":
            table.to_sql("data", database, index=False)
        else:
            database.from_df(table).create("data")
        seconds, rows = best_time(lambda: database.execute(query).fetchall(), repeats)
    found = np.array(sorted(rows))[:, 1]
    expect(np.allclose(found, model.predict(X), 1e-5, 1e-5), f"{dialect} differs from predict")
    return f"{len(X) / seconds:,.0f} rows/s; {len(query) / 1e6:.1f} MB, written in {writing:.1f} s"


MEASURES: dict[str, Callable[[Any, Any, int], str]] = {
    "predict": lambda model, X, n: (
        f"{len(X) / best_time(lambda: model.predict(X), n)[0]:,.0f} rows/s"
    ),
    "DuckDB": lambda model, X, n: measure_sql(model, X, "duckdb", n),
    "SQLite": lambda model, X, n: measure_sql(model, X, "sqlite", n),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sql_export", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows and sizes")
    parser.add_argument("--repeats", type=int, default=3, help="take the best of N (default: 3)")
    given = parser.parse_args(arguments)
    for title, (X, model) in workloads(
        max(1000, round(100_000 * given.scale)), given.scale
    ).items():
        print(f"{title}, {len(X):,} rows")
        for name, measure in MEASURES.items():
            try:
                print(f"  {name}: {measure(model, X, given.repeats)}", flush=True)
            except MissingPackageError as error:
                print(f"  {name}: skipped: {error}")


if __name__ == "__main__":
    main()
