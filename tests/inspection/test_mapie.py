"""MAPIE's conformal intervals take our regressors."""

import numpy as np
import pandas as pd
import pytest
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor

from skdisc import AdditiveRegressor, WideDeepRegressor, tabular_pipeline

MODELS = {
    "additive": lambda: AdditiveRegressor(random_state=0),
    "wide and deep": lambda: WideDeepRegressor(
        n_estimators=1, hidden_layer_sizes=(4,), random_state=0
    ),
    "pipeline": lambda: tabular_pipeline("regressor", random_state=0),
}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2400), "job": rng.choice(["cook", "pilot"], 2400)})
    y = 3 * np.tanh(X["x"]) + 2 * (X["job"] == "pilot") + rng.normal(size=2400)
    X.loc[::20, "x"] = np.nan
    return X, y.to_numpy()


def check(conformal, X, y):
    low, high = conformal.predict_interval(X)[1][:, :, 0].T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)
    assert np.mean(high - low) < 4.5


@pytest.mark.parametrize("name", MODELS)
def test_split_intervals(name, rows):
    """MAPIE first predicts a row of zeros, which a column of text would refuse."""
    X, y = rows
    X = X.assign(job=X["job"] == "pilot")
    conformal = SplitConformalRegressor(MODELS[name](), confidence_level=0.9, prefit=False)
    conformal.fit(X[:500], y[:500]).conformalize(X[500:1400], y[500:1400])
    check(conformal, X[1400:], y[1400:])


@pytest.mark.parametrize("name", MODELS)
def test_cross_validated_intervals(name, rows):
    X, y = rows
    conformal = CrossConformalRegressor(MODELS[name](), 0.9, cv=3, random_state=0)
    check(conformal.fit_conformalize(X[:1400], y[:1400]), X[1400:], y[1400:])
