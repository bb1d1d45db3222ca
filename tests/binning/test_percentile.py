import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skdisc import PercentileDiscretizer

NAN, INF = np.nan, np.inf


def column(values, dtype=np.float64):
    return np.array(values, dtype=dtype)[:, None]


def plain_transform(fitted, X, zeros):
    """The documented layout, cell by cell."""
    special = list(fitted.special_values)
    stride = fitted.n_bins + 1 + len(special)
    slots = {c: k for k, c in enumerate(fitted.calibrated_columns_)}
    m = len(slots) * stride
    passes = fitted.keep_inputs or len(slots) < X.shape[1]
    width = 2**fitted.out_bits if fitted.out_bits else m + passes * X.shape[1]
    out = np.zeros((len(X), width))
    for (row, c), value in np.ndenumerate(X.astype(np.float64)):
        if c in slots and (value != 0 or zeros == "value"):
            if np.isnan(value):
                position = fitted.n_bins
            elif value in special:
                position = fitted.n_bins + 1 + special.index(value)
            else:
                position = np.searchsorted(fitted.bin_edges_[slots[c]], value, side="right")
            out[row, slots[c] * stride + position] = 1
        if (c not in slots or fitted.keep_inputs) and not np.isnan(value):
            out[row, m + c % (width - m)] += value
    return out


@pytest.mark.parametrize(
    ("values", "n_bins", "special", "ids"),
    [
        (range(9), 9, (), range(9)),
        ([0] * 7 + [4, 9], 3, (), [0] * 7 + [1, 2]),
        ([1e-10, 2e-10, 3e-10, 4e-10], 2, (), [0, 0, 1, 1]),
        ([1, 2, NAN, 3, 4], 2, (), [0, 0, 2, 1, 1]),
        ([-INF, 1, 2, INF], 2, (), [0, 0, 1, 1]),
        ([7, 7, 7], 4, (), [0, 0, 0]),
        ([-9, -8, 1, 2, 3, 4], 2, (-9, -8), [3, 4, 0, 0, 1, 1]),
        ([-0.0, 0.0, 1], 3, (), [0, 0, 1]),
        ([-INF, INF], 2, (), [0, 1]),
        ([NAN, NAN], 2, (), [2, 2]),
    ],
)
def test_worked_examples(values, n_bins, special, ids):
    out = PercentileDiscretizer(n_bins, special_values=special).fit_transform(column(values))
    assert_array_equal(out.indices, ids)


@pytest.mark.parametrize("seed", range(60))
def test_transform_matches_the_plain_version(seed, each_instruction_set):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 7, 150]), rng.choice([1, 5, 21])
    X = rng.integers(-20, 300, shape) / 8 * (rng.random(shape) < 0.8)
    X[rng.random(shape) < 0.05] = NAN
    X = np.asarray(X, dtype=rng.choice(["f4", "f8"]), order=rng.choice(["C", "F"]))
    plain = seed % 3 == 0
    zeros = "value" if plain else rng.choice(["value", "absent"])
    fitted = PercentileDiscretizer(
        int(rng.choice([1, 3, 16, 32, 100])),
        zeros=zeros,
        columns=None if plain else np.flatnonzero(rng.random(shape[1]) < 0.7),
        keep_inputs=not plain and bool(rng.integers(2)),
        special_values=[(), (1.0, 0.0)][rng.integers(2)],
        dtype=np.float64,
    ).fit(X)
    if seed % 4 == 1:
        fitted.set_params(out_bits=fitted.transform(X).shape[1].bit_length()).fit(X)
    expected = plain_transform(fitted, X, zeros)
    for given in (X, X[::-1][::-1], sparse.csr_array(X)):
        out = fitted.transform(given)
        assert_array_equal(out.toarray(), expected)
        assert out.nnz == np.count_nonzero(expected)
        assert_array_equal(out.indices, sparse.csr_array(expected).indices)


@pytest.mark.parametrize("n_bins", [2, 9, 17, 33, 64, 128, 129, 700])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_on_and_beside_every_edge(n_bins, dtype, each_instruction_set):
    rng = np.random.default_rng(n_bins)
    # The last two columns have edges that float32 cannot tell apart or hold.
    train = rng.normal(size=(2000, 3)) * [1, 1e-9, 1e300] + [0, 1, 0]
    fitted = PercentileDiscretizer(n_bins).fit(train)
    with np.errstate(over="ignore"):
        edges = np.column_stack(fitted.bin_edges_).astype(dtype)
    X = np.vstack([edges, np.nextafter(edges, -INF), np.nextafter(edges, INF), edges * INF])
    expected = [
        np.searchsorted(e, x.astype("f8"), side="right") + k * (n_bins + 1)
        for k, (e, x) in enumerate(zip(fitted.bin_edges_, X.T, strict=True))
    ]
    for given in (X, sparse.csr_array(X)):
        assert_array_equal(fitted.transform(given).indices, np.column_stack(expected).ravel())


