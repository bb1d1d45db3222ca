"""One-hot encoding by a dictionary of values per column."""

import sys
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from skdisc._columns.category_cells import as_categories, as_first_released
from skdisc._columns.column import Column
from skdisc._columns.from_numpy import read_array
from skdisc._columns.table import Table, read_table
from skdisc._core.csr import check_dtype, to_scipy
from skdisc._core.descriptions.blocks import Categories, InputColumn
from skdisc._core.descriptions.description import Description
from skdisc._core.estimator import Columns
from skdisc._core.inputs.empty_rows import rows_to_fit
from skdisc._core.inputs.matrix import check_not_empty
from skdisc._core.inputs.row_index import with_index_of
from skdisc._core.layout import Layout
from skdisc._core.params import check_choice, check_int
from skdisc._core.summaries import Deferred, SeenColumns, SummarisingEncoder, Summary, pair_columns
from skdisc._core.threads import map_in_threads, max_threads
from skdisc._core.user_warnings import warn_user
from skdisc._table.categories import (
    HANDLE_UNKNOWN,
    Counts,
    choose_categories,
    common_kind,
    count_categories,
    count_levels,
    fitted_counts,
    join_counts,
    keep_frequent,
    tidy_counts,
    total_counts,
)
from skdisc._table.dictionaries import (
    Dictionary,
    category_rule,
    check_plain,
    check_some_can_match,
    compile_plan,
    given_dictionaries,
    repeat_entries,
)
from skdisc._table.field_plan import encode_fields, other_spellings
from skdisc._table.one_hot import EncodingPlan
from skdisc._table.rounded_ids import check_exact_ids
from skdisc._table.spellings import case_warning

_COUNTS_PER_CATEGORY, _MIN_COUNTS = 16, 2**16  # that a summary keeps under max_categories


