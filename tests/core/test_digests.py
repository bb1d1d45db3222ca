import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import skdisc
from skdisc import SparseLinearRegressor, TableEncoder
from skdisc._core import encoder as encoder_module
from skdisc._core.layout import Layout

Y = np.arange(120.0) % 3


def day(ids="abc", shift=0.0):
    return pd.DataFrame({"id": np.resize(list(ids), 120), "x": np.arange(120) % 8 + shift})


def warm(model=SparseLinearRegressor):
    return model(warm_start=True, max_iter=1, tol=None, random_state=0)


BETWEEN = {
    "nothing": [],
    "crosses": [skdisc.SparseKernelExpander("pairs")],
    "xor": [skdisc.SparseKernelExpander("pairs", combine="xor")],
    "folding": [skdisc.HashLimitBits(6)],
    "crosses and folding": [skdisc.SparseKernelExpander("pairs"), skdisc.HashLimitBits(6)],
    "bins": [skdisc.PercentileDiscretizer(2)],
    "buckets": [skdisc.Discretization([0.5])],
    "search": [skdisc.CrossSearch(random_state=0)],
}


@pytest.mark.filterwarnings("ignore:In column .id.")
@pytest.mark.parametrize("model", [SparseLinearRegressor, skdisc.SparseMLPRegressor])
@pytest.mark.parametrize("ids", ["bcd", "abcd"])
@pytest.mark.parametrize("between", BETWEEN)
def test_a_warm_start_refuses_other_categories(between, ids, model):
    pipe = clone(make_pipeline(TableEncoder(4), *BETWEEN[between], warm(model))).fit(day(), Y)
    pipe.fit(day(), Y)
    frozen = make_pipeline(FrozenEstimator(copy.deepcopy(pipe[:-1])), pipe[-1])
    with pytest.raises(ValueError, match="FrozenEstimator"):
        pipe.fit(day(ids), Y)
    other = pipe[:-1].transform(day(ids))
    with pytest.raises(ValueError, match="FrozenEstimator"):
        pipe[-1].partial_fit(other, Y)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        pipe[-1].predict(other)
    assert np.isfinite(frozen.fit(day(ids), Y).predict(day())).all()


@pytest.mark.parametrize("between", ["nothing", "crosses", "xor", "folding"])
def test_moved_edges_are_refused_on_every_route(between):
    pipe = clone(make_pipeline(TableEncoder(4), *BETWEEN[between], warm())).fit(day(), Y)
    known, model = pipe[:-1].transform(day()), pipe[-1]
    moved = clone(pipe[:-1]).fit_transform(day(shift=2))
    expected = model.predict(known)
    for call in [
        lambda: model.predict(moved),
        lambda: model.partial_fit(moved, Y),
        lambda: model.fit(moved, Y),
        lambda: clone(model).fit(known, Y, X_val=moved, y_val=Y),
        lambda: skdisc.fit_stream(model, lambda: [(moved, Y)], warm_start=True),
        lambda: skdisc.fit_stream(clone(model), lambda: [(known, Y), (moved, Y)]),
        lambda: skdisc.PercentileDiscretizer().partial_fit(known).partial_fit(moved),
        lambda: copy.deepcopy(pipe).fit(day(shift=2), Y),
    ]:
        with pytest.raises(ValueError, match="edges"):
            call()
    assert_array_equal(model.predict(known), expected)
    pipe[0].fit(day(shift=2))
    with pytest.raises(ValueError, match="edges .* moved"):
        pipe.predict(day())


def test_an_older_file_predicts_from_moved_edges_but_does_not_train_on_them():
    X, moved = (TableEncoder(4).fit_transform(day(shift=shift)) for shift in (0, 2))
    model, older = warm().fit(X, Y), warm()
    older.__setstate__(model.__getstate__() | {"_format_version": 2})
    with pytest.warns(UserWarning, match="edges .* moved"):
        assert_array_equal(pickle.loads(pickle.dumps(older)).predict(moved), model.predict(X))
    with pytest.raises(ValueError, match="edges .* moved"):
        older.partial_fit(moved, Y)
    with pytest.raises(ValueError, match="edges .* moved"):
        older.set_params(warm_start=False).fit(X, Y).predict(moved)


