"""Every training value lies in the interval that its column's name gives."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from skdisc import (
    BucketOneHotEncoder,
    CrossSearch,
    PercentileDiscretizer,
    SparseKernelExpander,
    TableEncoder,
)

INTERVAL = re.compile(r"([\[(])([^,]+), ([^,]+)([\])])")


def holds(label, value, read=float):
    if " is " in label:
        return value == read(label.partition(" is ")[2])
    assert INTERVAL.search(label), label
    return any(
        (low == "-inf" or value > read(low) or (opens == "[" and value == read(low)))
        and (high == "inf" or value < read(high) or (closes == "]" and value == read(high)))
        for opens, low, high, closes in (
            INTERVAL.fullmatch(part).groups() for part in label.partition(" in ")[2].split(" or ")
        )
    )


def misfits(encoder, X, values=None, read=float):
    """The values of X's one column that lie outside their label. It gives the first entry."""
    encoded, names = encoder.transform(X), encoder.get_feature_names_out()
    labels = names[encoded.indices[encoded.indptr[:-1]]]
    values = np.ravel(X).tolist() if values is None else values
    pairs = set(zip(labels, values, strict=True))
    return [(label, value) for label, value in pairs if not holds(label, value, read)]


def crowded_numbers(seed, dtype, n=600):
    """Far from zero for their spread, and often on a grid."""
    rng = np.random.default_rng(seed)
    exponent, depth = rng.integers(-12, 14), rng.integers(1, 15 if dtype == np.float64 else 7)
    values = rng.uniform(-9, 9) * 10.0**exponent + rng.normal(size=n) * 10.0 ** (exponent - depth)
    if seed % 2:
        values = values.round(depth - exponent + rng.integers(0, 3))
    return values.astype(dtype)[:, None]


def in_chunks(encoder, X):
    for start in range(0, len(X), 2500):
        encoder.partial_fit(X[start : start + 2500])
    return encoder


def continued(encoder, X):
    return encoder.fit(X[::2]).partial_fit(X[1::2])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("encoder", [PercentileDiscretizer, TableEncoder])
@pytest.mark.parametrize(
    ("fit", "n_rows", "n_seeds"),
    [
        (lambda e, X: e.fit(X), 600, 30),
        (in_chunks, 600, 6),
        (in_chunks, 6000, 8),
        (continued, 600, 20),
    ],
    ids=["fit", "exact sketch", "thinned sketch", "continued"],
)
def test_learnt_edges(fit, n_rows, n_seeds, encoder, dtype):
    for seed in range(n_seeds):
        X = crowded_numbers(seed, dtype, n_rows)
        fitted = fit(encoder(32), X)
        assert not misfits(fitted, X), seed
        if dtype == np.float32 and fit is not continued and n_rows < 4096 and abs(X).max() < 1e5:
            assert not misfits(fitted, X, [float(str(value)) for value in X.ravel()]), seed
            assert not misfits(fitted, X, list(X.ravel()), np.float32), seed


@pytest.mark.parametrize(
    ("values", "edge"),
    [
        ([0.1234, 0.98765432], "0.555527"),
        ([139.65, 139.651], "139.651"),
        ([139.6501, 139.6504], "139.6502"),
        ([1234567, 1234568], "1234567.5"),
        ([1, 1 + 2**-52], "1.0000000000000002"),
        ([-np.inf, 0.123456789], "0.123456789"),
        ([-1e308, 1.7e308], "3.5e+307"),
        (np.float32([139.65, 139.651]), "139.651"),
    ],
)
def test_an_edge_has_six_digits_or_as_many_as_it_needs(values, edge):
    names = PercentileDiscretizer(2).fit(np.reshape(values, (-1, 1))).get_feature_names_out()
    assert names[1] == f"x0 in [{edge}, inf)"


def test_a_sketch_rounds_its_edges_only_once_it_has_dropped_values():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    X[:, 1] = X[np.arange(6000) % 4096, 0]
    streamed, exact = in_chunks(PercentileDiscretizer(), X), PercentileDiscretizer().fit(X)
    assert all(float(f"{edge:.7g}") == edge for edge in streamed.bin_edges_[0])
    assert_array_equal(streamed.bin_edges_[1], exact.bin_edges_[1])


