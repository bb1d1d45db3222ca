"""Column labels of any type, as plain values that can be compared and saved."""

import datetime as dt
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from skdisc._core.inputs.libraries import (
    has_index,
    is_null,
)

_MAX_LISTED = 5


def plain_label(label: Any) -> Any:
    """Equal labels give equal results: a string, a number, None or a tuple of those."""
    if type(label) in (str, int) or label is None:
        return label
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = label.astype(f"{label.dtype.char}8[us]")
    if isinstance(label, np.generic):
        return plain_label(label.item())
    if isinstance(label, str):
        return str.__str__(label)
    if isinstance(label, tuple):
        return tuple(map(plain_label, label))
    if isinstance(label, Integral):
        return int(label)
    if is_null(label) or label != label:
        return None
    if isinstance(label, Real):
        return float(label)
    if isinstance(label, dt.datetime) and label.tzinfo is not None:
        label = label.astimezone(dt.UTC)
    if isinstance(label, dt.date):
        return ("date", label.isoformat().removesuffix("T00:00:00"))
    if isinstance(label, dt.timedelta):
        return ("duration", label.total_seconds())
    return (type(label).__name__, str(label))


def split_labels(given: Iterable[Any]) -> tuple[list[str] | None, list[Any] | None]:
    """(names, None) if all are strings, as only those name features; else (None, plain labels)."""
    labels = list(given)
    if all(isinstance(label, str) for label in labels):
        return labels, None
    return None, list(map(plain_label, labels))


def is_reordering(labels: list[Any], known: list[Any]) -> bool:
    return labels != known and len(labels) == len(set(known)) and set(labels) == set(known)


def row_labels(X: Any) -> list[Any]:
    """Those of a list of named tuples or of pandas series, which are read by position."""
    row: Any = X[0] if isinstance(X, list | tuple) and X else None
    return list(map(plain_label, row.index if has_index(row) else getattr(row, "_fields", ())))


def other_labels_message(labels: list[Any], known: list[Any]) -> str:
    """In scikit-learn's words, which its checks and its users' code look for."""
    lines = ["The feature names should match those that were passed during fit."]
    for title, odd in [
        ("Feature names unseen at fit time:", set(labels) - set(known)),
        ("Feature names seen at fit time, yet now missing:", set(known) - set(labels)),
    ]:
        if odd:
            listed = [f"- {label}" for label in sorted(odd, key=str)]
            lines += [title, *listed[:_MAX_LISTED], *["- ..."] * (len(listed) > _MAX_LISTED)]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    lines.append(
        f"The columns are labelled {labels!r:.200}, but were {known!r:.200}. Give them the labels "
        "of fit, or pass an array to match them by position."
    )
    return "\n".join(lines)
