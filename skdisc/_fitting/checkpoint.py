"""The checkpoint file: a line with the format's version, a line naming the run, then a pickle."""

import os
import pickle
import tempfile
import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from skdisc._training.learner import migrated_progress

CHECKPOINT_VERSION = 3

_MAGIC = b"skdisc checkpoint "
_MAX_LINE_BYTES = 100
_MIN_SECONDS = 1.0  # between saves
_WORK_PER_SAVE = 20  # so that saving takes about 5% of the time at most
_AFRESH = "Delete it to start afresh, or pass another path."


@dataclass(slots=True)
class SavedRun:
    """What a checkpoint holds, as a dict of these fields."""

    transformers: list[Any] | None  # None after a warm start, as the user still has them
    stream: dict[str, Any]
    classes: np.ndarray | None
    class_totals: np.ndarray | None
    learner: dict[str, Any]
    history: dict[str, Any]
    batches_done: int  # of the pass that is under way
    # By the number of its step, each `CrossFitted` as a tuple.
    cross_fitted: dict[int, tuple[Any, ...]]


def _migrated(contents: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 3:
        contents["learner"] = migrated_progress(contents["learner"], version)
    return contents | {"cross_fitted": {}} if version == 1 else contents


class Checkpoint:
    """Never overwrites a file that is not this run's checkpoint."""

    def __init__(self, path: Any, runs: list[str]) -> None:
        """`runs` are the digests that this run may have. A new file gets the first."""
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file; got {path!r:.80}.")
        self.path, self.runs, self.run = Path(path), runs, runs[0]
        self.name = f"checkpoint={str(path)!r}"
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise ValueError(f"{self.name} must name a file in a folder that exists.")
        tempfile.TemporaryFile(dir=self.path.parent).close()  # fail now, not hours from now
        self._next_save = time.monotonic() + _MIN_SECONDS

    def load(self) -> SavedRun | None:
        """What was saved, if anything."""
        if not self.path.exists() or self.path.stat().st_size == 0:
            return None
        with self.path.open("rb") as file:
            line = file.readline(_MAX_LINE_BYTES)
            version = line.removeprefix(_MAGIC).strip()
            if not (line.startswith(_MAGIC) and version.isdigit()):
                raise ValueError(f"{self.name} is not a checkpoint of skdisc. Pass another path.")
            if int(version) > CHECKPOINT_VERSION:
                raise ValueError(
                    f"{self.name} is in format version {int(version)}, but this skdisc reads up "
                    f"to version {CHECKPOINT_VERSION}. Upgrade skdisc to resume it."
                )
            self.run = file.readline(_MAX_LINE_BYTES).strip().decode("latin-1")
            if self.run not in self.runs:
                raise ValueError(
                    f"{self.name} was written for another pipeline, or with other classes, "
                    f"column names, validation, sample_size or warm_start. {_AFRESH}"
                )
            try:
                return SavedRun(**_migrated(pickle.load(file), int(version)))
            except (pickle.UnpicklingError, EOFError) as error:
                raise ValueError(f"{self.name} is damaged. {_AFRESH}") from error

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, run: SavedRun) -> None:
        """Replace the file in one step, so that it is whole whenever the process dies."""
        started = time.monotonic()
        partial = self.path.with_name(self.path.name + ".partial")
        try:
            with partial.open("wb") as file:
                file.write(b"%b%d\n%b\n" % (_MAGIC, CHECKPOINT_VERSION, self.run.encode()))
                contents = {key.name: getattr(run, key.name) for key in fields(run)}
                pickle.dump(contents, file, protocol=5)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)
        now = time.monotonic()
        self._next_save = now + max(_MIN_SECONDS, _WORK_PER_SAVE * (now - started))
