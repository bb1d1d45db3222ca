import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

from skdisc._binning.hash_limit_bits import HashLimitBits
from skdisc._binning.percentile import PercentileDiscretizer
from skdisc._segments.indices import one_hot, segment_one_hot


def mix64(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


@pytest.mark.parametrize("mix", [False, True])
@pytest.mark.parametrize("width", [70, 2**40])
@pytest.mark.parametrize("seed", range(4))
def test_folding_matches_the_plain_version(seed, width, mix, eager_threads):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(0, 9, 400), rng.integers(0, width, 400)
    values = rng.integers(-2, 3, 400)
    expected = np.zeros((10, 16))
    np.add.at(expected, (rows, [(mix64(c) if mix else c) % 16 for c in columns.tolist()]), values)
    X = sparse.coo_array((values, (rows, columns)), shape=(10, width))
    for given in [X] if width > 70 else [X, X.toarray()]:
        out = HashLimitBits(4, mix=mix).transform(given)
        assert_array_equal(out.toarray(), expected)
        assert_array_equal(out.indices, sparse.csr_array(expected).indices)
        if not mix:
            same = PercentileDiscretizer(columns=[], out_bits=4).fit_transform(given)
            assert_array_equal(same.toarray(), expected)


def test_the_hash_is_pinned():
    out = HashLimitBits(62, mix=True).transform([[1.0]])
    assert out.indices.tolist() == [0xE220A8397B1DCDAF % 2**62]


def test_folding_needs_no_fit_and_has_no_fields():
    assert make_pipeline(HashLimitBits(1)).transform([[1, np.nan, 2]]).toarray().tolist() == [
        [3, 0]
    ]
    assert dict(HashLimitBits().fields_) == {}


def test_a_sum_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="row 1 .* overflows float32"):
        HashLimitBits(0).transform([[1, 1], [3e38, 3e38]])


@pytest.mark.parametrize("seed", range(5))
def test_one_hot_matches_the_plain_version(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 50, 20) * (rng.random(20) < 0.8)
    ids = rng.integers(0, 30, lengths.sum()).astype(rng.choice(["u1", "i4", "u8", "f8"]))
    rows = np.eye(30)[ids.astype(int)]
    assert_array_equal(one_hot(ids, 30).toarray(), rows)
    expected = [part.any(axis=0) for part in np.split(rows, np.cumsum(lengths)[:-1])]
    out = segment_one_hot(lengths, ids, 30)
    assert_array_equal(out.toarray(), expected)
    assert_array_equal(out.indices, sparse.csr_array(np.array(expected)).indices)


def test_one_hot_shapes_and_index_types():
    assert one_hot([], 3).shape == segment_one_hot([], [], 3).shape == (0, 3)
    assert one_hot([1], 2**31 - 1).indices.dtype == np.int32
    assert one_hot([2**60 + 1], 2**62).indices.tolist() == [2**60 + 1]


@pytest.mark.parametrize(
    ("lengths", "indices", "message"),
    [
        ([2], [0, 3], "indices holds 3 at position 1"),
        ([2], [-1, 0], "indices holds -1 at position 0"),
        ([2], np.array([0, 2**63], "u8"), "position 1"),
        ([2], [0, 1.5], "indices .* 1.5 at position 1"),
        ([2], [0, None], "indices .* None at position 1"),
        ([1], [[0]], "indices must be a flat list"),
        ([3, -1], [0, 1], r"lengths\[1\] is -1"),
        ([1], [0, 1], "lengths adds up to 1, but indices has 2"),
        ([2**62] * 4 + [2], [0, 1], "lengths adds up to"),
    ],
)
def test_bad_segments_are_refused(lengths, indices, message):
    with pytest.raises(ValueError, match=message):
        segment_one_hot(lengths, indices, 3)
