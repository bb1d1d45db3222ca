"""Measures the luck that a group has within a cell, as from a storm at one airport on one day."""

import numpy as np

from skdisc._additive.rows.cells import Cells, coded_cells
from skdisc._additive.rows.scores import Scores

_MIN_LEFT = 0.1  # of a group's part of a cell, by the cell's own mean; less shows no luck


def design_effect(scores: Scores, groups: np.ndarray, cells: Cells, rows: np.ndarray) -> float:
    """How many times as much the cells' gradients vary as if these rows were independent.

    This is the sandwich of Liang and Zeger (1986) over White's, pooled over the cells.
    """
    if cells.codes is None:
        return 1.0
    codes, n_cells = cells.codes[rows].astype(np.intp), len(cells)
    parts = coded_cells(groups[rows].astype(np.int64) * n_cells + codes)
    cell_of, together, apart = np.r_[0, parts.keys % n_cells], 0.0, 1e-300
    gradients = scores.quadratic.gradients[rows, : scores.n_outputs]
    for own, curvatures in zip(gradients.T, scores.curvatures(rows).T, strict=True):
        totals = np.bincount(codes, curvatures, n_cells) + 1e-30
        residuals = own - curvatures * (np.bincount(codes, own, n_cells) / totals)[codes]
        left = 1 - parts.totals(curvatures) / totals[cell_of]
        counted = left > _MIN_LEFT
        together += (parts.totals(residuals)[counted] ** 2 / left[counted]).sum()
        apart += parts.totals(residuals**2)[counted].sum()
    return max(float(together / apart), 1.0)