class BatchOneHotEncoder(SummarisingEncoder):
    """One-hot encode every column, with learnt or given categories.

    Values can be integers, floats, booleans or strings. Integers are exact over all of int64 and
    uint64. 3 and 3.0 are the same category, and so are True and 1. NaN, None and NA form one
    missing category. Text is matched as in `TableEncoder`, whatever its outer spaces.
    A cell that a sparse matrix does not store is the value 0, and an array with more than two
    dimensions is flattened after its first axis.

    Parameters
    ----------
    values : list, optional
        The categories, in the order of their output columns. Give one list for each column, a flat
        list that `lengths` splits, or a flat list that applies to every column. A value that is
        listed twice sets both of its columns. For float32 input, floats are rounded to float32
        first. By default, `fit` learns the categories.
    lengths : list of int, optional
        How many of the flat `values` belong to each column.
    min_frequency : int, default=1
        How often a category has to occur in `fit` to get a column. Ignored with `values`.
    max_categories : int, optional
        Keep only this many of each column's most frequent categories. Ignored with `values`.
    handle_unknown : {"ignore", "bucket", "error"}, default="ignore"
        What to do with a value that has no column. "ignore" gives it no entry, "bucket" puts it
        into one more column of its field, and "error" raises a ValueError.
    dtype : data type, default=np.float32
        The type of the output's values.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's categories. Learnt ones are sorted, with numbers before strings, or keep the
        order of an ordered categorical. The missing category comes last, as NaN in an array of
        floats and as None in an array of objects.
    fields_ : mapping
        Maps each input column's name to its output columns.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The names of the input columns. Defined only if they are all strings.

    Examples
    --------
    >>> from skdisc import BatchOneHotEncoder
    >>> encoder = BatchOneHotEncoder([2, 4, 1, 3, 5], lengths=[2, 3], dtype=int)
    >>> encoder.fit_transform([[2, 3], [4, 1], [2, 5]]).toarray()
    array([[1, 0, 0, 1, 0],
           [0, 1, 1, 0, 0],
           [1, 0, 0, 0, 1]])
    """

    categories_: Any = Deferred()
    _category_counts: Any = Deferred()
    _handle_unknown: Any = Deferred()
    _spellings: Any = Deferred()  # each column's untidy texts in `fit`
    _n_levels: Any = Deferred()  # of each column, if it is an ordered categorical

    def __init__(
        self,
        values: Any = None,
        *,
        lengths: Any = None,
        min_frequency: int = 1,
        max_categories: int | None = None,
        handle_unknown: str = "ignore",
        dtype: Any = np.float32,
        n_jobs: int | None = None,
    ) -> None:
        self.values = values
        self.lengths = lengths
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.handle_unknown = handle_unknown
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's categories, or check the given ones.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list of dicts
            The values, one row per sample.
        y : ignored
            Present for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted encoder.
        """
        X, y = rows_to_fit(X, y)
        self._check_settings()
        table = read_table(X, self.n_jobs, flatten=True)
        check_not_empty(table.shape)
        columns = _read_columns(table)
        n_threads = max_threads(self.n_jobs, table.shape[0] * table.shape[1])
        for position, column in enumerate(columns):
            check_exact_ids(column, None, table.where(position))
        if self.values is None:
            dictionaries = map_in_threads(self._learn, columns, n_threads)
        else:
            dictionaries = given_dictionaries(self.values, self.lengths, len(columns))
        for position, own in enumerate(dictionaries):
            if not own.is_clean and (text := case_warning(own.categories, table.where(position))):
                warn_user(text)
        self._adopt(table, dictionaries)
        self._float32_inputs = None if self.values is None else _float32_positions(columns)
        self._summary = None
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a chunk of rows to the counts of the categories.

        A new category takes its sorted place, which moves the later output columns. With
        `max_categories`, memory is bounded: once a column has more than
        ``max(2**16, 16 * max_categories)`` distinct values, the counts may be too low. After `fit`,
        the categories that it left out are counted from zero again.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list of dicts
            The values, one row per sample.
        y : ignored
            Present for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted encoder.
        """
        X, y = rows_to_fit(X, y)
        if not self.__sklearn_is_fitted__():
            return self._add_summary(self._summarise(X))
        table = self._read_like_fit(X)
        return self._add_summary(self._count(table, self._describe(table, X, continuing=True)))

    def _check_settings(self) -> None:
        check_dtype(self.dtype)
        check_choice("handle_unknown", self.handle_unknown, HANDLE_UNKNOWN)
        check_int("min_frequency", self.min_frequency, 1)
        if self.max_categories is not None:
            check_int("max_categories", self.max_categories, 1)
        if self.values is None and self.lengths is not None:
            raise ValueError("lengths splits values, which is None; give both or neither.")

    def _migrated(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        n_columns = len(state.get("categories_", ()))
        added = {"_spellings": [[]] * n_columns, "_n_levels": [0] * n_columns}
        return super()._migrated(state, version) | added

    def _adopt(self, table: Columns, dictionaries: list[Dictionary]) -> None:
        categories, counts, spellings, n_levels, _ = map(list, zip(*dictionaries, strict=True))
        sizes = [len(values) + (self.handle_unknown == "bucket") for values in categories]
        self._layout_state = Layout.of_blocks(table.names, sizes).state()
        self.categories_, self._handle_unknown = categories, self.handle_unknown
        self._category_counts = counts if self.values is None else None
        self._spellings, self._n_levels = spellings, n_levels
        self._remember_columns(table)

    def _summarise(self, X: Any, sample_weight: Any = None) -> Summary:
        table = read_table(X, self.n_jobs, flatten=True)
        return self._count(table, self._describe(table, X))

    def _count(self, table: Table, described: Summary) -> Summary:
        self._check_settings()
        columns = _read_columns(table) if table.shape[0] else []
        n_threads = max_threads(self.n_jobs, table.shape[0] * table.shape[1])
        counted = map_in_threads(self._count_column, columns, n_threads)
        return {**described, "columns": counted}

    def _count_column(self, column: Column) -> Summary:
        counted = column if self.values is None else Column.of_nulls(0)
        return self._bounded(column, count_categories(counted))

    def _bounded(self, column: Column, seen: Counts) -> Summary:
        kind = "nothing" if column.is_null() else column.kind
        return {"kind": kind, "counts": keep_frequent(seen, self._max_counts())._asdict()}

    def _max_counts(self) -> int:
        if self.max_categories is None:
            return sys.maxsize
        return max(_COUNTS_PER_CATEGORY * int(self.max_categories), _MIN_COUNTS)

    def _summarise_fit(self) -> Summary:
        columns, counts = [], self._category_counts
        for i, values in enumerate(self.categories_):
            column = read_array(values, "the categories")
            seen = (
                fitted_counts(values, counts[i], self._n_levels[i])
                if counts
                else count_categories(Column.of_nulls(0))
            )
            columns.append(self._bounded(column, seen))
        return {"columns": columns}

    def _merge_learned(self, first: Summary, second: Summary) -> Summary:
        described, pairs = pair_columns(
            first,
            second,
            lambda n_rows: self._count_column(Column.of_nulls(n_rows)),
            any_order=first["records"] or second["records"] or not first["names"],
        )
        columns = [
            {
                "kind": common_kind(one["kind"], other["kind"]),
                "counts": join_counts(one["counts"], other["counts"], self._max_counts()),
            }
            for one, other, _ in pairs
        ]
        return {**described, "columns": columns}

    def _can_defer(self, summary: Summary, earlier: Summary) -> bool:
        return self.values is None

    def _adopt_summary(self, summary: Summary, seen: SeenColumns) -> None:
        if self.values is None:
            limit, tidies = self._max_counts(), summary["input_format"] >= 3
            dictionaries = [
                self._choose(total_counts(column["counts"], limit), column["kind"], tidies)
                for column in summary["columns"]
            ]
        else:
            dictionaries = given_dictionaries(self.values, self.lengths, seen.shape[1])
        self._adopt(seen, dictionaries)
        self._float32_inputs = None  # a summary does not tell

    def _read_like_fit(self, X: Any) -> Table:
        table = read_table(X, self.n_jobs, self._fitted_names(), self._column_labels, flatten=True)
        if isinstance(X, list | tuple) and not X:
            table = Table((0, self.n_features_in_), table.names, lambda *_: Column.of_nulls(0))
        self._check_columns(table, X)
        if self._input_format == 1:
            return table.changed(lambda _, column: as_first_released(column, True, False))
        return table

    def _learn(self, column: Column) -> Dictionary:
        return self._choose(count_categories(column), column.kind, tidies=True)

    def _choose(self, seen: Counts, kind: str, tidies: bool) -> Dictionary:
        seen, spellings = tidy_counts(seen, kind, spells_numbers=False) if tidies else (seen, [])
        categories, counts = choose_categories(seen, kind, self.min_frequency, self.max_categories)
        n_levels = count_levels(categories, seen)
        return Dictionary(categories, counts, spellings, n_levels, seen.is_clean)

    def transform(self, X: Any) -> Any:
        """Encode X.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list of dicts
            The columns seen in `fit`.

        Returns
        -------
        CSR matrix of shape (n_rows, n_output_columns)
        """
        self._require_fitted()
        dtype, table = check_dtype(self.dtype), self._read_like_fit(X)
        columns, tidies = _read_columns(table), self._input_format >= 3
        for position, (column, values) in enumerate(zip(columns, self.categories_, strict=False)):
            check_some_can_match(column, values, table.where(position), tidies)
            check_exact_ids(column, values, table.where(position), tidies)
        rounded = _float32_positions(columns) if self._category_counts is None else ()

        def build() -> tuple[EncodingPlan, Any]:
            layout, unknown = self._output_layout(), self._handle_unknown
            return compile_plan(self.categories_, rounded, layout, unknown, tidies)

        sources = self._layout_state, *self.categories_
        plan, copies = self._derived(f"plan {rounded}", build, *sources)
        inputs = [
            as_categories(*pair).cells for pair in zip(columns, self.categories_, strict=False)
        ]
        csr = encode_fields(plan, inputs, table.shape[0], table.where, dtype, self.n_jobs)
        if copies is not None:
            csr = repeat_entries(csr, copies, dtype)
        return with_index_of(X, to_scipy(csr, dtype, self._carried_layout()))

    def _replaceable_state(self) -> list[Any]:
        return self.categories_

    def _description(self) -> Description:
        layout, categories = self._output_layout(), list(self.categories_)
        unknown, given = self._handle_unknown, self._category_counts is None
        tidies, seen, n_levels = self._input_format >= 3, self._spellings, self._n_levels

        def spellings(field: int) -> dict[str, str | None]:
            rule = category_rule(categories[field], unknown, tidies)
            return other_spellings(rule, categories[field], seen[field])

        def field_block(field: int) -> Categories:
            source = InputColumn(field, kind=None, tidies=tidies)
            return Categories(
                layout.block(field),
                source,
                categories[field],
                unknown,
                given,
                n_levels[field],
                partial(spellings, field),
            )

        return Description(layout, field_block)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


def _read_columns(table: Table) -> list[Column]:
    return [check_plain(table.column(i), table.where(i)) for i in range(table.shape[1])]


def _float32_positions(columns: list[Column]) -> tuple[int, ...]:
    return tuple(i for i, column in enumerate(columns) if column.is_float32)