@pytest.mark.parametrize("seed", range(150))
def test_ties_leave_no_bin_empty_and_weights_repeat_rows(seed):
    rng = np.random.default_rng(seed)
    n, n_bins = rng.choice([3, 30, 400]), int(rng.integers(1, 40))
    ranks = [
        rng.zipf(1.4, n) % 60,
        rng.integers(0, 50, n) * (rng.random(n) < 0.1),
        rng.permutation(n),
    ]
    scale, shift = [(1, -3), (1e-10, 0), (1e300, 0), (2.0**-52, 1), (5e-324, 0)][seed % 5]
    x = column(ranks[seed % 3]) * scale + shift
    fitted = PercentileDiscretizer(n_bins).fit(x)
    counts = np.bincount(fitted.transform(x).indices)
    assert len(counts) == min(n_bins, len(np.unique(x)))
    assert counts.min() > 0
    assert_array_equal(counts, fitted.bin_counts_[0])
    if seed % 3 == 2:
        assert np.ptp(counts) <= 1

    weights = np.r_[1, rng.integers(0, 4, n - 1)]
    repeated = PercentileDiscretizer(n_bins).fit(np.repeat(x, weights, axis=0))
    for given in (x, sparse.csr_array(x)):
        weighted = PercentileDiscretizer(n_bins, zeros="value").fit(given, sample_weight=weights)
        assert_array_equal(weighted.bin_edges_[0], repeated.bin_edges_[0])
        assert_array_equal(weighted.bin_counts_[0], repeated.bin_counts_[0])


def test_a_heavy_value_gets_its_own_bin_and_the_rest_share_evenly():
    x = column([*range(30), *[30] * 900, *range(31, 91)])
    assert PercentileDiscretizer(10).fit(x).bin_counts_[0].tolist() == [10] * 3 + [900] + [10] * 6


@pytest.mark.parametrize("zeros", ["value", "absent"])
def test_fit_is_the_same_for_dense_and_sparse(zeros):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 40)).astype("f4") * (rng.random((5000, 40)) < np.arange(40) / 39)
    dense, other = (PercentileDiscretizer(8, zeros=zeros).fit(x) for x in (X, sparse.csc_array(X)))
    assert_array_equal(dense.calibrated_columns_, np.arange(zeros == "absent", 40))
    assert_array_equal(dense.calibrated_columns_, other.calibrated_columns_)
    assert_array_equal(np.concatenate(dense.bin_edges_), np.concatenate(other.bin_edges_))


def test_the_meaning_of_zero_is_fixed_by_fit():
    X = column([0, 1, 2])
    assert PercentileDiscretizer().fit(sparse.csr_array(X)).transform(X).nnz == 2
    assert PercentileDiscretizer().fit(X).transform(sparse.csr_array(X)).nnz == 3
    stored = sparse.csr_array(([0.0, 2.0], [0, 0], [0, 1, 1, 2]), shape=(3, 1))
    out = PercentileDiscretizer(zeros="stored").fit_transform(stored)
    assert out.indptr.tolist() == [0, 1, 1, 2]
    assert out.indices.tolist() == [0, 1]


def test_cost_does_not_follow_the_width():
    X = sparse.csr_array(([1.0, 5, 2, 7], [3, 2**39, 3, 2**39], [0, 2, 4]), shape=(2, 2**40))
    fitted = PercentileDiscretizer(2, columns=[2**39]).fit(X)
    out = fitted.transform(X)
    assert out.shape == (2, 3 + 2**40)
    assert (out.indices.tolist(), out.data.tolist()) == ([0, 6, 1, 6], [1, 1, 1, 2])
    assert len(fitted.fields_) == 2**40
    assert (fitted.fields_[f"x{2**39}"], fitted.fields_["x3"]) == (range(3), range(6, 7))
    with pytest.raises(MemoryError, match='zeros="absent"'):
        PercentileDiscretizer(zeros="value").fit(X)


