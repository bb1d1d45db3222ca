"""The linear models among scikit-learn's tools."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skdisc import SparseLinearClassifier, SparseLinearRegressor

MODELS = [SparseLinearClassifier(), SparseLinearRegressor()]


def expected_failures(_):
    reason = "A weighted row takes one large step, where its copies take several small ones."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS)
def test_column_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_validation_rows_and_offsets_are_routed():
    rng = np.random.default_rng(0)
    X, offset = rng.integers(4, size=(300, 2)), rng.normal(size=300)
    y = X[:, 0] + offset
    with sklearn.config_context(enable_metadata_routing=True):
        model = SparseLinearRegressor(random_state=0)
        model.set_fit_request(X_val=True, y_val=True, offset=True, offset_val=True)
        model.set_predict_request(offset=True).set_score_request(offset=True)
        pipe = Pipeline([("hot", OneHotEncoder()), ("model", model)], transform_input=["X_val"])
        pipe.fit(X, y, offset=offset, X_val=X[:50], y_val=y[:50], offset_val=offset[:50])
        assert len(model.validation_loss_curve_) == model.n_iter_
        np.testing.assert_allclose(pipe.predict(X, offset=offset), y, atol=0.05)
        search = GridSearchCV(model, {"alpha": [1e-4, 10]}, cv=2).fit(X, y, offset=offset)
        assert search.best_params_ == {"alpha": 1e-4}
        assert search.best_score_ > 0.99
