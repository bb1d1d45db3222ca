"""Crosses are real, smooth where the truth is, and much the same for any seed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skdisc import AdditiveClassifier, AdditiveRegressor, tabular_pipeline
from skdisc.inspection import explain, weights


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def correlated(rng, n_rows, n_fields):
    return 0.8 * rng.normal(size=(n_rows, n_fields)) + 0.6 * rng.normal(size=(n_rows, 1))


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "logistic", "three classes"])
def test_a_smooth_cross_has_no_cliffs(loss):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (8000, 3))
    scores = np.sin(2 * X[:, 0]) * np.sin(2 * X[:, 1])
    line = np.c_[np.linspace(-1, 1, 400), np.full(400, 0.7), np.zeros(400)]
    if loss == "squared_error":
        along = (
            AdditiveRegressor(random_state=0).fit(X, scores + rng.normal(size=8000)).predict(line)
        )
    elif loss == "poisson":
        model = AdditiveRegressor(loss, random_state=0).fit(X, rng.poisson(np.exp(scores)))
        along = np.log(model.predict(line))
    else:
        y = np.digitize(scores + rng.logistic(size=8000), [0] if loss == "logistic" else [-1, 1])
        along = np.log(AdditiveClassifier(random_state=0).fit(X, y).predict_proba(line)[:, -1])
    assert np.abs(np.diff(along)).max() < 0.12 * np.ptp(along)
    assert np.abs(np.diff(along)).sum() < 1.4 * np.ptp(along)


def test_sharp_cells_stay_sharp():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 6000, 3))
    y = np.sign(X[:, 0] * X[:, 1]) + rng.normal(size=6000)
    model = AdditiveRegressor(random_state=0).fit(X, y)
    new = new[np.abs(new[:, :2]).min(axis=1) > 0.1]
    assert rms(model.predict(new) - np.sign(new[:, 0] * new[:, 1])) < 0.12


def test_a_number_has_a_smooth_slope_in_each_category_and_a_missing_value_its_own():
    rng = np.random.default_rng(0)
    x, kind = rng.uniform(-1, 1, 9000), rng.integers(6, size=9000)
    is_missing = rng.random(9000) < 0.1
    truth = (kind - 2.5) / 3 * np.where(is_missing, 1, x)
    X = pd.DataFrame({"x": np.where(is_missing, np.nan, x), "kind": np.array([*"abcdef"])[kind]})
    model = AdditiveRegressor(random_state=0).fit(X, truth + rng.normal(size=9000))
    assert rms(model.predict(X) - truth) < 0.075
    unseen = explain(model, pd.DataFrame({"x": [0.9], "kind": ["z"]}))
    assert abs(unseen.contributions[0, -1]) < 0.1


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_cross_leaves_its_fields_curves_smooth(is_weighted):
    rng = np.random.default_rng(1)
    X = correlated(rng, 20_000, 2)
    y = X.sum(axis=1) + 0.5 * (X[:, 0] > 0.3) * (X[:, 1] > -0.4) + rng.normal(size=20_000)
    shares = rng.uniform(0.5, 2, 20_000) if is_weighted else np.ones(20_000)
    model = AdditiveRegressor(random_state=0).fit(X, y, sample_weight=shares)
    table = pd.DataFrame(weights(model)).dropna(subset="lower")
    assert model.crosses_ == [("x0", "x1")]
    for field in "x0", "x1":
        assert np.diff(table.loc[table["field"] == field, "weight"]).min() > -0.005
    cross, is_high = explain(model, X).contributions[:, 2], X[:, 0] > np.median(X[:, 0])
    assert abs(np.average(cross[is_high], weights=shares[is_high])) < 0.005  # and it is still pure


def test_a_weak_smooth_cross_is_found_among_many_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 30))
    y = X[:, 0] + 0.11 * X[:, 7] * X[:, 19] + rng.normal(size=4000)
    assert AdditiveRegressor(random_state=0).fit(X, y).crosses_ == [("x7", "x19")]


@pytest.mark.parametrize("noise", [0.02, 1.0])
def test_curved_effects_of_correlated_fields_are_no_cross(noise):
    rng = np.random.default_rng(0)
    X = correlated(rng, 5000, 8)
    y = np.abs(X[:, 0]) + np.sin(2 * X[:, 1]) + np.tanh(X[:, 2]) + noise * rng.standard_t(3, 5000)
    assert AdditiveRegressor(random_state=0).fit(X, y).crosses_ == []


@pytest.mark.parametrize(
    "make", [AdditiveClassifier, lambda **kw: tabular_pipeline("classifier", **kw)]
)
def test_a_wide_table_gets_no_cross_by_luck(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 300))
    model = make(random_state=0).fit(X, rng.random(150) < expit(2 * X[:, 0]))
    assert (model if hasattr(model, "crosses_") else model[1]).crosses_ == []


def test_ids_that_do_not_interact_get_no_pairs():
    rng = np.random.default_rng(0)
    ids = rng.integers(300, size=(20_000, 5))
    y = rng.normal(size=300)[ids[:, :2]].sum(axis=1) + rng.logistic(size=20_000) > 0
    assert AdditiveClassifier(random_state=0).fit(pd.DataFrame(ids.astype(str)), y).crosses_ == []


def test_the_seed_hardly_moves_a_smooth_cross():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (20_000, 4))
    y = rng.poisson(np.exp(0.3 * X[:, 0] + 0.3 * np.sin(3 * X[:, 1]) * np.cos(3 * X[:, 2])))
    one, other = (AdditiveRegressor("poisson", random_state=seed).fit(X, y) for seed in (0, 1))
    assert one.crosses_ == other.crosses_ == [("x1", "x2")]
    assert_allclose(one.predict(X), other.predict(X), rtol=0.03)


@pytest.mark.parametrize(
    "make", [AdditiveRegressor, lambda **kw: tabular_pipeline("regressor", **kw)]
)
def test_a_triple_takes_over_its_pairs_to_stay_within_max_crosses(make):
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 1], (3000, 5))
    a, b, c = X.T[:3]
    truth = 2 * a * b + b * c + 0.5 * a * b * c
    model = make(random_state=0)
    model.set_params(**{next(k for k in model.get_params() if k.endswith("max_crosses")): 1})
    model.fit(X, truth + rng.normal(size=3000))
    assert (model if hasattr(model, "crosses_") else model[1]).crosses_ == [("x0", "x1", "x2")]
    assert rms(model.predict(X) - truth) < 0.1


def test_max_crosses_keeps_the_strongest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 10))
    y = (X[:, ::2] * X[:, 1::2]) @ [0.2, 0.8, 0.3, 0.5, 0.2] + rng.normal(size=5000)
    model = AdditiveRegressor(max_crosses=2, max_order=2, random_state=0).fit(X, y)
    assert model.crosses_ == [("x2", "x3"), ("x6", "x7")]


@pytest.mark.parametrize("seed", [1, 2])
def test_smoothing_the_curves_does_not_spoil_a_strong_cross(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (4000, 2))
    truth = 4 * X.prod(axis=1)
    model = AdditiveRegressor(random_state=0).fit(X, truth + rng.normal(size=4000))
    assert (model.predict(X) - truth).std() < 0.15


def test_a_cross_that_nearly_separates_the_classes_brings_no_others():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 5))
    y = 8 * X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=6000) > 0
    assert AdditiveClassifier(random_state=0).fit(X, y).crosses_ == [("x0", "x1")]
