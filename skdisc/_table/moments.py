"""The mean and standard deviation of a column, at any magnitude and across chunks."""

import math
from typing import TypedDict

import numpy as np

# Values that differ by less than this share of their mean differ by rounding alone.
_ROUNDING = 4 * np.finfo(np.float64).eps


class Moments(TypedDict):
    count: int
    mean: float
    deviation: float


def moments_of(values: np.ndarray) -> Moments:
    """Of the finite ones among float64 values, which it may overwrite."""
    finite = np.isfinite(values)
    values = values if finite.all() else values[finite]
    if not len(values):
        return Moments(count=0, mean=0.0, deviation=0.0)
    low, high = float(values.min()), float(values.max())
    if low == high:
        return Moments(count=len(values), mean=low, deviation=0.0)
    unit = math.ldexp(0.5, math.frexp(max(-low, high))[1])  # squares neither overflow nor vanish
    with np.errstate(under="ignore"):
        values /= unit
        mean = float(values.mean())
        values -= mean
        deviation = math.sqrt(np.square(values, out=values).mean())
    return Moments(count=len(values), mean=mean * unit, deviation=deviation * unit)


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Chan, Golub and LeVeque (1979), in halves and without squares, which could overflow."""
    if not first["count"] or not second["count"]:
        return first if first["count"] else second
    count = first["count"] + second["count"]
    earlier, later = first["count"] / count, second["count"] / count
    half_gap = second["mean"] / 2 - first["mean"] / 2
    deviation = math.hypot(
        math.sqrt(earlier) * first["deviation"],
        math.sqrt(later) * second["deviation"],
        2 * math.sqrt(earlier * later) * half_gap,
    )
    mean = first["mean"] + later * half_gap + later * half_gap
    return Moments(count=count, mean=mean, deviation=deviation)


def scale_of(moments: Moments) -> float:
    """A constant column is scaled by its own size, so that its unit does not matter either."""
    size = abs(moments["mean"])
    return moments["deviation"] if moments["deviation"] > _ROUNDING * size else size or 1.0
