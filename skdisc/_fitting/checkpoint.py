"""The checkpoint file: a line with the format's version, a line naming the run, then a pickle."""

import hashlib
import os
import pickle
import tempfile
import time
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from skdisc._core.fields import Fields
from skdisc.nn._layers import Layer

CHECKPOINT_VERSION = 1

_MAGIC = b"skdisc checkpoint "
_LONGEST_LINE = 100
_FEWEST_SECONDS = 1.0  # between saves
_WORK_PER_SAVE = 20  # so that saving takes about 5% of the time at most
_FREE_TO_CHANGE = ("verbose", "n_jobs")
_AFRESH = "Delete it to start afresh, or pass another path."


def identify_run(steps: list[Any], *arguments: Any) -> str:
    """A digest of the steps' classes and parameters, and of `arguments`."""
    try:
        return hashlib.sha256(ascii(_describe([steps, arguments])).encode()).hexdigest()
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(
            "checkpoint needs a pipeline that can be pickled. Replace any lambda or local "
            "function in it with a function of a module."
        ) from error


def _describe(value: Any) -> Any:
    """Plain values which, unlike a pickle, stay the same across saves and libraries' versions."""
    if isinstance(value, BaseEstimator):
        parameters = value.get_params(deep=False)
        fixed = {key: parameters[key] for key in parameters if key not in _FREE_TO_CHANGE}
        return [type(value).__name__, _describe(fixed)]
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
    return [type(layer).__name__, _describe({**vars(layer), "parents": parents})]


class Checkpoint:
    """Never overwrites a file that is not this run's checkpoint."""

    def __init__(self, path: Any, run: str) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file; got {path!r:.80}.")
        self.path, self.run = Path(path), run.encode()
        self.name = f"checkpoint={str(path)!r}"
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise ValueError(f"{self.name} must name a file in a folder that exists.")
        tempfile.TemporaryFile(dir=self.path.parent).close()  # fail now, not hours from now
        self._next_save = time.monotonic() + _FEWEST_SECONDS

    def load(self) -> dict[str, Any] | None:
        """What was saved, if anything."""
        if not self.path.exists() or self.path.stat().st_size == 0:
            return None
        with self.path.open("rb") as file:
            line = file.readline(_LONGEST_LINE)
            version = line.removeprefix(_MAGIC).strip()
            if not (line.startswith(_MAGIC) and version.isdigit()):
                raise ValueError(f"{self.name} is not a checkpoint of skdisc. Pass another path.")
            if int(version) > CHECKPOINT_VERSION:
                raise ValueError(
                    f"{self.name} is in format version {int(version)}, but this skdisc reads up "
                    f"to version {CHECKPOINT_VERSION}. Upgrade skdisc to resume it."
                )
            if file.readline(_LONGEST_LINE).strip() != self.run:
                raise ValueError(
                    f"{self.name} was written for another pipeline, or with other classes, "
                    f"validation, sample_size or warm_start. {_AFRESH}"
                )
            try:
                return dict(pickle.load(file))
            except (pickle.UnpicklingError, EOFError) as error:
                raise ValueError(f"{self.name} is damaged. {_AFRESH}") from error

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, contents: dict[str, Any]) -> None:
        """Replace the file in one step, so that it is whole whenever the process dies."""
        started = time.monotonic()
        partial = self.path.with_name(self.path.name + ".partial")
        try:
            with partial.open("wb") as file:
                file.write(b"%b%d\n%b\n" % (_MAGIC, CHECKPOINT_VERSION, self.run))
                pickle.dump(contents, file, protocol=5)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)
        now = time.monotonic()
        self._next_save = now + max(_FEWEST_SECONDS, _WORK_PER_SAVE * (now - started))