def test_every_kind_of_encoder_tells_its_changes():
    def digest(encoder, X):
        return clone(encoder).fit_transform(X)._skdisc_layout.digests[0]

    ids = np.arange(6)[:, None] % 3
    for encoder, one, other in [
        (skdisc.BatchOneHotEncoder(), ids, ids + 1),
        (skdisc.BatchOneHotEncoder(), ids + 2**60, ids + 2**60 + 1),
        (TableEncoder(encodings={"id": CountVectorizer(analyzer="char")}), day(), day("bcd")),
    ]:
        assert digest(encoder, one) == digest(encoder, one)
        assert digest(encoder, one)[0] != digest(encoder, other)[0]
    bins = skdisc.PercentileDiscretizer(zeros="value")
    for one, other in [
        (digest(bins, ids), digest(bins, ids + 1)),
        [digest(skdisc.BucketOneHotEncoder([edge]), ids) for edge in (1, 2)],
    ]:
        assert (one[0] == other[0], one[1] == other[1]) == (True, False)


def test_digests_are_pinned_and_follow_values_rather_than_containers():
    columns = {"id": ["a", None, "é"], "n": [1, 2, 3], "b": [True, None, False], "x": [0.0, 0.5, 1]}
    encoder = TableEncoder(encodings={"n": "categorical"})
    for table in pl.DataFrame(columns), pd.DataFrame(columns).astype({"n": float}):
        assert encoder.fit_transform(table)._skdisc_layout.digests == (
            ("5c74c49516485de584f603749c0faf80", "fe907f9a41cc2e614bdc81360d66675f"),
        )


def test_digests_are_found_once_and_only_if_needed(monkeypatch):
    calls, find = [], encoder_module.digest_of
    monkeypatch.setattr(encoder_module, "digest_of", lambda d: calls.append(d) or find(d))
    encoder = TableEncoder()
    X, again = encoder.fit_transform(day()), encoder.transform(day())
    encoder.fit(day("bcd"))  # the matrices keep the categories that made them
    assert not calls
    model = warm().fit(X, Y)
    model.predict(again)
    assert len(calls) == 1
    model.predict(TableEncoder().fit_transform(day()))


def test_digests_survive_saving_and_fields_bring_them_back():
    encoder = TableEncoder().fit(day())
    other = pickle.loads(pickle.dumps(TableEncoder().fit_transform(day("bcd"))))
    step = clone(skdisc.SparseKernelExpander("pairs", fields=encoder.fields_))
    step = pickle.loads(pickle.dumps(step.fit(encoder.transform(day()).toarray())))
    step.transform(encoder.transform(day()))
    with pytest.raises(ValueError, match="other categories"):
        step.transform(other)


def test_older_files_are_checked_by_names_and_widths_alone():
    X, other = (TableEncoder().fit_transform(day(ids)) for ids in ("abc", "bcd"))
    model = warm().fit(X, Y)
    expected, older = model.predict(X), object.__new__(Layout)
    older.__setstate__(other._skdisc_layout.state())
    unmarked = other.copy()
    unmarked._skdisc_layout = older
    assert_array_equal(model.predict(unmarked), expected)
    model._input_digests = ()
    assert_array_equal(model.predict(other), expected)
    with pytest.raises(ValueError, match="another layout"):
        model.predict(TableEncoder().fit_transform(day().rename(columns={"x": "z"})))


def test_validation_rows_must_have_the_same_categories():
    X, other = (TableEncoder().fit_transform(day(ids)) for ids in ("abc", "bcd"))
    with pytest.raises(ValueError, match="X_val has another layout"):
        warm().fit(X, Y, X_val=other, y_val=Y)


def test_an_encoder_that_goes_on_learning_shows_its_new_categories():
    encoder = TableEncoder().partial_fit(day())
    before, model = encoder.transform(day()), warm().fit(encoder.transform(day()), Y)
    model.partial_fit(encoder.partial_fit(day()).transform(day()), Y)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        model.partial_fit(encoder.partial_fit(day("abd")).transform(day()), Y)
    model.predict(before)
