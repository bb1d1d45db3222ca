import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skdisc._core import csr as csr_module
from skdisc._core.csr import Csr, allocate_rows, tidy, to_scipy
from skdisc._core.inputs.matrix import read_csr, read_matrix


def messy_rows(seed, most=80):
    rng = np.random.default_rng(seed)
    indptr = np.r_[0, np.cumsum(rng.integers(0, most, 600) * (rng.random(600) < 0.7))]
    data = rng.integers(-2, 3, indptr[-1]).astype(rng.choice(["f4", "f8"]))
    index = rng.choice(["i4", "i8"])
    return data, rng.integers(0, 50, indptr[-1]).astype(index), indptr.astype(index)


def plain_dense(data, indices, indptr):
    dense = np.zeros((len(indptr) - 1, 50))
    np.add.at(dense, (np.repeat(np.arange(len(dense)), np.diff(indptr)), indices), data)
    return dense


def assert_canonical(csr, dense):
    expected = sparse.csr_array(dense)
    assert_array_equal(csr.indptr, expected.indptr)
    assert_array_equal(csr.indices[: csr.nnz], expected.indices)
    assert_array_equal(csr.data[: csr.nnz], expected.data)


@pytest.mark.parametrize("seed", range(8))
def test_reading_and_tidying_match_the_plain_sum(seed, eager_threads):
    arrays = messy_rows(seed)
    dense = plain_dense(*arrays)
    assert_canonical(read_csr(sparse.csr_array(arrays, shape=dense.shape), None)[0], dense)
    assert_canonical(read_csr(dense, None)[0], dense)
    result = Csr(*arrays, dense.shape)
    tidy(result, None)
    assert_canonical(result, dense)


@pytest.mark.parametrize("seed", range(20))
def test_one_swapped_pair_is_found_anywhere(seed, eager_threads):
    dense = plain_dense(*messy_rows(seed, most=8))
    X = sparse.csr_array(dense)
    assert X.has_canonical_format  # now cached, and stale below
    k = X.indptr[np.random.default_rng(seed).choice(np.flatnonzero(np.diff(X.indptr) > 1))]
    for array in (X.indices, X.data):
        array[[k, k + 1]] = array[[k + 1, k]]
    assert_canonical(read_csr(X, None)[0], dense)


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_small_integers_do_not_wrap_when_summed(form):
    X = sparse.csr_array((np.array([100, 100], "i1"), [0, 0], [0, 2]), shape=(1, 1))
    assert read_csr(X.asformat(form), None)[0].data.tolist() == [200]


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("index", [-1, 3, 2**31 - 1])
def test_an_index_out_of_range_is_refused_in_every_format(form, index):
    X = sparse.csr_array(np.eye(3)).asformat(form)
    (X.col if form == "coo" else X.indices)[1] = index
    with pytest.raises(ValueError, match="out of range"):
        read_matrix(X, None)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_give_nan_for_null_and_name_a_text_column(make):
    matrix = read_matrix(make({"a": [1, None], "b": [True, False]}), None)
    assert matrix.names == ["a", "b"]
    assert_array_equal(matrix.values, [[1, 1], [np.nan, 0]])
    with pytest.raises(ValueError, match="'city'.*TableEncoder"):
        read_matrix(make({"a": [1], "city": ["1.5"]}), None)


def test_masked_cells_are_missing():
    masked = np.ma.array([[1, 2]], mask=[[False, True]])
    assert_array_equal(read_matrix(masked, None).values, [[1, np.nan]])


def test_indices_are_narrowed_when_the_final_result_fits(monkeypatch):
    monkeypatch.setattr(csr_module, "INT32_LIMIT", 3)
    result = allocate_rows(np.array([4]), 2, np.float32)
    assert result.indices.dtype == np.int64
    result.data[:], result.indices[:] = 1, [1, 0, 1, 0]
    tidy(result, None)
    out = to_scipy(result, np.float32)
    assert (out.indices.dtype, out.indptr.dtype) == (np.int32, np.int32)
    assert out.toarray().tolist() == [[2, 2]]
