"""PercentileDiscretizer."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from skdisc._binning.bin_map import ZERO_RULES, BinMap
from skdisc._binning.calibration import (
    MAX_BINS,
    PackedBins,
    calibrate_segments,
    check_special_values,
    join_bins,
)
from skdisc._binning.column_values import ColumnValues, column_values
from skdisc._binning.description import describe, folded_columns
from skdisc._binning.inverse import decode
from skdisc._binning.map_state import learned_state, learned_width, listed_state
from skdisc._binning.migration import guess_above, migrated_sketch
from skdisc._binning.sketch import (
    Sketch,
    calibrate_sketch,
    join_sketches,
    merge_sketches,
    sketch_bins,
    sketch_values,
)
from skdisc._binning.special_values import (
    NO_FLOAT_SIZES,
    codes_as_held,
    column_float_sizes,
    restore_matrix_codes,
    restore_sketch_codes,
    widened,
)
from skdisc._binning.twml_tables import read_twml_tables
from skdisc._core.csr import Csr, check_dtype, to_scipy
from skdisc._core.descriptions.description import Description
from skdisc._core.descriptions.labels import HashedContents, Labeller
from skdisc._core.estimator import Columns
from skdisc._core.fields import column_positions
from skdisc._core.inputs.empty_rows import rows_to_fit
from skdisc._core.inputs.matrix import Matrix, check_not_empty, read_csr, read_matrix
from skdisc._core.inputs.row_index import with_index_of
from skdisc._core.layout import Digest
from skdisc._core.memory import reserving
from skdisc._core.params import check_choice, check_int, check_sample_weight
from skdisc._core.runs import Runs, join_runs, listed, merge_runs
from skdisc._core.summaries import (
    Deferred,
    SeenColumns,
    SummarisingEncoder,
    Summary,
    check_same_columns,
)
from skdisc._core.threads import thread_count

_NO_ROWS = np.zeros(2)  # the totals of a summary that has none, as one made from a fit


class _Settings(NamedTuple):
    n_bins: int
    special: np.ndarray
    zeros: str


class PercentileDiscretizer(SummarisingEncoder):
    """Cut numeric columns into bins of equal weight, and one-hot encode the bins.

    The edges are exact quantiles, but a far-off code such as -99999 gets a bin of its own if 10
    rows or more hold it. Sparse input is never made dense, so it can be very wide. For a
    table of mixed types, use `TableEncoder`. See :doc:`/encoding` for a guide.

    Parameters
    ----------
    n_bins : int, default=32
        The largest number of bins for a column. It uses ``min(n_bins, distinct values)`` of them,
        and none of those is empty.
    out_bits : int, optional
        Fixes the output's width at ``2**out_bits``. Values that are passed through may then land in
        the same column, and are added together. By default, the output has room for them all.
    columns : list of int or str, optional
        The columns to bin, by position or name. The others are passed through with their values.
        By default, every column that has a value in `fit` is binned.
    keep_inputs : bool, default=False
        Whether to pass the values of the binned columns through as well.
    zeros : {"auto", "value", "absent", "stored"}, default="auto"
        "value" bins a zero like any other number, and "absent" gives it no entry. "stored" bins
        only the zeros that a sparse matrix stores. "auto" means "absent" if `fit` sees a sparse
        matrix, and "value" otherwise.
    special_values : list of float, default=()
        Codes such as -9 that are not real quantities. Each gets its own output column and is left
        out of the quantiles. In a float32 or float16 column, the rounded code counts too.
    dtype : data type, default=np.float32
        The type of the output's values.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    calibrated_columns_ : ndarray of int
        The positions of the input columns that are binned.
    bin_edges_ : tuple of ndarray
        The edges between the bins of each binned column. A value on an edge goes into the bin
        above it.
    bin_counts_ : tuple of ndarray
        The number of training rows in each bin, or their total weight.
    fields_ : mapping
        Maps each input column's name to its output columns.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns. Defined only if they are all strings.

    Notes
    -----
    Each binned column owns ``stride = n_bins + 1 + len(special_values)`` output columns: its bins,
    then one for NaN, then the special values. Those of the k-th binned column start at
    ``k * stride``. If these make ``m`` output columns in all, an input column c that is passed
    through goes to ``m + c % (width - m)``.

    Examples
    --------
    >>> from skdisc import PercentileDiscretizer
    >>> X = [[1.0], [2.0], [float("nan")], [3.0], [4.0]]
    >>> discretizer = PercentileDiscretizer(2).fit(X)
    >>> discretizer.transform(X).indices.tolist()
    [0, 0, 2, 1, 1]
    >>> discretizer.get_feature_names_out().tolist()
    ['x0 in [-inf, 2.5)', 'x0 in [2.5, inf)', 'x0 is missing']
    """

    calibrated_columns_: Any = Deferred()
    _map_state: Any = Deferred()
    _counts: Any = Deferred()
    _typical: Any = Deferred()
    _smallest: Any = Deferred()  # as in `PackedBins`
    _float_sizes: Any = Deferred()  # of the columns in `fit`; see special_values.py

    def __init__(
        self,
        n_bins: int = 32,
        *,
        out_bits: int | None = None,
        columns: Any = None,
        keep_inputs: bool = False,
        zeros: str = "auto",
        special_values: Any = (),
        dtype: Any = np.float32,
        n_jobs: int | None = None,
    ) -> None:
        self.n_bins = n_bins
        self.out_bits = out_bits
        self.columns = columns
        self.keep_inputs = keep_inputs
        self.zeros = zeros
        self.special_values = special_values
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find exact edges from all the values.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_columns)
            The training rows.
        y : ignored
            Present for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the quantiles. A weight of 0 leaves the row out.

        Returns
        -------
        self
            The fitted encoder.
        """
        X, y, sample_weight = rows_to_fit(X, y, sample_weight=sample_weight)
        n_bins, special, zeros = self._settings()
        matrix = read_matrix(X, self.n_jobs, keep_zeros=zeros == "stored")
        check_not_empty(matrix.shape)
        zeros, n_threads = _zero_rule(zeros, matrix), thread_count(self.n_jobs, matrix.size)
        columns, parts = [np.empty(0, np.int64)], []
        sizes = column_float_sizes(X, special)
        weights = check_sample_weight(sample_weight, matrix.shape[0])
        row_weight = _mean_weight(_weight_totals(weights, matrix.shape[0]))
        for part in self._column_values(matrix, matrix.names, weights, zeros, special, sizes):
            left_out = codes_as_held(special, part.values.dtype)
            columns.append(part.columns)
            parts.append(
                calibrate_segments(
                    part.values, part.weights, part.bounds, n_bins, left_out, n_threads, row_weight
                )
            )
            del part  # a copy of the input's values
        self._adopt(matrix, np.concatenate(columns), join_bins(parts), n_bins, special, zeros)
        self._fitted_on_sparse, self._summary = isinstance(matrix.values, Csr), None
        self._float_sizes = sizes
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the edges with a chunk of rows, in bounded memory.

        The edges are those of `fit` while a column has at most ``max(4096, 128 * n_bins)``
        distinct values, and close to them afterwards. After `fit`, the update is rough, because
        only each bin's median and weight were kept. The first chunk decides what ``zeros="auto"``
        means.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_columns)
            The next chunk of rows, with the same columns as the first.
        y : ignored
            Present for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the quantiles. A weight of 0 leaves the row out.

        Returns
        -------
        self
            The fitted encoder.
        """
        X, y, sample_weight = rows_to_fit(X, y, sample_weight=sample_weight)
        settings, fitted = self._settings(), self.__sklearn_is_fitted__()
        if fitted and not self._summary and self._map().bin_ids is not None:
            raise ValueError(
                "partial_fit cannot continue from from_tables, whose bins have no weights. Call "
                "fit, or start from a new PercentileDiscretizer."
            )
        if fitted and settings.zeros == "auto":
            zeros = self._summary["zeros"] if self._summary else self._map().zeros
            settings = settings._replace(zeros=zeros)
        matrix = read_matrix(X, self.n_jobs, keep_zeros=settings.zeros == "stored")
        if fitted:
            self._check_columns(matrix, X)
        described = self._describe(matrix, X, fitted)
        sizes = column_float_sizes(X, settings.special)
        if fitted and self._input_format == 1:
            values, sizes = widened(matrix.values, settings.special), NO_FLOAT_SIZES
            matrix = replace(matrix, values=values)
        return self._add_summary(self._sketch(matrix, sizes, described, sample_weight, settings))

    def _migrated(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        state = super()._migrated(state, version)
        if "_map_state" in state:
            lower = state["_map_state"]["lower"]  # end to end; a column's first value is not read
            guessed = np.r_[lower[:1], guess_above(lower[1:], state["_counts"], state["_typical"])]
            state = {"_smallest": guessed, "_float_sizes": NO_FLOAT_SIZES} | state
        if summary := state.get("_summary"):
            added = {"float_sizes": NO_FLOAT_SIZES, "weight_totals": _NO_ROWS}
            sketches = list(map(migrated_sketch, listed(summary["sketch"])))
            state["_summary"] = added | summary | {"sketch": sketches}
        return state

    def _settings(self) -> _Settings:
        check_dtype(self.dtype)
        return _Settings(
            check_int("n_bins", self.n_bins, 1, MAX_BINS),
            check_special_values(self.special_values),
            check_choice("zeros", self.zeros, ("auto", *ZERO_RULES)),
        )

    def _column_values(
        self,
        matrix: Matrix,
        names: list[str] | None,
        weights: np.ndarray | None,
        zeros: str,
        special: np.ndarray,
        float_sizes: np.ndarray,
    ) -> Iterator[ColumnValues]:
        chosen = None
        if self.columns is not None:
            chosen = column_positions("columns", self.columns, matrix.shape[1], names)
        n_threads = thread_count(self.n_jobs, matrix.size)
        values = restore_matrix_codes(matrix.values, special, float_sizes, chosen)
        return column_values(values, chosen, weights, zeros, n_threads)

    def _summarise(self, X: Any, sample_weight: Any = None) -> Summary:
        settings = self._settings()
        matrix = read_matrix(X, self.n_jobs, keep_zeros=settings.zeros == "stored")
        sizes = column_float_sizes(X, settings.special)
        return self._sketch(matrix, sizes, self._describe(matrix, X), sample_weight, settings)

    def _settle(self, X: Any) -> None:
        if self._settings().zeros == "auto":
            self.zeros = _zero_rule("auto", read_matrix(X, self.n_jobs))

    def _sketch(
        self,
        matrix: Matrix,
        sizes: np.ndarray,
        described: Summary,
        sample_weight: Any,
        settings: _Settings,
    ) -> Summary:
        if 0 in matrix.shape:
            return described
        n_bins, special, zeros = settings
        zeros, n_threads = _zero_rule(zeros, matrix), thread_count(self.n_jobs, matrix.size)
        weights = check_sample_weight(sample_weight, matrix.shape[0])
        parts = self._column_values(matrix, described["names"], weights, zeros, special, sizes)
        sketches = [
            sketch_values(part, n_bins, codes_as_held(special, part.values.dtype), n_threads)
            for part in parts
        ]
        read_as = {"zeros": zeros, "sparse": isinstance(matrix.values, Csr), "float_sizes": sizes}
        totals = _weight_totals(weights, matrix.shape[0])
        return {**described, "sketch": join_sketches(sketches), "weight_totals": totals, **read_as}

    def _summarise_fit(self) -> Summary:
        bin_map = self._map()
        bins = PackedBins(
            bin_map.offsets, bin_map.lower, self._counts, self._typical, bin_map.lower
        )
        return {
            "sketch": sketch_bins(bin_map.columns, bins),
            "zeros": bin_map.zeros,
            "sparse": self._fitted_on_sparse,
            "float_sizes": self._float_sizes,
            "weight_totals": _NO_ROWS,
        }

    def _merge_learned(self, first: Summary, second: Summary) -> Summary:
        check_same_columns(first, second)
        if first["zeros"] != second["zeros"]:
            raise ValueError(
                f"One chunk was read with zeros={first['zeros']!r}, but another with "
                f"zeros={second['zeros']!r}. Set zeros to one of them before the first chunk, or "
                "make the chunks all dense or all sparse."
            )
        runs: Any = join_runs(first["sketch"], second["sketch"], self._merge_sketches, _n_sketched)
        if not self._surely_fits(runs, first["n_columns"]):
            runs = merge_runs(runs, self._merge_sketches)  # which counts each column once
        sizes = first["float_sizes"] | second["float_sizes"]
        totals = first["weight_totals"] + second["weight_totals"]
        return {"sketch": runs, "float_sizes": sizes, "weight_totals": totals}

    def _merge_sketches(self, one: Sketch, other: Sketch) -> Sketch:
        n_threads = thread_count(self.n_jobs, len(one["values"]) + len(other["values"]))
        return merge_sketches(one, other, self._settings().n_bins, n_threads)

    def _surely_fits(self, runs: Runs[Sketch], n_columns: int) -> bool:
        """Whether the output has room for the bins, even if the runs share no column."""
        n_bins, special, _ = self._settings()
        max_binned = min(sum(map(_n_sketched, listed(runs))), n_columns)
        try:
            stride = n_bins + 1 + len(special)
            learned_width(max_binned, n_columns, stride, self.out_bits, self.keep_inputs)
        except ValueError:
            return False
        return True

    def _can_defer(self, summary: Summary, earlier: Summary) -> bool:
        return self._surely_fits(summary["sketch"], summary["n_columns"])

    def _adopt_summary(self, summary: Summary, seen: SeenColumns) -> None:
        n_bins, special, _ = self._settings()
        sketch = merge_runs(summary["sketch"], self._merge_sketches)
        n_threads = thread_count(self.n_jobs, len(sketch["values"]))
        sketch = restore_sketch_codes(sketch, special, summary["float_sizes"])
        row_weight = _mean_weight(summary["weight_totals"])
        bins = calibrate_sketch(sketch, n_bins, special, n_threads, row_weight)
        self._adopt(seen, sketch["columns"].copy(), bins, n_bins, special, summary["zeros"])
        self._fitted_on_sparse, self._float_sizes = summary["sparse"], summary["float_sizes"]

    def _adopt(
        self,
        matrix: Columns,
        columns: np.ndarray,
        bins: PackedBins,
        n_bins: int,
        special: np.ndarray,
        zeros: str,
    ) -> None:
        n_columns = matrix.shape[1]
        state = learned_state(
            bins,
            n_columns,
            n_bins=n_bins,
            special=special,
            zeros=zeros,
            out_bits=self.out_bits,
            keep_inputs=self.keep_inputs,
        )
        folded = self.out_bits is not None
        layout = BinMap(columns=columns, **state).layout(n_columns, matrix.names, folded)
        self._map_state, self._layout_state = state, layout.state()
        self._counts, self._typical, self._smallest = bins.counts, bins.typical, bins.smallest
        self.calibrated_columns_ = columns
        self._remember_columns(matrix)

    @classmethod
    def from_tables(
        cls,
        hash_keys: Any,
        hash_values: Any,
        bin_ids: Any,
        bin_values: Any,
        feature_offsets: Any,
        *,
        out_bits: int,
        keep_inputs: bool = False,
    ) -> Self:
        """Build a fitted discretizer from the tables of a twml layer.

        It takes input of any width. A value gets the id of the nearest entry of `bin_values` below
        it, or of its feature's first entry if there is none. A value equal to an entry gets the id
        that twml's search gives it, which may be on either side. For float32 input, the entries are
        rounded to float32 first. NaN gives no entry, and `zeros` is "stored".

        Inside a pipeline, wrap the result in `sklearn.frozen.FrozenEstimator`.

        Parameters
        ----------
        hash_keys, hash_values : array-like of int
            The input column ``hash_keys[i]`` is the feature with the number ``hash_values[i]``.
        bin_ids : array-like of int
            The output column for each entry of `bin_values`.
        bin_values : array-like of float
            The sorted edges of each feature, one feature after another.
        feature_offsets : array-like of int
            Where each feature's edges start in `bin_values`.
        out_bits : int
            The output has ``2**out_bits`` columns.
        keep_inputs : bool, default=False
            Whether to pass the values of the binned columns through as well.

        Returns
        -------
        PercentileDiscretizer
            A discretizer that is ready for `transform`.
        """
        columns, offsets, lower, lower_float32, ids, values = read_twml_tables(
            hash_keys, hash_values, bin_ids, bin_values, feature_offsets
        )
        self = cls(out_bits=out_bits, keep_inputs=keep_inputs, zeros="stored")
        self._map_state = listed_state(
            offsets,
            lower,
            lower_float32,
            ids,
            n_binned=len(bin_ids),
            out_bits=out_bits,
            keep_inputs=keep_inputs,
        )
        self._counts, self._typical, self._smallest = np.full(len(lower), np.nan), values, lower
        self._fitted_on_sparse, self._float_sizes = True, NO_FLOAT_SIZES
        self.calibrated_columns_ = columns
        self._layout_state = self._map().layout(columns.max(initial=-1) + 1, None, True).state()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._summary is not None or hasattr(self, "_map_state")

    def _map(self) -> BinMap:
        self._require_fitted()
        columns, state = self.calibrated_columns_, self._map_state

        def build() -> BinMap:
            return BinMap(columns=np.array(columns, dtype=np.int64), **state)

        return self._derived("map", build, columns, state)

    def _by_column(self, values: np.ndarray, skip: int) -> tuple[np.ndarray, ...]:
        view, offsets = values.view(), self._map().offsets.tolist()
        view.flags.writeable = False
        return tuple(view[offsets[k] + skip : offsets[k + 1]] for k in range(len(offsets) - 1))

    @property
    def bin_edges_(self) -> tuple[np.ndarray, ...]:
        """The edges between the bins of each binned column."""
        lower = self._map().lower
        return self._derived("edges", lambda: self._by_column(lower, 1), lower)

    @property
    def bin_counts_(self) -> tuple[np.ndarray, ...]:
        """The training weight in each bin of each binned column."""
        self._require_fitted()
        return self._derived("counts", lambda: self._by_column(self._counts, 0), self._counts)

    def transform(self, X: Any) -> Any:
        """Encode the binned columns, and pass the others through.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_columns)
            The rows to encode.

        Returns
        -------
        CSR matrix of shape (n_rows, width)
        """
        bin_map, dtype = self._map(), check_dtype(self.dtype)
        matrix = read_matrix(X, self.n_jobs, keep_zeros=bin_map.zeros == "stored")
        if bin_map.bin_ids is None:
            self._check_columns(matrix, X)
        values, special = matrix.values, bin_map.special
        if len(special) and self._input_format == 1:
            values = widened(values, special)
        elif len(special):
            sizes = self._float_sizes | column_float_sizes(X, special)
            values = restore_matrix_codes(values, special, sizes, bin_map.columns)
        return with_index_of(
            X, to_scipy(bin_map.apply(values, dtype, self.n_jobs), dtype, self._carried_layout())
        )

    def inverse_transform(self, X: Any) -> Any:
        """Replace each bin by the median of its training values.

        Parameters
        ----------
        X : sparse matrix or array-like of shape (n_rows, width)
            An output of `transform`.

        Returns
        -------
        ndarray, or CSR if fitted on sparse input, of shape (n_rows, n_columns)
        """
        bin_map, (encoded, _) = self._map(), read_csr(X, self.n_jobs)
        if encoded.shape[1] != bin_map.width:
            raise ValueError(f"X has {encoded.shape[1]} columns; transform gives {bin_map.width}.")
        n_columns = self._output_layout().n_fields
        ambiguous = len(bin_map.columns) < n_columns and self._folds()
        if ambiguous and (encoded.indices >= np.int64(bin_map.n_binned)).any():
            raise ValueError(
                "out_bits folds passed columns together, so they cannot be told apart."
            )
        result = decode(bin_map, self._typical, encoded, n_columns, self.n_jobs)
        decoded = to_scipy(result, np.float64)
        if self._fitted_on_sparse:
            return decoded
        with reserving(
            8 * encoded.shape[0] * n_columns, "The result", "Pass fewer rows at a time."
        ):
            return decoded.toarray()

    def _folds(self) -> bool:
        """Whether the input has more columns than there is room to pass through."""
        bin_map = self._map()
        return bin_map.bin_ids is not None or bin_map.n_passed < self.n_features_in_

    def _description(self) -> Description:
        training = self._smallest, self._typical, self._float_sizes
        return describe(self._map(), self._output_layout(), self._folds(), *training)

    def _digest_finder(self) -> Callable[[], Digest]:
        return self._map().digest  # in bulk, as there may be millions of fields

    def _hashed_contents(self, X: Any, inputs: Labeller) -> Iterator[HashedContents]:
        if self._map().n_passed and self._folds():
            yield folded_columns(self._map(), X, inputs, self.n_jobs)


def _weight_totals(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """The total weight, and the number of rows that have any."""
    totals = [n_rows, n_rows] if weights is None else [weights.sum(), np.count_nonzero(weights)]
    return np.array(totals, np.float64)


def _mean_weight(totals: np.ndarray) -> float:
    return float(totals[0] / totals[1]) if totals[1] else 1.0


def _n_sketched(sketch: Sketch) -> int:
    """A column's points are bounded, so it is new columns that make a sketch grow."""
    return len(sketch["columns"])


def _zero_rule(zeros: str, matrix: Matrix) -> str:
    if zeros != "auto":
        return zeros
    return "absent" if isinstance(matrix.values, Csr) else "value"
