"""The expander against a plain version, on seeded random fields, crosses and rows."""

import math
from collections import Counter
from itertools import chain, combinations, combinations_with_replacement, product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skdisc import SparseKernelExpander
from skdisc._core.threads import instruction_set


def mix64(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def hashed(columns, size):
    key = 0
    for column in columns:
        key = mix64(key ^ column)
    return (key >> 32) * size >> 32 if size < 2**32 else key % size


def combinations_of(cross, groups):
    picks = [
        combinations_with_replacement(np.flatnonzero(groups == field).tolist(), n)
        for field, n in sorted(Counter(cross).items())
    ]
    return [tuple(chain(*pick)) for pick in product(*picks)]


def plain_expand(X, blocks, out_bits, combine, keep_inputs):
    """The dense result, and the sources of its exact cross columns."""
    sizes, left = {}, 2**out_bits
    for n, i in enumerate(sorted(range(len(blocks)), key=lambda i: len(blocks[i]))):
        sizes[i] = min(len(blocks[i]), left // (len(blocks) - n))
        left -= sizes[i]
    start, xor = X.shape[1] * keep_inputs, combine == "xor"
    width = 2 ** math.ceil(math.log2(X.shape[1])) if xor else start + sum(sizes.values())
    out, sources = np.zeros((len(X), width)), {}
    out[:, :start] = X[:, :start]
    for i, block in enumerate(blocks):
        for rank, columns in enumerate(block):
            if xor:
                column = np.bitwise_xor.reduce(columns)
            elif sizes[i] < len(block):
                column = start + hashed(columns, sizes[i])
            else:
                column = start + rank
                sources[column] = columns
            out[:, column] += X[:, columns].prod(axis=1)
        start += sizes[i]
    return out, sources


def check(X, groups, crosses, blocks, rng, out_bits):
    settings = {
        "out_bits": out_bits,
        "combine": "xor" if rng.random() < 0.2 else "mix",
        "keep_inputs": rng.random() < 0.7,
    }
    dtype = [np.float32, np.float64][rng.integers(2)]
    given = sparse.csr_array(X.astype([np.float32, np.float64, np.int8][rng.integers(3)]))
    if rng.random() < 0.3:
        given.indices, given.indptr = given.indices.astype(np.int64), given.indptr.astype(np.int64)
    expander = SparseKernelExpander(crosses, fields=groups, dtype=dtype, **settings)
    result = expander.fit_transform(given)
    expected, sources = plain_expand(X, blocks, **settings)
    canonical = sparse.csr_array(expected)
    assert (result.shape, result.dtype, result.indices.dtype) == (expected.shape, dtype, np.int32)
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(result, part), getattr(canonical, part))
    names = expander.get_feature_names_out()
    assert len(names) == expected.shape[1]
    assert [names[c] for c in sources] == [" ^ ".join(f"x{c}" for c in s) for s in sources.values()]


def random_table(rng, seed):
    n_columns, n_fields = rng.integers(2, 14), rng.integers(1, 6)
    groups = rng.integers(-1, n_fields, n_columns)
    groups[0] = n_fields - 1
    if seed % 2:
        groups.sort()
    X = rng.integers(-3, 4, (70, n_columns)) * (rng.random((70, n_columns)) < rng.random((70, 1)))
    return X, groups, n_fields


@pytest.mark.parametrize("seed", range(80))
def test_listed_crosses(seed):
    rng = np.random.default_rng(seed)
    X, groups, n_fields = random_table(rng, seed)
    crosses = [rng.integers(n_fields, size=rng.integers(1, 5)) for _ in range(rng.integers(1, 5))]
    text = ",".join("^".join(map(str, cross)) for cross in crosses)
    distinct = dict.fromkeys(tuple(sorted(cross)) for cross in crosses)
    blocks = [combinations_of(cross, groups) for cross in distinct]
    check(X, groups, text, blocks, rng, rng.choice([2, 4, 6, 20]))


@pytest.mark.parametrize("seed", range(60))
def test_pairs(seed):
    rng = np.random.default_rng(seed)
    X, groups, n_fields = random_table(rng, seed)
    blocks = [combinations_of(pair, groups) for pair in combinations(range(n_fields), 2)]
    check(X, groups, "pairs", blocks, rng, rng.choice([4, 5, 20]))


@pytest.mark.parametrize("simd", range(instruction_set() + 1))
@pytest.mark.parametrize("seed", range(24))
def test_pairs_of_mostly_complete_rows(seed, simd, monkeypatch):
    monkeypatch.setattr("skdisc._crosses.expansion.instruction_set", lambda: simd)
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 6, rng.integers(2, 20))
    groups = np.repeat(np.arange(len(widths)), widths)
    X = np.zeros((50, len(groups)), int)
    columns = np.cumsum(widths) - widths + rng.integers(widths, size=(50, len(widths)))
    np.put_along_axis(X, columns, rng.choice([-2, 3], columns.shape) if seed % 2 else 1, axis=1)
    X[::7] = rng.permuted(X[::7], axis=1)
    blocks = [combinations_of(pair, groups) for pair in combinations(range(len(widths)), 2)]
    check(X, groups, "pairs", blocks, rng, len(blocks).bit_length() + rng.choice([0, 2, 9]))


