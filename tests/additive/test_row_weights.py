import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

from skdisc import BatchOneHotEncoder, CrossSearch, TableEncoder, tabular_pipeline
from skdisc._additive.rows.weights import effective_weights, sample_rows


def fit(task, X, y, weights, **settings):
    pipe = tabular_pipeline(task, random_state=0, **settings)
    return pipe.fit(X, y, **{f"{name}__sample_weight": weights for name, _ in pipe.steps[1:]})


@pytest.mark.parametrize("task", ["regressor", "classifier"])
def test_only_the_ratios_matter(task):
    rng = np.random.default_rng(0)
    raw, weights = rng.normal(size=(2500, 3)), rng.integers(10, 31, 2500)
    X, y = TableEncoder(32).fit_transform(raw), raw[:, 0] * raw[:, 1] + rng.normal(size=2500)
    y = y if task == "regressor" else y > 0

    def output(weights):
        return CrossSearch(random_state=0).fit(X, y, weights).transform(X)

    expected = output(weights)
    for scaled in 7 * weights, weights / weights.mean(), 1e200 * weights:
        assert (output(scaled) != expected).nnz == 0
    assert (output(np.full(2500, 50)) != output(None)).nnz == 0


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("design", ["survey", "stratified"])
def test_heavy_rows_bring_no_false_crosses(design, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] + rng.logistic(size=3000)
    y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    weights = np.ceil(100 * rng.lognormal(size=3000))
    weights = weights if design == "survey" else np.where(X[:, 3] > 1, 30, 1)
    encoded = TableEncoder(64).fit_transform(X)
    assert CrossSearch(random_state=0).fit(encoded, y, weights).crosses_ == []


def test_weights_after_downsampling_give_the_true_cross_and_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 4))
    truth = expit(X[:, 0] + X[:, 1] * X[:, 2] - 4.5)
    y = rng.random(len(X)) < truth
    kept, test = np.flatnonzero((y | (rng.random(len(X)) < 1 / 40))[:130_000]), slice(130_000, None)
    pipe = fit("classifier", X[kept], y[kept], np.where(y[kept], 1, 40))
    assert pipe[1].crosses_ == [("x1", "x2")]
    predicted = pipe.predict_proba(X[test])[:, 1]
    assert log_loss(y[test], predicted) < 1.08 * log_loss(y[test], truth[test])


def grouped_rows(effect):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 5, (30_000, 3))
    scores = ids[:, 0] / 2 - 1 + effect * rng.normal(size=(5, 5))[ids[:, 1], ids[:, 2]]
    y = rng.random(len(ids)) < expit(scores)
    distinct, counts = np.unique(np.c_[ids, y], axis=0, return_counts=True)
    return (ids, y.astype(int)), (distinct[:, :3], distinct[:, 3], counts)


@pytest.mark.parametrize("task", ["regressor", "classifier"])
@pytest.mark.parametrize("effect", [0, 0.3])
def test_grouped_rows_give_about_what_repeated_rows_give(task, effect):
    repeated, grouped = grouped_rows(effect)
    one, other = fit(task, *repeated, None), fit(task, *grouped, frequency_weights=True)
    assert one[1].crosses_ == other[1].crosses_ == [("x1", "x2")][: bool(effect)]
    assert_allclose(other[1].gains_, one[1].gains_, rtol=0.25)
    # Ten passes over so few rows stop short of the optimum.
    other[2].set_params(max_iter=300).fit(other[:2].transform(grouped[0]), *grouped[1:])
    method = "predict" if task == "regressor" else "predict_proba"
    differences = getattr(one, method)(grouped[0]) - getattr(other, method)(grouped[0])
    assert np.abs(differences).mean() < 0.01


@pytest.mark.parametrize("effect", [0, 1])
def test_a_sample_of_grouped_rows_draws_observations(effect):
    ids, y, counts = grouped_rows(effect)[1]
    search = CrossSearch(frequency_weights=True, sample_size=2500, random_state=0)
    search.fit(BatchOneHotEncoder().fit_transform(ids), y, counts)
    assert search.crosses_ == [("x1", "x2")][:effect]
    assert (search.gains_ < 400).all()


def test_sampling_keeps_the_shares_of_any_frequencies():
    weights = np.r_[1e6, 0, np.full(100_000, 0.5)]
    kept, drawn = sample_rows(weights, True, 11_000, np.random.default_rng(0))
    assert (kept[0], 1 in kept) == (0, False)
    assert_allclose([drawn[0], drawn[1:].sum()], [10_000, 500], rtol=0.1)


def test_a_regression_gets_the_effective_sample_size():
    assert_allclose(effective_weights(np.tile([10.0, 30.0], 5), None), [0.4, 1.2] * 5, rtol=1e-6)
