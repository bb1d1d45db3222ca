"""Copies of rows, groups and clusters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

from skdisc import AdditiveClassifier, AdditiveRegressor, tabular_pipeline
from skdisc._additive.rows.copies import copy_numbers
from skdisc._additive.task import Examples
from skdisc._core.entries import Entries
from skdisc.export import to_onnx, to_sql
from skdisc.inspection import explain, weights


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def n_originals(codes, y):
    numbers = copy_numbers(Examples([Entries(c.astype(np.int32)) for c in codes.T], y * 1.0))
    return len(y) if numbers is None else numbers.max() + 1


def test_a_double_export_gives_the_model_of_a_single_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y = X[:, 0] + rng.normal(size=600)
    once = AdditiveRegressor(random_state=0).fit(X, y)
    twice = AdditiveRegressor(random_state=0).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert rms(once.predict(X) - twice.predict(X)) < 0.01


def test_a_bootstrap_sample_brings_no_crosses():
    rng = np.random.default_rng(1)
    X, rows = rng.normal(size=(1200, 6)), rng.integers(1200, size=2000)
    y = rng.random(1200) < expit(X[:, 0])
    assert len(AdditiveClassifier(random_state=0).fit(X[rows], y[rows]).crosses_) <= 1
    assert (
        len(tabular_pipeline("classifier", random_state=0).fit(X[rows], y[rows])[1].crosses_) <= 1
    )


def test_rows_that_coincide_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    few, y = rng.integers(4, size=(3000, 5)), rng.random(3000) < 0.3
    shared = rng.integers(256, size=(200, 4))[rng.integers(200, size=3000)]
    for codes in few, shared, rng.integers(256, size=(3000, 1)).repeat(3, axis=1):
        assert n_originals(codes, y) == 3000
    assert n_originals(few, few[:, 0] * few[:, 1]) == 3000
    assert n_originals(few.repeat(2, axis=0), y.repeat(2)) == 3000
    assert n_originals(few.repeat(2, axis=0), rng.normal(size=3000).repeat(2)) == 3000


@pytest.mark.parametrize("within", [1.0, 0.0])
def test_evidence_about_a_shared_column_counts_the_groups(within):
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(400), 6)

    def table(rows):
        facts = np.c_[rng.normal(size=(rows.max() + 1, 4)), rng.integers(8, size=rows.max() + 1)]
        X = np.c_[facts[rows], rng.normal(size=len(rows))]
        return X, X[:, 0] + X[:, 4] % 2 + 1.5 * np.sign(X[:, 1] * X[:, 2])

    (X, truth), (X_new, new_truth) = table(groups), table(np.arange(2000))
    y = truth + rng.normal(size=400)[groups] + within * rng.normal(size=len(X))
    model = AdditiveRegressor(encodings={4: "categorical"}, random_state=0).fit(X, y, groups=groups)
    assert model.crosses_[0] == ("x1", "x2")
    assert len(model.crosses_) <= 3
    assert rms(model.predict(X_new) - new_truth) < 0.85


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_new_groups_get_the_mean_over_their_luck(loss):
    rng = np.random.default_rng(0)
    groups, x = np.repeat(np.arange(400), 20), rng.normal(size=(8000, 1))
    luck, probes = 1.2 * rng.normal(size=400), np.array([[-1.0], [1.0]])
    link = np.exp if loss == "poisson" else expit
    means = link(x[:, 0] + luck[groups])
    y = rng.poisson(means) if loss == "poisson" else rng.random(8000) < means
    model = AdditiveRegressor(loss, random_state=0).fit(x, y * 1.0, groups=groups)
    assert_allclose(model.predict(probes), link(probes + luck).mean(axis=1), rtol=0.08)


def days(n_classes=2):
    rng = np.random.default_rng(2)
    day = rng.permutation(np.repeat(np.arange(200), 30))
    X = pd.DataFrame(rng.normal(size=(200, 3))[day], columns=["wind", "humidity", "heat"])
    X["hour"] = rng.normal(size=len(day))
    scores = rng.normal(size=(200, n_classes))[day] + rng.gumbel(size=(len(day), n_classes))
    scores[:, 0] += X["hour"]
    is_new, is_later = day % 5 == 0, np.arange(len(day)) % 5 == 0
    return X, scores.argmax(axis=1), ~is_new & ~is_later, is_new, is_later & ~is_new


@pytest.mark.parametrize("n_classes", [2, 3])
def test_only_known_clusters_get_their_luck(n_classes):
    X, y, train, new, known = days(n_classes)
    model = AdditiveClassifier(random_state=0).fit(X[train], y[train])
    plain = AdditiveClassifier(random_state=0).fit(X[train][["hour"]], y[train])

    def excess(rows):
        own = log_loss(y[rows], model.predict_proba(X[rows]))
        return own - log_loss(y[rows], plain.predict_proba(X[rows][["hour"]]))

    assert not model.crosses_
    assert excess(new) < 0.01
    assert excess(known) < -0.06


def test_the_luck_is_listed_and_explained():
    X, y, train, new, known = days()
    model = AdditiveClassifier(random_state=0).fit(X[train], y[train])
    assert (pd.DataFrame(weights(model))["field"] == "(cluster)").sum() == 160
    for rows, has_luck in (new, False), (known, True):
        parts = explain(model, X[rows])
        assert parts.contributions[:, list(parts.names).index("(cluster)")].any() == has_luck
        total = parts.contributions.sum(axis=1) + parts.intercept
        assert_allclose(total, model.decision_function(X[rows]), atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [{"max_order": 1}, {"max_bins": 6}, {"monotonic_cst": {"hour": -1}}, {"crosses": []}],
)
def test_a_constrained_model_allows_for_the_luck_without_keeping_it(settings):
    X, y, train, new, _ = days()
    model = AdditiveClassifier(random_state=0, **settings).fit(X[train], y[train])
    assert set(explain(model, X[:1]).names) == set(X.columns)
    scores = model.decision_function(X[new].assign(hour=0.0))
    assert np.abs(scores - np.median(scores)).mean() < 0.15  # the days' own luck is 1.1


def test_columns_that_follow_from_each_other_are_no_cluster():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 4000)
    X = np.c_[age, 2020 - age, (age - 50) ** 2, rng.normal(size=4000)]
    y = rng.normal(size=80)[age] + rng.normal(size=4000)
    assert "(cluster)" not in explain(AdditiveRegressor(random_state=0).fit(X, y), X[:1]).names


def calendar():
    """Days in their order, with luck of their own, also at each place, and no date."""
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(336), 60)
    place, mood = rng.integers(4, size=len(day)), rng.normal(size=336)
    x = mood[day] + rng.normal(size=len(day))
    luck = rng.normal(size=336)[day] + 0.7 * rng.normal(size=(336, 4))[day, place]
    y = 0.5 * x + mood[day] + luck + 2 * rng.normal(size=len(day))
    return np.c_[day // 28, day % 7, place, x], y, day


def test_recurring_runs_of_rows_are_groups():
    X, y, _ = calendar()
    assert not AdditiveRegressor(random_state=0).fit(X, y).crosses_


def test_a_table_that_is_merely_sorted_keeps_its_cross():
    rng = np.random.default_rng(0)
    cell = np.repeat(np.arange(64), 200)
    X, y = np.c_[cell // 8, cell % 8], 0.4 * rng.normal(size=64)[cell] + rng.normal(size=len(cell))
    assert AdditiveRegressor(random_state=0).fit(X, y).crosses_ == [("x0", "x1")]


def test_new_groups_get_what_a_field_tells_between_groups_too():
    X, y, day = calendar()
    model = AdditiveRegressor(max_order=1, random_state=0).fit(X, y, groups=day)
    slope = np.diff(model.predict([[0, 0, 0, -1], [0, 0, 0, 1]])) / 2
    assert_allclose(slope, np.polyfit(X[:, 3], y, 1)[0], atol=0.1)  # about 1, and 0.5 within a day


def test_the_luck_is_exported():
    duckdb, runtime = pytest.importorskip("duckdb"), pytest.importorskip("onnxruntime")
    X, y, train, *_ = days()
    model, X = AdditiveClassifier(random_state=0).fit(X[train], y[train]), X[:300]
    expected = model.predict_proba(X)[:, 1]
    with duckdb.connect() as database:
        database.from_df(X.reset_index(names="id")).create("rows")
        scored = database.sql(to_sql(model, "rows", keep=["id"])).df().sort_values("id")
    assert_allclose(scored["probability_1"], expected)
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    inputs = {name: X[[name]].to_numpy() for name in X}
    assert_allclose(session.run(None, inputs)[1][:, 1], expected, atol=1e-6)


@pytest.mark.parametrize("is_told", [True, False])
def test_a_class_that_never_varies_within_a_group_is_not_memorised(is_told):
    rng = np.random.default_rng(0)
    groups, X_new = np.repeat(np.arange(300), 10), rng.normal(size=(3000, 5))
    X = np.c_[rng.normal(size=(300, 4))[groups], rng.normal(size=3000)]
    y = X[:, 0] + rng.logistic(size=300)[groups] > 0
    model = AdditiveClassifier(random_state=0).fit(X, y, groups=groups if is_told else None)
    assert rms(model.predict_proba(X_new)[:, 1] - expit(X_new[:, 0])) < 0.08


def test_linear_columns_show_their_clusters_too():
    X, y, train, new, _ = days()
    model = AdditiveClassifier(encodings="linear", random_state=0).fit(X[train], y[train])
    assert not model.crosses_
    assert model.decision_function(X[new].assign(hour=0.0)).std() < 0.15
