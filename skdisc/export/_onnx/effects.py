"""An additive model's scores in a graph."""

import numpy as np

from skdisc._core.descriptions.blocks import Term
from skdisc._core.layout import Layout
from skdisc._effects.folding import fold
from skdisc._effects.model import Effects
from skdisc.export._onnx.crosses import terms
from skdisc.export._onnx.graph import Tensor
from skdisc.export._onnx.rows import Rows, join


def effect_scores(effects: Effects, layout: Layout, rows: Rows) -> Tensor:
    """By row, from the encoder's `rows`. All weights form one table, the fields' own first."""
    intercept, grids = fold(effects.intercept, effects.terms())
    weights, width = [np.empty((0, len(intercept)))], 0
    crossed: list[Term] = []
    for grid in grids:
        weights.append(grid.weights)
        columns = range(width, width := width + len(grid.weights))
        if columns.start >= layout.n_columns:
            crossed.append(Term(columns, len(crossed), grid.axes, grid.keys, 1.0))
    entries = join([rows, *terms(rows, layout, crossed)])
    return entries.product(np.concatenate(weights), np.float64) + intercept
