"""The order of a stream's rows, and rows that are empty, mispaired or hold query ids."""

import io

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

import skdisc.dask
from skdisc import (
    SparseFMClassifier,
    SparseLinearClassifier,
    SparseLinearRegressor,
    SparseMLPClassifier,
    TableEncoder,
    fit_stream,
)
from skdisc.io import iter_svmlight, load_svmlight

RNG, N = np.random.default_rng(0), 12_000
X = RNG.normal(size=(N, 2))
SCORE = X[:, 0] + RNG.logistic(size=N)
TIME = np.linspace(0, 1, N)
TARGETS = {
    "two classes": SCORE > 1,
    "a rare class": SCORE > 5.5,
    "three classes": np.array(["low", "mid", "top"])[np.digitize(SCORE, [-1, 1])],
    "sixty classes": RNG.permutation(60)[SCORE.argsort().argsort() // 200],
    "numbers": SCORE,
    "mostly zero": np.maximum(SCORE - 3, 0),
    "counts": RNG.poisson(np.exp(X[:, 0] / 2)).astype(float),
}


def model_of(y):
    return (SparseLinearRegressor if y.dtype == float else SparseLinearClassifier)(random_state=0)


def stream(y, order, n_batches=12):
    return lambda: ((X[rows], y[rows]) for rows in np.array_split(order, n_batches))


def on_dask(model, table, **arguments):
    with dask.config.set(scheduler="synchronous", num_workers=2):
        return skdisc.dask.fit(model, dd.from_pandas(table, 6, sort=False), **arguments)


@pytest.mark.parametrize("n_batches", [4, 30])
@pytest.mark.parametrize("target", TARGETS)
def test_a_stream_sorted_by_y_is_refused(target, n_batches):
    y = TARGETS[target]
    order = np.argsort(y, kind="stable")
    for rows in order, order[::-1]:
        with pytest.raises(ValueError, match="sorted or grouped by"):
            fit_stream(model_of(y), stream(y, rows, n_batches))
    assert fit_stream(model_of(y), stream(y, np.arange(N), n_batches)).n_iter_ == 1


def test_other_orders_by_label_are_refused():
    y = TARGETS["two classes"]
    nearly = np.argsort(y ^ (RNG.random(N) < 0.02), kind="stable")
    for order in nearly, np.lexsort([y, TIME > 0.5]):
        with pytest.raises(ValueError, match="sorted or grouped by label"):
            fit_stream(SparseFMClassifier(random_state=0), stream(y, order))
    warm = SparseMLPClassifier(max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="sorted or grouped by label"):
        fit_stream(warm, stream(y, np.argsort(y)), warm_start=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_batches", [12, 600])
def test_drift_is_not_taken_for_sorting(n_batches):
    late = TIME > 0.9
    for y in SCORE + 3 * TIME > 4, SCORE + 4 * (TIME > 0.5) > 4, SCORE + 10 * TIME:
        model = fit_stream(model_of(y), stream(y, np.arange(N), n_batches))
        mean = (model.predict(X) if y.dtype == float else model.predict_proba(X)[:, 1]).mean()
        assert abs(mean - y[late].mean()) < abs(mean - y.mean())


@pytest.mark.parametrize("kind", [SparseLinearClassifier, SparseFMClassifier, SparseMLPClassifier])
def test_a_stream_sorted_by_a_column_is_calibrated(kind):
    y, pipeline = TARGETS["two classes"], make_pipeline(TableEncoder(), kind(random_state=0))
    fit_stream(pipeline, stream(y, np.argsort(X[:, 0])))
    assert pipeline.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_batches_may_be_sorted_inside():
    y = TARGETS["two classes"]
    model = fit_stream(model_of(y), stream(y, np.lexsort([y, np.arange(N) // 1000])))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_dask_takes_partitions_that_are_sorted_by_label():
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=TARGETS["two classes"]).sort_values("y")
    model = on_dask(SparseFMClassifier(random_state=0), table, y="y")
    mean = model.predict_proba(table[["a", "b"]])[:, 1].mean()
    assert mean == pytest.approx(table.y.mean(), abs=0.02)


def test_columns_that_cancel_do_not_stall_a_fit_from_batches():
    known, year = RNG.random(N) < 0.7, RNG.integers(1990, 2021, N)
    table = pd.DataFrame({"year": year * known * 1.0, "known": known * 1.0})
    y = known * (year - 2005) / 9 + 0.3 * RNG.normal(size=N)
    best = SparseLinearRegressor(optimizer="newton", random_state=0).fit(table, y).score(table, y)
    streamed = fit_stream(model_of(y), lambda: [(table, y)])
    for model in streamed, on_dask(model_of(y), table.assign(y=y), y="y"):
        assert model.score(table, y) > best - 0.02 > 0.8


@pytest.mark.parametrize("labels", [["no", "yes"], [0, 1], [False, True]])
def test_empty_rows_are_left_out(labels):
    table = pd.DataFrame({"a": X[:600, 0], "id": np.arange(600) % 3, "w": 1 + TIME[:600]})
    clean = table.assign(y=np.take(labels, SCORE[:600] > 0)).to_csv(index=False)
    padded = clean + ",,,\n" * 300  # the third batch is partly empty, and the fourth wholly

    def pipeline():
        return make_pipeline(TableEncoder(), SparseLinearClassifier(random_state=0))

    def streamed(read):
        return fit_stream(pipeline(), read, y="y", sample_weight="w")

    expected = streamed(lambda: pd.read_csv(io.StringIO(clean), chunksize=250))
    rows = table[["a", "id"]]
    for model in (
        streamed(lambda: pd.read_csv(io.StringIO(padded), chunksize=250)),
        streamed(lambda: pl.read_csv(padded.encode()).iter_slices(250)),
    ):
        assert_array_equal(model.classes_, labels)
        np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), 1e-5)
    with dask.config.set({"dataframe.convert-string": False}):
        model = on_dask(pipeline(), pd.read_csv(io.StringIO(padded)), y="y", sample_weight="w")
    assert_array_equal(model.classes_, labels)


def test_an_index_in_another_order_is_refused():
    table, y = pd.DataFrame(X[:99], columns=["a", "b"]), pd.Series(SCORE[:99])
    for batch in (table, y[::-1]), (table, y, y.abs()[::-1]):
        with pytest.raises(ValueError, match="index of X in another order"):
            fit_stream(model_of(y), lambda batch=batch: [batch])
    with pytest.raises(ValueError, match="index of X in another order"):
        fit_stream(model_of(y), lambda: [(table, y)], validation=(table, y[::-1]))
    frame, reversed_y = (dd.from_pandas(each, 1, sort=False) for each in (table, y[::-1]))
    with dask.config.set(scheduler="synchronous"), pytest.raises(ValueError, match="another order"):
        skdisc.dask.fit(model_of(y), frame, reversed_y)


@pytest.mark.parametrize("weight", ["", ":2"])
def test_query_ids_are_never_weights(weight):
    text = "".join(f"{row % 2}{weight} qid:{1 + row // 4} 0:1\n" for row in range(40)).encode()
    options = {"n_features": 1, "query_id": True, "sample_weight": bool(weight)}
    rows = load_svmlight(io.BytesIO(text), **options)
    matrix, y, queries, model = rows[0], rows[1], rows[-1], SparseLinearRegressor(random_state=0)
    for call in (
        lambda: fit_stream(model, lambda: iter_svmlight(io.BytesIO(text), **options)),
        lambda: fit_stream(model, lambda: [(matrix[:9], y[:9] > 0, queries[:9])]),
        lambda: fit_stream(model, lambda: [(matrix, y)], validation=rows),
        lambda: model.fit(matrix, y, queries),
        lambda: model.partial_fit(matrix, y, queries),
    ):
        with pytest.raises(ValueError, match="query ids"):
            call()
    for weights in 1 / queries, np.bincount(queries)[queries]:
        assert model.fit(matrix, y, weights, groups=queries).n_features_in_ == 1
