"""A column declared "linear" keeps its slope beyond the training range."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdisc import AdditiveRegressor, WideDeepRegressor
from skdisc.export import to_onnx
from skdisc.inspection import explain

FAR = np.array([[-20.0, 1, 1], [-10, 1, 1], [10, 1, 1], [20, 1, 1], [np.nan, 1, 1], [0.5, 1, 1]])


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = 3 * X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=600)
    wide = AdditiveRegressor(max_order=1)
    settings = {"n_estimators": 1, "hidden_layer_sizes": (16,), "random_state": 0}
    model = WideDeepRegressor(wide, encodings={0: "linear"}, **settings).fit(X, y)
    assert model._wide_weight < 0.7
    return pickle.loads(pickle.dumps(model))


def test_the_blend_has_the_slope_of_its_wide_part(model):
    assert_allclose(np.diff(model.predict(FAR))[[0, 2]], np.diff(model.wide_.predict(FAR))[[0, 2]])


def test_the_slope_is_explained_by_its_column(model):
    parts = explain(model, FAR)
    assert_allclose(parts.contributions.sum(axis=1) + parts.intercept, model.predict(FAR))
    assert_allclose(np.diff(parts.contributions[:4, 0]), [30, 60, 30], rtol=0.05)


def test_onnx_has_it_too(model):
    session = pytest.importorskip("onnxruntime").InferenceSession(
        to_onnx(model).SerializeToString()
    )
    inputs = {each.name: FAR[:, [at]] for at, each in enumerate(session.get_inputs())}
    assert_allclose(session.run(None, inputs)[0].ravel(), model.predict(FAR), atol=1e-4)
