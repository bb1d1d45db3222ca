"""How far each effect lies from zero, on average over the training rows."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from skdisc._core.entries import Entries
from skdisc._effects.cells import filled_cells, grid_entries
from skdisc._effects.model import CrossEffect, Effects, FieldEffect


def importances(
    effects: Effects, entries: Sequence[Entries], weights: np.ndarray | None
) -> np.ndarray:
    """Of each field and then each cross of purified `effects`, averaged over outputs."""
    weights = None if weights is None else weights / weights.max()
    parts = [
        *(_of_field(*pair, weights) for pair in zip(effects.fields, entries, strict=True)),
        *(_of_cross(cross, entries, weights) for cross in effects.crosses),
    ]
    return np.array(parts)


def _mean_size(values: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.average(np.abs(values).mean(axis=1), weights=weights))


def _of_field(effect: FieldEffect, entries: Entries, weights: np.ndarray | None) -> float:
    positions, starts, values = entries
    if starts is None:
        totals = np.bincount(positions + 1, weights, len(effect.weights) + 1)
        return _mean_size(np.insert(effect.weights, 0, 0, axis=0) + effect.constant, totals)
    design = sparse.csr_array((values, positions, starts), (len(starts) - 1, len(effect.weights)))
    return _mean_size(design @ effect.weights + effect.constant, weights)


def _of_cross(cross: CrossEffect, entries: Sequence[Entries], weights: np.ndarray | None) -> float:
    own = [entries[field] for field in cross.fields]
    if cross.axes:
        cells, totals = filled_cells(cross.axes, [each.positions for each in own], weights)
        return _mean_size(cross.in_cells(cross.axes, cells), totals)
    by_row = np.tile(cross.constant, (len(own[0].lengths()), 1))
    for grid in cross.grids:
        for rows, places, values in grid_entries(grid, own):
            np.add.at(by_row, rows, values[:, None] * grid.weights[places])
    return _mean_size(by_row, weights)
