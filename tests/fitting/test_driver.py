"""What the driver does alike for a stream and for Dask."""

import pickle
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

import skdisc.dask
from skdisc import (
    PercentileDiscretizer,
    SparseLinearClassifier,
    SparseLinearRegressor,
    SparseMLPRegressor,
    TableEncoder,
    fit_stream,
)

RNG, N = np.random.default_rng(0), 3000
X = pd.DataFrame({"id": RNG.integers(0, 2500, 2 * N), "x": RNG.normal(size=2 * N)})
y = 2 * X.x + RNG.logistic(size=2 * N) > 0
TABLE, X_TEST, Y_TEST = X.assign(y=y)[:N], X[N:], y[N:]


def batches(table):
    return lambda: (table[at : at + 500] for at in range(0, len(table), 500))


def on_stream(pipeline, table, **arguments):
    return fit_stream(pipeline, batches(table), epochs=3, **{"y": "y", **arguments})


def on_dask(pipeline, table, **arguments):
    with dask.config.set(scheduler="synchronous", num_workers=3):
        frame = dd.from_pandas(table, chunksize=500)
        return skdisc.dask.fit(pipeline, frame, **{"y": "y", **arguments})


@pytest.fixture(params=[on_stream, on_dask])
def fit(request):
    return request.param


def model(**settings):
    return SparseLinearClassifier(alpha=1e-3, random_state=0, **settings)


FROZEN = {
    "step": FrozenEstimator,
    "pipeline": lambda step: FrozenEstimator(make_pipeline(step)),
    "in a pipeline": lambda step: make_pipeline(FrozenEstimator(step), StandardScaler()),
    "in a union": lambda step: make_union(FrozenEstimator(step), StandardScaler()),
    "in columns": lambda step: make_column_transformer((FrozenEstimator(step), [0])),
    "in encodings": lambda step: TableEncoder(encodings={0: FrozenEstimator(step)}),
}


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("form", FROZEN)
def test_a_frozen_step_stays_as_it_is(fit, form):
    scaler = StandardScaler().fit([[0.0], [6.0]])
    before, pipeline = pickle.dumps(scaler), make_pipeline(FROZEN[form](scaler), model())
    encoded = fit(pipeline, TABLE[["x", "y"]])[0].transform(X[["x"]])
    assert pickle.dumps(scaler) == before
    expected = clone(pipeline[0]).fit(TABLE[["x"]], None).transform(X[["x"]])
    assert abs(encoded - expected).max() < 1e-6


def test_a_frozen_model_stays_and_the_steps_before_it_learn(fit):
    values = TABLE[["x", "id"]].to_numpy()
    for last in (model().fit(values, TABLE.y), LogisticRegression().fit(values, TABLE.y)):
        before, pipeline = last.coef_.copy(), make_pipeline(StandardScaler(), FrozenEstimator(last))
        assert_allclose(fit(pipeline, TABLE)[0].mean_, X[:N].mean())
        assert_array_equal(last.coef_, before)
        assert fit(pipeline[-1], TABLE) is pipeline[-1]
    with pytest.raises(NotFittedError):
        fit(make_pipeline(FrozenEstimator(StandardScaler()), model()), TABLE)


def test_a_checkpoint_knows_its_frozen_steps(tmp_path):
    def run(scale):
        frozen = FrozenEstimator(StandardScaler().fit(scale * X))
        return on_stream(make_pipeline(frozen, model()), TABLE, checkpoint=tmp_path / "run")

    assert_array_equal(run(1)[-1].coef_, run(1)[-1].coef_)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        run(2)


def targets():
    return TargetEncoder(cv=KFold(5))


CROSS_FITTED = {
    "step": targets,
    "in columns": lambda: make_column_transformer((targets(), ["id"]), remainder="passthrough"),
    "in a union": lambda: make_union(make_pipeline(targets()), StandardScaler()),
    "in encodings": lambda: TableEncoder(encodings={"id": targets()}),
}


