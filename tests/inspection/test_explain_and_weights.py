import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler

from skdisc import (
    BatchOneHotEncoder,
    BucketOneHotEncoder,
    CrossSearch,
    Discretization,
    HashLimitBits,
    PercentileDiscretizer,
    SparseKernelExpander,
    SparseLinearClassifier,
    SparseLinearRegressor,
    SparseLookup,
    SparseMLPRegressor,
    TableEncoder,
)
from skdisc.inspection import _explain, explain, reason_codes, scorecard, stability, weights


def numbers():
    return FunctionTransformer(lambda X: X[["age", "kids"]].fillna(0))


STEPS = {
    "bare": lambda: [numbers()],
    "table": lambda: [TableEncoder(8)],
    "mixed": lambda: [
        TableEncoder(encodings={"job": "hashed", "kids": "passthrough", "city": "drop"})
    ],
    "pairs": lambda: [TableEncoder(4), SparseKernelExpander()],
    "hashed pairs": lambda: [TableEncoder(8), SparseKernelExpander(out_bits=5)],
    "only crosses": lambda: [TableEncoder(4), SparseKernelExpander(keep_inputs=False)],
    "xor": lambda: [TableEncoder(4), SparseKernelExpander("0^1", combine="xor")],
    "folded": lambda: [TableEncoder(8), HashLimitBits(3)],
    "percentile": lambda: [numbers(), PercentileDiscretizer(8, keep_inputs=True)],
    "folded bins": lambda: [numbers(), PercentileDiscretizer(4, columns=[0], out_bits=4)],
    "buckets": lambda: [numbers(), BucketOneHotEncoder([[30, 50], [1, 1]])],
    "keras": lambda: [numbers(), Discretization([1, 30, 50]), BatchOneHotEncoder()],
    "lookup": lambda: [TableEncoder(4), SparseLookup(3, random_state=0)],
    "search": lambda: [TableEncoder(64), CrossSearch(random_state=0)],
    "bare search": lambda: [numbers(), CrossSearch(random_state=0)],
    "search, cross": lambda: [TableEncoder(), CrossSearch(), SparseKernelExpander("job^kids")],
    "cross, search": lambda: [TableEncoder(), SparseKernelExpander("job^kids"), CrossSearch()],
}


def fitted(steps, X, y):
    model = SparseLinearRegressor(max_iter=2, tol=None, early_stopping=False, random_state=0)
    return make_pipeline(*steps, model).fit(X, y)


@pytest.mark.parametrize("name", STEPS)
def test_contributions_are_each_fields_part_of_the_score(name, table, monkeypatch):
    monkeypatch.setattr(_explain, "_CHUNK_SIZE", 500)
    X, y = table
    pipeline = fitted(STEPS[name](), X, y)
    parts = explain(pipeline, X)
    assert parts.contributions.shape == (len(X), len(parts.names))
    assert_allclose(parts.contributions.sum(1) + parts.intercept, pipeline.predict(X), atol=1e-4)
    encoded, coef = sparse.csr_array(pipeline[:-1].transform(X)), pipeline[-1].coef_
    for field, columns in getattr(pipeline[-2], "fields_", {}).items():
        if len(columns):
            found = parts.contributions[:, parts.names.index(field)]
            assert_allclose(found, encoded[:, columns] @ coef[columns], atol=1e-4)
    listed = weights(pipeline, X)
    assert len({len(values) for values in listed.values()}) == 1
    assert set(listed["field"]) <= set(parts.names)
    assert list(weights(pipeline)) == ["field", "label", "lower", "upper", "weight", "std_error"]


@pytest.mark.parametrize(
    "name", ["table", "pairs", "hashed pairs", "only crosses", "buckets", "search", "cross, search"]
)
def test_weights_times_counts_give_each_fields_total(name, table):
    X, y = table
    pipeline = fitted(STEPS[name](), X, y)
    listed, parts = pd.DataFrame(weights(pipeline, X)), explain(pipeline, X)
    totals = (listed["weight"] * listed["count"]).groupby(listed["field"], sort=False).sum()
    assert list(totals.index) == parts.names
    assert_allclose(totals, parts.contributions.sum(0), atol=0.01)


@pytest.mark.parametrize("name", STEPS)
def test_every_pipeline_has_reports(name, table):
    X, y = table[0][:500], table[1][:500] > 5
    model = SparseLinearClassifier(max_iter=2, tol=None, early_stopping=False, random_state=0)
    pipeline = make_pipeline(*STEPS[name](), model).fit(X, y)
    listed = weights(pipeline, X, sample_weight=1.0, cell_edges=True)
    assert_array_equal(listed["exposure"], listed["count"])
    card = scorecard(pipeline, X, y)
    assert np.isfinite([card[key] for key in ("event_rate", "woe", "iv", "points")]).all()
    assert set(reason_codes(pipeline, X)["label"]) <= set(card["label"])
    drift = stability(pipeline, X, table[0][500:])["psi"]
    assert 0 < drift.max() < 0.1


def test_a_binned_field_is_listed_once_with_its_resolutions_summed(table, regression):
    X = table[0].dropna()
    listed, parts = pd.DataFrame(weights(regression, X)), explain(regression, X)
    bins = listed[listed["field"] == "age"].dropna(subset="lower")
    assert len(regression[1].fields_["age"]) > len(regression[0].fields_["age"])
    assert_array_equal(bins["lower"][1:], bins["upper"][:-1])
    places = np.searchsorted(bins["lower"], X["age"], side="right") - 1
    assert_allclose(bins["weight"].iloc[places], parts.contributions[:, 0], atol=1e-5)
    assert_array_equal(bins["count"], np.bincount(places, minlength=len(bins)))
    assert (listed["field"] == "kids").sum() == 5  # four values and missing; no unused bins


