"""An additive fit whose rows are encoded, so that it can be solved for several sets of them."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skdisc._additive.fitting import fit_effects
from skdisc._additive.purification import PureEffects
from skdisc._additive.saved_terms import saved_terms
from skdisc._additive.table_model import BYTES_PER_SCORE
from skdisc._additive.task import Controls, Examples, FittedEffects
from skdisc._core.csr import Csr, to_scipy
from skdisc._core.descriptions.description import Description
from skdisc._core.entries import Entries
from skdisc._core.memory import reserving
from skdisc._cross_search.term_table import TermTable
from skdisc._table.table_encoder import TableEncoder
from skdisc._training.losses import Loss

_BYTES_PER_WEIGHT = 32  # with its gradient, its Hessian and its centred copy
_SHRINK = "Drop or hash the columns of many categories in encodings, or use fewer rows or classes."
_CELLS_PER_CHUNK = 1 << 21


@dataclass(frozen=True)
class Problem:
    encoder: TableEncoder
    description: Description
    training: Examples
    validation: Examples | None
    loss: Loss
    controls: Controls
    sample_weights: np.ndarray | None  # without the classes' factors

    def solve(self) -> FittedEffects:
        with reserving_fit(self.description, len(self.training.y), self.loss):
            return fit_effects(
                self.description, self.training, self.validation, self.loss, self.controls
            )

    def scores(self, fitted: FittedEffects, examples: Examples) -> np.ndarray:
        """Rows x outputs, without offsets."""
        layout, n_rows = self.description.layout, len(examples.y)
        grids = [*([] for _ in fitted.effects), *(cross.grids for cross in fitted.crosses)]
        state, coef = saved_terms(PureEffects(fitted.intercept, fitted.effects, grids), layout)
        table = TermTable(state, layout.n_columns)
        firsts = np.cumsum([0, *map(len, fitted.effects)])
        scores = np.empty((n_rows, self.loss.n_outputs))
        step = _CELLS_PER_CHUNK // (len(examples.entries) + len(table.widths)) + 1
        for start in range(0, n_rows, step):
            rows = np.arange(start, min(start + step, n_rows))
            fields = _matrix([entries.take(rows) for entries in examples.entries], firsts)
            terms = table.apply(fields, coef.dtype, self.controls.n_jobs)
            scores[rows] = to_scipy(terms, coef.dtype) @ coef + fitted.intercept
        return scores


def reserving_fit(
    description: Description, n_rows: int, loss: Loss
) -> AbstractContextManager[None]:
    n_weights = description.layout.n_columns * loss.n_outputs
    n_bytes = _BYTES_PER_WEIGHT * n_weights + BYTES_PER_SCORE * n_rows * loss.n_outputs
    return reserving(n_bytes, f"Fitting {n_weights:,} weights to {n_rows:,} rows", _SHRINK)


def _matrix(fields: list[Entries], firsts: np.ndarray) -> Csr:
    """What the encoder's `transform` gives. `firsts` has each field's column, and the width."""
    rows, columns, values = [], [], []
    for entries, first in zip(fields, firsts, strict=False):
        is_bag = entries.values is not None
        rows.append(entries.rows() if is_bag else np.flatnonzero(entries.lengths()))
        columns.append(first + entries.positions[entries.positions >= 0])
        values.append(np.ones(len(rows[-1])) if entries.values is None else entries.values)
    shape = len(fields[0].lengths()), int(firsts[-1])
    places = np.concatenate(rows), np.concatenate(columns)
    matrix = sparse.csr_array((np.concatenate(values), places), shape)
    return Csr(matrix.data, matrix.indices, matrix.indptr, shape)
