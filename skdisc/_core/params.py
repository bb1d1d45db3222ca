"""Checks of settings and of per-row arguments, with errors that name them."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skdisc._core.inputs.dense_input import as_array
from skdisc._core.inputs.query_ids import refuse_query_ids
from skdisc._core.inputs.row_arrays import blank_cells


def check_int(name: str, value: Any, low: int, high: int | None = None) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if whole and low <= int(value) and (high is None or int(value) <= high):
        return int(value)
    bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise ValueError(f"{name} must be an integer {bounds}; got {value!r}.")


def check_real(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    open_low: bool = False,
    open_high: bool = False,
) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        excluded = (open_low and number == low) or (open_high and number == high)
        if math.isfinite(number) and low <= number <= high and not excluded:
            return number
    left, right = "(" if open_low else "[", ")" if open_high or high == math.inf else "]"
    raise ValueError(f"{name} must be a number in {left}{low:g}, {high:g}{right}; got {value!r}.")


def check_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_verbose(value: Any) -> int:
    return int(value) if isinstance(value, bool) else check_int("verbose", value, 0)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def refuse_column_name(name: str, values: Any) -> None:
    """Streams and Dask take a column's name there, so users try it elsewhere too."""
    if isinstance(values, str):
        raise ValueError(
            f"{name} must hold a value for each row, and not a column's name. Pass the column "
            f"itself, as in table[{values!r:.60}]."
        )


def check_row_values(name: str, values: Any, n_rows: int) -> np.ndarray:
    """One finite float64 per row; a scalar serves every row. May be the caller's own array."""
    refuse_column_name(name, values)
    if name.startswith("sample_weight"):
        refuse_query_ids(name, values)
    try:
        given = as_array(values, name)
        if given.dtype.kind not in "biufOUT":
            raise TypeError(f"got {given.dtype}")
        array = (
            given.astype(np.float64, copy=False) if given.dtype.kind in "biuf" else _parsed(given)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}.") from None
    if array.ndim == 0:
        array = np.full(n_rows, array)
    if array.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value per row, shape ({n_rows},); got shape {array.shape}."
        )
    finite = np.isfinite(array)
    if not finite.all():
        row = int(finite.argmin())
        raise ValueError(f"{name} holds {array[row]} at row {row}; drop that row or fill it in.")
    return np.require(array, requirements=["C", "A"])


def _parsed(cells: np.ndarray) -> np.ndarray:
    """Objects or text as floats, with NaN for a missing or blank cell."""
    cells = np.where(blank_cells(cells), np.nan, cells.astype(object))
    numbers = np.empty(cells.size)
    for row, cell in enumerate(cells.flat):
        try:
            numbers[row] = float(cell)
        except ValueError:
            raise ValueError(
                f"row {row} has the text {cell!r:.60}. Convert it to a plain number such as "
                "1234.5, or drop the row"
            ) from None
    return numbers.reshape(cells.shape)


def check_sample_weight(
    sample_weight: Any, n_rows: int, name: str = "sample_weight"
) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_row_values(name, sample_weight, n_rows)
    if n_rows and weights.min() < 0:
        row = int(weights.argmin())
        raise ValueError(f"{name} is negative at row {row}; use 0 to leave a row out.")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row; at least one weight must be non-zero.")
    return weights


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    try:
        return int(check_random_state(random_state).randint(2**63, dtype=np.int64))
    except ValueError:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a NumPy generator; "
            f"got {random_state!r}."
        ) from None
