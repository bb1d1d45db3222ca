"""Long fits reach the objective of an exact solver."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor, Ridge

from skdisc import SparseLinearClassifier, SparseLinearRegressor

OPTIMIZERS = ["adagrad", "ftrl", "adam", "sgd"]
LOSSES = ["squared_error", "huber", "poisson", "rate", "logistic", "softmax"]
N_ROWS, ALPHA, EPSILON = 600, 0.003, 0.7
LONG = {"max_iter": 400, "tol": None, "early_stopping": False, "random_state": 0}


def make_matrix(kind, rng):
    if kind == "one-hot":
        ids = rng.zipf(1.5, (N_ROWS, 4)) % 15 + 15 * np.arange(4)
        starts = np.arange(0, ids.size + 1, 4)
        return sparse.csr_array((np.ones(ids.size), ids.ravel(), starts), (N_ROWS, 60)).toarray()
    X = rng.normal(size=(N_ROWS, 20)) * (rng.random((N_ROWS, 20)) < 0.25)
    X[:, 0] = rng.normal(5, 1, N_ROWS)
    return X * np.geomspace(3, 0.3, 20)


def make_targets(loss, X, rng):
    scores = (X - X.mean(0)) @ rng.normal(size=(X.shape[1], 3))
    scores /= scores.std(0)
    score = scores[:, 0]
    return {
        "squared_error": 3 + score + rng.normal(size=N_ROWS),
        "huber": 3 + score + rng.standard_t(2, N_ROWS),
        "poisson": rng.poisson(np.exp(score / 2)),
        "rate": rng.binomial(5, special.expit(score)) / 5,
        "logistic": (score + rng.logistic(size=N_ROWS) > 0.5).astype(int),
        "softmax": (scores + rng.gumbel(size=scores.shape)).argmax(1),
    }[loss]


def row_losses(loss, scores, y):
    if loss == "softmax":
        return -special.log_softmax(scores, axis=1)[np.arange(len(y)), y]
    score = scores[:, 0]
    if loss == "squared_error":
        return (score - y) ** 2 / 2
    if loss == "huber":
        return special.huber(EPSILON, score - y)
    if loss == "poisson":
        return special.kl_div(y, np.exp(score))
    return np.logaddexp(0, score) - y * score


def objective(loss, X, y, weights, coef, intercept, alpha=ALPHA, l1_ratio=0, prior=0):
    coef = np.atleast_2d(coef).astype(float)
    penalty = alpha * (l1_ratio * abs(coef) + (1 - l1_ratio) / 2 * (coef - prior) ** 2)
    return np.average(row_losses(loss, X @ coef.T + intercept, y), weights=weights) + penalty.sum()


def exact_objective(loss, X, y, weights):
    solver = {
        "squared_error": Ridge(ALPHA * weights.sum()),
        "poisson": PoissonRegressor(alpha=ALPHA, solver="newton-cholesky", tol=1e-10),
    }.get(loss, LogisticRegression(C=1 / (ALPHA * weights.sum()), solver="newton-cg", tol=1e-9))
    if loss == "huber":  # scikit-learn's also fits a scale, so its objective is another
        return optimize.minimize(
            lambda w: objective(loss, X, y, weights, w[1:], w[0]), np.zeros(X.shape[1] + 1)
        ).fun
    if loss == "rate":
        labels = np.repeat([1, 0], N_ROWS)
        solver.fit(np.vstack([X, X]), labels, np.r_[weights * y, weights * (1 - y)])
    else:
        solver.fit(X, y, weights)
    return objective(loss, X, y, weights, solver.coef_, solver.intercept_)


def make_model(loss, **settings):
    if loss in ("logistic", "softmax"):
        return SparseLinearClassifier(**settings)
    name = "logistic" if loss == "rate" else loss
    return SparseLinearRegressor(loss=name, epsilon=EPSILON, **settings)


@pytest.mark.parametrize("kind", ["one-hot", "real"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_optimizer_reaches_the_exact_objective(loss, kind):
    rng = np.random.default_rng(0)
    X = make_matrix(kind, rng)
    y, weights = make_targets(loss, X, rng), rng.uniform(0.5, 3, N_ROWS)
    best = exact_objective(loss, X, y, weights)
    reached = {}
    for optimizer in OPTIMIZERS:
        model = make_model(loss, optimizer=optimizer, alpha=ALPHA, **LONG).fit(X, y, weights)
        reached[optimizer] = objective(loss, X, y, weights, model.coef_, model.intercept_) / best
    assert reached == pytest.approx(dict.fromkeys(OPTIMIZERS, 1), abs=1e-3)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("kind", ["one-hot", "real"])
@pytest.mark.parametrize(("l1_ratio", "positive"), [(1, False), (0.5, False), (0.01, True)])
def test_l1_and_positive_give_the_exact_zeros(optimizer, kind, l1_ratio, positive):
    rng = np.random.default_rng(1)
    X = make_matrix(kind, rng)
    y = make_targets("squared_error", X, rng)
    shared = {"alpha": 0.03, "l1_ratio": l1_ratio}
    exact = ElasticNet(**shared, positive=positive, tol=1e-10, max_iter=10**5).fit(X, y)
    model = SparseLinearRegressor(optimizer=optimizer, positive=positive, **shared, **LONG)
    model.fit(X, y)
    ours, best = (
        objective("squared_error", X, y, None, m.coef_, m.intercept_, **shared)
        for m in (model, exact)
    )
    assert ours == pytest.approx(best, rel=2e-3)
    assert np.mean(model.coef_[exact.coef_ == 0] == 0) >= 0.8
    assert not positive or model.coef_.min() == 0


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_alpha_per_column_prior_and_offset(optimizer, fit_intercept):
    rng = np.random.default_rng(2)
    X = make_matrix("real", rng)
    X[:, 7] = 0
    offset, prior = rng.normal(size=N_ROWS), rng.normal(size=20)
    y = make_targets("squared_error", X, rng) + offset
    alpha = np.r_[0, np.geomspace(1e-3, 10, 19)]
    A = X - X.mean(0) if fit_intercept else X
    coef = np.linalg.solve(
        A.T @ A / N_ROWS + np.diag(alpha), A.T @ (y - offset) / N_ROWS + alpha * prior
    )
    intercept = np.mean(y - offset - X @ coef) if fit_intercept else 0
    model = SparseLinearRegressor(
        optimizer=optimizer, alpha=alpha, prior_coef=prior, fit_intercept=fit_intercept, **LONG
    ).fit(X, y, offset=offset)
    ours, best = (
        objective("squared_error", X, y - offset, None, *weights, alpha=alpha, prior=prior)
        for weights in [(model.coef_, model.intercept_), (coef, intercept)]
    )
    assert ours == pytest.approx(best, rel=1e-3)
    assert model.coef_[7] == pytest.approx(prior[7])
    assert fit_intercept or model.intercept_[0] == 0


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_partial_fit_reaches_it_too(optimizer):
    rng = np.random.default_rng(3)
    X = make_matrix("real", rng)
    y, weights = make_targets("logistic", X, rng), np.ones(N_ROWS)
    model = SparseLinearClassifier(optimizer=optimizer, alpha=ALPHA, random_state=0)
    for _ in range(100):
        for rows in (slice(0, 200), slice(200, None)):
            model.partial_fit(X[rows], y[rows], classes=[0, 1])
    ours = objective("logistic", X, y, weights, model.coef_, model.intercept_)
    assert ours == pytest.approx(exact_objective("logistic", X, y, weights), rel=1e-3)
