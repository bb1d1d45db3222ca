import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp

from skdisc._segments import segment_reduce as module
from skdisc._segments.lookup import SparseLookup
from skdisc._segments.segment_reduce import REDUCERS, segment_reduce


def plain_reduce(table, ids, lengths, reducer, weights):
    out = np.zeros((len(lengths), table[0].size))
    weights = np.ones(len(ids)) if weights is None else weights.astype("f8")
    for i, bag in enumerate(np.split(np.arange(len(ids)), np.cumsum(lengths)[:-1])):
        bag = bag[weights[bag] != 0]
        if len(bag):
            rows, w = table[ids[bag]].reshape(len(bag), -1).astype("f8"), weights[bag, None]
            w = w / w.sum() if "mean" in reducer else w
            if reducer in ("sum", "mean"):
                out[i] = (w * rows).sum(0)
            else:
                out[i] = rows.max(0) if reducer == "max" else logsumexp(rows, 0, w)
    return out.reshape(len(lengths), *table.shape[1:])


@pytest.mark.parametrize(
    ("reducer", "expected"), list(zip(REDUCERS, [-10, -2.5, -1, -0.65925, -2.04554], strict=True))
)
def test_worked_example(reducer, expected):
    table = [[-1.0], [-3.0]]
    out = segment_reduce(table, [0, 1], [2], reducer, weights=[1, 3])
    assert_allclose(out, [[expected]], atol=1e-5)
    assert_array_equal(SparseLookup(5, reducer, weight_init=table).fit_transform([[1, 3]]), out)


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("inner", [(), (3,), (16,), (2, 5, 3), (127,)])
@pytest.mark.parametrize("seed", range(4))
def test_matches_the_plain_version(
    seed, inner, reducer, each_instruction_set, eager_threads, monkeypatch
):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(40, *inner)).astype(["f4", "f8"][seed % 2])
    lengths = np.r_[rng.integers(0, 9, 70), 1100]
    ids = rng.integers(0, 40, lengths.sum()).astype(["i4", "i8", "u1", "i8"][seed])
    weights = rng.integers(-(reducer == "sum"), 3, len(ids)) / 2 if seed > 1 else None
    out = segment_reduce(table, ids, lengths, reducer, weights=weights)
    assert out.dtype == table.dtype
    assert_allclose(out, plain_reduce(table, ids, lengths, reducer, weights), 1e-5, 1e-5)
    monkeypatch.setattr(module, "instruction_set", lambda: 0)
    assert_array_equal(out, segment_reduce(table, ids, lengths, reducer, weights=weights, n_jobs=1))


def test_extreme_values():
    table = np.array([1e4, -1e4, np.inf, np.nan, 3e38, -np.inf], "f4")

    def one(reducer, ids, weights=None):
        return segment_reduce(table, ids, [len(ids)], reducer, weights=weights)[0]

    assert one("logsumexp", [0, 1]) == 1e4
    assert one("logmeanexp", [1, 1]) == -1e4
    assert one("logsumexp", [5, 5]) == -np.inf
    assert one("mean", [4, 4]) == table[4]
    assert one("mean", [0], [1e-60]) == one("mean", [0], [1e300]) == 1e4
    for reducer in REDUCERS:
        assert one(reducer, [0, 2, 3], [1, 0, 0]) == 1e4
        assert one(reducer, [0], [0]) == 0
        assert np.isnan(one(reducer, [3, 0]))
    with pytest.raises(ValueError, match="row 0 overflows"):
        one("sum", [4, 4])


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("bad", [-1, 3, 2**31 - 1, -(2**31)])
def test_an_id_out_of_range_is_named(bad, dtype):
    ids = np.zeros(500, dtype)
    ids[333] = bad
    with pytest.raises(ValueError, match=f"ids holds {bad} at position 333"):
        segment_reduce(np.ones((3, 16)), ids, [5] * 100)


def test_other_refusals_and_empty_input():
    with pytest.raises(ValueError, match="weights holds -1.0 at position 1"):
        segment_reduce([[1.0]], [0, 0], [2], "mean", weights=[1, -1])
    with pytest.raises(ValueError, match="weights holds nan"):
        segment_reduce([[1.0]], [0], [1], weights=[np.nan])
    with pytest.raises(ValueError, match="column 1, row 0"):
        SparseLookup(reducer="max").fit_transform([[1, -1]])
    with pytest.raises(MemoryError, match="inner_shape"):
        SparseLookup().fit(sparse.csr_array((1, 2**40)))
    with pytest.raises(ValueError, match="weight_init must have a row for each of the 2"):
        SparseLookup(weight_init=np.ones((3, 4))).fit([[1, 1]])
    assert segment_reduce(np.ones((0, 4)), [], []).shape == (0, 4)


def test_the_table_of_a_lookup():
    X = sparse.random(20, 400, 0.1, random_state=0)
    lookup = SparseLookup((2, 3), random_state=0).fit(X)
    assert (lookup.table_.shape, lookup.table_.dtype) == ((400, 2, 3), np.float32)
    assert 0.049 < np.abs(lookup.table_).max() <= 0.05
    assert_allclose(lookup.transform(X), X @ lookup.table_.reshape(400, 6), atol=1e-6)
    drawn = SparseLookup(4, weight_init=lambda shape, rng: rng.normal(size=shape)).fit(X)
    assert drawn.transform(X).dtype == np.float64
    drawn.table_ = np.ones((5, 4))
    with pytest.raises(ValueError, match="table_ must have a row"):
        drawn.transform(X)
