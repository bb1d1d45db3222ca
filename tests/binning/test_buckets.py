"""BucketOneHotEncoder and Discretization, against plain NumPy."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skdisc import BucketOneHotEncoder, Discretization, SparseKernelExpander
from skdisc._core import csr as csr_module

NAN, INF = np.nan, np.inf
X = [[2, 3], [4, 1], [2, 5]]
AWKWARD = [-INF, -1e300, -1, -0.0, 0, 5e-324, 1e-45, 0.1, 0.1 + 1e-12, 1, 3.4028235e38, 1e300, INF]


def draw(seed, dtype):
    """Each column's boundaries, with repeats, and values on and next to them."""
    rng = np.random.default_rng(seed)
    pool = np.r_[AWKWARD, np.finfo(float).max, rng.normal(size=rng.choice([0, 40]))]
    shape = rng.choice([1, 2, 17, 600, 1300]), rng.choice([1, 3, 16, 19])
    edges = [np.sort(rng.choice(pool, rng.choice([0, 1, 5, 40, 1100]))) for _ in range(shape[1])]
    with np.errstate(over="ignore"):
        near = pool.astype(dtype)
        near = np.r_[near, np.nextafter(near, dtype(INF)), np.nextafter(near, dtype(-INF))]
    values = rng.choice(near, shape)
    values[rng.random(shape) < rng.choice([0, 0.001, 0.3, 1])] = NAN
    return edges, values


def plain_counts(edges, values):
    with np.errstate(over="ignore"):
        rounded = edges.astype(values.dtype)
    edges = np.where(np.isinf(rounded), edges, rounded)
    return np.searchsorted(edges, values, "left"), np.searchsorted(edges, values, "right")