@pytest.mark.parametrize("seed", range(30))
def test_pairs_of_more_than_256_fields(seed):
    rng = np.random.default_rng(seed)
    groups = np.r_[rng.choice([-1, 0, 3, 4, 90, 200], rng.choice([12, 80])), 256]
    X = rng.integers(-3, 4, (9, len(groups))) * (rng.random((9, len(groups))) < rng.random((9, 1)))
    ranked = [int(c) for c in np.argsort(groups, kind="stable") if groups[c] >= 0]
    block = [(a, b) for a, b in combinations(ranked, 2) if groups[a] != groups[b]]
    check(X, groups, "pairs", [block], rng, rng.choice([4, 20]))


@pytest.mark.parametrize(("out_bits", "expected"), [(20, 441_810), (40, 469_081_461_226)])
def test_the_hash_is_pinned(out_bits, expected):
    columns = [5, 2**39 + 7]
    X = sparse.csr_array(([1.0, 1.0], columns, [0, 2]), shape=(1, 2**40))
    fields = {"a": range(2**39), "b": range(2**39, 2**40)}
    for crosses, given in (("a^b", fields), ("pairs", fields), ("pairs", None)):
        expander = SparseKernelExpander(crosses, fields=given, out_bits=out_bits, keep_inputs=False)
        assert expander.fit_transform(X).indices.tolist() == [expected]
    assert hashed(columns, 2**out_bits) == expected


@pytest.mark.parametrize("crosses", ["pairs", "0^1^2,1^1"])
def test_threads_change_nothing(crosses):
    X = sparse.random_array((8_000, 400), density=0.03, format="csr", random_state=0)
    expander = SparseKernelExpander(crosses, fields=np.arange(400) % 5, out_bits=10).fit(X)
    one, three = (expander.set_params(n_jobs=n).transform(X) for n in (1, 3))
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(one, part), getattr(three, part))


@pytest.mark.parametrize("n_fields", [2, 3, 10, 13])
@pytest.mark.parametrize("span", [3, 5000])
@pytest.mark.parametrize("keep_inputs", [True, False])
@pytest.mark.parametrize("binary", [True, False])
def test_tiles_of_rows_equal_the_general_path(
    n_fields, span, keep_inputs, binary, each_instruction_set
):
    """int64 indices take no short cut. Some rows lack a field or hold an extreme value."""
    rng, n_rows = np.random.default_rng(0), 4000
    columns = rng.integers(span, size=(n_rows, n_fields)) + span * np.arange(n_fields)
    values = np.ones(columns.size) if binary else rng.lognormal(size=columns.size)
    values[rng.integers(columns.size, size=20)] = 0
    values[rng.integers(columns.size, size=20)] = 1 if binary else 1e-30
    indptr = np.arange(n_rows + 1) * n_fields
    X = sparse.csr_matrix((values, columns.ravel(), indptr), (n_rows, span * n_fields))
    X.eliminate_zeros()
    fields = np.arange(X.shape[1]) // span
    expander = SparseKernelExpander(fields=fields, keep_inputs=keep_inputs).fit(X)
    tiled = expander.transform(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    general = expander.transform(X)
    for name in ("indptr", "indices", "data"):
        assert_array_equal(getattr(tiled, name), getattr(general, name))
