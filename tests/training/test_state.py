"""A model's weights serve without an optimizer's state, and estimators may gain parameters."""

import pickle
from inspect import Parameter, signature

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_array_equal

import skdisc
from skdisc._cross_search import tabular

RNG = np.random.default_rng(0)
X = RNG.normal(50, 10, (2000, 3))
Y = X @ [1, -2, 0] + RNG.normal(size=len(X))


@pytest.mark.parametrize("model", [skdisc.SparseLinearRegressor, skdisc.SparseMLPRegressor])
def test_weights_alone_predict_save_and_go_on_training(model):
    model = model(random_state=0).fit(X, Y)
    expected = model.predict(X)
    setattr(model, "_sgd" if hasattr(model, "_sgd") else "_training", None)
    assert len(skops.io.get_untrusted_types(data=skops.io.dumps(model))) == 1
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.predict(X), expected)
    assert model.partial_fit(X, Y).score(X, Y) > 0.99


def resumes(pipeline, path, epochs=2):
    return skdisc.fit_stream(pipeline, lambda: [(X, Y)], epochs=epochs, checkpoint=path)


def test_files_survive_a_new_parameter(tmp_path):
    old = resumes(skdisc.SparseLinearRegressor(random_state=0), tmp_path / "run", epochs=1)

    released = skdisc.SparseLinearRegressor

    class SparseLinearRegressor(released):
        _added_parameters = (*released._added_parameters, "novelty")

        def __init__(self, *, novelty=3, **others):
            super().__init__(**others)
            self.novelty = novelty

    known = signature(released.__init__)
    novelty = Parameter("novelty", Parameter.KEYWORD_ONLY, default=3)
    SparseLinearRegressor.__init__.__signature__ = known.replace(
        parameters=[*known.parameters.values(), novelty]
    )
    loaded = object.__new__(SparseLinearRegressor)
    loaded.__setstate__(old.__getstate__())
    assert loaded.novelty == 3
    assert resumes(SparseLinearRegressor(random_state=0), tmp_path / "run").n_iter_ == 2
    with pytest.raises(ValueError, match="another pipeline"):
        resumes(SparseLinearRegressor(novelty=4, random_state=0), tmp_path / "run")


def test_a_checkpoint_survives_other_settings_of_tabular_pipeline(tmp_path, monkeypatch):
    def pipeline(**changes):
        return skdisc.tabular_pipeline("regressor", random_state=0).set_params(**changes)

    own = {"crosssearch__max_order": 2}
    resumes(pipeline(**own), tmp_path / "run", epochs=1)
    expected = resumes(pipeline(**own), tmp_path / "other").predict(X)
    monkeypatch.setattr(tabular, "_RELEASED_SETTINGS", [tabular._SETTINGS])
    monkeypatch.setattr(tabular, "_SETTINGS", [{"n_bins": 64}, {}, {"optimizer": "ftrl"}])
    assert_array_equal(resumes(pipeline(**own), tmp_path / "run").predict(X), expected)
    with pytest.raises(ValueError, match="another pipeline"):
        resumes(pipeline(**own, tableencoder__n_bins=8), tmp_path / "run")
