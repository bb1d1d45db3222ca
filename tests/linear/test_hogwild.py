import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss, mean_squared_error

from skdisc import SparseLinearClassifier, SparseLinearRegressor

PASSES = {"max_iter": 3, "tol": None, "early_stopping": False, "random_state": 0}
TRAIN, TEST = slice(60_000), slice(60_000, None)


@pytest.fixture(scope="module")
def clicks():
    """More columns than the table of private ones has places."""
    rng = np.random.default_rng(0)
    ids = rng.zipf(1.3, (80_000, 6)) % 2000 + np.arange(6) * 2000
    X = sparse.csr_array((np.ones(ids.size), ids.ravel(), np.arange(len(ids) + 1) * 6))
    return X, X @ rng.normal(scale=0.5, size=X.shape[1])


@pytest.mark.parametrize("n_jobs", [2, 4])
@pytest.mark.parametrize("optimizer", ["adagrad", "ftrl", "adam", "sgd"])
def test_the_loss_is_that_of_the_serial_fit(clicks, optimizer, n_jobs):
    X, scores = clicks
    y = np.random.default_rng(1).random(len(scores)) < expit(scores)
    serial, threaded = (
        SparseLinearClassifier(optimizer=optimizer, hogwild=hogwild, n_jobs=n_jobs, **PASSES)
        .fit(X[TRAIN], y[TRAIN])
        .predict_proba(X[TEST])
        for hogwild in (False, True)
    )
    assert log_loss(y[TEST], threaded) <= 1.005 * log_loss(y[TEST], serial)


def test_many_classes_on_valued_columns(clicks):
    X, scores = clicks
    y = np.digitize(scores + np.random.default_rng(2).logistic(size=len(scores)), [-1, 1])
    serial, threaded = (
        SparseLinearClassifier(hogwild=hogwild, n_jobs=2, **PASSES)
        .fit(X[TRAIN] * 7, y[TRAIN])
        .predict_proba(X[TEST] * 7)
        for hogwild in (False, True)
    )
    assert log_loss(y[TEST], threaded) <= 1.005 * log_loss(y[TEST], serial)


def test_bounds_and_exact_zeros_survive_the_merge(clicks):
    X, scores = clicks
    y = scores + np.random.default_rng(3).normal(size=len(scores))
    settings = {"positive": True, "l1_ratio": 1, "alpha": 1e-3, "n_jobs": 2, **PASSES}
    serial, threaded = (
        SparseLinearRegressor(hogwild=hogwild, **settings).fit(X, y) for hogwild in (False, True)
    )
    assert threaded.coef_.min() == 0
    assert np.count_nonzero(threaded.coef_) <= 1.5 * np.count_nonzero(serial.coef_)
    errors = [mean_squared_error(y, model.predict(X)) for model in (serial, threaded)]
    assert errors[1] == pytest.approx(errors[0], rel=0.005)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_many_threads_on_columns_that_fire_together(clicks, l1_ratio):
    X, scores = clicks
    X = sparse.hstack([X[:20_000]] * 12, format="csr")
    y = scores[:20_000] + np.random.default_rng(4).normal(size=20_000)
    errors = [
        mean_squared_error(y, model.fit(X, y).predict(X))
        for hogwild in (False, True)
        for model in [SparseLinearRegressor(hogwild=hogwild, n_jobs=8, l1_ratio=l1_ratio, **PASSES)]
    ]
    assert errors[1] < 1.15 * errors[0]
