"""Each row of a Dask collection meets its own y, weight and offset, or the call is refused."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer

import skdisc
import skdisc.dask
from skdisc._fitting import dask_collections

N = 600
ROWS = pd.DataFrame(
    {"row": np.arange(N), "key": np.random.default_rng(0).integers(0, 9, N)}
).assign(a=1.0, b=2.0, c=3.0, y=lambda t: t.row, w=lambda t: t.row + 1.0, o=lambda t: -t.row)
FEATURES = ["row", "key", "a", "b", "c"]


class Witness(TransformerMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, offset=None):
        self.seen_ = np.asarray(X)[:, 0], y, sample_weight, offset
        return self

    def transform(self, X):
        return X


def assert_paired(X, y, n_rows=None, **others):
    rows, y, weights, offsets = skdisc.dask.fit(Witness(), X, y, **others).seen_
    assert len(rows) == n_rows if n_rows else len(rows) > 100
    assert_array_equal(y, rows)
    if others:
        assert_array_equal(weights, rows + 1)
        assert_array_equal(offsets, -rows)


@pytest.fixture(autouse=True)
def threads():
    with dask.config.set(scheduler="threads", num_workers=3):
        yield


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(ROWS, npartitions=6).to_parquet(folder)
    return dd.read_parquet(folder)


def keys(n_partitions):
    return dd.from_pandas(pd.DataFrame({"key": np.arange(9), "z": 1.0}), npartitions=n_partitions)


def scrambled(part):
    return part.sample(frac=1)


MADE = {
    "read": lambda frame: frame,
    "filter": lambda frame: frame[frame.key > 2],
    "merge": lambda frame: frame.merge(keys(3), on="key"),
    "broadcast": lambda frame: frame.merge(keys(3), on="key", broadcast=True),
    "shuffle": lambda frame: frame.shuffle("key"),
    "set_index": lambda frame: frame.set_index("key", drop=False),
    "sort": lambda frame: frame.sort_values("key"),
    "sort and filter": lambda frame: frame.sort_values("key").query("row > 50"),
    "repartition": lambda frame: frame.shuffle("key").repartition(npartitions=2),
    "concat": lambda frame: dd.concat([frame, frame.shuffle("key")]),
    "unseeded": lambda frame: frame.map_partitions(scrambled),
    "persisted": lambda frame: frame.shuffle("key").persist(),
}


@pytest.mark.parametrize("made", MADE)
def test_columns_of_one_frame(parquet, made):
    frame = MADE[made](parquet)
    assert_paired(frame[FEATURES], frame.y + 0, sample_weight=frame.w, offset=frame.o)
    assert_paired(frame, "y", sample_weight="w", offset=frame.o)


# Dask has no public way to ask whether rows were reordered, so its tasks are known by their names.
REORDERINGS = {
    "diskshuffle-": lambda frame: frame.shuffle("key", shuffle_method="disk"),
    "p2pshuffle-": lambda frame: frame.shuffle("key", shuffle_method="p2p"),
    "simpleshuffle-": lambda frame: frame.shuffle("key", shuffle_method="simple"),
    "taskshuffle-": lambda frame: frame.shuffle("key", shuffle_method="tasks", max_branch=2),
    "hashjoinp2p-": lambda frame: frame.merge(keys(3), shuffle_method="p2p", broadcast=False),
    "inter-broadcastjoin-": lambda frame: frame.merge(
        keys(3), shuffle_method="tasks", broadcast=True
    ),
}


@pytest.mark.parametrize("prefix", dask_collections._REORDERING)
def test_dask_still_names_its_shuffles_and_joins_as_expected(prefix):
    frame = dd.from_pandas(ROWS, npartitions=6)
    plain, reordered = (
        dask_collections.read_together({"X": X}, keep_partitions=False)["X"].reorderings
        for X in (frame, REORDERINGS[prefix](frame))
    )
    assert not plain
    assert any(name.startswith(prefix) for name in reordered)


def test_each_filtered_apart_after_a_shuffle(parquet):
    frame = parquet.shuffle("key")
    assert_paired(frame[frame.row > 50][FEATURES], frame.y[frame.row > 50], N - 51)


@pytest.mark.parametrize("made", ["merge", "shuffle", "set_index", "sort"])
def test_arrays_of_a_shuffled_frame(parquet, made):
    frame = MADE[made](dd.from_pandas(ROWS, npartitions=6))
    X = frame[FEATURES]
    for features, y in [(X.values, frame.y.values), (X, frame.y.to_dask_array(lengths=True))]:
        with pytest.raises(ValueError, match="one shuffle.*by name"):
            skdisc.dask.fit(Witness(), features, y)
    whole = frame[["row", "y"]].values
    assert_paired(whole[:, :1], whole[:, 1], N)
    encoded = skdisc.dask.transform(FunctionTransformer().fit(ROWS[FEATURES]), X)
    assert_paired(encoded, frame.y, N)


def test_collections_of_any_source_and_partitions(parquet):
    tables = [
        parquet[FEATURES],
        parquet[FEATURES].optimize(),
        parquet[FEATURES].values,
        da.from_array(ROWS[FEATURES].to_numpy(), ((0, 599, 1), (2, 3))),
    ]
    labels = [
        parquet.y,
        parquet.y.values,
        dd.from_pandas(ROWS.y, npartitions=7),
        da.arange(N, chunks=((10, 0, 590),)),
    ]
    for X, y in itertools.product(tables, labels):
        assert_paired(X, y, N)


def test_a_shuffle_that_is_only_looked_up_does_not_matter():
    frame = dd.from_pandas(ROWS, npartitions=6)
    n_keys = frame[["key"]].shuffle("key").key.nunique()
    assert_paired(frame[FEATURES].assign(n=frame.a / n_keys), frame.y, N)


def test_rows_in_another_order_are_refused(parquet):
    by_tasks = parquet.shuffle("key", shuffle_method="tasks")
    for X, y in [
        (parquet.shuffle("key")[FEATURES], parquet.y),
        (by_tasks[FEATURES], parquet.y.values),
        (parquet.map_partitions(scrambled)[FEATURES], parquet.y),
    ]:
        with pytest.raises(ValueError, match="by name"):
            skdisc.dask.fit(Witness(), X, y)


@pytest.mark.parametrize("made", ["read", "filter", "shuffle", "merge"])
def test_predictions_line_up_with_the_partitions(parquet, made):
    frame = MADE[made](parquet)
    model = skdisc.SparseLinearRegressor(alpha=1e-4).fit(ROWS[["row"]], ROWS.y, offset=ROWS.o)
    predicted = skdisc.dask.predict(model, frame[["row"]], offset=frame.o)
    assert predicted.numblocks == (frame.npartitions,)
    blocks, parts = dask.compute(
        list(predicted.to_delayed(optimize_graph=False)), frame.to_delayed(optimize_graph=False)
    )
    for block, part in zip(blocks, parts, strict=True):
        assert_allclose(block, model.predict(part[["row"]], offset=part.o))
