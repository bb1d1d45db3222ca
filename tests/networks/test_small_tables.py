"""With too few rows to hold some out, a default network still does not overfit."""

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss

import skdisc.dask
from skdisc import (
    NetworkClassifier,
    SparseFMClassifier,
    SparseFMRegressor,
    SparseMLPClassifier,
    SparseMLPRegressor,
    TableEncoder,
    nn,
)

DATA = nn.SparseData()
MODELS = [
    SparseFMClassifier(),
    SparseFMRegressor(),
    SparseMLPClassifier(),
    SparseMLPRegressor(),
    NetworkClassifier(nn.Linear([nn.FactorizationMachine(DATA, 4), nn.ReLU(nn.Linear(DATA, 16))])),
]


def loss_over_constant(model, X, y, n_rows):
    new, mean = y[n_rows:], y[:n_rows].mean()
    if is_classifier(model):
        return log_loss(new, model.predict_proba(X[n_rows:])) / log_loss(new, [mean] * len(new))
    return np.mean((model.predict(X[n_rows:]) - new) ** 2) / np.mean((mean - new) ** 2)


def one_hot(ids):
    return TableEncoder(encodings="categorical").fit_transform(ids)


@pytest.mark.parametrize("n_rows", [120, 400, 1000])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_noise_leaves_it_near_a_constant(model, n_rows):
    rng, model = np.random.default_rng(5), clone(model).set_params(random_state=0)
    y = (rng.random(4000) < 0.3).astype(float)
    for X in one_hot(rng.integers(60, size=(4000, 5))), rng.normal(size=(4000, 12)):
        assert loss_over_constant(model.fit(X[:n_rows], y[:n_rows]), X, y, n_rows) < 1.05


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_it_still_learns_an_interaction(model):
    rng = np.random.default_rng(5)
    ids = rng.integers(4, size=(2000, 3))
    X, y = one_hot(ids), (ids[:, 0] + ids[:, 1] + (rng.random(2000) < 0.05)) % 2
    model = clone(model).set_params(random_state=0).fit(X[:300], y[:300])
    assert loss_over_constant(model, X, y, 300) < 0.5


def test_the_same_holds_on_dask():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(3000, 12)), rng.normal(size=3000)
    with dask.config.set(scheduler="synchronous"):
        arrays = da.from_array(X[:300], (100, 12)), da.from_array(y[:300], 100)
        model = skdisc.dask.fit(SparseMLPRegressor(random_state=0), *arrays)
    assert loss_over_constant(model, X, y, 300) < 1.05
