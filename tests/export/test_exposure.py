"""Both exports give the expected total for a row's exposure."""

from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skdisc
from skdisc.export import to_onnx, to_sql
from tests.export.databases import on

NEW = pd.DataFrame({"age": [20.0, 40, 60, 70, 30], "years": [0, 0.25, 1, 30, 5e-324]})


@cache
def fitted(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(18, 80, 400), "years": rng.uniform(0.1, 2, 400)})
    y = rng.poisson(X["years"] * X["age"] / 20)
    return kind(loss="poisson", exposure="years", random_state=0).fit(X, y)


@on()
def test_sql(database):
    model = fitted(skdisc.AdditiveRegressor)
    X = pd.concat([NEW, pd.DataFrame({"age": 30.0, "years": [-1, np.nan]})]).assign(shift=0.5)
    query = to_sql(model, dialect=database.dialect, keep=["row", "years"], offset="shift")
    found = database.run(query, X)["prediction"].to_numpy(float, na_value=np.nan)
    assert_allclose(found, [*model.predict(NEW, offset=0.5), np.nan, np.nan], 1e-5, 1e-300)
    assert found[0] == 0


@pytest.mark.parametrize("kind", [skdisc.AdditiveRegressor, skdisc.WideDeepRegressor])
def test_onnx(kind):
    session = onnxruntime.InferenceSession(to_onnx(fitted(kind)).SerializeToString())
    feed = {name: NEW[[name]].to_numpy() for name in NEW}
    assert_allclose(session.run(None, feed)[0][:, 0], fitted(kind).predict(NEW), 1e-5, 1e-300)
    for bad in -1.0, np.nan, np.inf:
        with pytest.raises(Exception, match="exposure 'years' is missing, negative or infinite"):
            session.run(None, feed | {"years": np.full((len(NEW), 1), bad)})


def test_an_array_has_its_exposure_by_position():
    X = np.random.default_rng(0).uniform(1, 2, (100, 2))
    model = skdisc.AdditiveRegressor("gamma", exposure=0, random_state=0).fit(X, X.prod(axis=1))
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    [found] = session.run(None, {"x0": X[:, :1], "x1": X[:, 1:]})
    assert_allclose(found[:, 0], model.predict(X), 1e-5)
