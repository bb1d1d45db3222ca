"""The terms that a search chose, as plain arrays: their columns, scales and kernel."""

from typing import Any

import numpy as np

from skdisc._additive.rows.fields import MERGED, SIZE, SOURCE, Views
from skdisc._additive.terms.term import Term
from skdisc._core.csr import FEWER_ROWS, Csr, allocate_rows, overflow_error, tidy
from skdisc._core.layout import Layout
from skdisc._core.memory import check_memory
from skdisc._core.threads import thread_count
from skdisc._cross_search import term_kernel as kernel
from skdisc._cross_search.matrix_fields import field_runs
from skdisc._cross_search.row_ranges import row_ranges

FIRST_VIEW, FIRST_COLUMN, FIRST_KEY = range(3)  # the columns of "terms"; see term_kernel.pyx
_STEPS_PER_OCTAVE = 8


def _rounded(scale: float) -> float:
    """Coarse enough that the order in which rows were summed makes no difference."""
    return float(2 ** (np.round(np.log2(scale) * _STEPS_PER_OCTAVE) / _STEPS_PER_OCTAVE))


def term_state(
    rows: Views,
    layout: Layout,
    own: list[Term],
    rest: Term,
    added: list[Term],
    rest_unit: float,
    penalty_unit: float,
) -> dict[str, Any]:
    """`own` has each field's term on its own columns, and `added` the terms that need new ones.

    `penalty_unit` is the search's penalty that equals the next model's alpha="1/n".
    """

    def scale(term: Term) -> float:
        units = np.prod([field.unit for field in rows.fields_of(term.views)])
        return _rounded((term.penalty / penalty_unit) ** -0.5 / units)

    numbers = np.array([field.number for field in rows.fields], np.int64)
    runs = field_runs(layout, numbers)
    scales = np.array(
        [*map(scale, own), _rounded((rest.penalty / penalty_unit) ** -0.5 / rest_unit)]
    )
    for number, field in enumerate(rows.fields):
        if field.needs_copy:  # the copy has the slope, and the column itself must stay small
            scales[number] = _rounded(scales[number] * field.unit / abs(field.centre))
    # A power of two keeps the last digits, which may be all the spread that such a column has.
    distant = np.flatnonzero([abs(field.centre) > 1e4 * field.unit for field in rows.fields])
    scales[distant] = 2 ** np.round(np.log2(scales[distant]))
    run_scales = scales[runs[:, 1]]

    used = np.array(sorted({view for term in added for view in term.views}), np.int64)
    views, merges = rows.views[used], [np.empty(0, np.int32)]
    for view in views:
        if view[MERGED] >= 0:
            width = rows.size_of[rows.fields[view[SOURCE]].own_view]
            merge = rows.merges[view[MERGED] : view[MERGED] + width]
            view[MERGED] = sum(map(len, merges))
            merges.append(merge)
    fields, views[:, SOURCE] = np.unique(views[:, SOURCE], return_inverse=True)
    renumbered = np.full(len(numbers) + 1, -1)
    renumbered[fields] = np.arange(len(fields))
    runs[:, 1] = renumbered[runs[:, 1]]

    table, keys = [], [np.empty(0, np.int64)]
    first_view, first_column, first_key = 0, layout.n_columns, 0
    for term in added:
        n_keys = rows.n_keys(term.views)
        width = term.width(n_keys)
        table.append((first_view, first_column, first_key if width < n_keys else -1))
        if width < n_keys:
            keys.append(np.sort(term.cells.keys) + first_key)
            first_key += n_keys
        first_view, first_column = first_view + len(term.views), first_column + width
    return {
        "fields": numbers[fields],
        "centres": np.array([rows.fields[field].centre for field in fields], np.float64),
        "views": views,
        "merges": np.concatenate(merges),
        "runs": runs,
        "run_scales": run_scales,
        "terms": np.array([*table, (first_view, first_column, -1)], np.int64),
        "term_scales": np.array([scale(term) for term in added], np.float64),
        "members": np.searchsorted(used, [v for term in added for v in term.views]).astype(
            np.int64
        ),
        "keys": np.concatenate(keys),
    }


