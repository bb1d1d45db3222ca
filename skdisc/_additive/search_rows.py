"""Training rows as the search reads them: field by field, each field at several resolutions."""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdisc._additive import constants, term_gains
from skdisc._core.csr import Csr, wrap_arrays
from skdisc._core.ids import join_ranges
from skdisc._core.layout import Layout

# A term lists its views, in the order of their fields.
TermViews = tuple[int, ...]

SOURCE, SIZE, MERGED = range(3)  # the columns of a table of views; see views.pxd
_WIDEST_FIELD = 2**31 - 1
_MOST_KEYS = 2**48


class Entries(NamedTuple):
    """A field's entries: a position per row (-1 for none) or, given `starts`, bags with values."""

    positions: np.ndarray
    starts: np.ndarray | None = None
    values: np.ndarray | None = None

    def lengths(self) -> np.ndarray:
        return self.positions >= 0 if self.starts is None else np.diff(self.starts)

    def take(self, rows: np.ndarray) -> "Entries":
        if self.starts is None or self.values is None:
            return Entries(self.positions[rows])
        lengths = np.diff(self.starts)[rows]
        starts = np.r_[0, np.cumsum(lengths)].astype(np.int64)
        at = join_ranges(self.starts[rows], lengths)
        return Entries(self.positions[at], starts, self.values[at])


@dataclass
class SearchField:
    """A field that the search handles by itself."""

    number: int  # in the layout
    entries: Entries
    unit: float  # what its values were divided by
    longest: int
    mean_length: float
    crossable: bool = True
    # Views by resolution, coarsest first, then by shift. The last is the field itself.
    levels: list[list[int]] = dataclasses.field(default_factory=list)

    @property
    def own_view(self) -> int:
        """The field itself, with nothing merged."""
        return self.levels[-1][0]

    def view_at(self, level: int) -> int:
        """A view at this level of resolution, or at the finest that the field has."""
        return self.levels[min(level, len(self.levels) - 1)][0]


