"""The model's weights, by what their columns mean."""

import re
from typing import Any

import numpy as np

from skdisc._additive.cross_search import CrossSearch
from skdisc._core.memory import reserving
from skdisc._crosses.expander import SparseKernelExpander
from skdisc._table.table_encoder import TableEncoder
from skdisc.inspection._chain import Chain, push
from skdisc.inspection._labels import output_labeller

_BYTES_PER_LINE = 200
_UNUSED_BIN = re.compile(r" unused bin \d+$")


def weights(pipeline: Any, X: Any = None) -> dict[str, np.ndarray]:
    """The effect on the score of each bin, category and combination, as a table.

    A binned field is listed once, with its resolutions summed. Crossed and hashed columns are left
    out if their weight is 0 and X does not reach them.

    Parameters
    ----------
    pipeline : estimator
        A fitted linear model, a pipeline of encoders that ends in one, or a search over those.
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
    n_scores = effects.shape[1]
    remedy = "Use fewer bits, or an L1 penalty (l1_ratio) that makes most weights 0."
    with reserving(effects.size * _BYTES_PER_LINE, f"Listing {effects.size:,} weights", remedy):
        fields = chain.layout.locate(columns)[0]
        table = {"field": chain.field_names(fields), "label": output_labeller(chain)(columns)}
        table["lower"], table["upper"] = bounds(chain, columns)
        kept = np.lexsort([fields, fields < 0])
        kept = kept[~_unused_bins(fields, table["label"], table["lower"])[kept]]
        table = {key: values[kept].repeat(n_scores) for key, values in table.items()}
        if chain.classes is not None:
            table["class"] = np.tile(chain.classes, len(kept))
        table["weight"] = effects[kept].ravel()
        if X is not None:
            table["count"] = counts[kept].repeat(n_scores)
    return table


def listed_columns(chain: Chain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns worth listing, the effect of each on each score, and the rows that reach it."""
    effects, width = np.array(chain.coef, np.float64, order="C"), len(chain.coef)
    folded = np.zeros(width, bool)
    for step in reversed(chain.crossers):
        if isinstance(step, CrossSearch):
            folded[_fold(step, effects)] = True
        elif not _keeps_inputs(step):
            break
    reached = np.empty(0, np.int64) if chain.rows is None else chain.rows.indices
    counts = np.bincount(reached, minlength=width)
    columns = np.flatnonzero((_always_listed(chain) | effects.any(axis=1) | (counts > 0)) & ~folded)
    return columns, effects[columns], counts[columns]


def _fold(search: CrossSearch, effects: np.ndarray) -> np.ndarray:
    """Undo the scales, and move the weights of coarser resolutions onto the bins themselves.

    Returns the columns of those resolutions.
    """
    layout, n_inputs = search._output_layout(), search.n_features_in_
    columns = np.arange(layout.n_columns)
    fields = layout.locate(columns)[0]
    coarse = columns[(columns >= n_inputs) & (fields < layout.n_fields - len(search.crosses_))]
    fine = np.flatnonzero(np.isin(fields[:n_inputs], fields[coarse]))
    summed = push([search], fine[:, None]) @ effects[: len(columns)] if len(fine) else 0
    effects[: len(columns)] *= search._scales(columns)[:, None]
    effects[fine] = summed
    return coarse


def _keeps_inputs(step: Any) -> bool:
    return not isinstance(step, SparseKernelExpander) or step._cross_layout().keep_inputs


def source_width(chain: Chain) -> int:
    """How many of the model's columns are the source's own, which always come first."""
    if not all(map(_keeps_inputs, chain.crossers)):
        return 0
    return chain.crossers[0].n_features_in_ if chain.crossers else len(chain.coef)


def _always_listed(chain: Chain) -> np.ndarray:
    listed, n_own = np.zeros(len(chain.coef), bool), source_width(chain)
    listed[:n_own] = chain.layout.locate(np.arange(n_own))[0] >= 0
    if isinstance(chain.source, TableEncoder):
        for number, field in enumerate(chain.source._field_states):
            if field["method"] == "hashed":
                listed[slice(*chain.source._output_layout().spans(number)[0])] = False
    return listed


def bounds(chain: Chain, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the model's columns; NaN unless a bin."""
    lower, upper = np.full((2, len(columns)), np.nan)
    own = columns < source_width(chain)
    if chain.source is not None and own.any():
        lower[own], upper[own] = chain.source._bounds(columns[own])
    return lower, upper


def _unused_bins(fields: np.ndarray, labels: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """A field with few distinct values leaves columns that no value can reach."""
    unused = np.isin(fields, fields[~np.isnan(lower)])
    unused[unused] = [bool(_UNUSED_BIN.search(label)) for label in labels[unused]]
    return unused
