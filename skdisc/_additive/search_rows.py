"""Training rows as the search reads them: field by field, each field at several resolutions."""

import dataclasses
import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from skdisc._additive import constants, term_gains
from skdisc._additive.stretches import row_stretches
from skdisc._core.csr import Csr, wrap_arrays
from skdisc._core.entries import Entries
from skdisc._core.layout import Layout

# A term lists its views, in the order of their fields.
TermViews = tuple[int, ...]

SOURCE, SIZE, MERGED = range(3)  # the columns of a table of views; see views.pxd
_WIDEST_FIELD = 2**31 - 1
_MOST_KEYS = 2**48


@dataclass
class SearchField:
    """A field that the search handles by itself."""

    number: int  # in the layout
    entries: Entries
    longest: int
    mean_length: float
    unit: float  # what its values were divided by
    centre: float = 0.0  # what was taken from its values before that
    crossable: bool = True
    # Views by resolution, coarsest first, then by shift. The last is the field itself.
    levels: list[list[int]] = dataclasses.field(default_factory=list)

    # Whether it needs a centred copy of its column, as the next model cannot centre one with zeros.
    needs_copy: bool = False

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

        parts = _split_by_field(X, field_stretches(layout, numbers), len(numbers))
        for number in numbers.tolist():
            rows, positions, values = map(np.concatenate, zip(*parts.pop(0), strict=True))
            is_column = np.diff(layout.spans(number)).sum() == 1
            if centre := _centre(rows, values, weights) if is_column else 0.0:
                centred = np.full(self.n_rows, -centre)
                centred[rows] += values
                rows, values = np.arange(self.n_rows), centred
                positions = np.zeros(self.n_rows, np.int32)
            self._add_field(number, rows, positions, values, weights)
            self.fields[-1].centre = centre
            self._add_views(layout, positions, weights[rows], rng)
        rows, columns, values = map(np.concatenate, zip(*parts.pop(), strict=True))
        self.rest_unit = _root_mean_square(values, weights[rows])
        self.rest = rows, columns, values / self.rest_unit  # the entries of no chosen field
        self.views = np.array(self._views, np.int64).reshape(-1, 3)
        self.merges = np.concatenate(self._merges)
        self.field_of: list[int] = self.views[:, SOURCE].tolist()
        self.size_of: list[int] = self.views[:, SIZE].tolist()
        self.has_bags = any(field.mean_length > 1 for field in self.fields)
        self.kernel = self.compile(None)

    def mark_copies(self, X: Csr, layout: Layout) -> None:
        """X has all the rows, as the sample may lack a rare zero."""
        for field in self.fields:
            if abs(field.centre) > constants.DISTANT_MEAN * field.unit:
                column = int(layout.spans(field.number)[0, 0])
                field.needs_copy = bool(np.count_nonzero(X.indices[: X.nnz] == column) < X.shape[0])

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

    def mean_length(self, term: TermViews) -> float:
        """About how many entries a row has in a term, but at least 1."""
        return math.prod(max(field.mean_length, 1) for field in self.fields_of(term))

    def is_affordable(self, term: TermViews) -> bool:
        longest, mean_length = 1, 1.0
        for field in self.fields_of(term):
            longest, mean_length = longest * field.longest, mean_length * max(field.mean_length, 1)
        short = longest <= term_gains.MOST_ENTRIES and mean_length <= constants.MOST_MEAN_ENTRIES
        return short and self.n_keys(term) <= _MOST_KEYS

    def _add_field(
        self,
        number: int,
        rows: np.ndarray,
        positions: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        lengths = np.bincount(rows, minlength=self.n_rows)
        if lengths.max() <= 1 and (values == 1).all():
            unit, entries = 1.0, Entries(np.full(self.n_rows, -1, np.int32))
            entries.positions[rows] = positions
        else:
            unit = _root_mean_square(values, weights[rows])
            starts = np.r_[0, np.cumsum(lengths)].astype(np.int64)
            entries = Entries(positions, starts, values.astype(np.float64) / unit)
        self.fields.append(
            SearchField(number, entries, int(lengths.max()), float(lengths.mean()), unit)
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


def _split_by_field(
    X: Csr, stretches: np.ndarray, n_fields: int
) -> list[list[tuple[np.ndarray, np.ndarray, np.ndarray]]]:
    """The rows, positions and values of each field, in pieces, and then those of the rest.

    The positions of the rest are its columns.
    """
    starts, fields, firsts = stretches.T
    shifts = np.where(fields < 0, 0, firsts - starts)
    fields = (fields % (n_fields + 1)).astype(X.indptr.dtype)
    parts: list[list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = [[] for _ in range(n_fields + 1)]
    for first, last in row_stretches(X.shape[0], X.nnz):
        entries = slice(X.indptr[first], X.indptr[last])
        stretch = np.searchsorted(starts, X.indices[entries], side="right") - 1
        order = np.arange(len(stretch), dtype=X.indptr.dtype)
        indptr, shape = X.indptr[first : last + 1] - X.indptr[first], (last - first, n_fields + 1)
        grouped = wrap_arrays(sparse.csr_array, order, fields[stretch], indptr, shape).tocsc()
        positions = (X.indices[entries] + shifts[stretch])[grouped.data]
        values = X.data[entries][grouped.data]
        for field, (start, stop) in enumerate(pairwise(grouped.indptr.tolist())):
            rows = (grouped.indices[start:stop] + first).astype(np.int32, copy=False)
            own = positions[start:stop].astype(np.int32 if field < n_fields else np.int64)
            parts[field].append((rows, own, values[start:stop].copy()))
    return parts


def _centre(rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    """A round number near a column's mean if that is large beside its spread, else 0.

    Such a column is nearly a constant, and its cross with a field nearly that field, so steps on
    one term at a time would hardly move either.
    """
    if 2 * weights[rows].sum() <= weights.sum() or values.min() == values.max():
        return 0.0
    largest, column = float(np.abs(values).max()), np.zeros(len(weights))
    column[rows] = values.astype(np.float64) / largest
    mean = float(np.average(column, weights=weights))
    spread = math.sqrt(np.average((column - mean) ** 2, weights=weights))
    if not 0 < spread * largest < 2 * abs(mean) * largest:
        return 0.0
    return round(mean * largest, -math.floor(math.log10(spread * largest) - math.log10(4)))


def _choose_fields(X: Csr, layout: Layout, signal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if layout.n_fields <= constants.MOST_FIELDS:
        numbers = np.arange(layout.n_fields)
    else:
        cells, columns = term_gains.number_keys(X.indices.astype(np.int64))
        lengths, values = np.diff(X.indptr), X.data.astype(np.float64)
        values /= np.abs(values).max(initial=1e-300)
        sums = np.bincount(cells, np.repeat(signal, lengths) * values)
        squares = np.bincount(cells, np.repeat(weights, lengths) * values**2)
        totals = np.bincount(cells, np.repeat(weights, lengths) * values)
        squares = np.maximum(squares - totals**2 / weights.sum(), 1e-12 * squares)  # about the mean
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
