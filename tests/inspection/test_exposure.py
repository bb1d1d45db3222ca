"""Under `exposure`, inspection shows the rate, and a row counts by its exposure."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from skdisc import AdditiveRegressor, WideDeepRegressor
from skdisc.inspection import (
    FieldEffectDisplay,
    FieldImportanceDisplay,
    explain,
    reason_codes,
    stability,
    weights,
)

RNG, N = np.random.default_rng(0), 1500
X = pd.DataFrame(
    {
        "age": RNG.integers(18, 80, N),
        "years": RNG.integers(0, 3, N),
        "area": RNG.choice(["city", "farm"], N),
        "power": RNG.normal(size=N),
    }
)
X["years"] *= np.where(X["area"] == "farm", 3, 1)
Y = RNG.poisson(X["years"] * np.exp((X["area"] == "city") - X["age"] / 50 + X["power"] / 5))
YEARLY = X.loc[X.index.repeat(X["years"])].assign(years=1)
FIELDS = ["age", "area", "power", "age^area", "area^power"]


@pytest.fixture(scope="module")
def model():
    matplotlib.use("agg")
    settings = {"crosses": FIELDS[3:], "encodings": {"power": "linear"}, "random_state": 0}
    yield AdditiveRegressor("poisson", exposure="years", **settings).fit(X, Y)
    pyplot.close("all")


def test_explain_adds_up_to_the_log_of_the_rate(model):
    blend = WideDeepRegressor(loss="poisson", exposure="years", random_state=0)
    blend.fit(X[:300], Y[:300])
    for each in blend, model:
        parts = explain(each, X)
        assert "years" not in parts.names
        assert "years" not in FieldImportanceDisplay.from_estimator(each, X).names
        rates = np.exp(parts.contributions.sum(axis=1) + parts.intercept)
        assert_allclose(rates * X["years"], each.predict(X), rtol=1e-5)
    assert_allclose(X["years"] @ parts.contributions, 0, atol=1e-3)


def test_tables_weigh_rows_by_their_exposure(model):
    assert_allclose(weights(model, X)["exposure"], weights(model, YEARLY)["count"])
    doubled = weights(model, X, sample_weight=np.full(N, 2))["exposure"]
    assert_allclose(doubled, 2 * weights(model, X)["exposure"])
    report = stability(model, X, YEARLY)
    assert set(report["field"]) == {*FIELDS, "(score)"}
    assert_allclose(report["psi"], 0, atol=1e-9)
    own, given = (reason_codes(model, X[:50], X_reference=rows) for rows in (None, X))
    assert_allclose(own["contribution"], given["contribution"], atol=1e-6)


def test_displays_weigh_rows_by_their_exposure(model):
    one, other = (FieldImportanceDisplay.from_estimator(model, rows) for rows in (X, YEARLY))
    assert_allclose(one.importances, other.importances)
    shown = [FieldEffectDisplay.from_estimator(model, rows, FIELDS).effects for rows in (X, YEARLY)]
    for one, other in zip(*shown, strict=True):
        counts = [each.get("x", each.get("y")).counts for each in (one, other)]
        assert counts[0].sum() == counts[1].sum()
        if one.name != "power":  # whose axis also spans the rows without exposure
            assert_allclose(*counts)
        assert_allclose(one.get("counts", 0), other.get("counts", 0))
    with pytest.raises(ValueError, match="'years', which is the exposure"):
        FieldEffectDisplay.from_estimator(model, X, "years")
