"""Which method optimizer="auto" chooses."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from skdisc import SparseLinearRegressor, TableEncoder, fit_stream

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = X[:, 0] + RNG.normal(size=400)


def test_the_default_reaches_the_optimum_among_columns_that_cancel():
    known, year = RNG.random(2000) < 0.7, RNG.integers(1990, 2021, 2000)
    X, y = np.c_[year * known, known], known * (year - 2005) / 9 + 0.3 * RNG.normal(size=2000)
    assert SparseLinearRegressor(random_state=0).fit(X, y).score(X, y) > 0.87


@pytest.mark.parametrize(
    "setting",
    [
        {"learning_rate": 0.1},
        {"hogwild": True},
        {"early_stopping": True},
        {"validation_fraction": 0.2},
        {"n_iter_no_change": 5},
        {"shuffle": False},
        {"tol": None},
        {"max_iter": 1},
    ],
    ids=str,
)
def test_a_setting_of_gradient_steps_gets_them(setting):
    default = SparseLinearRegressor(random_state=0, **setting).fit(X, Y)
    named = SparseLinearRegressor(optimizer="adagrad", random_state=0, **setting).fit(X, Y)
    np.testing.assert_array_equal(default.coef_, named.coef_)


def test_a_warm_start_keeps_what_the_new_rows_lack():
    model = SparseLinearRegressor(warm_start=True, random_state=0).fit(X, Y)
    first = float(model.coef_[0])
    assert model.fit(X * [0, 1, 1], Y).coef_[0] == first > 0.8


def test_a_checkpoint_of_adagrad_resumes_under_the_default(tmp_path):
    def fit(epochs, checkpoint=None, **settings):
        model = make_pipeline(TableEncoder(), SparseLinearRegressor(random_state=0, **settings))
        return fit_stream(model, lambda: [(X, Y)], epochs=epochs, checkpoint=checkpoint).predict(X)

    fit(1, tmp_path / "run", optimizer="adagrad")
    np.testing.assert_array_equal(fit(2, tmp_path / "run"), fit(2, optimizer="adagrad"))