def test_many_classes(table, three_classes):
    X = table[0]
    parts, listed = explain(three_classes, X), pd.DataFrame(weights(three_classes, X))
    scores = three_classes.decision_function(X)
    assert_allclose(parts.contributions.sum(1) + parts.intercept, scores, atol=1e-4)
    pilot = listed[listed["label"] == "job=pilot"]
    assert list(pilot["class"]) == ["low", "mid", "top"]
    row = (X["job"] == "pilot").argmax()
    assert_allclose(pilot["weight"], parts.contributions[row, 1], atol=1e-5)


def test_wrappers_make_no_difference(table):
    X, y = table[0], table[1] > 5
    plain = make_pipeline(TableEncoder(8), SparseLinearClassifier(random_state=0)).fit(X, y)
    encoder, model = plain[0], plain[1]
    expected = explain(plain, X)
    assert expected.contributions.shape == (len(X), 4)
    nested = make_pipeline(make_pipeline(FrozenEstimator(encoder), "passthrough"), None, model)
    search = GridSearchCV(plain, {"tableencoder__n_bins": [8]}, cv=2).fit(X, y)
    cases = [(nested, X), (FrozenEstimator(plain), X), (search, X), (model, encoder.transform(X))]
    for estimator, rows in cases:
        found = explain(estimator, rows)
        assert found.names == expected.names
        assert_array_equal(found.contributions, expected.contributions)
    assert explain(plain, X[:0]).contributions.shape == (0, 4)
    assert not weights(plain, X[:0])["count"].any()


def test_scikit_learns_linear_models(table):
    X, y = table
    pipeline = make_pipeline(TableEncoder(8), LogisticRegression()).fit(X, y > 5)
    parts = explain(pipeline, X)
    scores = pipeline.decision_function(X)
    assert_allclose(parts.contributions.sum(1) + parts.intercept, scores, atol=1e-4)
    scaled = make_pipeline(StandardScaler(), Ridge()).fit(X[["age", "kids"]].fillna(0), y)
    assert list(weights(scaled)["label"]) == ["age", "kids"]
    assert_array_equal(weights(scaled)["weight"], scaled[-1].coef_)


def test_a_wide_input_reports_only_the_fields_that_have_columns():
    X = sparse.csr_array(([1.0, 2.0, 3.0], [5, 5, 2**39], [0, 1, 3]), shape=(2, 2**40))
    pipeline = fitted([PercentileDiscretizer(2, columns=[5], out_bits=4)], X, [0, 1])
    assert explain(pipeline, X).names == ["x5", "(other)"]
    assert weights(pipeline, X)["label"][-1] == f"x{2**39}"


@pytest.mark.parametrize(
    "last",
    [
        SparseKernelExpander("a^b,a^b^c", out_bits=7),
        SparseKernelExpander("a^b", combine="xor"),
        HashLimitBits(5, mix=True),
    ],
)
def test_rows_name_the_hashed_columns_that_they_reach(last):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("pqrstuvwxyz"), (500, 3)), columns=list("abc"))
    pipeline = fitted([TableEncoder(encodings={"a": "hashed"}), last], X, rng.normal(size=500))
    row = [{"a": "p", "b": "q", "c": "new"}]
    listed = pd.DataFrame(weights(pipeline, row)).query("count > 0")
    names = {name for label in listed["label"] for name in label.split(" | ")}
    assert names == {"a=p", "b=q"} | (set() if isinstance(last, HashLimitBits) else {"a=p ^ b=q"})
    assert listed["weight"].sum() == pytest.approx(explain(pipeline, row).contributions.sum())


def test_a_hashed_bag_crossed_with_itself_is_named_rightly():
    X = [{"tags": ["x", "y"]}, {"tags": ["x"]}]
    steps = [TableEncoder(encodings={"tags": "hashed"}), SparseKernelExpander("0^0", out_bits=10)]
    listed = pd.DataFrame(weights(fitted(steps, X, [0, 1]), X))
    labels = [" ^ ".join(sorted(label.split(" ^ "))).replace("tags=", "") for label in listed.label]
    counts = {"x": 2, "y": 1, "x ^ x": 2, "x ^ y": 1, "y ^ y": 1}
    assert dict(zip(labels, listed["count"], strict=True)) == counts


def test_colliding_values_are_named_most_frequent_first():
    X = [{"id": value} for value in "abbbbcccdde"]
    pipeline = fitted([TableEncoder(), HashLimitBits(0)], X, np.arange(len(X)))
    assert list(weights(pipeline, X)["label"]) == ["id=b | id=c | id=d | 2 more"]


@pytest.mark.parametrize("inspect", [explain, weights])
def test_clear_errors(inspect, table):
    X, y = table[0][:50], table[1][:50]
    network = make_pipeline(TableEncoder(), SparseMLPRegressor())
    with pytest.raises(TypeError, match="linear model.*got SparseMLPRegressor"):
        inspect(network, X)
    with pytest.raises(TypeError, match="through MaxAbsScaler"):
        inspect(fitted([TableEncoder(), MaxAbsScaler()], X, y), X)
    with pytest.raises(TypeError, match="Fit the search first"):
        inspect(GridSearchCV(network, {}), X)
    with pytest.raises(NotFittedError):
        inspect(make_pipeline(TableEncoder(), SparseLinearRegressor()), X)
    with pytest.raises(ValueError, match="kids"):
        inspect(fitted([TableEncoder()], X, y), X.drop(columns="kids"))