def test_names_fields_and_inverse():
    X = pd.DataFrame({"age": [20, 25, 26, 31, 32, 40, NAN, -9], "other": np.arange(8.0)})
    fitted = PercentileDiscretizer(3, columns=["age"], special_values=[-9]).fit(X)
    assert fitted.get_feature_names_out().tolist() == [
        *("age in [-inf, 25.5)", "age in [25.5, 31.5)", "age in [31.5, inf)"),
        *("age is missing", "age is -9", "unused 5", "other"),
    ]
    assert dict(fitted.fields_) == {"age": range(5), "other": range(6, 7)}
    assert fitted.fields_.bins("age") == range(3)
    back = fitted.inverse_transform(fitted.transform(X))
    assert_array_equal(back.T, [[25, 25, 31, 31, 40, 40, NAN, -9], X.other])
    constant = PercentileDiscretizer(4).fit(column([7, 7, 7]))
    assert_array_equal(constant.inverse_transform(constant.transform(column([7] * 3))), [[7]] * 3)


def test_from_tables():
    fitted = PercentileDiscretizer.from_tables([10], [0], [0, 1, 2], [0, 5, 9], [0], out_bits=3)
    X = sparse.csr_array(([-1, 5, 9, 2.5, NAN, 0], [10, 10, 10, 7, 10, 10], range(7)), (6, 99))
    out = fitted.transform(X)
    assert (out.indices.tolist(), out.data.tolist()) == ([0, 1, 2, 5, 0], [1, 1, 1, 2.5, 1])
    assert fitted.fields_["x10"] == range(3)
    assert fitted.get_feature_names_out()[1] == "x10 in [5, 9)"
    repeats = PercentileDiscretizer.from_tables([0], [0], [2, 0, 1], [1, 1, 5], [0], out_bits=2)
    assert repeats.transform(column([0, 1, 2, 5])).indices.tolist() == [2, 2, 0, 1]
    with pytest.raises(ValueError, match="bin_values.*position 2"):
        PercentileDiscretizer.from_tables([0], [0], [0, 1, 2], [1, 3, 2], [0], out_bits=2)
    with pytest.raises(ValueError, match="hash_values holds 1 at position 0"):
        PercentileDiscretizer.from_tables([0], [1], [0], [1], [0], out_bits=2)


def test_refusals():
    with pytest.raises(ValueError, match="out_bits=6 or more"):
        PercentileDiscretizer(out_bits=5).fit([[1.0]])
    with pytest.raises(ValueError, match="row 1 .* overflows float32"):
        PercentileDiscretizer(columns=[]).fit_transform([[INF], [1e300]])
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        PercentileDiscretizer(columns=["aeg"]).fit(pd.DataFrame({"age": [1]}))
    fitted = PercentileDiscretizer().fit([[1.0, 2.0]])
    for replaced in ([0], [1, 0], [0, 99]):
        fitted.calibrated_columns_ = np.array(replaced)
        with pytest.raises(ValueError, match="fit the discretizer again"):
            fitted.transform([[1.0, 2.0]])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("weighted", [False, True])
def test_edges_match_a_full_sort(dtype, weighted, eager_threads):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=30_000) * 10.0 ** rng.integers(-30, 30, 30_000)
    x = np.unique(np.r_[draws, 1 + np.arange(9000) * 2.0**-23].astype(dtype)).astype("f8")
    weights = rng.random(len(x)) if weighted else np.ones(len(x))
    running = np.cumsum(weights)
    last = [np.abs(running - running[-1] * q / 50).argmin() for q in range(1, 50)]
    order = rng.permutation(len(x))
    fitted = PercentileDiscretizer(50).fit(
        np.tile(column(x[order], dtype), 3), sample_weight=weights[order] if weighted else None
    )
    for edges in fitted.bin_edges_:
        assert_array_equal(edges, x[last] / 2 + x[np.add(last, 1)] / 2)


def test_a_column_stored_in_20_of_10_million_rows_is_calibrated_from_those():
    rows = np.arange(20) * 499_999
    X = sparse.coo_array((np.arange(1.0, 21), (rows, np.ones(20, int))), shape=(10**7, 3))
    fitted = PercentileDiscretizer(4).fit(X)
    assert fitted.calibrated_columns_.tolist() == [1]
    assert fitted.bin_edges_[0].tolist() == [5.5, 10.5, 15.5]


@pytest.mark.parametrize("zeros", ["auto", "value", "absent", "stored"])
def test_empty_rows_and_a_matrix_without_entries(zeros):
    X = sparse.csr_array((3, 2))
    out = PercentileDiscretizer(zeros=zeros).fit_transform(X)
    assert out.nnz == (6 if zeros == "value" else 0)
