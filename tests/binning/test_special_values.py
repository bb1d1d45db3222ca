"""Special values in columns that are too narrow to hold them exactly."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from skdisc import PercentileDiscretizer, TableEncoder


def frame(x):
    return pd.DataFrame({"x": x, "n": np.arange(1, len(x) + 1)})


def pair(x):
    return np.column_stack([x, x])


CONTAINERS = {
    "array": pair,
    "masked": lambda x: np.ma.masked_array(pair(x), [[0, 1]] + [[0, 0]] * (len(x) - 1)),
    "rows": lambda x: [[value, 0.5] for value in x],
    "arrays as rows": lambda x: list(pair(x)),
    "objects": lambda x: np.array([[value, 0.5] for value in x], object),
    "pandas": frame,
    "pandas objects": lambda x: frame(pd.Series(list(x), dtype=object)),
    "arrow": lambda x: pa.table({"x": x, "n": np.ones(len(x))}),
    "polars": lambda x: pl.DataFrame({"x": x, "n": np.ones(len(x))}),
    "nullable": lambda x: frame(pd.array(x)),
    "sparse": lambda x: sparse.csr_array(pair(x)),
    "dicts": lambda x: [{"x": value, "n": 1} for value in x],
}
CASES = [
    (Encoder, name, dtype, code)
    for Encoder in (PercentileDiscretizer, TableEncoder)
    for name in CONTAINERS
    for dtype, code in [("f4", -999.9), ("f4", 99999999), ("f2", -9999)]
    if (Encoder, name) != (PercentileDiscretizer, "dicts")
    and not (dtype == "f2" and name in ("polars", "nullable", "sparse"))
]
ENCODERS = pytest.mark.parametrize("Encoder", [PercentileDiscretizer, TableEncoder])


def first_ids(encoder, X):
    out = encoder.transform(X)
    return out.indices[out.indptr[:-1]].tolist()


@pytest.mark.parametrize(("Encoder", "container", "dtype", "code"), CASES)
def test_a_code_is_found_at_any_precision(Encoder, container, dtype, code):
    values = np.array([code, code, 1, 2, 3, 4] * 5, np.float64)
    exact, narrow, widened = (
        CONTAINERS[container](x)
        for x in (values, values.astype(dtype), values.astype(dtype).astype("f8"))
    )
    expected = [4, 4, 0, 0, 1, 1] * 5

    def new():
        return Encoder(2, special_values=[-1, code])

    assert first_ids(new().fit(exact), narrow) == expected
    assert 4 not in first_ids(new().fit(exact), widened)  # float64 alone is compared exactly
    for fitted in (
        new().fit(narrow),
        new().partial_fit(exact).partial_fit(narrow),
        new().fit(narrow).partial_fit(exact),
        new().partial_fit(widened).partial_fit(narrow),
    ):
        for X in (exact, narrow, widened):
            assert first_ids(fitted, X) == expected


@ENCODERS
def test_each_column_of_a_frame_keeps_its_own_precision(Encoder):
    x = np.array([1e8, 1, 2, 3])
    X = pd.DataFrame({"narrow": x.astype("f4"), "wide": x, "whole": x.astype(int)})
    assert Encoder(2, special_values=[99999999]).fit_transform(X)[[0]].indices.tolist() == [3, 5, 9]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_column_that_passes_through_keeps_its_values(container):
    X = np.array([[1e8, 1e8], [1, 1]])
    fitted = PercentileDiscretizer(1, columns=[0], special_values=[99999999], dtype=float)
    out = fitted.fit(container(X.astype("f4"))).transform(container(X))
    assert out.toarray()[0].tolist() == [0, 0, 1, 0, 1e8]


@ENCODERS
def test_a_code_out_of_range_takes_neither_zero_nor_infinity(Encoder):
    X = np.array([[0], [np.inf]], "f4")
    assert first_ids(Encoder(2, special_values=[1e-60, 1e60]).fit(X), X) == [0, 1]


@ENCODERS
@pytest.mark.parametrize(("codes", "id"), [([99999998, 99999999], 3), ([99999999, 1e8], 4)])
def test_codes_that_round_to_one_number_warn(Encoder, codes, id):
    fitted = Encoder(2, special_values=codes).fit(np.array([[1], [2]], "f4"))
    with pytest.warns(UserWarning, match="are one number.*float64"):
        assert first_ids(fitted, np.array([[99999999]], "f4")) == [id]
    assert first_ids(fitted, [[codes[0]]]) == [3]
