"""Fits and applies a transformer of any library to one column of a table."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from skdisc._columns.column import Column
from skdisc._core.csr import Csr
from skdisc._core.inputs.libraries import (
    library_of,
)
from skdisc._core.inputs.matrix import read_csr
from skdisc._core.inputs.row_arrays import exact_array
from skdisc._table.field_state import FieldState


def fit_transformer(
    field: FieldState, transformer: Any, column: Column, y: Any, where: str, n_jobs: int | None
) -> Csr:
    """Complete `field`, and return the output for the training rows, which may be cross-fitted."""
    fitted = field["transformer"] = clone(transformer, safe=False)
    X = _transformer_input(field, column)
    if isinstance(y, np.ma.MaskedArray) or library_of(y) == "pyarrow":
        y = exact_array(y, "y")  # scikit-learn would drop the mask, or a dictionary's nulls
    with config_context(transform_output="default"):  # its output may be sparse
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
    with config_context(transform_output="default"):
        output = field["transformer"].transform(X)
    return _transformer_output(output, len(X), field["width"], where, n_jobs)


def _transformer_input(field: FieldState, column: Column) -> np.ndarray:
    if _takes_one_dimension(field["transformer"]):
        return column.to_numpy(field["kind"], "")  # to a vectorizer, no text is an empty one
    return column.to_numpy(field["kind"], np.nan).reshape(-1, 1)


def _takes_one_dimension(step: Any) -> bool:
    """Composites do not forward this tag, so the steps that get the input are asked."""
    if isinstance(step, FrozenEstimator):
        return _takes_one_dimension(step.estimator)
    if isinstance(step, FeatureUnion):
        return any(_takes_one_dimension(member) for _, member in step.transformer_list)
    if isinstance(step, Pipeline):
        working = (inner for _, inner in step.steps if hasattr(inner, "transform"))
        return _takes_one_dimension(next(working, None))
    return hasattr(step, "__sklearn_tags__") and not get_tags(step).input_tags.two_d_array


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
