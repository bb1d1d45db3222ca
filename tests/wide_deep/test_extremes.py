"""Awkward tables give a blend that is no worse than a constant."""

import numpy as np
import pytest

from skdisc import WideDeepRegressor


@pytest.mark.parametrize("kind", ["extreme y", "extreme weight", "50 rows"])
def test_the_blend_is_no_worse_than_a_constant(kind):
    rng, n_rows = np.random.default_rng(1), 50 if kind == "50 rows" else 800
    X = rng.normal(size=(2800, 5))
    y, weights = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=2800), np.ones(n_rows)
    if kind == "extreme y":
        y[3] = 1e4
    weights[3] = 1e6 if kind == "extreme weight" else 1
    model = WideDeepRegressor(n_estimators=2, random_state=0).fit(X[:n_rows], y[:n_rows], weights)
    errors = y[800:] - model.predict(X[800:])
    assert np.mean(errors**2) < 1.03 * np.mean((y[800:] - y[:n_rows].mean()) ** 2)


def test_a_quantile_covers_new_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(5000, 4))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 5 * X[:, 2] + 0.3 * rng.normal(size=5000)
    model = WideDeepRegressor(loss="quantile", quantile=0.05, n_estimators=2, random_state=0)
    model.fit(X[:1000], y[:1000])
    assert np.mean(y[1000:] <= model.predict(X[1000:])) == pytest.approx(0.05, abs=0.04)
