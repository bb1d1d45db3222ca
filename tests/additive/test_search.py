"""What the search finds for the additive estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from skdisc import AdditiveClassifier, AdditiveRegressor
from skdisc._additive import tuning


def test_small_tables():
    classifier, regressor = AdditiveClassifier(random_state=0), AdditiveRegressor(random_state=0)
    cancer, diabetes = load_breast_cancer(return_X_y=True), load_diabetes(return_X_y=True)
    assert -cross_val_score(classifier, *cancer, scoring="neg_log_loss").mean() < 0.09
    assert -cross_val_score(regressor, *diabetes, scoring="neg_root_mean_squared_error").mean() < 56


def test_weak_crosses_help_where_there_is_little_noise():
    X, y = load_digits(return_X_y=True)
    test = np.arange(len(y)) % 4 == 0
    losses = [
        log_loss(y[test], model.fit(X[~test], y[~test]).predict_proba(X[test]))
        for model in (AdditiveClassifier(max_order=order, random_state=0) for order in (3, 1))
    ]
    assert losses[0] < 0.8 * losses[1]


def test_validation_rows_remove_a_cross_that_does_not_last():
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 1], (6000, 5))
    y = X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3] * (np.arange(6000) < 4000) + rng.normal(size=6000)
    model = AdditiveRegressor(random_state=0)
    assert sorted(model.fit(X[:4000], y[:4000]).crosses_) == [("x0", "x1"), ("x2", "x3")]
    assert model.fit(X[:4000], y[:4000], X_val=X[4000:], y_val=y[4000:]).crosses_ == [("x0", "x1")]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sampled_search_ends_on_all_the_rows(n_classes, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(12_000, 3)), rng.integers(0, 300, 12_000)])
    scores = X[:, 0] + np.sign(X[:, 1] * X[:, 2]) + rng.normal(size=300)[X[:, 3].astype(int)]
    y = np.digitize(scores + rng.logistic(size=12_000), [0, 1][: n_classes - 1])
    model = AdditiveClassifier(encodings={0: "linear", 3: "categorical"}, random_state=0)

    def loss():
        model.fit(X[:9000], y[:9000])
        return log_loss(y[9000:], model.predict_proba(X[9000:]))

    whole = loss()
    monkeypatch.setattr(tuning, "TUNING", tuning.Tuning(search_rows=1500))
    assert loss() < 1.03 * whole
    assert model.crosses_ == [("x1", "x2")]


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_follow_a_spread_that_varies(quantile):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(8000, 3))
    y = 3 * expit(8 * X[:, 1] - 4) + (0.2 + 2 * X[:, 0]) * rng.exponential(size=8000)
    model = AdditiveRegressor("quantile", quantile=quantile, random_state=0).fit(X, y)
    below, thirds = y < model.predict(X), (3 * X[:, 0]).astype(int)
    assert_allclose(np.bincount(thirds, below) / np.bincount(thirds), quantile, atol=0.04)
