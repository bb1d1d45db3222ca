"""The rows of docs/migrating.md about scikit-learn and NumPy, run against them."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, neural_network
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_svmlight_file
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, PolynomialFeatures

import skdisc
from skdisc.io import load_svmlight

N = 1000
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 3))
SCORES = X @ [1, -0.5, 0.2]
LABELS = (SCORES + rng.logistic(size=N) > 0).astype(int)
TARGETS, COUNTS = SCORES + rng.normal(size=N), rng.poisson(np.exp(SCORES / 2))
WEIGHTS = rng.uniform(1, 19, N)
WORDS = rng.choice(["a", "b", "c"], (N, 1), p=[0.6, 0.3, 0.1]).astype(object)
TRAINED = {"max_iter": 100, "tol": None, "early_stopping": False, "random_state": 0}


def kbins(n_bins):
    return KBinsDiscretizer(n_bins, strategy="quantile", quantile_method="averaged_inverted_cdf")


def used(matrix):
    dense = matrix.toarray()
    return dense[:, dense.any(axis=0)]


def test_quantile_bins():
    theirs, ours = kbins(5).fit(X), skdisc.PercentileDiscretizer(5).fit(X)
    assert_array_equal(used(ours.transform(X)), theirs.transform(X).toarray())
    assert_allclose(ours.bin_edges_, [edges[1:-1] for edges in theirs.bin_edges_])
    assert ours.transform(X).shape[1] == 3 * (5 + 1)
    assert (KBinsDiscretizer().n_bins, KBinsDiscretizer().subsample) == (5, 200_000)


def test_narrow_bins_nan_and_sparse_input():
    tiny = X[:, :1] * 1e-8
    with pytest.warns(UserWarning, match="too small"):
        assert kbins(5).fit(tiny).n_bins_[0] < 5
    assert used(skdisc.PercentileDiscretizer(5).fit_transform(tiny)).shape[1] == 5
    for refused in (np.array([[np.nan], [1], [2]]), sparse.csr_array([[3.0], [1], [2]])):
        with pytest.raises((TypeError, ValueError), match="NaN|[Ss]parse"):
            kbins(2).fit(refused)
        assert skdisc.PercentileDiscretizer(2).fit_transform(refused).nnz == 3


@pytest.mark.parametrize(("right", "closed"), [(False, "left"), (True, "right")])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_digitize(right, closed, dtype):
    bins = np.array([0, 0.1, 0.7, 2])
    values = np.r_[X[:, 0], bins, np.inf, -np.inf, np.nan].astype(dtype)[:, None]
    ours = skdisc.Discretization(bins, closed=closed)
    theirs = np.digitize(values, bins.astype(dtype), right)
    assert_array_equal(ours.transform(values), theirs + np.isnan(values))
    as_float64 = np.minimum(ours.transform(values.astype(np.float64)), len(bins))
    assert_array_equal(as_float64, np.digitize(values, bins, right))


def test_one_hot():
    given, rows = [["c", "a"]], np.array([["a"], ["c"], ["new"]], object)
    theirs = OneHotEncoder(categories=given).fit(rows[:2])
    ours = skdisc.BatchOneHotEncoder(values=given).fit(rows[:2])
    assert_array_equal(ours.transform(rows[:2]).toarray(), theirs.transform(rows[:2]).toarray())
    assert ours.transform(rows[2:]).nnz == 0
    with pytest.raises(ValueError, match="unknown categories"):
        theirs.transform(rows[2:])


@pytest.mark.parametrize(
    ("limit", "theirs_too"),
    [({"min_frequency": 200}, {}), ({"max_categories": 2}, {"max_categories": 3})],
)
def test_rare_and_unknown_categories(limit, theirs_too):
    rows = np.array([["a"], ["b"], ["c"], ["new"]], object)
    theirs = OneHotEncoder(handle_unknown="infrequent_if_exist", **limit | theirs_too).fit(WORDS)
    ours = skdisc.BatchOneHotEncoder(handle_unknown="bucket", **limit).fit(WORDS)
    assert_array_equal(ours.transform(rows).toarray(), theirs.transform(rows).toarray())


def test_a_column_transformer():
    table = pd.DataFrame({"x": X[:, 0], "word": WORDS[:, 0]})
    steps = (kbins(5), ["x"]), (OneHotEncoder(), ["word"])
    theirs = make_column_transformer(*steps, sparse_threshold=0).fit_transform(table)
    assert_array_equal(used(skdisc.TableEncoder(5).fit_transform(table)), theirs)


def test_hashing_groups_the_same_rows_in_other_columns():
    theirs = FeatureHasher(input_type="string").transform(WORDS.tolist())
    records = [{"id": word} for word in WORDS[:, 0]]
    ours = skdisc.TableEncoder(encodings={"id": "hashed"}).fit_transform(records)
    assert len(set(zip(ours.indices, theirs.indices, strict=True))) == len(set(ours.indices)) == 3
    assert (set(ours.data), set(theirs.data)) == ({1}, {-1, 1})


def test_pairs():
    theirs = PolynomialFeatures(2, interaction_only=True, include_bias=False).fit_transform(X)
    ours = skdisc.SparseKernelExpander("pairs", dtype=np.float64).fit_transform(X)
    assert_allclose(ours.toarray(), theirs)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 9}])
@pytest.mark.parametrize("weights", [np.ones(N), WEIGHTS])
def test_c_as_alpha(weights, class_weight):
    C = 0.002
    theirs = linear_model.LogisticRegression(C=C, class_weight=class_weight, tol=1e-8)
    total = (weights * (1 + 8 * LABELS) if isinstance(class_weight, dict) else weights).sum()
    ours = skdisc.SparseLinearClassifier(
        alpha=1 / (C * total), class_weight=class_weight, **TRAINED
    )
    for model in (theirs, ours):
        model.fit(X, LABELS, sample_weight=weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=0.02)


@pytest.mark.parametrize("weights", [np.ones(N), WEIGHTS])
@pytest.mark.parametrize("task", ["classifier", "regressor"])
def test_alpha_of_sgd(task, weights):
    settings = {"alpha": 0.5, "max_iter": 300, "tol": None, "random_state": 0}
    theirs, Ours, y = {
        "classifier": (
            linear_model.SGDClassifier("log_loss", **settings),
            skdisc.SparseLinearClassifier,
            LABELS,
        ),
        "regressor": (
            linear_model.SGDRegressor(eta0=0.001, **settings),
            skdisc.SparseLinearRegressor,
            TARGETS,
        ),
    }[task]
    ours = Ours(alpha=0.5 / weights.mean(), **TRAINED)
    for model in (theirs, ours):
        model.fit(X, y, sample_weight=weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=0.02)


@pytest.mark.parametrize("weights", [np.ones(N), WEIGHTS])
def test_alpha_of_poisson(weights):
    theirs = linear_model.PoissonRegressor(alpha=0.5).fit(X, COUNTS, sample_weight=weights)
    ours = skdisc.SparseLinearRegressor(loss="poisson", alpha=0.5, **TRAINED)
    assert_allclose(ours.fit(X, COUNTS, sample_weight=weights).coef_, theirs.coef_, atol=0.02)


@pytest.mark.parametrize(
    ("theirs", "settings"),
    [
        (linear_model.GammaRegressor(), {"loss": "gamma"}),
        (linear_model.TweedieRegressor(power=1.3), {"loss": "tweedie", "power": 1.3}),
        (
            linear_model.QuantileRegressor(quantile=0.7),
            {"loss": "quantile", "quantile": 0.7, "l1_ratio": 1},
        ),
    ],
)
def test_alpha_of_the_other_losses(theirs, settings):
    y = np.exp(TARGETS / 3)
    theirs.set_params(alpha=0.1).fit(X, y, sample_weight=WEIGHTS)
    ours = skdisc.SparseLinearRegressor(alpha=0.1, optimizer="newton", **settings)
    assert_allclose(ours.fit(X, y, sample_weight=WEIGHTS).coef_, theirs.coef_, atol=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("theirs", "ours", "y"),
    [
        (
            neural_network.MLPClassifier((16,), random_state=0),
            skdisc.SparseMLPClassifier((16,), random_state=0),
            LABELS,
        ),
        (
            neural_network.MLPRegressor(hidden_layer_sizes=(16,), random_state=0),
            skdisc.SparseMLPRegressor((16,), random_state=0),
            TARGETS,
        ),
        (
            HistGradientBoostingClassifier(max_iter=20, random_state=0),
            skdisc.AdditiveClassifier(random_state=0),
            LABELS,
        ),
    ],
)
def test_other_models_score_about_as_well(theirs, ours, y):
    scores = [model.fit(X[:700], y[:700]).score(X[700:], y[700:]) for model in (theirs, ours)]
    assert scores[1] > scores[0] - 0.05


def test_alpha_of_an_mlp():
    shape = {"hidden_layer_sizes": (8,), "activation": "tanh", "random_state": 0}
    theirs = neural_network.MLPRegressor(alpha=0.2 * 200, learning_rate_init=0.01, **shape)
    ours = skdisc.SparseMLPRegressor(alpha=0.2, **shape | TRAINED)
    spreads = [model.fit(X, TARGETS).predict(X).std() for model in (theirs, ours)]
    assert spreads[1] == pytest.approx(spreads[0], rel=0.1)
    assert spreads[0] < 0.85 * SCORES.std()


def test_svmlight_never_guesses_the_base():
    text = b"1 1:0.1 3:2\n-1 2:4\n"
    theirs = load_svmlight_file(io.BytesIO(text))[0].toarray()
    ours = load_svmlight(io.BytesIO(text), zero_based=False, dtype=np.float64)[0]
    assert_array_equal(ours.toarray(), theirs)
    assert load_svmlight(io.BytesIO(text))[0].shape[1] == theirs.shape[1] + 1
