"""What the driver needs of a source of rows and of a model.

The protocol of an encoder that learns from chunks is `SummarisingEncoder`, in _core/summaries.py.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from skdisc._core.csr import Csr
from skdisc._core.estimator import Columns
from skdisc._core.inputs.matrix import Matrix
from skdisc._fitting.chunks import Chunk
from skdisc._training.batches import Batch
from skdisc._training.learner import Learner, LocalLearner
from skdisc._training.loop import History
from skdisc._training.predictor import Task
from skdisc._training.settings import Settings
from skdisc._training.targets import ClassTotals

if TYPE_CHECKING:
    from skdisc._fitting.cross_fitting import CrossFitted
    from skdisc._fitting.job import Job

T = TypeVar("T")

SMALL_SAMPLE = 4096  # rows: enough to tell a poor fit, at little cost


class BatchSource(Protocol):
    """Rows that come a chunk at a time, through the fitted steps that were added so far."""

    is_local: bool  # functions run in this process, on one chunk after another
    has_offset: bool

    def begin(self, job: "Job | None", needs_sample: bool) -> None:
        """Say what will be asked for, so that one pass can serve several needs."""

    def add_step(self, transformer: Any) -> None: ...

    def add_cross_fitted(self, fit: Callable[[Chunk], "tuple[Any, CrossFitted | None]"]) -> Any:
        """Fit a step on the sample, add it with its output for those rows, and return it."""

    def reduce(self, label: str, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each chunk, and merge neighbouring summaries. `label` is for progress bars."""

    def on_sample(self, function: Callable[[Chunk], T]) -> T:
        """The function's result for a uniform sample of the rows."""

    def on_small_sample(self, function: Callable[[Chunk], T]) -> T:
        """The same for at most `SMALL_SAMPLE` rows. After `train`, it costs no pass."""

    def survey(self, job: "Job") -> tuple[Matrix, ClassTotals | None]:
        """The columns that reach the model, and what `job.count` gives for all the rows."""

    def train(self, job: "Job", learner: LocalLearner) -> tuple[LocalLearner, History]:
        """Run the training loop. The trained learner may be a copy."""


class Trainable(Protocol):
    """The part of `Model` that `Job` uses; _training/model.py describes each method."""

    random_state: Any
    n_features_in_: int
    _has_offset: bool
    _rows_for_early_stopping: int

    def _settings(self, n_columns: int | None) -> Settings: ...

    def _read_training_matrix(self, X: Any, resuming: bool) -> tuple[Csr, Matrix]: ...

    def _remember_columns(self, columns: Columns) -> None: ...

    def _count_targets(
        self, y: np.ndarray, weights: np.ndarray | None, classes: np.ndarray | None
    ) -> ClassTotals | None: ...

    def _make_task(
        self, classes: np.ndarray | None, totals: np.ndarray | None, resuming: bool
    ) -> Task: ...

    def _make_batch(
        self, task: Task, X: Csr, y: Any, weights: np.ndarray | None, offset: Any
    ) -> Batch: ...

    def _runs_trials(self, settings: Settings) -> bool: ...

    def _tune(self, settings: Settings, task: Task, batch: Batch, seed: int) -> Settings: ...

    def _new_learner(
        self, settings: Settings, task: Task, matrix: Matrix, seed: int
    ) -> LocalLearner: ...

    def _resumed_learner(
        self, settings: Settings, task: Task, *, new_data: bool
    ) -> LocalLearner: ...

    def _train_on_all(
        self, learner: Any, settings: Settings, task: Task, batch: Batch, groups: np.ndarray | None
    ) -> History: ...

    def _mends_stalls(self, settings: Settings) -> bool: ...

    def _mend_stall(self, learner: Any, task: Task, batch: Batch) -> None: ...

    def _check_fit(self, task: Task, batch: Batch) -> list[str]: ...

    def _saved_state(self) -> dict[str, Any]: ...

    def _keep(
        self, matrix: Matrix | None, task: Task, learner: Learner, history: History
    ) -> None: ...
