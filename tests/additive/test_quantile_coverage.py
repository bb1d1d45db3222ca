"""A quantile fit covers its share of new rows."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from skdisc import AdditiveRegressor


@pytest.mark.parametrize(("quantile", "varies"), [(0.05, False), (0.9, True)])
def test_a_close_fit_covers_new_rows(quantile, varies):
    X, y = make_friedman1(5000, n_features=6, random_state=3)
    rng = np.random.default_rng(0)
    offset = rng.normal(size=5000)
    y += offset + (X[:, 5] if varies else 0.2) * rng.normal(size=5000)
    model = AdditiveRegressor("quantile", quantile=quantile, random_state=0)
    model.fit(X[:1000], y[:1000], offset=offset[:1000])
    below = y[1000:] <= model.predict(X[1000:], offset=offset[1000:])
    assert below.mean() == pytest.approx(quantile, abs=0.035)


def test_known_and_new_clusters_are_both_covered():
    rng = np.random.default_rng(0)
    day = rng.integers(1200, size=12_000)
    X = np.c_[rng.normal(size=(1200, 3))[day], rng.normal(size=len(day))]
    y = X[:, 3] + rng.normal(size=1200)[day] + 0.5 * rng.normal(size=len(day))
    is_new, is_later = day >= 600, np.arange(len(day)) % 3 == 0
    train = ~is_new & ~is_later
    model = AdditiveRegressor("quantile", quantile=0.9, random_state=0).fit(X[train], y[train])
    for rows in is_new, is_later & ~is_new:
        assert np.mean(y[rows] <= model.predict(X[rows])) == pytest.approx(0.9, abs=0.035)
