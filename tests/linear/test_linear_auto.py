"""With no settings, the linear models are close to an exact L2 model with a tuned penalty."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from skdisc import SparseLinearClassifier, SparseLinearRegressor
from skdisc._core.inputs.matrix import read_csr
from skdisc._training.batches import make_batch
from skdisc._training.folds import trial_splits


def planted(n_rows, n_fields, n_values, spread, seed=0):
    """One-hot rows, and their scores under weights of this spread."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(n_values, size=(n_rows, n_fields)) + n_values * np.arange(n_fields)
    starts = np.arange(0, ids.size + 1, n_fields, dtype=np.int32)
    shape = (n_rows, n_fields * n_values)
    X = sparse.csr_array((np.ones(ids.size), ids.ravel().astype(np.int32), starts), shape)
    return X, X @ rng.normal(0, spread, shape[1]), rng


def excess_log_loss(X, y, n_train, order=slice(None)):
    train, test = (X[:n_train][order], y[:n_train][order]), X[n_train:]
    exact = [LogisticRegression(C=C, solver="newton-cg") for C in np.geomspace(1e-3, 10, 9)]
    ours, *others = (
        log_loss(y[n_train:], model.fit(*train).predict_proba(test))
        for model in [SparseLinearClassifier(optimizer="adagrad", random_state=0), *exact]
    )
    return ours / min(others) - 1


@pytest.mark.parametrize("n_train", [3000, 12_000])
@pytest.mark.parametrize("spread", [0.1, 1.5])
def test_weak_and_strong_signals_sorted_by_label(n_train, spread):
    X, scores, rng = planted(n_train + 10_000, 6, 200, spread)
    y = scores + rng.logistic(size=len(scores)) > 0
    assert excess_log_loss(X, y, n_train, np.argsort(y[:n_train])) < 0.015


def test_one_positive_in_a_thousand():
    X, scores, rng = planted(160_000, 4, 50, 0.5)
    y = rng.random(len(scores)) < special.expit(scores - 7.4)
    assert excess_log_loss(X, y, 60_000) < 0.015


def test_fifty_rows():
    excesses = []
    for seed in range(24):
        X, scores, rng = planted(2050, 4, 5, 0.8, seed)
        excesses.append(excess_log_loss(X, scores + rng.logistic(size=len(scores)) > 0, 50))
    assert np.mean(excesses) < 0.05


@pytest.mark.parametrize("spread", [0.1, 3])
@pytest.mark.parametrize(("x_scale", "y_scale"), [(1, 1), (1e-9, 1e12)])
def test_regression_at_any_scale(spread, x_scale, y_scale):
    X, scores, rng = planted(10_000, 6, 200, spread)
    y = scores + rng.normal(size=len(scores))
    exact = min(
        root_mean_squared_error(y[5000:], Ridge(a).fit(X[:5000], y[:5000]).predict(X[5000:]))
        for a in np.geomspace(0.03, 300, 9)
    )
    model = SparseLinearRegressor(random_state=0).fit(X[:5000] * x_scale, y[:5000] * y_scale)
    ours = root_mean_squared_error(y[5000:], model.predict(X[5000:] * x_scale) / y_scale)
    assert ours < 1.015 * exact


@pytest.mark.parametrize("optimizer", ["auto", "adagrad"])
def test_the_search_respects_groups(optimizer):
    X, _, rng = planted(200, 5, 40, 0)
    groups = np.repeat(np.arange(200), 10)
    X, y = X[groups], rng.normal(size=200)[groups]
    model = SparseLinearRegressor(optimizer=optimizer, random_state=0)
    assert clone(model).fit(X, y, groups=groups).alpha_ > 30 * model.fit(X, y).alpha_
    rule = clone(model).partial_fit(X, y).alpha_
    assert model.fit(X, y, groups=np.zeros(len(y))).alpha_ == pytest.approx(rule)


@pytest.mark.parametrize("n_groups", [None, 2, 3, 40])
def test_folds_partition_the_rows(n_groups):
    weights = np.arange(200.0) % 4
    batch = make_batch(read_csr(np.ones((200, 1)), 1)[0], np.zeros(200), weights, None)
    groups = None if n_groups is None else np.arange(200) % n_groups
    rows, judged = batch.rows.tolist(), []
    for training, held in trial_splits(batch, groups, 0, 0)():
        assert sorted([*training.rows, *held.rows]) == rows
        assert groups is None or not set(groups[training.rows]) & set(groups[held.rows])
        judged.extend(held.rows)
    assert len(set(judged)) == len(judged) > 0
    assert batch.rows.tolist() == rows


def test_the_choice_carries_over_to_partial_fit():
    X, scores, rng = planted(2000, 6, 50, 3)
    y = scores + rng.normal(size=2000)
    model = SparseLinearRegressor(random_state=0)
    rule = clone(model).partial_fit(X, y).alpha_
    assert clone(model).set_params(tol=None, max_iter=3).fit(X, y).alpha_ == rule
    chosen = model.fit(X, y).alpha_
    assert chosen < rule / 2
    assert model.partial_fit(X, y).alpha_ == pytest.approx(chosen / 2)


def test_only_automatic_early_stopping_learns_from_its_validation_rows():
    X, y = sparse.eye_array(10_000, format="csr"), np.random.default_rng(0).normal(size=10_000)
    model = SparseLinearRegressor(optimizer="adagrad", random_state=0)
    assert np.count_nonzero(model.fit(X, y).coef_) == 10_000
    for explicit in ({"early_stopping": True}, {"alpha": 1e-3}):
        assert np.count_nonzero(clone(model).set_params(**explicit).fit(X, y).coef_) == 9000
