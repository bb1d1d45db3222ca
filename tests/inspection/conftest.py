import numpy as np
import pandas as pd
import pytest

from skdisc import tabular_pipeline


@pytest.fixture(scope="package")
def table():
    """A frame, and a score with a slope, a step for one job, and a cross of age and city."""
    rng, n = np.random.default_rng(0), 3000
    X = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n),
            "job": rng.choice(["cook", "pilot", "nurse"], n),
            "city": rng.choice(["Oslo", "Rome"], n),
            "kids": rng.integers(0, 4, n),
        }
    )
    cross = np.where((X["age"] > 50) == (X["city"] == "Oslo"), 1, -1)
    y = (X["age"] / 10 + 2 * (X["job"] == "pilot") + cross + rng.normal(0, 0.3, n)).to_numpy()
    X.loc[::50, "age"] = np.nan
    return X, y


@pytest.fixture(scope="package")
def regression(table):
    return tabular_pipeline("regressor", random_state=0).fit(*table)


@pytest.fixture(scope="package")
def three_classes(table):
    X, y = table
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [4.5, 6.5])]
    return tabular_pipeline("classifier", random_state=0).fit(X, labels)