class SearchRows:
    """The chosen fields, numbered from 0. A view is one at some resolution and shift of bins."""

    def __init__(
        self,
        X: Csr,
        layout: Layout,
        weights: np.ndarray,
        signal: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """`signal`, a centred number per row, tells which fields matter if there are many."""
        self.n_rows = X.shape[0]
        numbers = _choose_fields(X, layout, weights * signal, weights)
        self.fields: list[SearchField] = []
        self._views: list[tuple[int, int, int]] = []
        self._merges = [np.zeros(1, np.int32)]  # kernels may read before a view's first number
        self._n_merges = 1
        self.level_of: list[int] = []

        starts, fields, firsts = field_stretches(layout, numbers).T
        stretch = np.searchsorted(starts, X.indices, side="right") - 1
        groups = (fields % (len(numbers) + 1)).astype(X.indptr.dtype)[stretch]
        shape = (self.n_rows, len(numbers) + 1)
        order = np.arange(X.nnz, dtype=X.indptr.dtype)
        grouped = wrap_arrays(sparse.csr_array, order, groups, X.indptr, shape).tocsc()
        for field, number in enumerate([*numbers.tolist(), -1]):
            part = slice(grouped.indptr[field], grouped.indptr[field + 1])
            rows, at = grouped.indices[part], grouped.data[part]
            unit = _root_mean_square(X.data[at], weights[rows])
            if number < 0:
                # The rows, columns and values of everything else.
                self.rest = rows, X.indices[at].astype(np.int64), X.data[at] / unit
                self.rest_unit = unit
            else:
                positions = (X.indices[at] + (firsts - starts)[stretch[at]]).astype(np.int32)
                self._add_field(number, rows, positions, X.data[at], unit)
                self._add_views(layout, positions, weights[rows], rng)
        self.views = np.array(self._views, np.int64).reshape(-1, 3)
        self.merges = np.concatenate(self._merges)
        self.field_of: list[int] = self.views[:, SOURCE].tolist()
        self.size_of: list[int] = self.views[:, SIZE].tolist()
        self.kernel = self.compile(None)

    def compile(self, rows: np.ndarray | None) -> term_gains.CodedRows:
        """All the rows or the given ones, for the kernels."""
        entries = [s.entries if rows is None else s.entries.take(rows) for s in self.fields]
        n_rows = self.n_rows if rows is None else len(rows)
        return term_gains.CodedRows(entries, self.views, self.merges, n_rows)

    def cross_of(self, term: TermViews) -> tuple[int, ...]:
        return tuple(self.field_of[view] for view in term)

    def fields_of(self, term: TermViews) -> list[SearchField]:
        return [self.fields[self.field_of[view]] for view in term]

    def n_keys(self, term: TermViews) -> int:
        return math.prod(self.size_of[view] for view in term)

    def is_affordable(self, term: TermViews) -> bool:
        longest, mean_length = 1, 1.0
        for field in self.fields_of(term):
            longest, mean_length = longest * field.longest, mean_length * max(field.mean_length, 1)
        short = longest <= term_gains.MOST_ENTRIES and mean_length <= constants.MOST_MEAN_ENTRIES
        return short and self.n_keys(term) <= _MOST_KEYS

    def _add_field(
        self, number: int, rows: np.ndarray, positions: np.ndarray, values: np.ndarray, unit: float
    ) -> None:
        lengths = np.bincount(rows, minlength=self.n_rows)
        if lengths.max() <= 1 and (values == 1).all():
            entries = Entries(np.full(self.n_rows, -1, np.int32))
            entries.positions[rows] = positions
        else:
            starts = np.r_[0, np.cumsum(lengths)].astype(np.int64)
            entries = Entries(positions, starts, values.astype(np.float64) / unit)
        self.fields.append(
            SearchField(number, entries, unit, int(lengths.max()), float(lengths.mean()))
        )

    def _add_views(
        self, layout: Layout, positions: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        field = self.fields[-1]
        spans, bins = layout.spans(field.number), layout.bins(field.number)
        width = int(np.diff(spans).sum())
        n_bins = len(bins) if len(bins) and bins.start == spans[0, 0] else 0
        usable = n_bins > 2 and field.longest <= term_gains.MOST_ENTRIES
        if usable:
            counts = np.bincount(positions, weights, width)
            for resolution in constants.RESOLUTIONS:
                if resolution < n_bins:
                    shifts = (
                        rng.permutation(constants.N_SHIFTS) + rng.random()
                    ) / constants.N_SHIFTS
                    merges = {
                        m.tobytes(): m
                        for m in (_merge(counts, n_bins, resolution, s) for s in shifts)
                    }
                    field.levels.append([self._view(int(m.max()) + 1, m) for m in merges.values()])
        field.levels.append([self._view(width, None)])
        field.crossable = (
            len(positions) < self.n_rows
            or field.entries.starts is not None
            or np.ptp(positions) > 0
        )

    def _view(self, size: int, merge: np.ndarray | None) -> int:
        self._views.append((len(self.fields) - 1, size, -1 if merge is None else self._n_merges))
        self.level_of.append(len(self.fields[-1].levels))
        if merge is not None:
            self._merges.append(merge)
            self._n_merges += len(merge)
        return len(self._views) - 1


def _merge(counts: np.ndarray, n_bins: int, resolution: int, shift: float) -> np.ndarray:
    """Each position's coarser bin. Those after the bins (missing, special) stay apart if used.

    Averaging a bin's share of the rows with its share of the bins keeps the tail of a mostly
    constant column apart.
    """
    shares = (counts[:n_bins] / (counts[:n_bins].sum() or 1) + 1 / n_bins) / 2
    coarse = np.floor((np.cumsum(shares) - shares / 2) * resolution + shift)
    merged = np.r_[0, np.cumsum(np.diff(coarse) > 0)]
    used = counts[n_bins:] > 0
    others = np.where(used, np.cumsum(used), used.sum() + 1) + merged[-1]
    return np.r_[merged, others].astype(np.int32)


def field_stretches(layout: Layout, numbers: np.ndarray) -> np.ndarray:
    """Cut all columns into stretches: (start, index in `numbers` or -1, position in the field)."""
    found = {0: (-1, 0)}
    for field, number in enumerate(numbers.tolist()):
        position = 0
        for start, stop in layout.spans(number).tolist():
            found[start] = (field, position)
            found.setdefault(stop, (-1, 0))
            position += stop - start
    return np.array([(start, *found[start]) for start in sorted(found)], np.int64)


def _choose_fields(X: Csr, layout: Layout, signal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if layout.n_fields <= constants.MOST_FIELDS:
        numbers = np.arange(layout.n_fields)
    else:
        cells, columns = term_gains.number_keys(X.indices.astype(np.int64))
        lengths, values = np.diff(X.indptr), X.data / np.abs(X.data).max(initial=1e-300)
        sums = np.bincount(cells, np.repeat(signal, lengths) * values)
        squares = np.bincount(cells, np.repeat(weights, lengths) * values**2)
        numbers, members = np.unique(layout.locate(columns)[0], return_inverse=True)
        scores = np.bincount(members, sums**2 / np.maximum(squares, 1e-300), len(numbers))
        best = numbers[np.argsort(-scores, kind="stable")]
        numbers = np.sort(best[best >= 0][: constants.MOST_FIELDS // 4])
    widths = [np.diff(layout.spans(number)).sum() for number in numbers.tolist()]
    return numbers[np.array([0 < width <= _WIDEST_FIELD for width in widths], bool)]


def _root_mean_square(values: np.ndarray, weights: np.ndarray) -> float:
    if not len(values):
        return 1.0
    largest = float(np.abs(values).max())
    return largest * float(np.sqrt(np.average((values / largest) ** 2, weights=weights)))
