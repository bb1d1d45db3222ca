"""Refuses ids that have been through a float too short for them, and may be other ids now."""

import numpy as np

from skdisc._columns.column import Column
from skdisc._core.user_warnings import warn_user

_EXACT_IN_FLOAT32 = 2**24


def check_exact_ids(
    column: Column, categories: np.ndarray | None, where: str, is_error: bool = True
) -> None:
    """A model from before format 3 may have learnt from rounded ids, and so is only warned."""
    if not column.float_sizes or (value := _rounded_value(column, categories)) is None:
        return
    message = (
        f"The ids in {where} are floats, such as {value:.6g}, and a float rounds integers from "
        f"2**{24 if column.is_float32 else 53} up, so they may no longer be the same ids. Pass "
        "them as integers or text. pandas turns integers into floats if one is missing: read them "
        'with dtype="Int64" or "UInt64".'
    )
    if is_error:
        raise ValueError(message)
    warn_user(message)


def _rounded_value(column: Column, categories: np.ndarray | None) -> float | None:
    if column.has_rounded is False or _are_all_small(categories, len(column.cells)):
        return None
    values, first_inexact = column.to_floats(), 2.0 ** (24 if column.is_float32 else 53)
    if column.has_rounded:
        return float(np.nanmax(np.abs(values)))
    largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    if largest < first_inexact:
        return None
    sizes = np.abs(values)
    rounded = values[(sizes >= first_inexact) & (sizes <= 2.0**64)]
    return float(rounded[0]) if len(rounded) else None


def _are_all_small(categories: np.ndarray | None, n_cells: int) -> bool:
    """Then a large id is unknown, rounded or not. This spares a pass over a long column."""
    if categories is None or categories.dtype == object or len(categories) > n_cells:
        return False
    return not ((categories >= _EXACT_IN_FLOAT32) | (categories <= -_EXACT_IN_FLOAT32)).any()
