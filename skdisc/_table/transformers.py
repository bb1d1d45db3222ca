"""Fits and applies a transformer of any library to one column of a table."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from skdisc._columns.column import Column
from skdisc._core.csr import Csr
from skdisc._core.matrix import read_csr
from skdisc._table.fit import FieldState


def fit_transformer(
    field: FieldState, transformer: Any, column: Column, y: Any, where: str, n_jobs: int | None
) -> Csr:
    """Complete `field`, and return the output for the training rows, which may be cross-fitted."""
    fitted = field["transformer"] = clone(transformer, safe=False)
    X = _transformer_input(field, column)
    output = (
        fitted.fit_transform(X, y)
        if hasattr(fitted, "fit_transform")
        else fitted.fit(X, y).transform(X)
    )
    csr = _transformer_output(output, len(X), None, where, n_jobs)
    field["width"] = csr.shape[1]
    return csr


def apply_transformer(field: FieldState, column: Column, where: str, n_jobs: int | None) -> Csr:
    X = _transformer_input(field, column)
    output = field["transformer"].transform(X)
    return _transformer_output(output, len(X), field["width"], where, n_jobs)


def _transformer_input(field: FieldState, column: Column) -> np.ndarray:
    transformer = field["transformer"]
    tagged = hasattr(transformer, "__sklearn_tags__")
    if tagged and not get_tags(transformer).input_tags.two_d_array:
        return column.to_numpy(field["kind"], "")  # to a vectorizer, no text is an empty one
    return column.to_numpy(field["kind"], np.nan).reshape(-1, 1)


def _transformer_output(
    output: Any, n_rows: int, width: int | None, where: str, n_jobs: int | None
) -> Csr:
    name = f"the output of the transformer for {where}"
    if not sparse.issparse(output) and np.ndim(output) == 1:
        output = np.asarray(output).reshape(-1, 1)
    csr = read_csr(output, n_jobs, name=name)[0]
    expected = (n_rows, csr.shape[1] if width is None else width)
    if csr.shape != expected:
        raise ValueError(f"Expected shape {expected} for {name}; got {csr.shape}.")
    return csr
