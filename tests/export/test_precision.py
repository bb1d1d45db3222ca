import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import skdisc
from skdisc.export import to_onnx, to_sql

EDGES = [0.1, 0.3, 0.7]
TIMES = pd.to_timedelta(np.arange(200) * 431, "s")


def scored_by_duckdb(model, X):
    with duckdb.connect() as database:
        database.register("given", X.assign(id=range(len(X))))
        database.execute("CREATE SCHEMA risk; CREATE TABLE risk.loans AS SELECT * FROM given")
        scored = database.execute(to_sql(model, ("risk", "loans"), keep=["id"])).df()
    return scored.sort_values("id")["prediction"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "encoder",
    [
        skdisc.BucketOneHotEncoder([EDGES]),
        skdisc.Discretization(EDGES),
        skdisc.BatchOneHotEncoder(values=EDGES),
        skdisc.TableEncoder(encodings={"rate": EDGES}),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_a_value_on_a_given_edge_goes_where_predict_puts_it(encoder, dtype):
    X = pd.DataFrame({"rate": np.tile([*EDGES, 0.2, 0.5, 0.9], 30).astype(dtype)})
    model = make_pipeline(encoder, skdisc.SparseLinearRegressor(random_state=0))
    expected = model.fit(X, 5 * X["rate"]).predict(X)
    assert_allclose(scored_by_duckdb(model, X), expected, atol=1e-5)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"rate": X.to_numpy(float)})[0][:, 0], expected, atol=1e-5)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("export", [to_sql, to_onnx])
@pytest.mark.parametrize(
    "make", [skdisc.BucketOneHotEncoder, skdisc.Discretization, skdisc.BatchOneHotEncoder]
)
def test_an_encoder_without_a_record_of_the_precision_warns_where_it_matters(make, export):
    X = pd.DataFrame({"rate": np.tile([*EDGES, 0.2, 0.5, 0.9], 30).astype(np.float32)})

    def from_format_1(edges):
        model = make_pipeline(make(edges), skdisc.SparseLinearRegressor(random_state=0))
        del model.fit(X, 5 * X["rate"])[0]._float32_inputs
        return model

    export(from_format_1([0.25, 0.5]))  # float32 holds these exactly
    model = from_format_1(EDGES)
    expected = model.predict(X)
    with pytest.warns(UserWarning, match="no record of which columns are float32") as caught:
        export(model)
    assert len(caught) == 1
    model[0].fit(X[:3])
    assert_allclose(model.predict(X), expected)
    assert_allclose(scored_by_duckdb(model, X), expected, atol=1e-5)


def test_given_categories_from_chunks_warn_too():
    X = pd.DataFrame({"rate": np.float32(EDGES * 9)})
    encoder = skdisc.BatchOneHotEncoder(EDGES).partial_fit(X)
    model = skdisc.SparseLinearRegressor().fit(encoder.transform(X), X["rate"])
    with pytest.warns(UserWarning, match="no record of which columns are float32"):
        to_sql(make_pipeline(encoder, model))


def test_shared_edges_refuse_columns_of_two_precisions():
    X = pd.DataFrame({"wide": EDGES, "narrow": np.float32(EDGES)})
    model = make_pipeline(skdisc.Discretization(EDGES), skdisc.SparseLinearRegressor())
    for export in to_sql, to_onnx:
        with pytest.raises(ValueError, match="'narrow' cannot be exported"):
            export(model.fit(X, [1, 2, 3]))


@pytest.mark.parametrize(
    ("column", "encoding"),
    [
        (TIMES, None),
        ((pd.Timestamp("2024-01-01") + TIMES).time, None),
        ((pd.Timestamp("2024-01-01") + 5 * TIMES).floor("D"), "categorical"),
    ],
    ids=["durations", "times of day", "dates as categories"],
)
def test_times_in_sql(column, encoding):
    X = pd.DataFrame({"when": column})
    model = skdisc.AdditiveRegressor(encodings=encoding, random_state=0).fit(X, np.arange(200))
    assert_allclose(scored_by_duckdb(model, X), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("export", [to_sql, to_onnx])
def test_given_tables_are_refused_without_advice_that_would_spoil_the_model(export):
    X = np.linspace(0, 1, 50)[:, None]
    encoder = skdisc.PercentileDiscretizer.from_tables([0], [0], [0, 1, 2], EDGES, [0], out_bits=3)
    model = make_pipeline(FrozenEstimator(encoder), skdisc.SparseLinearRegressor()).fit(X, X[:, 0])
    with pytest.raises(ValueError, match=r"from_tables cannot be exported.*fit the model again"):
        export(model)