@pytest.mark.parametrize("sample_size", [N, N // 2])
@pytest.mark.parametrize("form", CROSS_FITTED)
def test_a_target_encoder_does_not_leak(fit, form, sample_size):
    pipeline = make_pipeline(CROSS_FITTED[form](), model())
    expected = log_loss(Y_TEST, clone(pipeline).fit(X[:N], y[:N]).predict_proba(X_TEST))
    fit(pipeline, TABLE, sample_size=sample_size)
    assert log_loss(Y_TEST, pipeline.predict_proba(X_TEST)) < 1.03 * expected


def test_cross_fitting_resumes_and_needs_one_order(tmp_path):
    pipeline = make_pipeline(CROSS_FITTED["in encodings"](), model())
    arguments = {"y": "y", "validation": X_TEST.assign(y=Y_TEST), "checkpoint": tmp_path / "run"}
    fit_stream(clone(pipeline), batches(TABLE), **arguments)
    assert b"_fitting" not in arguments["checkpoint"].read_bytes()
    resumed = on_stream(clone(pipeline), TABLE, **arguments)
    expected = on_stream(clone(pipeline), TABLE, validation=arguments["validation"])
    assert_array_equal(resumed[-1].coef_, expected[-1].coef_)
    seeds = iter(range(99))
    with pytest.raises(ValueError, match="TargetEncoder is cross-fitted.*same order"):
        fit_stream(pipeline, lambda: [TABLE.sample(frac=1, random_state=next(seeds))], y="y")


def test_steps_keep_all_that_is_not_fitted_state(fit):
    inner = StandardScaler()
    with sklearn.config_context(enable_metadata_routing=True):
        last = model().set_fit_request(sample_weight="other")
    steps = [StandardScaler().set_output(transform="pandas"), make_union(inner), last]
    for step in (*steps, inner):
        step.owner = "me"
    request, inner.stale_ = last._metadata_request, 1
    fit(make_pipeline(*steps), TABLE)
    assert [step.owner for step in (*steps, inner)] == ["me"] * 4
    assert isinstance(steps[0].transform(X), pd.DataFrame)
    assert last._metadata_request is request
    assert steps[1].transformer_list[0][1] is inner
    assert inner.n_samples_seen_ == N
    assert not hasattr(inner, "stale_")


def test_nothing_of_an_earlier_fit_stays(fit):
    used = TableEncoder().partial_fit(X[:5].add_prefix("old")).partial_fit(X[5:9].add_prefix("old"))
    fresh = fit(TableEncoder(), TABLE)
    for encoder in (fit(used, TABLE), pickle.loads(pickle.dumps(used))):
        assert (encoder.transform(X) != fresh.transform(X)).nnz == 0


def test_weights_reach_every_step_that_takes_them(fit):
    table = TABLE[["x", "y"]].assign(w=np.where(np.arange(N) < 700, 0, np.exp(TABLE.x)))
    values, weights = table[["x"]], table.w
    bins = fit(PercentileDiscretizer(4), table, sample_weight="w")
    expected = PercentileDiscretizer(4).fit(values, sample_weight=weights)
    assert (bins.transform(values) != expected.transform(values)).nnz == 0
    mean = np.average(table.x, weights=weights)
    assert_allclose(fit(StandardScaler(), table, sample_weight="w").mean_, mean)
    with sklearn.config_context(enable_metadata_routing=True):
        union = make_union(StandardScaler().set_fit_request(sample_weight=True))
        assert_allclose(fit(union, table, sample_weight="w").transformer_list[0][1].mean_, mean)


@pytest.mark.parametrize("n_weighted", [2, 1700])
def test_rows_of_weight_zero_do_not_count(fit, n_weighted):
    counts = np.arange(N) >= N - n_weighted
    table = pd.DataFrame({"x": TABLE.x, "y": np.where(counts, 5.0, -99.0), "w": counts})
    fitted = fit(SparseLinearRegressor(random_state=0), table, sample_weight="w")
    assert_allclose(fitted.predict(table[["x"]][counts]), 5, atol=0.05)
    with pytest.raises(ValueError, match="zero"):
        fit(SparseLinearRegressor(), table.assign(w=0), sample_weight="w")


def test_shards_that_class_weights_leave_empty(fit):
    labels = np.where(np.arange(N) < 2, np.arange(N), 2)
    table = pd.DataFrame({"x": labels - 0.5, "y": labels})
    fitted = fit(model(class_weight={0: 1, 1: 1, 2: 0}), table)
    assert fitted.predict(table[["x"]][:2]).tolist() == [0, 1]


@pytest.mark.parametrize("kind", [SparseLinearRegressor, SparseMLPRegressor])
def test_offsets_reach_the_model(fit, kind):
    offset = 10 * np.random.default_rng(1).normal(size=N)
    table = pd.DataFrame({"x": TABLE.x, "y": TABLE.x + offset, "o": offset})
    pipeline = fit(make_pipeline(FunctionTransformer(), kind(random_state=0)), table, offset="o")
    expected = pipeline.predict(table[["x"]], offset=offset)
    assert np.mean((expected - table.y) ** 2) < 0.1
    frame = dd.from_pandas(table[["x", "o"]], npartitions=3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for given in ({"X": frame, "offset": "o"}, {"X": frame[["x"]], "offset": frame.o}):
            assert_allclose(skdisc.dask.predict(pipeline, **given).compute(), expected, atol=1e-4)
        rate = skdisc.dask.predict(FrozenEstimator(pipeline), frame[["x"]], offset=0).compute()
    assert_allclose(rate, expected - offset, atol=1e-4)
    with pytest.raises(ValueError, match="fitted with an offset"):
        skdisc.dask.predict(pipeline, frame[["x"]])


def test_many_classes_have_an_offset_each(fit):
    labels, names = np.arange(N) % 3, ["a", "b", "c"]
    table = pd.DataFrame(9 * np.eye(3)[labels], columns=names).assign(x=TABLE.x, y=labels)
    fitted = fit(model(), table, offset=names)
    assert fitted.feature_names_in_.tolist() == ["x"]
    frame = dd.from_pandas(table.drop(columns="y"), npartitions=2)
    assert_array_equal(skdisc.dask.predict_proba(fitted, frame, offset=names).argmax(1), labels)


@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.RecordBatch.from_pandas, lambda t: t.to_dict("records"), lambda t: t],
)
def test_named_columns_give_the_model_of_tuples(convert):
    table = TABLE.assign(w=np.arange(N) % 3)
    parts = list(batches(table)())
    named, tuples = (make_pipeline(TableEncoder(), model()) for _ in range(2))
    fit_stream(named, lambda: map(convert, parts), y="y", sample_weight="w")
    fit_stream(tuples, lambda: ((part[list(X)], part.y, part.w) for part in parts))
    assert_array_equal(named[-1].coef_, tuples[-1].coef_)


def test_wrong_names_are_refused(fit):
    with pytest.raises(ValueError, match="sample_weight names the column 'idd'.*mean 'id'"):
        fit(model(), TABLE, sample_weight="idd")
    with pytest.raises(TypeError, match="offset must be"):
        fit(model(), TABLE, offset=np.zeros(N))
    with pytest.raises(ValueError, match="only one"):
        fit_stream(model(), lambda: [(TABLE, TABLE.y)], y="y")
    with pytest.raises(TypeError, match="named columns"):
        fit_stream(model(), lambda: [np.eye(2)], y="y")


@pytest.fixture
def checked(monkeypatch):
    def check(self, task, batch):
        return [f"{len(batch.rows)} rows, {batch.y.mean():.1f} positive"]

    monkeypatch.setattr(SparseLinearClassifier, "_check_fit", check)
    return lambda: pytest.warns(sklearn.exceptions.ConvergenceWarning, match="4096 rows, 0.5 pos")


def test_the_fitted_model_is_checked_on_a_sample(fit, checked):
    with checked():
        fit(model(), X.assign(y=y))


def test_warm_and_resumed_fits_are_checked_without_another_pass(checked, tmp_path):
    passes, fitted = [], model()

    def read():
        passes.append(None)
        yield from batches(X.assign(y=y))()

    path = tmp_path / "run"
    for arguments, n_passes in [
        ({"checkpoint": path}, 2),
        ({"checkpoint": path}, 2),  # one batch shows the columns, and a pass counts the rows
        ({"warm_start": True}, 1),
    ]:
        passes.clear()
        with checked():
            fit_stream(fitted, read, y="y", **arguments)
        assert len(passes) == n_passes
