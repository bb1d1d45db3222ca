"""What the training loop and the fits from batches need of a model in training."""

from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from skdisc._training.batches import Batch
from skdisc._training.losses import Loss, TargetSummary
from skdisc._training.settings import Settings

# The arrays that steps change, by name: the weights, with the optimizer's state beside them.
TrainedArrays = dict[str, np.ndarray]


@dataclass(slots=True, kw_only=True)
class Progress:
    """The part of an optimizer's state that every model has."""

    seed: int
    steps: int = 0  # the rows trained on so far
    targets: TargetSummary | None = None  # of the rows observed so far
    # Whether "auto" steps are kept from overshooting. A run that began without goes on without.
    guarded: bool = True

    @property
    def observed(self) -> TargetSummary:
        assert self.targets is not None
        return self.targets

    def saved(self) -> dict[str, Any]:
        """The whole state as arrays and Python values, which is how files hold it."""
        targets = self.targets and asdict(self.targets)
        return {"seed": self.seed, "steps": self.steps, "targets": targets, "guarded": self.guarded}


def load_progress(saved: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Progress`, from a saved state."""
    targets = saved["targets"] and TargetSummary(**saved["targets"])
    return {key: saved[key] for key in ("seed", "steps", "guarded")} | {"targets": targets}


def migrated_progress(saved: dict[str, Any], version: int) -> dict[str, Any]:
    """A saved state of format 1, which has no guard, or of 2, which lists it only if it is on."""
    guarded = version == 2 and "guarded" in saved
    targets = saved["targets"] and saved["targets"] | {"repeats": 0.0}
    return saved | {"guarded": guarded, "targets": targets}


def released_progress(saved: dict[str, Any]) -> dict[str, Any]:
    """Undoes `migrated_progress`, as a warm start's checkpoint is matched by a digest of this."""
    if saved["targets"] and not saved["targets"]["repeats"]:
        saved = saved | {"targets": {k: v for k, v in saved["targets"].items() if k != "repeats"}}
    return {key: value for key, value in saved.items() if key != "guarded" or value}


class Learner(Protocol):
    """What the training loop drives."""

    @property
    def state(self) -> Progress: ...

    @property
    def loss(self) -> Loss: ...

    def observe(self, batch: Batch) -> None:
        """Take note of rows that are new, before the first pass over them."""

    def train(self, batch: Batch, position: int, epoch: int) -> tuple[int, float, float]:
        """Train for a fraction of a second; return the next position, summed loss and weight."""

    def evaluate(self, batch: Batch) -> tuple[float, float]:
        """The summed loss and weight of the batch's rows."""

    def penalty(self) -> float: ...

    def is_finite(self) -> bool: ...

    def snapshot(self) -> Any:
        """A copy of the weights, for `restore`. Checkpoints hold it."""

    def restore(self, snapshot: Any) -> None: ...


class LocalLearner(Learner, Protocol):
    """A learner that holds its own weights, and so can be saved, copied and merged."""

    settings: Settings

    def reload(self, saved: dict[str, Any]) -> None:
        """Go on from a copy of a `state.saved()` that was taken between two batches."""

    def undoing_on_error(self, batch: Batch) -> AbstractContextManager[None]:
        """Guard the arrays that are shared with a fitted model while it learns from `batch`."""

    def has_intercept(self) -> bool: ...

    def scores(self, batch: Batch, slot: int) -> np.ndarray:
        """The listed rows' scores by output, under the weights in a slot: AVERAGE or WEIGHT."""

    def move_average(self, share: float) -> None:
        """Move the weights that predict this share of the way to the latest ones."""

    def shift_intercept(self, change: np.ndarray) -> None:
        """Add this to the scores, under both the average and the latest weights."""

    def expect_any_column(self) -> None:
        """The next steps may touch more than the columns of the batch that was observed last."""

    def trained_arrays(self) -> TrainedArrays: ...

    def merge_copies(self, sums: TrainedArrays, n_copies: int, share: float, epoch: int) -> None:
        """Move on by what copies of this learner learnt, each from `share` of a pass.

        `sums` adds up their `trained_arrays`.
        """
