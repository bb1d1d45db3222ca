"""Which run a checkpoint belongs to: a digest of the pipeline and of fit_stream's arguments.

The digest of a program's run must stay the same from one release to the next.
"""

import copy
import hashlib
import pickle
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from skdisc._core.estimator import added_defaults
from skdisc._core.fields import Fields
from skdisc.nn._layers import Layer

_FREE_TO_CHANGE = ("verbose", "n_jobs")


def identify_run(steps: list[Any], *arguments: Any) -> str:
    """A digest of the steps' classes and parameters, and of `arguments`."""
    try:
        return hashlib.sha256(ascii(_describe([steps, arguments])).encode()).hexdigest()
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(
            "checkpoint needs a pipeline that can be pickled. Replace any lambda or local "
            "function in it with a function of a module."
        ) from error


def with_adagrad(steps: list[Any]) -> list[Any] | None:
    """The same run under the default optimizer of formats 1 and 2, which "auto" is on batches."""
    if getattr(steps[-1], "optimizer", None) != "auto":
        return None
    return [*steps[:-1], copy.copy(steps[-1]).set_params(optimizer="adagrad")]


def _describe(value: Any) -> Any:
    """Plain values which, unlike a pickle, stay the same across saves and libraries' versions."""
    if isinstance(value, BaseEstimator):
        return _describe_parameters(value, value.get_params(deep=False))
    if isinstance(value, Layer):
        layers = [value]
        for layer in layers:  # grows; a shared layer is listed once
            parents = dict.fromkeys(p for p in _parents(layer) if isinstance(p, Layer))
            layers += [parent for parent in parents if parent not in layers]
        return [_describe_layer(layer, layers) for layer in layers]
    if isinstance(value, Fields):
        return value._layout.fingerprint
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.number)):
        return np.dtype(value).str
    if isinstance(value, dict):
        return sorted(ascii(_describe(item)) for item in value.items())
    if isinstance(value, list | tuple):
        return list(map(_describe, value))
    if isinstance(value, np.ndarray | np.generic):
        if value.ndim == 0 or value.dtype.kind not in "biuf":
            return _describe(value.tolist())
        digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        return [value.dtype.str, value.shape, digest]
    if isinstance(value, str | int | float | None):
        return value
    return joblib.hash(value, "sha1", coerce_mmap=True)


def _parents(layer: Layer) -> tuple[Any, ...]:
    return getattr(layer, "parents", ())


def _describe_layer(layer: Layer, layers: list[Layer]) -> Any:
    parents = [layers.index(p) if isinstance(p, Layer) else None for p in _parents(layer)]
    return _describe_parameters(layer, {**vars(layer), "parents": parents})


def _describe_parameters(owner: Any, parameters: dict[str, Any]) -> Any:
    """Leaves out those that the class gained after its first release, at their defaults."""
    defaults = added_defaults(type(owner))
    kept = {
        key: value
        for key, value in parameters.items()
        if key not in _FREE_TO_CHANGE
        and not (key in defaults and _describe(value) == _describe(defaults[key]))
    }
    return [type(owner).__name__, _describe(kept)]