def storages(values):
    return values, np.asfortranarray(values), np.repeat(values[::-1], 2, axis=1)[::-1, ::2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_hot_matches_plain(dtype, each_instruction_set, eager_threads, monkeypatch):
    for seed in range(24):
        edges, values = draw(seed, dtype)
        monkeypatch.setattr(csr_module, "INT32_LIMIT", 2**31 - 1 if seed % 4 else 0)
        ids = [sum(plain_counts(e, column)) // 2 for e, column in zip(edges, values.T, strict=True)]
        ids = np.column_stack(ids) + np.cumsum([0, *(len(e) + 1 for e in edges)])[:-1]
        present = ~np.isnan(values)
        encoder = BucketOneHotEncoder(edges, n_jobs=1 + seed % 3).fit(values)
        for given in (*storages(values), sparse.csr_array(values)):
            out = encoder.transform(given)
            assert_array_equal(out.indices, ids[present])
            assert_array_equal(out.indptr, np.r_[0, present.sum(axis=1).cumsum()])
            assert_array_equal(out.data, np.ones(present.sum()))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("closed", ["right", "left"])
def test_numbers_match_plain(dtype, closed, each_instruction_set, eager_threads):
    for seed in range(24):
        (bins, *_), values = draw(seed, dtype)
        counts = plain_counts(bins, values)[closed == "left"]
        expected = np.where(np.isnan(values), len(bins) + 1, counts)
        layer = Discretization(bins, closed=closed, n_jobs=1 + seed % 3)
        for given in storages(values):
            assert_array_equal(layer.transform(given), expected, strict=True)
        assert_array_equal(layer.transform(sparse.csr_array(values)).data, expected[values != 0])


def test_worked_examples():
    nested = BucketOneHotEncoder([[0.1, 2.5], [1, 3.1, 4.5]]).fit_transform(X)
    assert nested.indices.tolist() == [1, 4, 2, 3, 1, 6]
    flat = BucketOneHotEncoder([0.1, 2.5, 1, 1, 3.1], lengths=[2, 3]).fit_transform(X)
    assert (flat.indices.tolist(), flat.shape) == ([1, 5, 2, 4, 1, 6], (3, 7))
    values = [[-1.5, 1, 3.4, 0.5], [0, 3, 1.3, 0]]
    assert Discretization([0, 1, 2]).transform(values).tolist() == [[0, 1, 3, 1], [0, 3, 2, 0]]
    left = Discretization([0, 1, 2], closed="left")
    assert left.transform(values).tolist() == [[0, 2, 3, 1], [1, 3, 2, 1]]


def test_higher_ranks():
    cube = np.arange(24.0).reshape(2, 3, 4)
    for given in (cube, cube.T, cube.transpose(1, 0, 2), cube.tolist()):
        assert_array_equal(Discretization([5, 9]).fit_transform(given), np.digitize(given, [6, 10]))
    expected = BucketOneHotEncoder([5, 9]).fit_transform(cube.reshape(2, 12)).toarray()
    for given in (cube, np.asfortranarray(cube), cube.tolist()):
        assert_array_equal(BucketOneHotEncoder([5, 9]).fit_transform(given).toarray(), expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_column_of_a_frame_is_rounded_by_its_own_type(frame):
    tenth = np.float32([0.1])  # just above 0.1
    table = frame({"a": tenth, "b": tenth.astype(float), "c": [0.1], "d": [1]})
    assert Discretization([0.1]).transform(table).tolist() == [[0, 1, 0, 1]]
    assert BucketOneHotEncoder([0.1]).fit_transform(table).indices.tolist() == [0, 3, 4, 7]


def test_sparse_structure_is_kept_at_any_width():
    given = sparse.csr_array(([5.0, 0, -1, NAN], [0, 7, 2**39, 3], [0, 3, 3, 4]), shape=(3, 2**40))
    out = Discretization([-0.5, 1]).fit_transform(given)
    assert (out.data.tolist(), out.dtype, out.shape) == ([2, 1, 0, 3], np.int64, given.shape)
    assert_array_equal(out.indices, given.indices)
    assert_array_equal(out.indptr, given.indptr)
    with pytest.raises(ValueError, match="GiB"):
        BucketOneHotEncoder([0]).fit(given)


ROWS, BUCKETS = [[0.1, 5.0], [], None, [None, -1.0, 0.5]], [[0, 2], [], None, [3, 0, 1]]


def test_ragged_lists():
    layer = Discretization([0.1, 1])
    assert layer.fit(X).fit_transform(ROWS) == BUCKETS
    assert not hasattr(layer, "n_features_in_")
    assert layer.transform([ROWS, [[2]]]) == [BUCKETS, [[2]]]
    assert layer.transform([np.float32([0.1]), [float(np.float32(0.1)), 0.1]]) == [[0], [1, 0]]
    assert layer.transform(np.array(ROWS, object)).tolist() == BUCKETS
    assert layer.transform(pd.Series(ROWS)).tolist() == BUCKETS
    assert layer.transform([]) == []
    with pytest.raises(ValueError, match="row 2: '3'"):
        layer.transform([[1, 2], [], ["3"]])
    with pytest.raises(ValueError, match="row 1 has 3"):
        layer.fit([[1, 2], 3])


@pytest.mark.parametrize("item", [pa.float32(), pa.float64()])
@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
def test_arrow_lists(kind, item):
    layer, lists = Discretization([0.1, 1]), pa.array(ROWS, kind(item))
    assert layer.transform(lists).equals(pa.array(BUCKETS, kind(pa.int64())))
    assert (
        layer.transform(pa.chunked_array([lists[1:], lists])).to_pylist() == BUCKETS[1:] + BUCKETS
    )
    assert layer.transform(lists[:0]).to_pylist() == []
    assert layer.transform(pa.array([ROWS], kind(kind(item)))).to_pylist() == [BUCKETS]
    assert layer.transform(pl.Series(lists)).to_list() == BUCKETS
    series = pd.Series(lists, dtype=pd.ArrowDtype(lists.type))
    assert pa.array(layer.transform(series)).to_pylist() == BUCKETS
    fixed = pa.array([[9, 9], None, [0.1, 5]], pa.list_(item, 2))[1:]
    assert layer.transform(fixed).to_pylist() == [None, [0, 2]]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Discretization([0, 2, 1]), r"sorted, but bins\[2\] is 1"),
        (Discretization([0, NAN]), r"bins\[1\] is NaN"),
        (Discretization([0, "1"]), r"bins\[1\] must be a number"),
        (Discretization([[0, 1]]), r"bins\[0\] must be a number"),
        (Discretization(iter([0])), "bins must be a sorted list"),
        (BucketOneHotEncoder(iter([0])), "boundaries must be a sorted list"),
        (Discretization(5), "bins must be a sorted list"),
        (Discretization([0], closed="both"), "closed must be"),
        (BucketOneHotEncoder([1, 0]), r"boundaries\[1\] is 0"),
        (BucketOneHotEncoder([[0], [1, NAN]]), r"boundaries\[1\]\[1\] is NaN"),
        (BucketOneHotEncoder([5, 2, 1], lengths=[1, 2]), r"boundaries\[2\] is 1"),
        (BucketOneHotEncoder([1, 2, 3], lengths=[1, 1]), "lengths adds up to 2"),
        (BucketOneHotEncoder([[1]]), "describes 1 columns"),
    ],
)
def test_bad_settings_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X)
    assert not hasattr(estimator, "n_features_in_")


def test_names_bounds_and_fields():
    encoder = BucketOneHotEncoder([[1, 1, 1, 2], []]).fit(pd.DataFrame(X, columns=["a", "b"]))
    assert encoder.get_feature_names_out().tolist() == [
        *("a in (-inf, 1)", "a is 1", "a unused bin 2", "a in (1, 2]", "a in (2, inf)"),
        "b in (-inf, inf)",
    ]
    assert_array_equal(
        encoder._description().bounds(np.array([0, 3, 5])), [[-INF, 1, -INF], [1, 2, INF]]
    )
    assert encoder._output_layout().bins(0) == range(5)
    crossed = make_pipeline(BucketOneHotEncoder([3]), SparseKernelExpander("0^1"))
    assert crossed.fit_transform(X).shape == (3, 8)
    with pytest.raises(NotFittedError):
        Discretization([0]).get_feature_names_out()


@pytest.mark.parametrize("replaced", [[[1.0]], [[1.0, 2.0], [1.0]], [[NAN], [1.0]]])
def test_damaged_boundaries_are_refused(replaced):
    encoder = BucketOneHotEncoder([3]).fit(X)
    encoder.boundaries_ = [np.array(edges) for edges in replaced]
    with pytest.raises(ValueError, match=r"fit|NaN"):
        encoder.transform(X)
