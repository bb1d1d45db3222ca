"""Finds special values in float32 and float16 columns, which hold them rounded.

`float_sizes` says which floats a column held, as the OR of their sizes in bytes. An encoder keeps
those of `fit`, so that a rounded code is still known once its column has been widened.
"""

import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from skdisc._binning.sketch import Sketch
from skdisc._core.csr import Csr
from skdisc._core.inputs.dense_input import float_sizes_of
from skdisc._core.inputs.libraries import (
    as_frame,
)

NO_FLOAT_SIZES = np.zeros(1, np.uint8)

_FLOAT16, _FLOAT32 = 2, 4


def stand_ins(special: np.ndarray, float_sizes: int) -> dict[float, list[float]]:
    """Each number that other codes round to, and all the codes that it may be; the first counts."""
    return _stand_ins(tuple(special.tolist()), int(float_sizes))


@lru_cache
def _stand_ins(codes: tuple[float, ...], float_sizes: int) -> dict[float, list[float]]:
    found = {code: [code] for code in codes}
    for code in codes:
        with np.errstate(over="ignore", under="ignore"):
            forms = {
                float(np.array(code, f"f{n}")) for n in (_FLOAT16, _FLOAT32) if n & float_sizes
            }
        for held in forms - {code, 0.0, np.inf, -np.inf}:  # out of range, a code is not held at all
            found.setdefault(held, []).append(code)
    return {held: meant for held, meant in found.items() if meant != [held]}


def codes_as_held(special: np.ndarray, dtype: Any) -> np.ndarray:
    """The float64 numbers that a kernel looks for among values of this type."""
    held = {meant[0]: x for x, meant in stand_ins(special, np.dtype(dtype).itemsize).items()}
    return np.array([held.get(code, code) for code in special.tolist()], np.float64)


def has_clashes(special: np.ndarray, float_sizes: int) -> bool:
    """Whether two codes round to one number, which only `restore_codes` can report."""
    return any(len(meant) > 1 for meant in stand_ins(special, float_sizes).values())


def with_rounded_forms(special: np.ndarray, float_sizes: int) -> np.ndarray:
    """The codes, and then all of them again as each narrow type holds them, unless they clash."""
    if not stand_ins(special, float_sizes) or has_clashes(special, float_sizes):
        return special
    sizes = [size for size in (_FLOAT16, _FLOAT32) if size & float_sizes]
    return np.concatenate([special, *(codes_as_held(special, f"f{size}") for size in sizes)])


def restore_codes(values: np.ndarray, special: np.ndarray, float_sizes: int) -> np.ndarray:
    """One column's values with exact codes: a float64 copy if any was rounded."""
    return _restore(values, special, {float_sizes: True})


def restore_matrix_codes(
    X: Csr | np.ndarray, special: np.ndarray, float_sizes: np.ndarray, columns: np.ndarray | None
) -> Csr | np.ndarray:
    """`restore_codes` for these columns, or all. It leaves what `codes_as_held` finds anyway."""
    values = X.data if isinstance(X, Csr) else X
    if values.dtype == np.float32:
        float_sizes = float_sizes | _FLOAT32
    kinds = {size: stand_ins(special, size) for size in set(float_sizes.tolist())}
    known = stand_ins(special, values.itemsize)
    if all(found == known for found in kinds.values()) and all(len(m) == 1 for m in known.values()):
        return X
    at = X.indices if isinstance(X, Csr) else np.arange(X.shape[1])
    binned = True if columns is None or len(columns) == X.shape[1] else np.isin(at, columns)
    sizes = float_sizes[at] if len(float_sizes) > 1 else float_sizes
    values = _restore(values, special, {size: binned & (sizes == size) for size in kinds})
    return replace(X, data=values) if isinstance(X, Csr) else values


def restore_sketch_codes(sketch: Sketch, special: np.ndarray, float_sizes: np.ndarray) -> Sketch:
    """A float64 chunk may have held codes that only another chunk shows to be rounded."""
    if not stand_ins(special, np.bitwise_or.reduce(float_sizes)):
        return sketch
    sizes = float_sizes
    if len(sizes) > 1:
        sizes = np.repeat(sizes[sketch["columns"]], np.diff(sketch["bounds"]))
    cells = {size: sizes == size for size in set(float_sizes.tolist())}
    return {**sketch, "values": _restore(sketch["values"], special, cells)}


def _restore(values: np.ndarray, special: np.ndarray, cells: dict[int, Any]) -> np.ndarray:
    """`cells` has a mask of the values for each `float_sizes`."""
    restored = values
    for float_sizes, mask in cells.items():
        for held, meant in stand_ins(special, float_sizes).items():
            found = (values == held) & mask
            if not found.any():
                continue
            if len(meant) > 1:
                warnings.warn(
                    f"X holds {held!r} in a column that is, or in fit was, float32 or float16. "
                    f"There the special_values {meant} are one number, so all count as "
                    f"{meant[0]!r}. Read the column as float64 to tell them apart.",
                    UserWarning,
                    stacklevel=2,
                )
            if restored is values:
                restored = values.astype(np.float64)
            np.copyto(restored, meant[0], where=found)
    return restored


def widened(X: Csr | np.ndarray, special: np.ndarray) -> Csr | np.ndarray:
    """X in a type in which the kernels find only the exact codes."""
    if not stand_ins(special, _FLOAT32):
        return X
    if isinstance(X, Csr):
        return replace(X, data=X.data.astype(np.float64, copy=False))
    return X.astype(np.float64, copy=False)


def column_float_sizes(X: Any, special: np.ndarray) -> np.ndarray:
    """For each column of valid numeric input, or one for all. Zero if no code can be rounded."""
    if not stand_ins(special, _FLOAT16 | _FLOAT32):
        return NO_FLOAT_SIZES
    if (frame := as_frame(X)) is not None:
        sizes = [_series_float_sizes(series) for series in frame.iter_columns()]
    elif isinstance(X, np.ndarray) and X.dtype.names:
        sizes = [float_sizes_of(X[name]) for name in X.dtype.names]
    elif isinstance(X, list | tuple):
        sizes = [float_sizes_of(cells) for cells in zip(*X, strict=True)]
    else:
        array = X if sparse.issparse(X) else np.asarray(X)
        sizes = [float_sizes_of(part) for part in (array.T if array.dtype == object else [array])]
    return np.array(sizes or [0], np.uint8)


def _series_float_sizes(series: Any) -> int:
    if series.dtype.is_numeric():
        return {"Float16": _FLOAT16, "Float32": _FLOAT32}.get(str(series.dtype), 0)
    return float_sizes_of(series.to_numpy())
