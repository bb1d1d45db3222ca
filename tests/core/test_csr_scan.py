"""The scans work in pieces, so one odd entry must be found wherever it lies."""

import numpy as np
import pytest

from skdisc._core import csr_scan

SIZE = 600


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("value", "flag"), [(2, 0), (0, csr_scan.HAS_ZERO), (np.nan, csr_scan.NOT_FINITE)]
)
def test_one_odd_value_is_found(dtype, value, flag):
    for usual in (1, 3):
        for data in np.where(np.eye(SIZE), value, usual).astype(dtype):
            assert csr_scan.scan_values(data, 1) == flag | csr_scan.NOT_ONE


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_one_odd_index_is_found(dtype):
    indptr = np.array([0, SIZE], dtype)
    for at in range(1, SIZE):
        indices = np.arange(SIZE, dtype=dtype)
        indices[at] -= 1
        assert csr_scan.scan_structure(indptr, indices, SIZE, 1) == csr_scan.UNSORTED
        indices[at] = SIZE
        assert csr_scan.scan_structure(indptr, indices, SIZE, 1) & csr_scan.BAD_INDEX
