"""Checks of y, class weights and offsets."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import type_of_target

from skdisc._core.inputs.dense_input import as_array
from skdisc._core.inputs.row_arrays import exact_array, missing_cells
from skdisc._core.params import check_real, check_row_values, refuse_column_name
from skdisc._core.user_warnings import warn_user
from skdisc._training.losses import Loss
from skdisc._training.row_losses import EXP

_CHUNK = 1 << 16
_MAX_CLASSES = 1 << 24  # class numbers are float32


def read_labels(y: Any, name: str) -> np.ndarray:
    """Labels or targets in their own type and shape, none of them missing."""
    if sparse.issparse(y):
        raise TypeError(f"{name} is sparse, but dense data is required; pass {name}.toarray().")
    values = exact_array(y, name)
    if values.dtype.kind in "OMmf" and (missing := missing_cells(values)).any():
        raise ValueError(
            f"{name} holds {values[missing][0]} at row {np.atleast_1d(missing).nonzero()[0][0]}; "
            "drop the rows with missing labels or targets (NaN, null or masked), or fill them in."
        )
    return values


def read_column(y: Any, n_rows: int, name: str) -> np.ndarray:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    refuse_column_name(name, y)
    y = read_labels(y, name)
    if y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True, input_name=name)
    if len(y) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(y)} values for {n_rows} rows."
        )
    return y


def read_values(y: Any, n_rows: int, loss: Loss, name: str) -> np.ndarray:
    """A regression's targets, as float64."""
    values = check_row_values(name, read_column(y, n_rows, name), n_rows)
    loss.check_targets(values, name)
    return values


def _distinct(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "biu":
        ends = np.array([labels.min(), labels.max()])
        if int(ends[1]) - int(ends[0]) <= 1:  # the usual labels, without hashing each
            return ends
    return np.unique(labels)


def find_classes(labels: np.ndarray, name: str) -> np.ndarray:
    try:
        chunks = [_distinct(labels[at : at + _CHUNK]) for at in range(0, len(labels), _CHUNK)]
        classes = np.unique(np.concatenate(chunks or [labels]))
    except TypeError:
        raise ValueError(
            f"{name} holds missing labels, or both strings and numbers. Drop the rows without a "
            "label, and give all labels one type."
        ) from None
    assert_all_finite(classes, input_name=name)
    # Twice, or scikit-learn would warn that every label is different.
    kind = type_of_target(np.repeat(classes, 2), input_name=name, raise_unknown=True)
    if kind not in ("binary", "multiclass") or len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"Unknown label type: {kind}. {name} must hold class labels; use a regressor for "
            "continuous values or rates."
        )
    if len(classes) < 2:
        raise ValueError(
            f"A classifier needs at least two classes, but {name} has {len(classes)} class: "
            f"{classes.tolist()}."
        )
    return classes


def number_labels(labels: np.ndarray, classes: np.ndarray, name: str) -> np.ndarray:
    """Each label's position in `classes`, as float32."""
    numbers = np.empty(len(labels), np.float32)
    for start in range(0, len(labels), _CHUNK):
        chunk = labels[start : start + _CHUNK]
        try:
            if len(classes) == 2:
                found = (chunk == classes[1]).astype(np.intp)
            else:
                integers = {chunk.dtype.kind, classes.dtype.kind} == {"i", "u"}  # else as floats
                places = np.searchsorted(
                    classes, chunk.astype(classes.dtype) if integers else chunk
                )
                found = np.minimum(places, len(classes) - 1)
            unknown = classes[found] != chunk
        except TypeError:
            raise ValueError(
                f"{name} holds labels that are missing, or not of the type of {classes}."
            ) from None
        if unknown.any():
            row = start + int(unknown.argmax())
            raise ValueError(
                f"{name} holds the label {labels[row : row + 1].tolist()[0]!r} at row {row}, "
                f"which is not among the classes {classes}."
            )
        numbers[start : start + _CHUNK] = found
    return numbers


class ClassTotals(NamedTuple):
    """The summed weight of each class in some rows, which may hold only one."""

    classes: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, weights: np.ndarray | None, classes: np.ndarray | None) -> Self:
        classes = _classes_so_far(labels) if classes is None else classes
        numbers = number_labels(labels, classes, "y").astype(np.intp)
        return cls(classes, np.bincount(numbers, weights, len(classes)).astype(np.float64))

    def merged(self, other: "ClassTotals") -> "ClassTotals":
        labels, totals = (np.concatenate(both) for both in zip(self, other, strict=True))
        return self.of(labels, totals, None)


def _classes_so_far(labels: np.ndarray) -> np.ndarray:
    try:
        alike = bool((labels == labels[0]).all())
    except TypeError:  # missing labels, which `find_classes` names
        alike = False
    return labels[:1].copy() if alike else find_classes(labels, "y")


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The weight of each class, given its summed sample weight."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return 1 / (len(classes) * np.where(totals > 0, totals / totals.sum(), 1))
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            "class_weight must be None, 'balanced' or a dict from label to weight; "
            f"got {class_weight!r}."
        )
    for label, weight in class_weight.items():
        check_real(f"class_weight[{label!r}]", weight, 0)
    keys = [_weight_key(label, class_weight) for label in classes]
    unweighted = classes[[key not in class_weight for key in keys]].tolist()
    if unweighted and (unknown := [key for key in class_weight if key not in keys]):
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, which lists {unknown} instead. "
            "Give its keys the values and the type of the labels."
        )
    return np.array([class_weight.get(key, 1) for key in keys], np.float64)


def _weight_key(label: Any, class_weight: Mapping[Any, Any]) -> Any:
    """As in scikit-learn, the key 1 also serves the label "1"."""
    if isinstance(label, str) and label not in class_weight:
        with suppress(ValueError):
            return int(label)
    return label


def warn_of_plain_exposure(offsets: np.ndarray | None, link: int) -> None:
    """Years of cover end at exactly 1, while a logarithm of 1 would be an exposure of 2.718."""
    if link == EXP and offsets is not None and offsets.max(initial=0) == 1 and offsets.min() > 0:
        warn_user(
            "The offsets lie above 0 and reach exactly 1, as an exposure in years does. With this "
            "loss an offset is a logarithm: pass np.log(exposure), or 0 for one year."
        )


def read_offsets(offset: Any, n_rows: int, n_outputs: int, name: str) -> np.ndarray | None:
    """One finite float64 per row and output."""
    if offset is None:
        return None
    if n_outputs == 1:
        return check_row_values(name, offset, n_rows).reshape(n_rows, 1)
    values = as_array(offset, name)
    if values.ndim == 0:
        values = np.broadcast_to(values, (n_rows, n_outputs))
    if values.shape != (n_rows, n_outputs):
        raise ValueError(
            f"{name} must have one value per row and class, shape ({n_rows}, {n_outputs}); got "
            f"shape {values.shape}."
        )
    return np.column_stack([check_row_values(name, column, n_rows) for column in values.T])
