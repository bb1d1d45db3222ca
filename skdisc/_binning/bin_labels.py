"""Names and bounds of the ids within a binned field."""

from collections.abc import Iterable

import numpy as np


def format_numbers(numbers: Iterable[float]) -> list[str]:
    """Short spellings that still tell different numbers apart."""
    values = [float(number) for number in numbers]
    for digits in range(6, 18):
        texts = [_spell(value, digits) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def _spell(value: float, digits: int) -> str:
    if 1e5 <= abs(value) < 1e15 and 2 * value == round(2 * value):
        return f"{value:.16g}"  # rounding would move the edge between two whole numbers
    return f"{value:.{digits}g}"


def bin_labels(
    name: str, edges: np.ndarray, n_bins: int, special_values: np.ndarray, positions: np.ndarray
) -> list[str]:
    bounds, special = ["-inf", *format_numbers(edges), "inf"], format_numbers(special_values)

    def label(position: int) -> str:
        if position <= len(edges):
            return f"{name} in [{bounds[position]}, {bounds[position + 1]})"
        if position < n_bins:
            return f"{name} unused bin {position}"
        if position == n_bins:
            return f"{name} is missing"
        return f"{name} is {special[position - n_bins - 1]}"

    return [label(position) for position in np.asarray(positions).tolist()]


def bin_bounds(edges: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each position's lower and upper edge; NaN unless it is a bin."""
    at = np.minimum(positions, len(edges) + 1)
    return np.r_[-np.inf, edges, np.nan][at], np.r_[edges, np.inf, np.nan][at]
