"""fit_stream."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import skdisc
from skdisc import (
    PercentileDiscretizer,
    SparseFMClassifier,
    SparseKernelExpander,
    SparseLinearClassifier,
    SparseLinearRegressor,
    SparseMLPClassifier,
    SparseMLPRegressor,
    TableEncoder,
    fit_stream,
    nn,
    tabular_pipeline,
)
from skdisc._core.inputs.matrix import carried_layout
from skdisc._core.inputs.take import take_rows
from skdisc._fitting import checkpoint as stream_checkpoint
from skdisc._fitting.chunks import Chunk, stack_rows
from skdisc._fitting.sample import Sample
from skdisc._fitting.steps import flat_steps


def table(n_rows, seed=0, classes=True):
    rng = np.random.default_rng(seed)
    a, b, shop = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(0, 8, n_rows)
    X = pd.DataFrame({"a": a, "b": b, "shop": np.array(list("stuvwxyz"))[shop]})
    y = np.sin(2 * a) + (b > 0) * (shop % 2) - 0.3 + rng.logistic(size=n_rows)
    return X, y > 0 if classes else y


def cut(size, *arrays):
    return lambda: (
        tuple(array[at : at + size] for array in arrays) for at in range(0, len(arrays[1]), size)
    )


def encoded(model, **settings):
    return make_pipeline(TableEncoder(16), model(random_state=0, **settings))


def crossed():
    model = SparseLinearClassifier(random_state=0)
    return make_pipeline(TableEncoder(16), "passthrough", SparseKernelExpander("b^shop"), model)


def network():
    last = nn.Linear(nn.ReLU(nn.Linear(nn.SparseData(), 8)))
    return make_pipeline(TableEncoder(16), skdisc.NetworkClassifier(last, random_state=0))


def outputs(pipeline, X):
    return getattr(pipeline, "predict_proba", pipeline.predict)(X)


PIPELINES = {
    "tabular": lambda: tabular_pipeline("classifier", random_state=0),
    "tabular regressor": lambda: tabular_pipeline("regressor", random_state=0),
    "crossed": crossed,
    "mlp": lambda: encoded(SparseMLPClassifier, dropout=0.1),
    "mlp regressor": lambda: encoded(SparseMLPRegressor),
    "network": network,
    "fm": lambda: encoded(SparseFMClassifier),
}
each_pipeline = pytest.mark.parametrize("name", PIPELINES)


class KilledError(Exception):
    pass


def dying(batches, n_batches):
    """Fails once it has given this many batches, over all passes."""
    left = iter(range(n_batches))

    def read():
        for batch in batches():
            if next(left, None) is None:
                raise KilledError
            yield batch

    return read


@pytest.fixture
def eager_saves(monkeypatch):
    monkeypatch.setattr(stream_checkpoint.Checkpoint, "is_due", lambda self: True)


@each_pipeline
def test_loss_is_within_a_percent_of_the_fit_in_memory(name):
    classes = "regressor" not in name
    (X, y), (X_test, y_test) = table(60_000, 0, classes), table(20_000, 1, classes)
    streamed = fit_stream(PIPELINES[name](), cut(5000, X, y), sample_size=30_000)
    loss = log_loss if classes else mean_squared_error
    expected = loss(y_test, outputs(PIPELINES[name]().fit(X, y), X_test))
    assert loss(y_test, outputs(streamed, X_test)) < 1.01 * expected


@pytest.mark.parametrize("model", [SparseLinearClassifier, SparseMLPClassifier])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 0, "b": 2, "c": 1}])
def test_one_batch_gives_the_model_of_fit(model, class_weight):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(300, 4)), rng.choice(list("abc"), 300), rng.integers(0, 3, 300)
    model = model(class_weight=class_weight, max_iter=1, tol=None, random_state=0)
    streamed = fit_stream(clone(model), lambda: [(X, y, weights)])
    assert_allclose(streamed.predict_proba(X), model.fit(X, y, weights).predict_proba(X), atol=1e-5)


def test_the_users_own_steps_are_fitted_on_every_row():
    X = np.random.default_rng(0).normal(size=(400, 2)) + np.arange(400)[:, None]
    scaler, bins = StandardScaler(), PercentileDiscretizer(4)
    pipeline = make_pipeline(make_pipeline(scaler, bins), "passthrough")
    assert fit_stream(pipeline, lambda: ((part, None) for part in np.split(X, 8)), sample_size=5)
    assert flat_steps(pipeline) == [scaler, bins]
    assert_allclose(scaler.mean_, X.mean(0))
    assert (pipeline.transform(X) != clone(pipeline).fit_transform(X)).nnz == 0


def test_weights_reach_the_steps_that_take_them():
    X, weights = np.arange(100.0)[:, None], np.arange(100) ** 2
    streamed = fit_stream(PercentileDiscretizer(4), cut(25, X, X[:, 0], weights))
    expected = PercentileDiscretizer(4).fit(X, sample_weight=weights)
    assert (streamed.transform(X) != expected.transform(X)).nnz == 0


def test_batches_without_rows_or_weight_are_skipped():
    X, y = table(600)
    plain = list(cut(200, X, y)())
    padded = [(X[:0], y[:0]), plain[0], (X[:5], y[:5], np.zeros(5)), *plain[1:]]
    first, second = fit_stream(crossed(), lambda: plain), fit_stream(crossed(), lambda: padded)
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_classes_are_found_in_any_batch_or_given():
    X, y = np.eye(3).repeat(10, 0), np.repeat(["long", "a", "longest"], 10)
    model = SparseLinearClassifier(class_weight={"a": 0})
    assert fit_stream(model, cut(10, X, y)).classes_.tolist() == ["a", "long", "longest"]
    assert len(fit_stream(model, cut(10, X, y), classes=[*y, "z"]).classes_) == 4
    with pytest.raises(ValueError, match=r"(?s)'longest'.*batch 2"):
        fit_stream(model, cut(10, X, y), classes=["a", "long"])


def test_the_sample_is_uniform():
    sample = Sample(2000, 0)
    for rows in np.split(np.arange(100_000), [10, 50_000, *range(50_100, 100_000, 100)]):
        sample.add(Chunk(rows[:, None], rows, None))
    X, y, *_ = sample.rows()
    assert_array_equal(X[:, 0], y)
    assert len(set(y)) == 2000
    assert_allclose(np.bincount(y // 20_000), 400, atol=60)


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, "records", "array", "coo"]
)
def test_every_kind_of_table_is_sampled(kind):
    def make(values):
        columns = {"a": values, "b": values}
        if callable(kind):
            return kind(columns)
        if kind == "records":
            return pd.DataFrame(columns).to_dict("records")
        return (np.array if kind == "array" else sparse.coo_array)(np.c_[values, values])

    taken = take_rows(stack_rows([make([1, 2]), make([3.5, 4.5])]), np.array([0, 2]))
    encoder = TableEncoder().fit(make([1.0, 2.0, 3.5, 4.5]))
    assert (encoder.transform(taken) != encoder.transform(make([1.0, 3.5]))).nnz == 0


def test_taking_and_stacking_keep_the_fields():
    X = TableEncoder().fit_transform(table(20)[0])
    assert carried_layout(stack_rows([take_rows(X, np.arange(3)), X])) is carried_layout(X)


def test_memory_is_flat():
    def peak(n_batches):
        def batches():
            return (table(4000, seed) for seed in range(n_batches))

        tracemalloc.start()
        try:
            fit_stream(crossed(), batches, sample_size=4000)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(60) < 1.25 * peak(15)


def test_validation_stops_early_and_keeps_the_best_weights():
    (X, y), held = table(500), table(2000, 1)
    pipeline = encoded(SparseMLPClassifier, alpha=0.0)
    model = fit_stream(pipeline, cut(100, X, y), epochs=50, validation=held)[-1]
    assert model.n_iter_ == len(model.validation_loss_curve_) < 50
    best = min(model.validation_loss_curve_)
    assert log_loss(held[1], pipeline.predict_proba(held[0])) == pytest.approx(best, rel=1e-4)


def test_progress_shows_rows_per_second(capsys):
    fit_stream(crossed(), cut(100, *table(300)))
    assert capsys.readouterr().err == ""
    fit_stream(crossed(), cut(100, *table(300)), verbose=1)
    shown = capsys.readouterr().err
    assert all(text in shown for text in ("TableEncoder", "pass 1/1", " rows/s"))


@each_pipeline
def test_warm_start_goes_on_as_partial_fit_does(name, tmp_path):
    old, (X, y) = (table(1000, seed, "regressor" not in name) for seed in range(2))
    expected = fit_stream(PIPELINES[name](), cut(250, *old))
    joblib.dump(expected, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    fit_stream(loaded, cut(250, X, y), warm_start=True)
    for part, labels in cut(250, X, y)():
        expected[-1].partial_fit(expected[:-1].transform(part), labels)
    assert_array_equal(outputs(loaded, X), outputs(expected, X))


@each_pipeline
@pytest.mark.parametrize("warm", [False, True])
def test_a_failed_run_changes_nothing_and_resumes(name, warm, tmp_path, eager_saves):
    old, (X, y), held = (table(600, seed, "regressor" not in name) for seed in range(3))
    pipeline = fit_stream(PIPELINES[name](), cut(200, *old))
    before, batches = outputs(pipeline, X), cut(200, X, y)
    settings = {"epochs": 3, "validation": held, "warm_start": warm}
    expected = fit_stream(copy.deepcopy(pipeline), batches, **settings)
    for n_batches in (1, 5, 8):
        path = tmp_path / str(n_batches)
        with pytest.raises(KilledError):
            fit_stream(pipeline, dying(batches, n_batches), checkpoint=path, **settings)
        assert_array_equal(outputs(pipeline, X), before)
        resumed = pickle.loads(pickle.dumps(pipeline))
        fit_stream(resumed, batches, checkpoint=path, **settings)
        assert_array_equal(outputs(resumed, X), outputs(expected, X))
        assert resumed[-1].loss_curve_ == expected[-1].loss_curve_


KILLED_WHILE_SAVING = """
import os, sys
from test_stream import *
stream_checkpoint.Checkpoint.is_due = lambda self: True
saves = iter(range(3))
os.fsync = lambda file: next(saves, None) is None and os._exit(9)
fit_stream(crossed(), cut(100, *table(600)), epochs=2, checkpoint=sys.argv[1])
"""


def test_another_process_resumes_a_run_that_died_while_saving(tmp_path):
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / "run"]
    assert subprocess.run(command, cwd=Path(__file__).parent, check=False).returncode == 9
    X, y = table(600)
    # Too few batches to start again: one shows the columns, and two epochs follow.
    resumed = fit_stream(crossed(), dying(cut(100, X, y), 13), epochs=2, checkpoint=command[-1])
    expected = fit_stream(crossed(), cut(100, X, y), epochs=2)
    assert_array_equal(resumed.predict_proba(X), expected.predict_proba(X))
    assert os.listdir(tmp_path) == ["run"]


def test_a_checkpoint_serves_only_its_own_run(tmp_path):
    (X, y), path = table(400), tmp_path / "run"
    batches = cut(100, X[:300], y[:300])
    fit_stream(crossed(), batches, checkpoint=path)
    longer = fit_stream(crossed(), batches, epochs=2, checkpoint=path)
    assert_array_equal(longer[-1].coef_, fit_stream(crossed(), batches, epochs=2)[-1].coef_)
    saved = path.read_bytes()
    for pipeline, data, epochs, contents, message in [
        (crossed().set_params(tableencoder__n_bins=8), batches, 2, saved, "another pipeline"),
        (crossed(), cut(100, X.assign(a=1.0), y), 2, saved, "another first batch"),
        (crossed(), cut(100, X, y), 2, saved, "400 rows instead of 300"),
        (crossed(), batches, 1, saved, "beyond epochs=1"),
        (crossed(), batches, 2, saved[:-50], "damaged"),
        (crossed(), batches, 2, saved.replace(b"point 3", b"point 9", 1), "format version 9"),
        (crossed(), batches, 2, b"a,b\n1,2\n", "not a checkpoint"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=message):
            fit_stream(pipeline, data, epochs=epochs, checkpoint=path)
        assert path.read_bytes() == contents


def test_one_shot_batches_are_refused():
    once, pipeline = cut(100, *table(300))(), crossed()
    for batches in (once, lambda: once, lambda: (batch for batch in once)):
        with pytest.raises((TypeError, ValueError), match=r"batches must be a function.*fresh"):
            fit_stream(pipeline, batches)
    assert not hasattr(pipeline[0], "n_features_in_")


EYE, VALUES = np.eye(2), [0.0, 1.0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batches": list}, "no rows"),
        ({"batches": lambda: [EYE]}, r"must be \(X, y\)"),
        ({"batches": lambda: [(EYE, [1.0])]}, "inconsistent numbers"),
        ({"batches": lambda: [(EYE, VALUES, [1, -1])]}, "negative"),
        ({"batches": lambda: [(EYE, VALUES), (EYE, [0, np.nan])]}, "(?s)nan.*batch 1"),
        ({"epochs": 0}, "epochs"),
        ({"sample_size": 0}, "sample_size"),
        ({"classes": [0, 1]}, "classifier"),
        ({"validation": (np.eye(3), [0, 1, 2])}, "(?s)3 features.*validation"),
        ({"checkpoint": "no/such/folder"}, "folder that exists"),
        ({"pipeline": SVC()}, "SVC"),
    ],
)
def test_bad_arguments(arguments, message):
    usual = {"pipeline": SparseLinearRegressor(), "batches": lambda: [(EYE, VALUES)]}
    with pytest.raises((TypeError, ValueError), match=message):
        fit_stream(**usual | arguments)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_nested", [False, True])
def test_only_rows_that_the_encoder_did_not_learn_from_can_surprise_it(is_nested):
    X, y = table(5000)
    X.loc[:499, "a"] = np.nan
    encoder = make_union(TableEncoder()) if is_nested else TableEncoder()
    pipeline = make_pipeline(encoder, SparseLinearClassifier(random_state=0))
    fit_stream(pipeline, cut(500, X, y))
    frozen = make_pipeline(FrozenEstimator(encoder), clone(pipeline[-1]))
    for call in (
        lambda: pipeline.predict(X[:500]),
        lambda: fit_stream(pipeline, cut(500, X, y), warm_start=True),
        lambda: fit_stream(clone(pipeline), cut(500, X, y), validation=(X[:500], y[:500])),
        lambda: fit_stream(frozen, cut(500, X, y)),
    ):
        with pytest.warns(UserWarning, match="'a', about 100% of the rows are missing"):
            call()
