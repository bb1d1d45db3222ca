"""The network kernels against finite differences and plain NumPy."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skdisc
from skdisc import NetworkClassifier, NetworkRegressor, nn
from skdisc._segments.segment_reduce import REDUCERS
from skdisc._training.optimizers import OPTIMIZERS
from skdisc.nn._layers import LinearWithPairs

FIELDS = {"a": range(3), "b": [3, 4, 7], "c": [5, 6]}
RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 1.5, (24, 8)) * (RNG.random((24, 8)) < 0.5)
X[0] = X[1, :3] = 0  # an empty row and an empty bag
Y = np.arange(24) % 3
WEIGHTS = RNG.uniform(0.5, 2, 24)
DATA = nn.SparseData()
ONE_PASS = {"fields": FIELDS, "max_iter": 1, "tol": None, "random_state": 0}


def spaced(shape, generator):
    """Far enough apart that a small change moves no maximum."""
    return generator.permutation(np.linspace(-1, 1, np.prod(shape))).reshape(shape)


def graphs():
    for reducer in REDUCERS:
        for per_field in (False, True):
            ids = nn.DropOut(DATA, 0.2)
            bags = nn.SparseLookup(ids, 3, reducer, per_field=per_field, weight_init=spaced)
            yield pytest.param(nn.Linear([bags, nn.TanH(bags)]), id=f"{reducer}-{per_field}")
    hidden = nn.Linear([DATA, nn.DenseData(fields=["c"])], 5)
    for activation in (nn.ReLU, nn.TanH, nn.SeLU, nn.SiLU):
        deep = nn.DropOut(activation([hidden, nn.DenseData(columns=[0])]), 0.3)
        yield pytest.param(nn.Linear([deep, hidden]), id=activation.__name__)
    tower = nn.Linear(nn.TanH(hidden), 5, intercept=False)
    yield pytest.param(nn.Linear([nn.Dot([hidden, tower]), nn.Dot([tower, tower])]), id="Dot")
    parts = [nn.SparseData(fields=["a"]), nn.DropOut(nn.SparseData(fields=["b", "c"]), 0.2)]
    crosses = nn.SparseKernelExpander(parts, "a^b,b^b", out_bits=3)
    yield pytest.param(nn.Linear([crosses, nn.SparseLookup(crosses, 2)]), id="crosses")
    machine = nn.FactorizationMachine(nn.DropOut(DATA, 0.2), 13)
    yield pytest.param(nn.Linear([DATA, machine, nn.TanH(machine)]), id="own pairs")
    vectors = nn.SparseLookup(DATA, 3, per_field=True, weight_init=spaced)
    machine = nn.FactorizationMachine(nn.DropOut(vectors, 0.2))
    yield pytest.param(nn.Linear([machine, nn.TanH(vectors)]), id="shared pairs")
    yield pytest.param(LinearWithPairs(DATA, 5), id="pairs for each class")


@pytest.mark.parametrize("network", list(graphs()))
def test_gradients_agree_with_finite_differences(network):
    model = NetworkClassifier(
        network, optimizer="sgd", learning_rate=0.1, alpha=0, batch_size=24, **ONE_PASS
    ).fit(X, Y, WEIGHTS)

    def step(key=None, position=None, change=0.0):
        """Every copy is at the same step, and so drops the same values."""
        trial = copy.deepcopy(model)
        if key is not None:
            trial._training.slots[key][position] += change
        return trial.partial_fit(X, Y, sample_weight=WEIGHTS)

    state = model._training
    for slots in state.slots.values():
        if slots.shape[1] == 1:
            slots[1] += 0.5  # moves the empty row off the activations' kinks
    for counts in state.counts.values():
        counts.seen[counts.seen > 0] = 2  # fixes the columns' scales
    stepped, rate = step(), 0.1 / np.sqrt(1 + 24e-4)
    for key, slots in state.slots.items():
        slot_axis = int(key in state.counts)
        positions = [at for at in np.ndindex(slots.shape) if at[slot_axis] == 1]
        chosen = [positions[i] for i in np.random.default_rng(0).permutation(len(positions))[:12]]
        gradients = [(slots[at] - stepped._training.slots[key][at]) / rate for at in chosen]
        differences = [
            (step(key, at, 1e-3).loss_curve_[-1] - step(key, at, -1e-3).loss_curve_[-1]) / 2e-3
            for at in chosen
        ]
        assert np.abs(gradients).max() > 1e-3
        assert_allclose(gradients, differences, atol=1e-4, rtol=5e-3, err_msg=str(key))


def test_layers_agree_with_numpy_on_raw_columns(eager_threads):
    train = np.column_stack([X[:, :7], 1000 + X[:, 7]])
    test = np.tile(np.vstack([train, X]), (8, 1))
    first = nn.Linear(nn.DropOut(nn.DenseData(), 0), 85, name="first")
    second = nn.Linear(nn.SeLU(nn.DropOut(first, 0.5)), 70, name="second")
    model = NetworkRegressor(nn.Linear([nn.ReLU(second), DATA], name="last"), **ONE_PASS)
    model.fit(train, 1e6 + 100 * Y)

    def linear(values, name):
        return values @ model.layer_weights_[name] + model.layer_intercepts_[name]

    z = linear(test, "first")
    selu = 1.05070098736 * np.where(z > 0, z, 1.67326324235 * np.expm1(np.minimum(z, 0)))
    assert_allclose(model.layer_output(test, "second"), linear(selu, "second"), 1e-3, 1e-3)
    last = linear(np.hstack([np.maximum(linear(selu, "second"), 0), test]), "last")
    assert_allclose(model.predict(test), last[:, 0], atol=0.5)


@pytest.mark.parametrize("reducer", REDUCERS)
def test_lookups_agree_with_the_transformer(reducer):
    bags = nn.SparseLookup(DATA, (2, 3), reducer, per_field=True, name="bags")
    model = NetworkRegressor(nn.Linear(bags), **ONE_PASS).fit(X, Y)
    table = model.layer_weights_["bags"]
    assert table.shape == (8, 2, 3)
    expected = [
        skdisc.SparseLookup(reducer=reducer, weight_init=table[columns]).fit_transform(
            X[:, columns]
        )
        for columns in FIELDS.values()
    ]
    assert_allclose(model.layer_output(X, "bags"), np.hstack(expected), atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"out_bits": 2}, {"combine": "xor"}, {"keep_inputs": False}]
)
def test_crosses_agree_with_the_transformer(options):
    crosses = nn.SparseKernelExpander(DATA, name="crosses", **options)
    model = NetworkRegressor(nn.Linear(crosses), **ONE_PASS).fit(X, Y)
    expected = skdisc.SparseKernelExpander(fields=FIELDS, **options).fit_transform(X)
    assert_allclose(model.layer_output(X, "crosses").toarray(), expected.toarray(), rtol=1e-6)


def test_vector_code_rounds_as_the_shared_update(each_instruction_set):
    def weights(prior):  # a prior, even of zeros, takes the general path
        model = NetworkClassifier(nn.Linear(DATA, prior_coef=prior, name="w"), **ONE_PASS)
        return model.fit(sparse.csr_array(np.tile(X, (4, 1))), np.arange(96) % 21).layer_weights_[
            "w"
        ]

    assert_array_equal(weights(None), weights(np.zeros((8, 21))))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_one_layer_reaches_the_ridge_solution(optimizer):
    data = X * np.arange(1, 9)
    y = 10 * data @ np.linspace(-1, 1, 8)
    layer = nn.Linear(DATA, alpha=0.5, optimizer=optimizer, name="w")
    model = NetworkRegressor(layer, max_iter=600, tol=None, random_state=0).fit(data, y)
    centred = data - data.mean(0)
    exact = np.linalg.solve(centred.T @ centred / 24 + 0.5 * np.eye(8), centred.T @ y / 24)
    assert_allclose(model.layer_weights_["w"][:, 0], exact, atol=0.5)


@pytest.mark.parametrize("parent", [DATA, nn.DenseData(), nn.ReLU(nn.DenseData())], ids=repr)
def test_dropout_keeps_the_mean_and_acts_only_in_training(parent):
    layer = nn.Linear(nn.DropOut(parent, 0.2), intercept=False, alpha=1e20, prior_coef=np.ones(4))
    model = NetworkRegressor(layer, max_iter=1, random_state=0)
    model.fit(np.ones((20_000, 4)), np.full(20_000, 4.0))
    assert_allclose(model.predict(np.ones((1, 4))), 4, rtol=1e-5)
    assert_allclose(model.loss_curve_, 0.5 * 4 * 0.2 / 0.8, rtol=0.05)  # half the variance
