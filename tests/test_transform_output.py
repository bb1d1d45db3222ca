"""scikit-learn's global `transform_output` changes no result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skdisc
from skdisc import TableEncoder, export, inspection

pytestmark = pytest.mark.parametrize("container", ["pandas", "polars"])

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=400), "t": RNG.integers(3, size=400)})
Y = X["x"] * (2 * X["t"] - 1) + RNG.normal(size=400) > 0
LINEAR = skdisc.SparseLinearClassifier(random_state=0)
MODELS = {
    "additive": skdisc.AdditiveClassifier(crosses=[("x", "t")], random_state=0),
    "inner": skdisc.AdditiveClassifier(encodings={"t": OneHotEncoder()}, random_state=0),
    "search": skdisc.tabular_pipeline("classifier", random_state=0),
    "crosses": make_pipeline(TableEncoder(4), skdisc.SparseKernelExpander("pairs"), LINEAR),
    "folded": make_pipeline(skdisc.PercentileDiscretizer(4), skdisc.HashLimitBits(5), LINEAR),
    "numbered": make_pipeline(skdisc.Discretization([0, 1]), skdisc.BatchOneHotEncoder(), LINEAR),
    "scaled": make_pipeline(StandardScaler(), skdisc.BucketOneHotEncoder([0]), LINEAR),
}


def results(model):
    model = clone(model).fit(X, Y)
    return [
        model.predict_proba(X),
        inspection.explain(model, X).contributions,
        inspection.weights(model, X)["weight"],
        inspection.scorecard(model, X, Y)["points"],
        inspection.reason_codes(model, X)["contribution"],
        inspection.stability(model, X[:200], X[200:])["psi"],
    ]


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_fits_and_reports(container, model):
    expected = results(model)
    with config_context(transform_output=container):
        assert_equal(results(model), expected)


@pytest.mark.parametrize("name", ["additive", "crosses"])
def test_displays_and_exports(container, name):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pytest.importorskip("sqlglot")
    pytest.importorskip("onnx")
    model = clone(MODELS[name]).fit(X, Y)

    def made():
        return [
            inspection.FieldEffectDisplay.from_estimator(model, X, ("x", "t")).effects[0].effects,
            inspection.FieldImportanceDisplay.from_estimator(model, X).importances,
            export.to_sql(model, dialect="duckdb"),
            export.to_onnx(model).SerializeToString(),
        ]

    expected = made()
    with config_context(transform_output=container):
        assert_equal(made(), expected)
    pyplot.close("all")


@pytest.mark.parametrize("name", ["search", "crosses", "scaled"])
def test_streams(container, name):
    def batches():
        return [(X[:200], Y[:200]), (X[200:], Y[200:])]

    expected = skdisc.fit_stream(clone(MODELS[name]), batches).predict_proba(X)
    with config_context(transform_output=container):
        assert_equal(skdisc.fit_stream(clone(MODELS[name]), batches).predict_proba(X), expected)


def test_only_a_dense_result_becomes_a_frame(container):
    with config_context(transform_output=container):
        assert list(skdisc.Discretization([0]).fit_transform(X).columns) == ["x", "t"]
        assert TableEncoder().fit_transform(X).format == "csr"
    with pytest.raises(ValueError, match="sparse"):
        TableEncoder().set_output(transform=container).fit_transform(X)
    assert TableEncoder().fit_transform(X).format == "csr"
