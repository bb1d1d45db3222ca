"""Names for the columns of terms, built from those of the input's columns."""

import re

import numpy as np

from skdisc._additive.search_rows import MERGED, SIZE, SOURCE
from skdisc._additive.term_table import FIRST_COLUMN, TermTable
from skdisc._core.encoder import Labeller

_BIN_LABEL = re.compile(r"(.* in [\[(][^,]*), ([^,]*)", re.DOTALL)


def term_labels(table: TermTable, columns: np.ndarray, input_labels: Labeller) -> np.ndarray:
    """Such as `age in [25, 40) ^ job=cook (term 7)`, as two terms may share a cell."""
    labels = np.empty(len(columns), object)
    owners = table.term_of(columns)
    labels[owners < 0] = input_labels(columns[owners < 0])
    order = np.argsort(owners, kind="stable")
    bounds = np.searchsorted(owners[order], np.arange(len(table.widths) + 1))
    for term in np.flatnonzero(np.diff(bounds)).tolist():
        places = order[bounds[term] : bounds[term + 1]]
        digits = zip(table.members(term), table.digits(term, columns[places]), strict=True)
        parts = [_view_labels(table, view, numbers, input_labels) for view, numbers in digits]
        labels[places] = [f"{' ^ '.join(part)} (term {term})" for part in zip(*parts, strict=True)]
    return labels


def _view_labels(
    table: TermTable, view: np.ndarray, numbers: np.ndarray, input_labels: Labeller
) -> np.ndarray:
    stretches = table.state["stretches"]
    ends = np.r_[stretches[1:, 0], table.terms[0, FIRST_COLUMN]]
    own = stretches[:, 1] == view[SOURCE]
    starts, _, firsts = stretches[own].T

    def labels_at(positions: np.ndarray) -> np.ndarray:
        stretch = np.searchsorted(firsts, positions, side="right") - 1
        return input_labels(starts[stretch] + positions - firsts[stretch])

    if view[MERGED] < 0:
        distinct, inverse = np.unique(numbers, return_inverse=True)
        return labels_at(distinct)[inverse]
    merged = table.state["merges"][view[MERGED] :][: (ends[own] - starts).sum()]
    first = np.unique(merged, return_index=True)[1]
    last = len(merged) - 1 - np.unique(merged[::-1], return_index=True)[1]
    joined = map(_span_label, labels_at(first), labels_at(last))
    return np.fromiter(joined, object, view[SIZE])[numbers]


def _span_label(first: str, last: str) -> str:
    low, high = _BIN_LABEL.fullmatch(first), _BIN_LABEL.fullmatch(last)
    if low and high:
        return f"{low[1]}, {high[2]}"
    return first if first == last else f"{first} to {last}"
