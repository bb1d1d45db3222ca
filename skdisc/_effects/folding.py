"""Sums the grids on the same fields, so that a row needs fewer look-ups."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from skdisc._core.descriptions.blocks import Resolution
from skdisc._effects.grid import Axes, Grid, first_positions, groups_at, n_cells

_Refiner = Callable[[Resolution, Resolution], Resolution]


def fold(
    intercept: np.ndarray, grids: Iterable[Grid], max_cells: int = 0
) -> tuple[np.ndarray, list[Grid]]:
    """The same sum, with the constants in the intercept.

    Two grids become one if that has one axis, at most `max_cells`, or no more cells than they.
    """
    by_fields: dict[tuple[tuple[int, float], ...], list[Grid]] = defaultdict(list)
    for grid in grids:
        if len(grid.weights):
            by_fields[tuple((axis.field, axis.centre) for axis in grid.axes)].append(grid)
    intercept = intercept + sum(grid.weights[0] for grid in by_fields.pop((), ()))
    refine = cache(_common_axis)  # many crosses share their axes
    return intercept, [g for own in by_fields.values() for g in _sums(own, max_cells, refine)]


def _sums(grids: list[Grid], max_cells: int, refine: _Refiner) -> list[Grid]:
    """Each grid, the largest first, joins the first sum that has room for it."""
    sums: list[tuple[Axes, int, list[Grid]]] = []  # with the number of cells that each stores
    for grid in sorted(grids, key=lambda grid: -len(grid.weights)):
        for place, (axes, n_stored, parts) in enumerate(sums):
            room = max(max_cells, n_stored + len(grid.weights))
            if finer := _common_axes(axes, grid.axes, room, refine):
                sums[place] = finer, n_cells(finer), [*parts, grid]
                break
        else:
            sums.append((grid.axes, len(grid.weights), [grid]))
    return [parts[0] if len(parts) == 1 else _sum(axes, parts) for axes, _, parts in sums]


def _common_axes(one: Axes, other: Axes, room: int, refine: _Refiner) -> Axes | None:
    """None, as soon as it is clear, if they have more cells than `room` and than their longest."""
    sizes = [max(a.size, b.size) for a, b in zip(one, other, strict=True)]
    finer = []
    for number, axis in enumerate(map(refine, one, other)):
        sizes[number] = axis.size
        if math.prod(sizes) > max(room, *sizes):
            return None
        finer.append(axis)
    return tuple(finer)


def _common_axis(one: Resolution, other: Resolution) -> Resolution:
    """It tells apart the positions that either does."""
    if one is other or one.groups is None:
        return one
    if other.groups is None:
        return other
    pairs = (one.groups.astype(np.int64) + 1) * (other.size + 1) + other.groups + 1
    distinct = np.unique(pairs[pairs > 0])
    return replace(one, size=len(distinct), groups=distinct.searchsorted(pairs, "right") - 1)


def _sum(axes: Axes, parts: list[Grid]) -> Grid:
    positions = [first_positions(axis)[:-1] for axis in axes]
    total = np.zeros((n_cells(axes), parts[0].weights.shape[1]))
    for part in parts:
        weights = part.dense()
        for dimension, groups in enumerate(map(groups_at, part.axes, positions)):
            weights = weights.take(groups, dimension)
        total += weights.reshape(total.shape)
    return Grid(axes, total)