class TermTable:
    """Checks a `term_state`, and applies it.

    The input's columns come first, each run times its scale. Term t then owns the columns
    from `terms[t, FIRST_COLUMN]`: one per key, or one per listed key in the order of `keys`.
    """

    def __init__(self, state: dict[str, Any], n_columns: int) -> None:
        # Copies, as the checked indices must not change under the kernel.
        state = {key: np.array(array) for key, array in state.items()}
        self.state, self.n_columns = state, n_columns
        self.views, self.terms, self.keys = state["views"], state["terms"], state["keys"]
        self.widths = np.diff(self.terms[:, FIRST_COLUMN])
        self.width = int(self.terms[-1, FIRST_COLUMN])
        self.listed = self.terms[:-1, FIRST_KEY] >= 0
        self.key_starts = np.r_[0, np.cumsum(self.widths * self.listed)]
        try:
            sound = self._is_sound()
        except (IndexError, ValueError):
            sound = False
        if not sound:
            raise ValueError("The fitted terms were changed or damaged; fit the estimator again.")
        shifts = self.terms[:-1, FIRST_COLUMN] - self.key_starts[:-1]
        columns = np.arange(len(self.keys)) + np.repeat(shifts, self.widths * self.listed)
        self.plan = kernel.TermPlan(state, columns)

    def members(self, term: int) -> np.ndarray:
        """The views of a term."""
        first, last = self.terms[term : term + 2, FIRST_VIEW]
        return self.views[self.state["members"][first:last]]

    def _is_sound(self) -> bool:
        starts, fields, positions = self.state["runs"].T
        n_fields, merges = len(self.state["fields"]), self.state["merges"]
        widths = np.zeros(n_fields + 1, np.int64)
        lengths = np.diff(starts, append=max(self.n_columns, starts[-1]))
        np.maximum.at(widths, fields, positions + lengths)
        for field, size, merged in self.views.tolist():
            numbers = merges[merged : merged + widths[field]]
            fits = len(numbers) == widths[field] and ((numbers >= 0) & (numbers < size)).all()
            if not (0 <= field < n_fields and (widths[field] <= size if merged < 0 else fits)):
                return False
        n_keys = [np.prod(self.members(t)[:, SIZE], dtype=float) for t in range(len(self.widths))]
        return bool(
            starts[0] == self.terms[0, FIRST_VIEW] == 0
            and self.terms.shape[1:] == (3,)
            and (widths[:-1][self.state["centres"] != 0] == 1).all()
            and min(starts.min(), self.terms.min()) >= -1
            and (starts[1:] > starts[:-1]).all()
            and (np.maximum(positions, lengths)[fields >= 0] < 2**31).all()
            and ((fields < n_fields) & (positions >= 0)).all()
            and widths[:-1].max(initial=0) < 2**31
            and self.terms[0, FIRST_COLUMN] == self.n_columns
            and (np.diff(self.terms[:, FIRST_VIEW]) >= 0).all()
            and (self.state["members"] >= 0).all()
            and (self.widths >= 0).all()
            and (self.listed | (self.widths == n_keys)).all()
            and self.keys.shape == (self.key_starts[-1],)
        )

    def apply(self, X: Csr, dtype: np.dtype, n_jobs: int | None) -> Csr:
        n_threads = thread_count(n_jobs, X.nnz + X.shape[0] * len(self.widths))
        longest = int((X.indptr[1:] - X.indptr[:-1]).max(initial=0)) + len(self.state["fields"])
        lengths = np.empty(X.shape[0])
        for first, last in row_ranges(X.shape[0], X.nnz + X.shape[0] * len(self.widths), n_threads):
            lengths[first:last] = self.plan.count(X, first, last, longest, n_threads)
        remedy = f"{FEWER_ROWS} Fewer crosses (max_crosses) and shorter bags also help."
        check_memory(8 * lengths.sum(), "The result", remedy)
        result = allocate_rows(lengths.astype(np.int64), self.width, dtype, remedy)
        report, max_length = 0, int(lengths.max(initial=0))
        for first, last in row_ranges(X.shape[0], result.nnz, n_threads):
            report |= self.plan.fill(X, result, first, last, longest, max_length, n_threads)
        if report & kernel.OVERFLOW:
            raise overflow_error(result.row_of(int(np.isfinite(result.data).argmin())), dtype)
        if report & kernel.UNTIDY:
            tidy(result, n_jobs)
        return result
