"""How far a model's fields and its score have moved between two samples."""

from typing import Any

import numpy as np

from skdisc._core.blocks import Categories, Standardised
from skdisc._core.memory import reserving
from skdisc._core.params import check_int
from skdisc.inspection._chain import Chain
from skdisc.inspection._divergence import divergence
from skdisc.inspection._events import require_one_score
from skdisc.inspection._explain import contribution_chunks


def stability(model: Any, X_reference: Any, X: Any, *, n_bins: int = 10) -> dict[str, np.ndarray]:
    """Measure how far each field, and the score, has shifted between two samples.

    A field's values are sorted into groups. Its population stability index (PSI) is the sum of
    ``(p - q) * log(p / q)`` over them, where p and q are a group's shares of the two samples. If
    one share is 0, the share of half a row of that sample is added to both in the logarithm. By
    convention, less than 0.1 is stable, and more than 0.25 is a large shift.

    Parameters
    ----------
    model : estimator
        A fitted additive or linear model with at most two classes, a pipeline that ends in one, or
        a fitted search such as `GridSearchCV` over those.
    X_reference : array-like, frame, sparse matrix or list of dicts
        The rows to compare with, such as those of training. They decide the groups.
    X : array-like, frame, sparse matrix or list of dicts
        The new rows.
    n_bins : int, default=10
        The most groups for a field, not counting missing and special values. If the model has more
        bins, neighbours are merged into groups of about equal size. The commonest categories are a
        group each, and all the others share one. Crosses and lists are grouped by what they add to
        the score.

    Returns
    -------
    dict of ndarray
        Columns of equal length, ready for a data frame.

        field : str
            The model's fields and crosses, without dropped columns, and then "(score)".
        psi : float
            The population stability index.

    Examples
    --------
    >>> import numpy as np
    >>> from skdisc import AdditiveRegressor
    >>> from skdisc.inspection import stability
    >>> before, after = np.random.default_rng(0).normal(size=(2, 1000, 2))
    >>> model = AdditiveRegressor(max_order=1, random_state=0).fit(before, before.sum(axis=1))
    >>> report = stability(model, before, after + [0, 1])
    >>> report["field"][report["psi"] > 0.25].tolist()
    ['x1', '(score)']
    """
    n_bins = check_int("n_bins", n_bins, 2)
    chains = [_chain(model, X_reference, "X_reference"), _chain(model, X, "X")]
    chain = chains[0]
    require_one_score(chain, "stability")
    chains[1].layout = chain.layout  # a bare model has the fields that a matrix happens to carry
    sizes = np.array([each.rows.shape[0] for each in chains])
    contributions = [_contributions(each) for each in chains]
    encoded = [each.source_rows.tocsc() for each in chains] if chain.source_width else []
    tables, fields = [], []
    for place, field in enumerate(chain.fields.tolist()):
        if chain.is_dropped(field):  # its index would be 0 however far it moved
            continue
        fields.append(field)
        counts = _field_counts(chain, field, encoded, n_bins)
        if counts is None:
            counts = _quantile_counts([each[:, place] for each in contributions], n_bins)
        tables.append(counts)
    tables.append(_quantile_counts([each.sum(axis=1) for each in contributions], n_bins))
    return {
        "field": np.append(chain.field_names(np.array(fields, np.int64)), "(score)"),
        "psi": np.array([divergence(counts / sizes, sizes)[1].sum() for counts in tables]),
    }


def _chain(model: Any, X: Any, name: str) -> Chain:
    if X is None:
        raise TypeError(f"{name} must hold rows, as for predict; got None.")
    chain = Chain(model, X)
    if not chain.rows.shape[0]:
        raise ValueError(f"{name} has no rows; stability compares two samples.")
    return chain


def _contributions(chain: Chain) -> np.ndarray:
    shape = chain.rows.shape[0], len(chain.fields)
    what = f"Comparing {shape[0]:,} rows by {shape[1]:,} fields"
    with reserving(8.0 * shape[0] * shape[1], what, "Pass a sample of the rows."):
        contributions = np.empty(shape)
    for rows, part in contribution_chunks(chain):
        contributions[rows] = part[:, :, 0]
    return contributions


def _field_counts(chain: Chain, field: int, encoded: list[Any], n_bins: int) -> np.ndarray | None:
    """Groups x samples. None for a field whose rows have neither one number nor one category."""
    spans = chain.layout.spans(field) if field >= 0 else []
    columns = np.concatenate([np.arange(0), *(np.arange(*span) for span in spans)])
    columns = columns[columns < chain.source_width]
    if not len(columns):
        return None
    samples, source = [each[:, columns] for each in encoded], chain.source
    block = None if source is None else source.field_block(field)
    if isinstance(block, Standardised):
        dense = [each.toarray() for each in samples]
        present = _quantile_counts([each[each[:, 1] == 0, 0] for each in dense], n_bins)
        return np.vstack([present, [np.count_nonzero(each[:, 1]) for each in dense]])
    if not all((s.data == 1).all() and np.bincount(s.indices).max(initial=0) <= 1 for s in samples):
        if len(columns) > 1:
            return None
        return _quantile_counts([each.toarray()[:, 0] for each in samples], n_bins)

    counts = np.column_stack([np.diff(each.indptr) for each in samples])
    no_entry = [each.shape[0] - each.nnz for each in samples]
    bins = (chain.layout if source is None else source.layout).bins(field)
    ordered = (columns >= bins.start) & (columns < bins.stop)
    if source is not None:
        lower = source.bounds(columns)[0]
        ordered = ordered if np.isnan(lower).all() else ~np.isnan(lower)
    if ordered.any():
        merged = np.zeros((min(n_bins, ordered.sum()), 2))
        np.add.at(merged, even_groups(counts[ordered, 0], n_bins), counts[ordered])
        return np.vstack([merged, counts[~ordered], no_entry])
    missing = np.zeros(len(columns), bool)
    if isinstance(block, Categories):
        values = block.values.tolist()
        missing[: len(values)] = [value is None or value != value for value in values]
    known = counts[~missing]
    common, rare = np.split(known[np.argsort(-known[:, 0], kind="stable")], [n_bins - 1])
    return np.vstack([common, rare.sum(axis=0) + no_entry, counts[missing]])


def _quantile_counts(samples: list[np.ndarray], n_bins: int) -> np.ndarray:
    """Groups x samples, cut at values of the first sample. A value on a cut goes up."""
    values, counts = np.unique(samples[0], return_counts=True)
    cuts = values[1:][np.diff(even_groups(counts, n_bins)) > 0]
    groups = [cuts.searchsorted(each, side="right") for each in samples]
    return np.column_stack([np.bincount(each, minlength=len(cuts) + 1) for each in groups])


def even_groups(counts: np.ndarray, n_groups: int) -> np.ndarray:
    """Merges neighbours, if they are too many, by the quantile in which their middle lies."""
    if len(counts) <= n_groups:
        return np.arange(len(counts))
    middles = (np.cumsum(counts) - counts / 2) / (counts.sum() or 1)
    return np.minimum(middles * n_groups, n_groups - 1).astype(np.intp)
