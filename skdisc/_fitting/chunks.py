"""Some rows of any kind of table or matrix: counting, taking and stacking them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies as libraries
from scipy import sparse

from skdisc._core.csr import LAYOUT_ATTRIBUTE
from skdisc._core.matrix import carried_layout
from skdisc._core.sparse_input import read_sparse


class Chunk(NamedTuple):
    """Some examples, raw or encoded, with their y and weights checked for shape."""

    X: Any
    y: np.ndarray | None
    weights: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return count_rows(self.X)

    def take(self, rows: np.ndarray) -> "Chunk":
        others = (None if values is None else values[rows] for values in self[1:])
        return Chunk(take_rows(self.X, rows), *others)


def stack_chunks(parts: Sequence[Chunk]) -> Chunk:
    y = weights = None
    if parts[0].y is not None:
        y = stack_rows([part.y for part in parts])
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(part.n_rows) if part.weights is None else part.weights for part in parts]
        )
    return Chunk(stack_rows([part.X for part in parts]), y, weights)


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """A copy of the rows at these positions, with the fields of X."""
    if sparse.issparse(X):
        return _with_fields_of(X, _checked_csr(X)[rows])
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    if hasattr(X, "iloc"):
        return X.take(rows)
    if libraries.is_polars_dataframe(X):
        return X[rows]
    if hasattr(X, "schema") and hasattr(X, "take"):  # an Arrow table or record batch
        return X.take(rows)
    return np.asanyarray(X)[rows]


def stack_rows(parts: Sequence[Any]) -> Any:
    """The rows of one or more parts of one kind, with their fields."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if sparse.issparse(first):
        layouts = {layout.fingerprint for layout in map(carried_layout, parts) if layout}
        if len(layouts) > 1:
            raise ValueError("The batches have different layouts of fields. Encode all alike.")
        return _with_fields_of(first, sparse.vstack(parts, format="csr"))
    if isinstance(first, list | tuple):
        return list(chain.from_iterable(parts))
    if isinstance(first, np.ndarray):
        masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
        return np.ma.concatenate(parts) if masked else np.concatenate(parts)
    # A reader may choose other types for each batch, such as floats once a value is missing.
    if hasattr(first, "iloc"):
        return _stack_pandas(parts)
    if libraries.is_polars_dataframe(first):
        return libraries.get_polars().concat(parts, how="diagonal_relaxed", rechunk=True)
    arrow = libraries.get_pyarrow()
    tables = [arrow.table(part) for part in parts]
    return arrow.concat_tables(tables, promote_options="permissive").combine_chunks()


def _stack_pandas(parts: Sequence[Any]) -> Any:
    stacked = libraries.get_pandas().concat(parts, ignore_index=True)
    if stacked.ndim == 1:
        return stacked
    # pandas drops the type where the parts' categories differ, and ids would pass for numbers.
    names = [name for name, dtype in parts[0].dtypes.items() if dtype.name == "category"]
    return stacked.astype(dict.fromkeys(names, "category")) if names else stacked


def _checked_csr(X: Any) -> Any:
    """SciPy's indexing trusts the structure, so it is checked first."""
    read_sparse(X, True, None, "X")
    return X.tocsr()


def _with_fields_of(source: Any, matrix: Any) -> Any:
    if (layout := carried_layout(source)) is not None:
        setattr(matrix, LAYOUT_ATTRIBUTE, layout)
    return matrix
