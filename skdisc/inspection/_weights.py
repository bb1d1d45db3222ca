"""The model's weights, by what their columns mean."""

from typing import Any, NamedTuple

import numpy as np

from skdisc._core.blocks import Term
from skdisc._core.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.memory import reserving
from skdisc.inspection._cells import CrossCells
from skdisc.inspection._chain import Chain, push
from skdisc.inspection._labels import output_labeller

_BYTES_PER_LINE = 200


class _Lines(NamedTuple):
    fields: np.ndarray
    labels: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    effects: np.ndarray  # lines x scores
    counts: np.ndarray

    def take(self, places: np.ndarray) -> "_Lines":
        return _Lines(*(each[places] for each in self))


def weights(pipeline: Any, X: Any = None) -> dict[str, np.ndarray]:
    """The effect on the score of each bin, category and combination, as a table.

    A binned field is listed once, with its resolutions summed. An additive estimator's cross has
    a line for each cell, unless it is very large or has a list or "linear" field. Crossed and
    hashed columns are left out if their weight is 0 and X does not reach them.

    Parameters
    ----------
    pipeline : estimator
        A fitted additive or linear model, a pipeline that ends in one, or a search over those.
    X : array-like, frame, sparse matrix or list of dicts, optional
        Rows to count. They also name the hashed columns that they reach.

    Returns
    -------
    dict of ndarray
        Of equal length, ready for a data frame, in the order of the fields.

        field, label : str
            The field, and its bin, category or combination.
        lower, upper : float
            The edges of a bin, else NaN.
        weight : float
            What an entry of 1 adds to the score.
        class
            Only for more than two classes. Each label then has a line per class.
        count : int
            Only given X: its rows that have an entry there.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skdisc import SparseLinearRegressor, TableEncoder
    >>> from skdisc.inspection import weights
    >>> X = [{"age": 30}, {"age": 50}, {"age": 50}]
    >>> pipeline = make_pipeline(TableEncoder(), SparseLinearRegressor()).fit(X, [1, 3, 3])
    >>> table = weights(pipeline, X)
    >>> table["label"].tolist()
    ['age in [-inf, 40)', 'age in [40, inf)', 'age is missing']
    >>> table["count"].tolist()
    [1, 2, 0]
    """
    chain = Chain(pipeline, X)
    columns, effects, counts = listed_columns(chain)
    crosses = CrossCells(chain)
    cells = {f: own for f in crosses.members if (own := crosses.every_cell(f)) is not None}
    fields = chain.layout.locate(columns)[0]
    alone = ~np.isin(fields, list(cells))
    columns, effects, counts, fields = (each[alone] for each in (columns, effects, counts, fields))
    n_scores = effects.shape[1]
    size = effects.size + n_scores * sum(own.shape[1] for own in cells.values())
    remedy = "Use fewer bits or crosses, or an L1 penalty (l1_ratio) that makes most weights 0."
    with reserving(size * _BYTES_PER_LINE, f"Listing {size:,} weights", remedy):
        lower, upper = bounds(chain, columns)
        lines = _Lines(fields, output_labeller(chain)(columns), lower, upper, effects, counts)
        parts = [lines.take(~_unused_bins(chain, columns, fields, lower))]
        parts += [_cell_lines(crosses, field, each) for field, each in cells.items()]
        lines = _Lines(*map(np.concatenate, zip(*parts, strict=True)))
        lines = lines.take(np.lexsort([lines.fields, lines.fields < 0]))
        table = {"field": chain.field_names(lines.fields), "label": lines.labels}
        table |= {"lower": lines.lower, "upper": lines.upper}
        table = {key: values.repeat(n_scores) for key, values in table.items()}
        if chain.classes is not None:
            table["class"] = np.tile(chain.classes, len(lines.fields))
        table["weight"] = lines.effects.ravel()
        if X is not None:
            table["count"] = lines.counts.repeat(n_scores)
    return table


def _cell_lines(crosses: CrossCells, field: int, cells: np.ndarray) -> _Lines:
    effects, counts = crosses.effects(field, cells), np.zeros(cells.shape[1], np.int64)
    if crosses.chain.rows is not None:
        counts = crosses.counts(field, cells)
    edges = np.full(len(counts), np.nan)
    labels = crosses.labels(field, cells)
    lines = _Lines(np.full(len(counts), field), labels, edges, edges, effects, counts)
    return lines.take(effects.any(axis=1) | (counts > 0))


def listed_columns(chain: Chain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns worth listing, the effect of each on each score, and the rows that reach it."""
    effects, width = np.array(chain.coef, np.float64, order="C"), len(chain.coef)
    folded = np.zeros(width, bool)
    for step, description in zip(chain.crossers[::-1], chain.crossings[::-1], strict=True):
        if description.copied is None:
            break
        folded[_fold(step, description, effects)] = True
    reached = np.empty(0, np.int64) if chain.rows is None else chain.rows.indices
    counts = np.bincount(reached, minlength=width)
    columns = np.flatnonzero((_always_listed(chain) | effects.any(axis=1) | (counts > 0)) & ~folded)
    return columns, effects[columns], counts[columns]


def _fold(step: Encoder, description: Description, effects: np.ndarray) -> np.ndarray:
    """Undo the scales, and move the weights of coarser resolutions onto the bins themselves.

    Returns the columns of those resolutions.
    """
    layout, copied = description.layout, description.copied
    if copied is None or copied.starts is None or copied.scales is None:
        return np.empty(0, np.int64)
    terms = [block for block in description.blocks if isinstance(block, Term)]
    merged = [
        term.columns for term in terms if len(term.members) == 1 and not term.members[0].centre
    ]
    coarse = np.concatenate([np.arange(own.start, own.stop) for own in [range(0), *merged]])
    first_cross = layout.n_fields - len(description.crosses or ())
    coarse = coarse[layout.locate(coarse)[0] < first_cross]  # a cross keeps its shifts
    inputs = np.arange(len(copied.columns))
    fine = np.flatnonzero(np.isin(layout.locate(inputs)[0], layout.locate(coarse)[0]))
    single = np.r_[inputs, coarse]  # a cross with a centred column has an entry even for its zero
    summed = push([step], fine[:, None])[:, single] @ effects[single] if len(fine) else 0
    stretches = np.searchsorted(copied.starts, inputs, side="right") - 1
    effects[: len(inputs)] *= copied.scales[stretches, None]
    for term in terms:
        effects[term.columns.start : term.columns.stop] *= term.scale
    effects[fine] = summed
    return coarse


def _always_listed(chain: Chain) -> np.ndarray:
    listed, n_own = np.zeros(len(chain.coef), bool), chain.source_width
    listed[:n_own] = chain.layout.locate(np.arange(n_own))[0] >= 0
    if chain.source is not None:
        for field in chain.source.hashed_fields:
            listed[slice(*chain.source.layout.spans(field)[0])] = False
    return listed


def bounds(chain: Chain, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the model's columns; NaN unless a bin."""
    lower, upper = np.full((2, len(columns)), np.nan)
    own = columns < chain.source_width
    if chain.source is not None:
        lower[own], upper[own] = chain.source.bounds(columns[own])
    return lower, upper


def _unused_bins(
    chain: Chain, columns: np.ndarray, fields: np.ndarray, lower: np.ndarray
) -> np.ndarray:
    """A field with few distinct values leaves columns that no value can reach."""
    unused = np.isin(fields, fields[~np.isnan(lower)]) & (columns < chain.source_width)
    if chain.source is not None:
        unused[unused] = chain.source.unused_bins(columns[unused])
    return unused
