"""Which of a model's two classes is the event."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skdisc.inspection._chain import Chain


def require_one_score(chain: Chain, report: str) -> None:
    if chain.classes is not None:
        raise ValueError(
            f"{report} needs a model with one score, so at most two classes; this one has "
            f"{len(chain.classes)}. Fit one class against the rest, or see explain."
        )


def event_sign(chain: Chain, pos_label: Any, report: str) -> int:
    """1 if the score rises with the event, as a regressor's is taken to; else -1."""
    require_one_score(chain, report)
    if not is_classifier(chain.model):
        if pos_label is not None:
            raise ValueError(f"pos_label is for classifiers; {type(chain.model).__name__} is none.")
        return 1
    classes = chain.model.classes_
    if pos_label is None:
        if classes.dtype.kind in "biufO" and classes.tolist() == [0, 1]:
            return 1
        raise ValueError(
            f"Pass pos_label to say which of {classes.tolist()!r} is the event, such as a default; "
            "a guess could reverse the result."
        )
    if np.ndim(pos_label) == 0:
        for sign, label in zip((-1, 1), classes, strict=True):
            if label == pos_label:
                return sign
    raise ValueError(f"pos_label must be one of {classes.tolist()!r}; got {pos_label!r}.")
