"""Describes a `BinMap`: the bins of its calibrated columns, and where the other columns go."""

from typing import Any

import numpy as np

from skdisc._binning.bin_map import BinMap
from skdisc._binning.calibration import NO_VALUES
from skdisc._binning.special_values import NO_FLOAT_SIZES
from skdisc._core.descriptions.blocks import Bins, Copied, Folded, InputColumn
from skdisc._core.descriptions.description import Description
from skdisc._core.descriptions.labels import HashedContents, Labeller
from skdisc._core.inputs.matrix import probe_rows, read_csr
from skdisc._core.layout import Layout


def describe(
    bin_map: BinMap,
    layout: Layout,
    folds: bool,
    smallest: np.ndarray = NO_VALUES,
    typical: np.ndarray = NO_VALUES,
    float_sizes: np.ndarray = NO_FLOAT_SIZES,
) -> Description:
    """Field n is input column n. With `folds`, columns that pass through may collide.

    `smallest` and `typical` are as in `PackedBins`.
    """

    def field_block(field: int) -> Bins | None:
        k = int(bin_map.columns.searchsorted(field))
        if k == len(bin_map.columns) or bin_map.columns[k] != field:
            return None
        source, edges = InputColumn(field, zeros=bin_map.zeros), bin_map.edges(k)
        start, stop = bin_map.offsets[k : k + 2]
        above, medians = smallest[start + 1 : stop], typical[start:stop]
        if bin_map.bin_ids is None:
            columns = range(k * bin_map.stride, (k + 1) * bin_map.stride)
            sizes = int(float_sizes[field if len(float_sizes) > 1 else 0])
            return Bins(
                columns, source, edges, bin_map.n_bins, bin_map.special, above, sizes, medians
            )
        ids = bin_map.bin_ids[start:stop]
        return Bins(ids, source, edges, len(ids), bin_map.special, typical=medians)

    if not bin_map.n_passed:
        return Description(layout, field_block)
    start, skipped = bin_map.n_binned, bin_map.columns[: 0 if bin_map.keep_inputs else None]
    if folds:
        folded = Folded(range(start, bin_map.width), skipped, bin_map.mix)
        return Description(layout, field_block, (folded,))
    copied = Copied(range(start, start + layout.n_fields), skipped)
    return Description(layout, field_block, (copied,))


def folded_columns(bin_map: BinMap, X: Any, inputs: Labeller, n_jobs: int | None) -> HashedContents:
    """Where each input column that X uses is folded to."""
    csr = read_csr(X, None)[0]
    used, counts = np.unique(csr.indices.astype(np.int64), return_counts=True)
    probes = read_csr(probe_rows(used[:, None], csr.shape[1]), n_jobs)[0]
    output = bin_map.apply(probes, np.dtype(np.float64), n_jobs)
    columns = output.indices[: output.nnz]
    passed = columns >= bin_map.n_binned
    reached = np.full(len(used), -1)
    reached[np.repeat(np.arange(len(used)), np.diff(output.indptr))[passed]] = columns[passed]
    return HashedContents(reached, counts, lambda places, omit=None: inputs(used[places]))
