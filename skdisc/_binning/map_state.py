"""Lays out a discretizer's output, as the plain values that are saved and that `BinMap` takes."""

from typing import Any

import numpy as np

from skdisc._binning.calibration import PackedBins
from skdisc._core.params import check_bool, check_int


def learned_state(
    bins: PackedBins,
    n_columns: int,
    *,
    n_bins: int,
    special: np.ndarray,
    zeros: str,
    out_bits: Any,
    keep_inputs: Any,
) -> dict[str, Any]:
    """For the bins of some of `n_columns` input columns."""
    n_calibrated, stride = len(bins.offsets) - 1, n_bins + 1 + len(special)
    width = learned_width(n_calibrated, n_columns, stride, out_bits, keep_inputs)
    n_binned, keep_inputs = n_calibrated * stride, bool(keep_inputs)
    return {
        **{"width": width, "offsets": bins.offsets, "lower": bins.lower, "special": special},
        **{"n_bins": n_bins, "n_binned": n_binned, "zeros": zeros, "keep_inputs": keep_inputs},
    }


def learned_width(
    n_calibrated: int, n_columns: int, stride: int, out_bits: Any, keep_inputs: Any
) -> int:
    """Each calibrated column takes `stride` output columns."""
    passes = check_bool("keep_inputs", keep_inputs) or n_calibrated < n_columns
    n_binned = n_calibrated * stride
    width = n_binned + n_columns * passes if out_bits is None else _folded_width(out_bits, n_binned)
    if width >= 2**63:
        raise ValueError("The result would have 2**63 columns or more; set out_bits.")
    return width


def listed_state(
    offsets: np.ndarray,
    lower: np.ndarray,
    lower_float32: np.ndarray,
    ids: np.ndarray,
    *,
    n_binned: int,
    out_bits: Any,
    keep_inputs: Any,
) -> dict[str, Any]:
    """For bins whose output columns are given as `ids`, all below `n_binned`."""
    return {
        **{"offsets": offsets, "lower": lower, "bin_ids": ids, "n_binned": n_binned},
        **{"zeros": "stored", "keep_inputs": check_bool("keep_inputs", keep_inputs)},
        "lower_float32": None if np.array_equal(lower, lower_float32) else lower_float32,
        "n_bins": int(np.diff(offsets).max(initial=1)),
        "width": _folded_width(out_bits, n_binned),
    }


def _folded_width(out_bits: Any, n_binned: int) -> int:
    width = 1 << check_int("out_bits", out_bits, 0, 62)
    if width <= n_binned:
        raise ValueError(
            f"out_bits={out_bits} gives {width} columns, but the bins alone take {n_binned}. "
            f"Use out_bits={n_binned.bit_length()} or more, or fewer bins."
        )
    return width
