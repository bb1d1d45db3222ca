"""Refuses class labels that are most likely one class spelt in two ways."""

import unicodedata
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np


def is_categorical(y: Any) -> bool:
    """Whether the type of y lists its classes, so that the user has chosen them."""
    if getattr(getattr(y, "dtype", None), "name", None) == "category":  # also a bare Categorical
        return True
    if hasattr(getattr(y, "type", None), "index_type"):  # also an Arrow array without chunks
        return True
    view = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(view, nw.DataFrame):
        return all(dtype in (nw.Categorical, nw.Enum) for dtype in view.schema.values())
    return isinstance(view, nw.Series) and view.dtype in (nw.Categorical, nw.Enum)


def check_spellings(classes: np.ndarray, categorical: Callable[[], bool]) -> None:
    """`classes` are the distinct labels of y. `categorical` is asked only where it decides."""
    if classes.dtype.kind not in "OUT":
        return
    texts = [label for label in classes.tolist() if isinstance(label, str)]
    by_text: dict[str, str] = {}
    by_lower: dict[str, str] = {}
    for label in texts:
        text = unicodedata.normalize("NFC", label.strip())
        if not text and len(texts) > 2:  # beside one other label, a blank may well mean "no"
            raise ValueError(
                f"y holds the blank label {label!r}, which is how some readers give an empty "
                "cell. Drop the rows with missing labels, or give their class a name."
            )
        if (other := by_text.setdefault(text, label)) != label:
            raise ValueError(
                f"y holds the labels {other!a} and {label!a}, which differ only in outer "
                "spaces or Unicode form. Spell each class in one way, as with "
                f"y.str.strip().str.normalize('NFC')."
            )
        other = by_lower.setdefault(text.lower(), label)
        if other != label and len(text) > 1 and not categorical():
            raise ValueError(
                f"y holds the labels {other!r} and {label!r}, which differ only in case. "
                f"Spell each class in one way, as with y.str.lower(). If they are two "
                f"classes, make y categorical, as with y.astype('category')."
            )


def check_known_spellings(labels: np.ndarray, classes: np.ndarray, y: Any) -> None:
    """Another spelling of a known class would be scored as a wrong prediction."""
    if labels.dtype.kind in "OUT":
        unknown = sorted(set(labels.ravel().tolist()) - set(classes.tolist()), key=str)
        known = {_folded(label): label for label in classes.tolist()}
        for label in unknown:
            if _folded(label) in known:
                check_spellings(
                    np.array([known[_folded(label)], label], object), lambda: is_categorical(y)
                )


def _folded(label: Any) -> Any:
    return unicodedata.normalize("NFC", label.strip()).lower() if isinstance(label, str) else label
