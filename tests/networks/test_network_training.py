"""What networks learn, and what they refuse."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skdisc import NetworkClassifier, NetworkRegressor, SparseMLPClassifier, SparseMLPRegressor, nn
from skdisc._training.optimizers import NETWORK_OPTIMIZERS

XOR = np.array([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]])
LABELS = np.array([0, 1, 1, 0])
FIELDS = {"user": [0, 1], "item": [2, 3]}
DATA = nn.SparseData()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("copies", [1, 25, 500])
def test_the_default_mlp_learns_xor(copies):
    for seed in range(15):
        model = SparseMLPClassifier(random_state=seed)
        model.fit(np.tile(XOR, (copies, 1)), np.tile(LABELS, copies))
        assert_array_equal(model.predict(XOR), LABELS)


@pytest.mark.parametrize("activation", ["relu", "tanh", "selu"])
@pytest.mark.parametrize("optimizer", NETWORK_OPTIMIZERS)
def test_every_optimizer_and_activation_learns_xor_with_hogwild(
    optimizer, activation, eager_threads
):
    model = SparseMLPClassifier(activation=activation, optimizer=optimizer, random_state=0)
    model.set_params(hogwild=True, tol=None, max_iter=30)
    model.fit(np.tile(XOR, (500, 1)), np.tile(LABELS, 500))
    assert_array_equal(model.predict(XOR), LABELS)


@pytest.mark.parametrize("scale", [1, 1000])
def test_two_lookups_and_a_dot_recover_planted_ratings(scale):
    rng = np.random.default_rng(0)
    ratings = scale * rng.normal(size=(200, 3)) @ rng.normal(size=(3, 100))
    users, items = np.divmod(rng.permutation(20_000), 100)
    X = sparse.hstack([sparse.eye(200).tocsr()[users], sparse.eye(100).tocsr()[items]]).tocsr()
    y, fields = ratings[users, items], {"user": range(200), "item": range(200, 300)}
    towers = [nn.SparseLookup(nn.SparseData(fields=[name]), 8, name=name) for name in fields]
    model = NetworkRegressor(nn.Dot(towers), fields=fields, random_state=0).fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.98
    product = model.layer_weights_["user"] @ model.layer_weights_["item"].T
    assert_allclose(product[users, items], model.predict(X), atol=1e-4 * scale)


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1000, 1), (1e-30, 1e40), (1e50, 1e-20)])
def test_defaults_need_no_scaling(x_scale, y_scale):
    X = np.array([[1], [2], [3]]) * x_scale
    model = SparseMLPRegressor(random_state=0).fit(X, np.array([1, 2, 3]) * y_scale)
    assert_allclose(model.predict(X) / y_scale, [1, 2, 3], atol=0.3)


def test_an_unseen_column_adds_nothing():
    model = SparseMLPClassifier(max_iter=3, tol=None).fit(np.pad(XOR, [(0, 0), (0, 1)]), LABELS)
    with_it, without = (np.pad(XOR, [(0, 0), (0, 1)], constant_values=value) for value in (7, 0))
    assert_array_equal(model.predict_proba(with_it), model.predict_proba(without))


def test_shared_layers_stay_shared():
    shared = nn.Linear(DATA, 16, name="shared")
    model = NetworkClassifier(nn.Linear([nn.ReLU(shared), shared]), random_state=0, tol=None)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for other in (clone(model), pickle.loads(pickle.dumps(model)), loaded):
        assert other.network.parents[0].parents[0] is other.network.parents[1]
    with pytest.raises(AttributeError):
        shared.width = 3
    search = GridSearchCV(model, {"network": [nn.Linear(DATA), model.network]}, cv=2)
    assert search.fit(np.tile(XOR, (20, 1)), np.tile(LABELS, 20)).best_index_ == 1


def test_partial_fit_survives_pickling_and_refused_batches():
    X = sparse.csr_array((np.ones(8), XOR.nonzero()), (4, 5000))
    bags = nn.SparseLookup(nn.DropOut(DATA, 0.1), 4, "mean", name="bags")
    a, b = (NetworkRegressor(nn.Linear([bags, DATA]), random_state=0) for _ in range(2))
    for scale in (1, 1, 100):
        a.partial_fit(X, scale * LABELS)
        b = pickle.loads(pickle.dumps(b.partial_fit(X, scale * LABELS)))
        with pytest.raises(ValueError, match="'bags'.*negative"):
            b.partial_fit(-X, 1e4 * LABELS)
    assert_array_equal(a.predict(X), b.predict(X))
    with pytest.raises(ValueError, match="layers have changed"):
        a.set_params(network=nn.Linear(DATA)).partial_fit(X, LABELS)


def test_warm_start_continues_with_another_optimizer():
    X, y = np.tile(XOR, (25, 1)), np.tile(LABELS, 25)
    model = SparseMLPClassifier(warm_start=True, tol=None, max_iter=20, random_state=0).fit(X, y)
    first = model.loss_curve_[0]
    assert model.set_params(optimizer="adam", max_iter=1).fit(X, y).loss_curve_[0] < first / 2


def test_a_layer_has_its_own_penalty_and_bounds():
    X = np.random.default_rng(0).normal(size=(300, 3))

    def weights(**options):
        model = NetworkRegressor(nn.Linear(DATA, name="w", **options), random_state=0, tol=None)
        return model.fit(X, X @ [2, -1, 0]).layer_weights_["w"][:, 0]

    assert weights(positive=True)[1] == 0
    assert (weights(alpha=0.3, l1_ratio=1) != 0).tolist() == [True, True, False]
    assert_allclose(weights(alpha=[0, 0, 1e6], prior_coef=[0, 0, 0.1]), [2, -1, 0.1], atol=0.03)


def test_divergence_names_the_learning_rate():
    with pytest.raises(ValueError, match="learning_rate"):
        SparseMLPRegressor(optimizer="sgd", learning_rate=1e4, random_state=0).fit(XOR, LABELS)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.SparseData(fields=["usr"], name="bad"), "Did you mean 'user'"),
        (nn.DenseData(columns=[9], name="bad"), "column 9"),
        (nn.SparseData(columns=[], name="bad"), "No columns"),
        (nn.SparseLookup(nn.DenseData(), name="bad"), "must be sparse"),
        (nn.SparseLookup(DATA, 4, "median", name="bad"), "reducer"),
        (nn.SparseLookup(DATA, weight_init=np.ones((3, 2)), name="bad"), "weight_init"),
        (nn.SparseLookup(DATA, weight_init=np.full((4, 2), np.nan), name="bad"), "finite"),
        (nn.SparseKernelExpander(DATA, "user^film", name="bad"), "unknown field"),
        (nn.ReLU(DATA, name="bad"), "must be dense"),
        (nn.DropOut([DATA, nn.DenseData()], name="bad"), "all sparse or all dense"),
        (nn.DropOut(DATA, 1, name="bad"), "rate"),
        (nn.Dot([nn.Linear(DATA, 2), nn.Linear(DATA, 3)], name="bad"), "one width"),
        (nn.Linear(DATA, name="bad"), "Give it a width"),
        (nn.Linear(64, name="bad"), "must be a layer"),
        (nn.Linear(nn.SparseData(name="bad"), 2, name="bad"), "no other layer"),
    ],
)
def test_a_graph_that_cannot_work_is_refused_by_name(layer, message):
    model = NetworkClassifier(nn.Linear(layer), fields=FIELDS)
    with pytest.raises((ValueError, TypeError), match=f"'bad'.*{message}"):
        model.fit(XOR, LABELS)
    assert not hasattr(model, "n_features_in_")


def test_a_table_too_large_for_memory_is_refused_by_name():
    X = sparse.csr_array((np.ones(8), XOR.nonzero()), (4, 2**40))
    with pytest.raises(MemoryError, match="'ids'.*GiB"):
        NetworkClassifier(nn.Linear(nn.SparseLookup(DATA, name="ids"))).fit(X, LABELS)


def test_replaced_weights_are_checked():
    model = SparseMLPClassifier(max_iter=1).fit(XOR, LABELS)
    for key in model._weights.arrays:
        broken = pickle.loads(pickle.dumps(model))
        broken._weights.arrays[key] = np.zeros((2, 3), np.float32)
        with pytest.raises(ValueError, match="damaged"):
            broken.predict(XOR)
