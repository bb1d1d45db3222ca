"""Names for the model's columns. A hashed one is named after what some rows put into it."""

from functools import cache
from typing import Any

import numpy as np

from skdisc._core.descriptions.blocks import Standardised
from skdisc._core.descriptions.description import Description
from skdisc._core.descriptions.labels import HashedContents, Labeller, output_labels
from skdisc._core.encoder import Encoder
from skdisc.inspection._cells import CellColumns
from skdisc.inspection._chain import Chain

_MAX_NAMES = 3  # for one column


def output_labeller(chain: Chain, *, formulas: bool = False) -> Labeller:
    """With `formulas`, `(age - 41.5) / 12.25` stands for `age (standardised)`."""
    steps = chain.steps
    labeller = steps.input_labeller()
    for number, description in enumerate(steps.descriptions):
        X = chain.stages[number] if chain.stages else None
        spells_out = formulas and description is chain.source
        labeller = _step_labeller(steps.encoders[number], description, X, labeller, spells_out)
    return labeller if chain.cells is None else _with_cells(chain.cells, labeller)


def _with_cells(cells: CellColumns, encoded: Labeller) -> Labeller:
    @cache  # many crosses share a field, whose edges are slow to spell
    def spelt(columns: bytes, omit: str | None) -> np.ndarray:
        return encoded(np.frombuffer(columns, np.int64), omit)

    def inputs(columns: np.ndarray, omit: str | None = None) -> np.ndarray:
        return spelt(columns.astype(np.int64).tobytes(), omit)

    def labels(columns: np.ndarray, omit: str | None = None) -> np.ndarray:
        distinct, inverse = np.unique(columns, return_inverse=True)
        names, own = np.empty(len(distinct), object), distinct < cells.starts[0]
        names[own] = encoded(distinct[own], omit)
        for block, places, groups in cells.by_block(distinct):
            names[places] = cells.labels(block, groups, inputs, omit)
        return names[inverse]

    return labels


def _step_labeller(
    step: Encoder, description: Description, X: Any, inputs: Labeller, formulas: bool
) -> Labeller:
    hashed = [] if X is None else [*step._hashed_contents(X, inputs)]

    def labels(columns: np.ndarray, omit: str | None = None) -> np.ndarray:
        distinct, inverse = np.unique(columns, return_inverse=True)
        names = output_labels(description, distinct, inputs, omit)
        for contents in hashed:
            _rename(names, distinct, contents, omit)
        if formulas:
            _spell_out(names, distinct, description)
        return names[inverse]

    return labels


def _spell_out(names: np.ndarray, columns: np.ndarray, description: Description) -> None:
    for block, places, positions in description.by_block(columns):
        if isinstance(block, Standardised) and positions[0] == 0:
            first = np.arange(len(columns))[places][:1]
            name = description.layout.name(description.layout.locate(columns[first])[0][0])
            shift = f"{'+' if block.centre < 0 else '-'} {abs(block.centre):.15g}"
            names[first] = f"({name} {shift}) / {block.scale:.15g}"


def _rename(
    names: np.ndarray, columns: np.ndarray, contents: HashedContents, omit: str | None
) -> None:
    """Such as `id=7 | id=3 | id=9 | 2 more`, the most frequent first."""
    reached, counts = contents.columns, contents.counts
    things = np.flatnonzero(np.isin(reached, columns))
    if not len(things):
        return
    things = things[np.lexsort([-counts[things], reached[things]])]
    places = np.searchsorted(columns, reached[things])
    ranks = np.arange(len(things)) - np.searchsorted(places, places)
    shown = ranks < _MAX_NAMES
    texts = contents.labels(things[shown], omit)
    for rank in range(_MAX_NAMES):
        at, added = places[ranks == rank], texts[ranks[shown] == rank]
        names[at] = names[at] + " | " + added if rank else added
    crowded, n_more = np.unique(places[~shown], return_counts=True)
    names[crowded] += np.array([f" | {n} more" for n in n_more.tolist()], dtype=object)
