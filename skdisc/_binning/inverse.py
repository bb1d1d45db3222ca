"""From a discretizer's output back to values."""

import numpy as np

from skdisc._binning.bin_map import BinMap
from skdisc._core.csr import Csr, allocate_rows, tidy


def decode(
    bin_map: BinMap, typical: np.ndarray, encoded: Csr, n_columns: int, n_jobs: int | None
) -> Csr:
    """Each bin becomes its `typical` value, and a column that passed through moves back."""
    ids = encoded.indices.astype(np.int64)
    columns, values = ids - bin_map.n_binned, encoded.data.astype(np.float64)
    passed = columns >= 0
    values[passed & (np.isin(columns, bin_map.columns) | (columns >= n_columns))] = 0
    binned = np.flatnonzero(~passed)
    calibrated, positions = _locate(bin_map, ids[binned])
    columns[binned] = bin_map.columns[calibrated]
    first, last = bin_map.offsets[calibrated], bin_map.offsets[calibrated + 1] - 1
    values[binned] = typical[np.clip(first + positions, first, last)]
    if bin_map.bin_ids is None:
        coded = positions >= bin_map.n_bins
        values[binned[coded]] = np.r_[np.nan, bin_map.special][positions[coded] - bin_map.n_bins]

    result = allocate_rows(np.diff(encoded.indptr), n_columns, np.float64)
    result.data[:], result.indices[:] = values, np.minimum(columns, n_columns - 1)
    tidy(result, n_jobs)
    return result


def _locate(bin_map: BinMap, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For output columns of bins: which calibrated column (or -1), and which of its ids."""
    if bin_map.bin_ids is None:
        return np.divmod(ids, bin_map.stride)
    bin_of_id = np.full(bin_map.n_binned, -1)
    bin_of_id[bin_map.bin_ids[::-1]] = np.arange(len(bin_map.bin_ids))[::-1]
    calibrated = np.searchsorted(bin_map.offsets, bin_of_id[ids], side="right") - 1
    return calibrated, bin_of_id[ids] - bin_map.offsets[calibrated]
