"""Long columns are only partly copied and sorted, which must never change their bins."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skdisc import PercentileDiscretizer, TableEncoder

N = 70_001


def columns(rng):
    def mixed(share, value):
        return np.where(rng.random(N) < share, value, rng.normal(size=N))

    unprobed = rng.normal(size=N)
    unprobed[np.arange(N) % 67 > 40] = 0.25  # a heavy tie in none of the rows that are probed
    return np.column_stack(
        [
            rng.lognormal(size=N),
            -rng.lognormal(sigma=20, size=N).clip(max=1e38),
            np.sort(rng.normal(size=N)),
            1.7e9 + 1e6 * rng.random(N),
            1 + 1e-9 * rng.random(N),
            rng.integers(-700, 700, N),
            rng.normal(size=N).round(2),
            unprobed,
            *(mixed(0.002, value) for value in (rng.choice([0.0, -0.0], N), np.inf, -np.inf)),
            *(mixed(share, value) for share in (0.005, 0.4, 0.999) for value in (np.nan, -9, 3)),
        ]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_bins", [1, 7, 256])
def test_bins_equal_those_of_unit_weights(n_bins, dtype, each_instruction_set):
    X = columns(np.random.default_rng(n_bins)).astype(dtype)
    plain = PercentileDiscretizer(n_bins, special_values=[-9]).fit(X)
    weighted = PercentileDiscretizer(n_bins, special_values=[-9]).fit(X, sample_weight=np.ones(N))
    for ours, expected in zip(plain.bin_edges_, weighted.bin_edges_, strict=True):
        assert_array_equal(ours, expected)
    bins = plain.transform(X)
    assert_array_equal(plain.inverse_transform(bins), weighted.inverse_transform(bins))


def test_edges_lie_between_the_sorted_values():
    values = np.random.default_rng(0).permutation(np.arange(-(2**16), 2**16, dtype=np.float32))
    edges = PercentileDiscretizer(64).fit(values[:, None]).bin_edges_[0]
    assert_array_equal(edges, np.sort(values)[2048::2048] - 0.5)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_of_float32_gets_the_bins_of_its_array(library, each_instruction_set):
    rng = np.random.default_rng(1)
    X = columns(rng).astype(np.float32)
    X[rng.random(X.shape) < 0.1] = -999.9
    frame = pd.DataFrame(X).add_prefix("x")
    if library == "polars":
        pl = pytest.importorskip("polars")
        parts = [dict(zip(frame, part.T.copy(), strict=True)) for part in (X[:1001], X[1001:])]
        frame = pl.concat([pl.DataFrame(part, nan_to_null=True) for part in parts], rechunk=False)
    settings = {"n_bins": 20, "special_values": [3, -999.9]}
    expected = PercentileDiscretizer(**settings).fit_transform(X)
    assert_array_equal(TableEncoder(**settings).fit_transform(frame).indices, expected.indices)
