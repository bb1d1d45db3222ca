"""Where each input column goes: into its bins, or through to a column after all the bins."""

from dataclasses import dataclass, field

import numpy as np

from skdisc._binning.bin_dense import count_dense, fill_dense
from skdisc._binning.bin_plan import OVERFLOW, UNTIDY, BinPlan
from skdisc._binning.bin_sparse import count_calibrated, fill_sparse
from skdisc._binning.special_values import codes_as_held
from skdisc._core.csr import (
    Csr,
    allocate_csr,
    allocate_even_rows,
    allocate_rows,
    overflow_error,
    tidy,
)
from skdisc._core.descriptions.digests import digest_values
from skdisc._core.fields import layout_of_groups
from skdisc._core.inputs.matrix import compress
from skdisc._core.layout import Digest, Layout
from skdisc._core.threads import instruction_set, thread_count

ZERO_RULES = ("value", "absent", "stored")


@dataclass
class BinMap:
    """A discretizer's fitted state, checked so that the kernel can trust it.

    The k-th of the calibrated `columns` has the bins `offsets[k]` to `offsets[k + 1]`, with the
    lower edges `lower`. Bin b of it has the id `k * stride + b`, unless `bin_ids` lists the ids.
    """

    width: int
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    offsets: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    lower: np.ndarray = field(default_factory=lambda: np.empty(0))
    special: np.ndarray = field(default_factory=lambda: np.empty(0))
    bin_ids: np.ndarray | None = None
    lower_float32: np.ndarray | None = None  # for float32 input, if not `lower`
    n_bins: int = 1
    n_binned: int = 0  # output columns for bins
    zeros: str = "absent"
    keep_inputs: bool = False
    mix: bool = False  # hash a column's number before passing it through

    def __post_init__(self) -> None:
        self._plans: dict[bool, BinPlan] = {}
        # Copies, as the checked indices must not change under the kernel.
        self.offsets = np.array(self.offsets)
        self.bin_ids = None if self.bin_ids is None else np.array(self.bin_ids)
        self.stride = self.n_bins + 1 + len(self.special)
        self.n_passed = self.width - self.n_binned
        sizes, ids = np.diff(self.offsets), self.bin_ids
        if ids is None:
            ids_fit = self.n_binned == len(sizes) * self.stride and (sizes <= self.n_bins).all()
        else:
            ids_fit = self.zeros == "stored" and ((ids >= 0) & (ids < self.n_binned)).all()
        if not (
            ids_fit
            and self.columns.shape == sizes.shape == (len(sizes),)
            and min(self.columns.min(initial=0), self.offsets.min(initial=0)) == 0
            and (np.diff(self.columns) > 0).all()
            and self.offsets[0] == 0
            and (sizes > 0).all()
            and self.lower.shape == (self.offsets[-1],)
            and (self.lower_float32 is None or self.lower_float32.shape == self.lower.shape)
            and self.n_passed >= 0
        ):
            raise _damaged()

    def passes(self, n_columns: int) -> bool:
        """Whether any of this many input columns is passed through."""
        return self.keep_inputs or len(self.columns) < n_columns

    def edges(self, calibrated: int) -> np.ndarray:
        """The inner edges of the column `columns[calibrated]`."""
        return self.lower[self.offsets[calibrated] + 1 : self.offsets[calibrated + 1]]

    def digest(self) -> Digest:
        categories = self.columns, self.special, self.bin_ids, bool(self.keep_inputs), self.mix
        return digest_values(categories), digest_values([self.offsets, self.lower])

    def compared_with(self, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """The lower edges and the special values for input of this type."""
        lower = self.lower_float32 if dtype is np.float32 else None
        return self.lower if lower is None else lower, codes_as_held(self.special, dtype)

    def apply(self, values: Csr | np.ndarray, dtype: np.dtype, n_jobs: int | None) -> Csr:
        n_columns = values.shape[1]
        if isinstance(values, np.ndarray) and self.bin_ids is not None:
            values = compress(values, n_jobs, keep_zeros=True)
        beyond = self.bin_ids is None and len(self.columns) and self.columns[-1] >= n_columns
        if beyond or (self.passes(n_columns) and not self.n_passed):
            raise _damaged()
        if isinstance(values, Csr):
            result, report = self._apply_sparse(values, dtype, n_jobs)
        else:
            result, report = self._apply_dense(values, dtype, n_jobs)
        if report & OVERFLOW:
            raise overflow_error(_first_overflow(values, result), dtype)
        if report & UNTIDY:
            tidy(result, n_jobs)
        return result

    def _plan(self, dtype: np.dtype) -> BinPlan:
        is_float64 = dtype.itemsize == 8
        if is_float64 not in self._plans:
            self._plans[is_float64] = BinPlan(self, is_float64)
        return self._plans[is_float64]

    def _apply_dense(self, X: np.ndarray, dtype: np.dtype, n_jobs: int | None) -> tuple[Csr, int]:
        plan, n_threads = self._plan(X.dtype), thread_count(n_jobs, X.size)
        skip_zeros = self.zeros == "absent"
        if skip_zeros or self.passes(X.shape[1]):
            lengths = np.empty(len(X), np.int64)
            count_dense(plan, X, lengths, skip_zeros, n_threads)
            result = allocate_rows(lengths, self.width, dtype)
        else:
            result = allocate_even_rows((len(X), self.width), len(self.columns), dtype)
        return result, fill_dense(plan, X, result, skip_zeros, instruction_set(), n_threads)

    def _apply_sparse(self, X: Csr, dtype: np.dtype, n_jobs: int | None) -> tuple[Csr, int]:
        plan, fill_zeros = self._plan(X.data.dtype), self.zeros == "value"
        n_threads = thread_count(n_jobs, X.nnz + fill_zeros * X.shape[0] * len(self.columns))
        if fill_zeros or self.keep_inputs:
            lengths, calibrated = np.diff(X.indptr), np.empty(X.shape[0], np.int64)
            count_calibrated(plan, X, calibrated, n_threads)
            passed = lengths.astype(np.int64) if self.keep_inputs else lengths - calibrated
            lengths = passed + (len(self.columns) if fill_zeros else calibrated)
            remedy = ', or fit with zeros="absent".' if fill_zeros else "."
            remedy = "Transform fewer rows at a time" + remedy
            result = allocate_rows(lengths, self.width, dtype, remedy)
        else:  # each entry gives one entry
            result = allocate_csr((X.shape[0], self.width), X.nnz, dtype)
            result.indptr[:] = X.indptr
        return result, fill_sparse(plan, X, result, fill_zeros, instruction_set(), n_threads)

    def layout(self, n_columns: int, names: list[str] | None, folded: bool) -> Layout:
        """Field n is input column n. `folded` leaves the passed columns out of every field."""
        sizes = np.diff(self.offsets)
        if self.bin_ids is not None:
            ids, first = np.unique(self.bin_ids, return_index=True)
            runs = layout_of_groups(
                self.width, ids, np.repeat(self.columns, sizes)[first], n_columns
            ).runs
        else:
            starts = np.arange(len(sizes)) * self.stride
            runs = np.column_stack([starts, starts + self.stride, self.columns, 0 * sizes, sizes])
        if not folded:
            start, stop = np.r_[0, self.columns + 1], np.r_[self.columns, n_columns]
            gaps = [self.n_binned + start, self.n_binned + stop, start, 0 * start + 1, 0 * start]
            runs = np.vstack([runs, np.column_stack(gaps)])
        if names is None:
            return Layout(self.width, runs, n_columns)
        return Layout(self.width, runs, 0, names)


def _damaged() -> ValueError:
    return ValueError("The fitted bins were changed or damaged; fit the discretizer again.")


def _first_overflow(values: Csr | np.ndarray, result: Csr) -> int:
    for entry in np.flatnonzero(np.isinf(result.data)).tolist():
        row = result.row_of(entry)
        if isinstance(values, Csr):
            given = values.data[values.indptr[row] : values.indptr[row + 1]]
        else:
            given = values[row]
        if (np.abs(given[np.isfinite(given)]) > np.finfo(np.float32).max).any():
            break
    return row
