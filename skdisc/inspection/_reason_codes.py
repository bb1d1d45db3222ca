"""The fields that count most against each row."""

from typing import Any

import numpy as np

from skdisc._core.params import check_int
from skdisc._core.user_warnings import warn_user
from skdisc.inspection._cells import CrossCells
from skdisc.inspection._chain import Chain
from skdisc.inspection._events import event_sign
from skdisc.inspection._explain import chain_with_rows, contribution_chunks
from skdisc.inspection._labels import output_labeller
from skdisc.inspection._lines import listed_columns
from skdisc.inspection._unmatched import field_entries, unmatched_label

_FEW_ROWS = 100  # below this, an average is off by over a tenth of the field's spread
_ROUNDING = 1e-10  # of a row's largest contribution


def reason_codes(model: Any, X: Any, *, k: int = 4, pos_label: Any = None) -> dict[str, np.ndarray]:
    """Find the fields that count most against each row.

    These are the fields that raise the risk of the event, or a regressor's prediction, furthest
    above the field's average. An additive model knows the averages of its training rows, so a row's
    reasons do not depend on the other rows. For any other model the averages come from X, which
    should then include a typical sample. Fewer than 100 rows give a warning in that case.

    Parameters
    ----------
    model : estimator
        A fitted additive or linear model with at most two classes, a pipeline that ends in one, or
        a fitted search such as `GridSearchCV` over those.
    X : array-like, frame, sparse matrix or list of dicts
        The rows to explain, as for `predict`.
    k : int, default=4
        The most reasons for a row. It gets fewer if fewer fields are above their average.
    pos_label : class label, optional
        A classifier's event, such as a default. Required unless the labels are 0 and 1, or
        booleans.

    Returns
    -------
    dict of ndarray
        Columns of equal length, ready for a data frame, sorted by row and then by rank.

        row : int
            The position in X, from 0.
        rank : int
            1 for the strongest reason. In a tie, the earlier field comes first.
        field, label : str
            The field, and the row's bin, category or cell in it. If the row has several, as in a
            list, the label is of the one that adds most.
        contribution : float
            How far the field is above its average, in log-odds or in a regressor's score.
            Multiply it by ``pdo / log(2)`` for the points lost on a `scorecard`.

    Examples
    --------
    >>> from skdisc import AdditiveClassifier
    >>> from skdisc.inspection import reason_codes
    >>> X = [{"home": "own"}] * 50 + [{"home": "rent"}] * 50
    >>> y = ["bad"] * 5 + ["good"] * 45 + ["bad"] * 20 + ["good"] * 30
    >>> model = AdditiveClassifier(random_state=0).fit(X, y)
    >>> reasons = reason_codes(model, [{"home": "own"}, {"home": "rent"}], pos_label="bad")
    >>> reasons["row"].tolist(), reasons["label"].tolist()
    ([1], ['home=rent'])
    """
    k = check_int("k", k, 1)
    chain = chain_with_rows(model, X)
    sign = event_sign(chain, pos_label, "reason_codes")
    averages = _averages(chain)
    found = [(*np.empty((3, 0), np.int64), np.empty(0))]
    for chunk, part in contribution_chunks(chain):
        excess = sign * (part[:, :, 0] - averages)
        best = np.argsort(-excess, axis=1, kind="stable")[:, :k]
        excess = np.take_along_axis(excess, best, axis=1)
        rows, ranks = np.nonzero(excess > _ROUNDING * np.abs(part).max(axis=1, initial=0))
        found.append((rows + chunk.start, ranks + 1, best[rows, ranks], excess[rows, ranks]))
    rows, ranks, places, excess = map(np.concatenate, zip(*found, strict=True))
    return {
        "row": rows,
        "rank": ranks,
        "field": chain.field_names(chain.fields[places]),
        "label": _labels(chain, rows, places, sign),
        "contribution": excess,
    }


def _averages(chain: Chain) -> Any:
    n_rows = chain.rows.shape[0]
    if chain.is_additive or not n_rows:
        return 0.0  # its effects are centred
    if n_rows < _FEW_ROWS:
        warn_user(
            f"Reasons compare each field with its average, which for this model "
            f"comes from X, and X has only {n_rows} row(s). Pass these rows together with a "
            "typical sample, or use an additive estimator, which knows its training averages."
        )
    return sum(part[:, :, 0].sum(axis=0) for _, part in contribution_chunks(chain)) / n_rows


def _labels(chain: Chain, rows: np.ndarray, places: np.ndarray, sign: int) -> np.ndarray:
    """For these rows, in the fields at these places of `chain.fields`."""
    crosses, fields, labels = CrossCells(chain), chain.fields[places], np.empty(len(rows), object)
    in_cells = np.isin(fields, list(crosses.members))
    for field in np.unique(fields[in_cells]).tolist():
        own = fields == field
        cells, inverse = np.unique(
            crosses.of_rows(field)[:, rows[own]], axis=1, return_inverse=True
        )
        labels[own] = crosses.labels(field, cells)[inverse.ravel()]
    columns = np.full(len(rows), -1)
    columns[~in_cells] = _strongest_columns(crosses, rows[~in_cells], places[~in_cells], sign)
    labels[columns >= 0] = output_labeller(chain, formulas=True)(columns[columns >= 0])
    unmatched = ~in_cells & (columns < 0)
    distinct, inverse = np.unique(fields[unmatched], return_inverse=True)
    names = [unmatched_label(chain, field)[0] for field in distinct.tolist()]
    labels[unmatched] = np.array(names, object)[inverse]
    return labels


def _strongest_columns(
    crosses: CrossCells, rows: np.ndarray, places: np.ndarray, sign: int
) -> np.ndarray:
    """Of each row's entries in its field, the column of the one that adds most; -1 for none."""
    chain = crosses.chain
    entries, owners, fields = field_entries(chain, crosses.constants())
    wanted, keys = rows * len(chain.fields) + places, owners * len(chain.fields) + fields
    kept = np.isin(keys, wanted)
    entries, keys = entries[kept], keys[kept]
    columns = chain.rows.indices[entries]
    effects = sign * chain.coef[columns, 0] * chain.rows.data[entries]
    unlisted = ~np.isin(columns, listed_columns(chain)[0])  # a bin's coarser resolutions
    order = np.lexsort([-effects, unlisted, keys])
    keys, columns = np.append(keys[order], np.iinfo(np.int64).max), np.append(columns[order], -1)
    firsts = keys.searchsorted(wanted)
    return np.where(keys[firsts] == wanted, columns[firsts], -1)