@pytest.mark.parametrize("encoder", [PercentileDiscretizer, TableEncoder])
def test_files_saved_without_the_values_next_to_the_edges(encoder):
    for seed in range(20):
        X = crowded_numbers(seed, np.float64)
        state, old = encoder(16).fit(X).__getstate__(), encoder.__new__(encoder)
        if encoder is TableEncoder:
            del state["_field_states"][0]["above"]
        else:
            del state["_smallest"]
        old.__setstate__(state | {"_format_version": 1})
        assert not misfits(old, X), seed


@pytest.mark.parametrize("fit", [lambda e, X: e.fit(X), in_chunks, continued])
@pytest.mark.parametrize("step", [10**3, 1001, 10**6, 10**9 + 7, 86_400 * 10**9])
@pytest.mark.parametrize("kind", ["date", "zoned", "before 1970", "duration"])
def test_times(kind, step, fit):
    steps = np.random.default_rng(0).integers(0, 400, 300)
    times = pd.to_timedelta(steps * step + 10**13, "ns")
    if kind == "duration":
        X, values = pd.DataFrame({"t": times}), [Decimal(t.value) / 10**9 for t in times]
        assert not misfits(fit(TableEncoder(32), X), X, values, Decimal)
        return
    start = "1931-05-06" if kind == "before 1970" else "2024-10-27"
    X = pd.DataFrame(
        {"t": pd.Timestamp(start, tz="Europe/Oslo" if kind == "zoned" else None) + times}
    )
    if fit is not continued or step > 1001:  # a float holds a date to a quarter of a microsecond
        assert not misfits(fit(TableEncoder(32), X), X, X["t"].tolist(), pd.Timestamp)


@pytest.mark.parametrize("seed", range(10))
def test_given_edges_and_special_values(seed):
    X = crowded_numbers(seed, np.float64)
    edges = np.sort(X[:6, 0])
    tables = PercentileDiscretizer.from_tables([0], [0], [0, 1, 1, 3, 2, 3], edges, [0], out_bits=4)
    assert not misfits(tables, X)
    assert not misfits(BucketOneHotEncoder(np.sort([*edges, edges[2]])).fit(X), X)
    assert not misfits(PercentileDiscretizer(special_values=np.unique(edges)).fit(X), X)


def test_given_numbers_are_spelled_as_given():
    names = BucketOneHotEncoder([0.1, 12345.67, 12345.670001]).fit([[0]]).get_feature_names_out()
    assert names[1:3].tolist() == ["x0 in (0.1, 12345.67]", "x0 in (12345.67, 12345.670001]"]
    tables = PercentileDiscretizer.from_tables([0], [0], [0, 1, 2], [0.1, 0.1, 7], [0], out_bits=2)
    assert tables.get_feature_names_out()[:2].tolist() == ["x0 in [-inf, 0.1]", "x0 in (0.1, 7)"]


@pytest.mark.parametrize("crosser", [CrossSearch(random_state=0), SparseKernelExpander()])
@pytest.mark.parametrize("given", [False, True])
def test_merged_bins_and_crosses(given, crosser):
    X = np.random.default_rng(0).normal([139.7, -35.68], 0.005, (1500, 2)).round(4)
    y = np.prod(X - X.mean(axis=0), axis=1) * 1e5 + 200 * X[:, 0]
    boundaries = [np.sort(np.repeat(column[:12], [1, 2, 3, 4] * 3)) for column in X.T]
    encoder = BucketOneHotEncoder(boundaries) if given else TableEncoder(64)
    pipeline = make_pipeline(encoder, crosser).fit(X, y)
    names, entries = pipeline.get_feature_names_out(), pipeline.transform(X[:300]).tocoo()
    assert any(" ^ " in name for name in names)
    for row, column in zip(entries.row, entries.col, strict=True):
        for part in re.sub(r" \(term \d+\)", "", names[column]).split(" ^ "):
            assert holds(part, X[row, int(part[1])]), names[column]
