"""Tables of a few units, and crosses that are never stored."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skdisc
from skdisc import NetworkClassifier, nn

ONE_PASS = {"max_iter": 1, "tol": None, "early_stopping": False, "random_state": 0}
N_FIELDS, N_IDS = 6, 40
FIELDS = np.arange(N_FIELDS * N_IDS) // N_IDS


def one_hot(n_rows, values):
    rng = np.random.default_rng(0)
    ids = rng.zipf(1.3, (n_rows, N_FIELDS)) % N_IDS + np.arange(N_FIELDS) * N_IDS
    data = rng.uniform(0.5, 2, ids.size) if values == "any" else np.ones(ids.size)
    if values == "gaps":
        data[rng.integers(ids.size, size=n_rows // 30)] = 0
    X = sparse.csr_array((data, ids.ravel(), np.arange(n_rows + 1) * N_FIELDS))
    X.resize(n_rows, len(FIELDS))
    return X


def weights(parent, X, y, layer=None, **options):
    network = nn.Linear(parent, name="w", **layer or {})
    return NetworkClassifier(network, **ONE_PASS, **options).fit(X, y).layer_weights_["w"]


@pytest.mark.parametrize("values", ["ones", "any"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"learning_rate": 0.1}, {"optimizer": "adam"}, {"l1_ratio": 0.5}], ids=str
)
def test_strips_step_as_the_transposition_does(values, n_classes, options):
    X, y = one_hot(500, values), np.arange(500) % n_classes

    def spread_over(n_columns):
        columns = np.linspace(0, n_columns - 1, X.shape[1]).astype(int)
        wide = sparse.csr_array((X.data, columns[X.indices], X.indptr), (500, n_columns))
        return weights(nn.SparseData(), wide, y, alpha=1e-3, **options)[columns]

    expected = spread_over(600_000)  # more strips than a batch has entries
    assert np.abs(expected).max() > 0.01
    for n_columns in (X.shape[1], 2 * 8192, 2 * 8192 + 1):
        assert_allclose(spread_over(n_columns), expected, atol=1e-5)


@pytest.mark.parametrize("values", ["ones", "any"])
@pytest.mark.parametrize("alpha", ["auto", 1e-2, np.linspace(0, 0.1, len(FIELDS))], ids=np.shape)
def test_one_unit_rounds_as_the_shared_update(values, alpha):
    X, y = one_hot(300, values), np.arange(300) % 2

    def fitted(prior):  # a prior, even of zeros, takes the general path
        return weights(nn.SparseData(), X, y, {"prior_coef": prior}, alpha=alpha, learning_rate=0.1)

    assert_array_equal(fitted(None), fitted(np.zeros(len(FIELDS))))


@pytest.mark.parametrize("values", ["ones", "gaps", "any"])
@pytest.mark.parametrize("options", [{}, {"out_bits": 9}, {"keep_inputs": False}], ids=str)
def test_unstored_pairs_train_as_stored_ones(values, options, each_instruction_set, eager_threads):
    X, y = one_hot(333, values), np.arange(333) % 2
    options = {"fields": FIELDS, "out_bits": 15} | options
    stored = skdisc.SparseKernelExpander(dtype=np.float64, **options).fit_transform(X)
    unstored = nn.SparseKernelExpander(nn.SparseData(), **options)
    expected = weights(nn.SparseData(), stored, y, batch_size=21)
    assert_allclose(weights(unstored, X, y, batch_size=21), expected, atol=1e-6)


def test_crosses_are_counted_when_a_late_row_collides():
    X = sparse.csr_array(np.vstack([np.tile([1.0, 0, 1, 0], (70_000, 1)), np.ones(4)]))
    options = {"fields": [0, 0, 1, 1], "out_bits": 1}
    network = nn.Linear(nn.SparseKernelExpander(nn.SparseData(), **options))
    model = NetworkClassifier(network, **ONE_PASS).fit(X, np.arange(70_001) % 2)
    stored = skdisc.SparseKernelExpander(**options).fit_transform(X)
    assert stored.max() > 1
    (counts,) = model._training.counts.values()
    assert_array_equal(counts.moments[:, 0], np.bincount(stored.indices, minlength=6))
