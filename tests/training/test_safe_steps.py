"""With automatic settings a fit ends near its optimum, or says that it did not."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor, Ridge
from sklearn.metrics import log_loss

from skdisc import (
    SparseLinearClassifier,
    SparseLinearRegressor,
    SparseMLPClassifier,
    SparseMLPRegressor,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
MODELS = [SparseLinearRegressor, lambda **given: SparseMLPRegressor((16,), **given)]
ONE_PASS = {"max_iter": 1, "early_stopping": False, "random_state": 0}


def target(X, rng):
    signal = X @ rng.normal(size=X.shape[1])
    return 2 * (signal - signal.mean()) / signal.std() + rng.normal(size=len(signal))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("optimizer", ["adagrad", "ftrl"])
@pytest.mark.parametrize("share_long", [0.02, 1])
def test_long_bags_do_not_overshoot(model, optimizer, share_long):
    rng = np.random.default_rng(0)
    density = np.where(rng.random((1500, 1)) < share_long, 0.5, 0.003)
    X = sparse.csr_array(rng.random((1500, 800)) < density, dtype=float)
    y = target(X, rng)
    assert model(optimizer=optimizer, **ONE_PASS).fit(X, y).score(X, y) > 0.15


@pytest.mark.parametrize("positive", [False, True])
def test_a_step_at_most_fits_its_row(positive):
    X, y = np.r_[np.eye(500)[:50], np.ones((1, 500))], np.r_[np.zeros(50), 3]
    model = SparseLinearRegressor(
        alpha=0, fit_intercept=False, shuffle=False, positive=positive, **ONE_PASS
    )
    assert_allclose(model.fit(X, y).predict(X[-1:]), 3, rtol=1e-3)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("centre", [0, 50])
def test_a_column_whose_spread_jumps(model, seed, centre):
    rng = np.random.default_rng(seed)
    waking = np.r_[rng.normal(0, 1e-4, 1000), rng.uniform(0, 20, 9000)]
    X = np.c_[centre + waking, rng.normal(size=len(waking))]
    y = X @ [0.8, 5] + rng.normal(size=len(X))
    model = model(random_state=0)
    for rows in np.split(np.arange(len(y)), 20):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("share_tied", [0.45, 0.6, 0.9])
@pytest.mark.parametrize("tie", [0, 7.5])
def test_huber_resists_outliers_among_ties(share_tied, tie):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = tie + np.where(rng.random(3000) < share_tied, 0, rng.exponential(np.exp(X[:, 0] / 2 + 3)))
    y[:4] = 1e8
    model = SparseLinearRegressor(loss="huber", random_state=0).fit(X, y)
    ours, theirs = (
        np.abs(m.predict(X) - y)[4:].mean() for m in (model, HuberRegressor().fit(X, y))
    )
    assert 1 < model.epsilon_ < 30
    assert ours < 1.3 * theirs


@pytest.mark.parametrize("model", [SparseLinearRegressor, SparseMLPRegressor])
def test_a_fit_worse_than_a_constant_warns(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 200))
    with pytest.warns(ConvergenceWarning, match="worse than a constant"):
        model(learning_rate=0.6, alpha=0, **ONE_PASS).fit(X, target(X, rng))


@pytest.mark.parametrize("model", [SparseLinearClassifier, SparseMLPClassifier])
@pytest.mark.parametrize("n_rows", [30, 6000])
def test_noise_draws_no_warning(model, n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 4)), np.arange(n_rows) % 20 == 0
    fitted = model(optimizer="adagrad", random_state=0).fit(X, y)
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.03)


@pytest.mark.parametrize("share_unknown", [0, 0.02, 0.3])
def test_a_stall_among_columns_that_cancel_warns(share_unknown):
    rng = np.random.default_rng(0)
    z, unknown = rng.normal(size=5000), rng.random(5000) < share_unknown
    X, y = np.c_[np.where(unknown, 0, 1e4 + 10 * z), unknown], z + rng.normal(size=5000)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SparseLinearRegressor(optimizer="adagrad", alpha=1e-9, random_state=0)
        score = model.fit(X, y).score(X, y)
    is_far = score < Ridge(1e-9 * len(y)).fit(X, y).score(X, y) - 0.05
    assert is_far == bool(share_unknown) == any("stalled" in str(w.message) for w in caught)


def test_a_forgotten_offset_is_refused():
    X, y, offset = np.eye(3).repeat(9, 0), np.arange(27) // 9, np.ones(27)
    fits = [
        SparseLinearRegressor(loss="poisson").fit(X, y, offset=offset),
        SparseMLPRegressor(max_iter=1, tol=None).fit(X, y * 0).partial_fit(X, y, offset=offset),
        SparseLinearClassifier().fit(X, y, offset=np.ones((27, 3))),
    ]
    for model in fits:
        for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
            if hasattr(model, method):
                with pytest.raises(ValueError, match="fitted with an offset"):
                    getattr(model, method)(X)
        with pytest.raises(ValueError, match="fitted with an offset"):
            model.score(X, y)
        assert model.predict(X, offset=0).shape == y.shape
    with warnings.catch_warnings(action="error"):
        fits[0].fit(X, y).predict(X)


def test_an_older_file_predicts_the_rate_without_its_offset_until_it_is_fitted_again():
    X, y, offset = np.eye(3).repeat(9, 0), np.arange(27) // 9, np.full(27, -1.0)
    model, loaded = SparseLinearRegressor(loss="poisson"), SparseLinearRegressor()
    state = model.fit(X, y, offset=offset).__getstate__()
    del state["_requires_offset"]
    loaded.__setstate__(state | {"_format_version": 2})
    with pytest.warns(UserWarning, match="fitted with an offset"):
        assert_allclose(loaded.predict(X), model.predict(X, offset=0))
    with pytest.raises(ValueError, match="fitted with an offset"):
        loaded.fit(X, y, offset=offset).predict(X)


@pytest.mark.parametrize("alpha", ["auto", "1/n"])
def test_weights_count_as_rows_only_if_they_are_frequencies(alpha):
    rng = np.random.default_rng(0)
    rates = 1 / (1 + np.exp(-rng.normal(size=200)))
    ones = rng.binomial(100, rates)
    X, y = sparse.vstack([sparse.eye(200)] * 2).tocsr(), np.repeat([1, 0], 200)
    counts = np.r_[ones, 100 - ones]

    def fit(weights, **settings):
        return SparseLinearClassifier(alpha=alpha, random_state=0, **settings).fit(X, y, weights)

    assert fit(counts).alpha_ == pytest.approx(fit(counts / 64).alpha_)
    repeated = np.repeat(np.arange(400), counts)
    plain = SparseLinearClassifier(alpha=alpha, random_state=0).fit(X[repeated], y[repeated])
    grouped = fit(counts, frequency_weights=True)
    assert 1 / 3 < grouped.alpha_ / plain.alpha_ < 3
    truth = np.r_[rates, 1 - rates]
    losses = [log_loss(y, m.predict_proba(X), sample_weight=truth) for m in (grouped, plain)]
    assert losses[0] < 1.01 * losses[1]
