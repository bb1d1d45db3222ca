"""The parts together, as users combine them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import skdisc
from skdisc import (
    BatchOneHotEncoder,
    PercentileDiscretizer,
    SparseKernelExpander,
    SparseLinearClassifier,
    TableEncoder,
)


@pytest.fixture(scope="module")
def table():
    """A label that only a cross can predict."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=3000), "job": rng.choice(["a", "b"], 3000)})
    return frame, (frame.age > 0) ^ (frame.job == "a")


def test_search_pickle_and_predict(table):
    frame, y = table
    pipe = make_pipeline(TableEncoder(), SparseKernelExpander("pairs"), SparseLinearClassifier())
    search = GridSearchCV(pipe, {"tableencoder__n_bins": [8, 32]}, n_jobs=2).fit(frame, y)
    loaded = pickle.loads(pickle.dumps(search.best_estimator_))
    assert search.best_score_ > 0.95
    assert_array_equal(loaded.predict_proba(frame), search.predict_proba(frame))
    assert_array_equal(
        loaded.predict_proba(frame[:1].to_dict("records")), loaded.predict_proba(frame[:1])
    )


def test_fields_follow_a_search_that_changes_the_widths():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    pipe = make_pipeline(
        PercentileDiscretizer(), SparseKernelExpander("0^1"), SparseLinearClassifier()
    )
    search = GridSearchCV(pipe, {"percentilediscretizer__n_bins": [8, 32]})
    assert search.fit(X, X[:, 0] * X[:, 1] > 0).cv_results_["mean_test_score"].min() > 0.85


def test_another_layout_of_the_same_width_is_refused(table):
    frame, y = table
    encoded, swapped = (TableEncoder().fit_transform(f) for f in (frame, frame[["job", "age"]]))
    with pytest.raises(ValueError, match="another layout"):
        SparseKernelExpander().fit(encoded).transform(swapped)
    with pytest.raises(ValueError, match="another layout"):
        SparseLinearClassifier().fit(encoded, y).predict(swapped)


def test_column_transformer(table):
    both = make_column_transformer(
        (PercentileDiscretizer(2), ["age"]), (BatchOneHotEncoder(), ["job"])
    )
    assert both.fit_transform(table[0]).shape == (3000, 5)
    assert both.get_feature_names_out()[2] == "percentilediscretizer__age is missing"


def test_metadata_routing(table):
    frame, y = table
    young = (frame.age < 0).to_numpy(float)
    with config_context(enable_metadata_routing=True):
        steps = [PercentileDiscretizer(4), SparseLinearClassifier()]
        pipe = make_pipeline(*(step.set_fit_request(sample_weight=True) for step in steps))
        pipe.fit(frame[["age"]], y, sample_weight=young)
    assert pipe[0].bin_edges_[0].max() < 0


def test_the_html_repr_does_not_name_millions_of_columns(monkeypatch):
    wide = PercentileDiscretizer(out_bits=24).fit([[1.0]])
    named = []
    monkeypatch.setattr("skdisc._core.encoder.output_labels", lambda *args: named.append(args))
    assert "PercentileDiscretizer" in estimator_html_repr(make_pipeline(wide))
    assert "PercentileDiscretizer" in wide._repr_html_()  # as notebooks ask
    assert "PercentileDiscretizer" in make_pipeline(wide)._repr_mimebundle_()["text/html"]
    assert not named
    PercentileDiscretizer().fit([[1.0]]).get_feature_names_out()
    assert named


@pytest.mark.parametrize("name", ["CrossSearch", "SparseLinearRegressor", "SparseMLPRegressor"])
def test_routed_groups_go_to_the_splitter_unless_they_are_requested(name):
    X, groups = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 6
    step = getattr(skdisc, name)(random_state=0)
    pipe = make_pipeline(step, Ridge()) if name == "CrossSearch" else make_pipeline(step)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(pipe, X, X[:, 0], cv=GroupKFold(2), params={"groups": groups})
        assert np.isfinite(scores).all()
        step.set_fit_request(groups=True)
        with pytest.raises(ValueError, match="groups"):  # only the step can notice their number
            pipe.fit(X, X[:, 0], groups=groups[:7])
