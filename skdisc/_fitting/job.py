"""One fit of a model from chunks. Sources reach the model only through it."""

import copy
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np
from sklearn.base import clone

from skdisc._core.inputs.matrix import Matrix
from skdisc._core.params import draw_seed
from skdisc._fitting.chunks import Chunk
from skdisc._training import drift
from skdisc._training.batches import Batch
from skdisc._training.learner import LocalLearner
from skdisc._training.loop import History
from skdisc._training.model import Model
from skdisc._training.predictor import Task
from skdisc._training.targets import ClassTotals


class Start(Enum):
    AFRESH = "every step learns from nothing"
    WARM = "as in `fit` with the model's warm_start: the weights stay, and the rows are new"
    CONTINUED = "as in `partial_fit`: the transformers stay, and the rows follow the old ones"


class Job:
    """Works on a copy of the user's model. It can be pickled, to serve on other machines."""

    task: Task  # from `set_task` on
    totals: np.ndarray | None

    def __init__(
        self, model: Model, start: Start, classes: np.ndarray | None, has_offset: bool
    ) -> None:
        self.start, self.resuming = start, start is not Start.AFRESH
        self.model: Model = copy.copy(model) if self.resuming else clone(model)
        self.classes, self.has_offset = classes, has_offset
        if start is Start.CONTINUED:
            self.has_offset |= model._has_offset
        if self.resuming and classes is None:
            self.classes = getattr(model, "classes_", None)
        # Checked before the long passes; the width comes later.
        self.settings = self.model._settings(None).for_batches()
        self.seed = 0 if self.resuming else draw_seed(self.model.random_state)

    @property
    def runs_trials(self) -> bool:
        return not self.resuming and self.model._runs_trials(self.settings)

    @property
    def needs_count(self) -> bool:
        """Whether y must be read before training; `class_weight="balanced"` always needs it."""
        return not self.resuming or isinstance(getattr(self.model, "class_weight", None), str)

    def stops_early(self, n_rows: int) -> bool:
        return self.settings.stops_early(n_rows, self.model._rows_for_early_stopping)

    def count(self, chunk: Chunk) -> ClassTotals | None:
        """Check a chunk's y, and count its classes if it has any."""
        assert chunk.y is not None
        return self.model._count_targets(chunk.y, chunk.weights, self.classes)

    def measure(self, X: Any) -> tuple[Matrix, int]:
        """Check encoded rows. Returns their columns, without the rows, and their bytes."""
        csr, matrix = self.model._read_training_matrix(X, self.resuming)
        columns = replace(matrix, values=np.empty((0, csr.shape[1]), np.int8))
        return columns, csr.data.nbytes + csr.indices.nbytes

    def set_task(self, columns: Matrix, counted: ClassTotals | None) -> None:
        classes, self.totals = counted or (self.classes, None)
        self.task = self.model._make_task(classes, self.totals, self.resuming)
        self.task.has_offset = self.has_offset
        self.columns, self.settings = columns, self.model._settings(columns.shape[1]).for_batches()
        if not self.resuming:
            self.model._remember_columns(columns)

    def read(self, chunk: Chunk) -> Batch:
        """From encoded rows. `class_weight` may leave it none."""
        csr, _ = self.model._read_training_matrix(chunk.X, True)
        return self.model._make_batch(self.task, csr, chunk.y, chunk.weights, chunk.offsets)

    def tune(self, sample: Chunk, quietly: bool) -> float | None:
        """The `alpha_factor` that trials on the sample choose."""
        settings = replace(self.settings, verbose=0) if quietly else self.settings
        return self.model._tune(settings, self.task, self.read(sample), self.seed).alpha_factor

    def make_learner(self) -> LocalLearner:
        if not self.resuming:
            return self.model._new_learner(self.settings, self.task, self.columns, self.seed)
        is_warm = self.start is Start.WARM
        learner = self.model._resumed_learner(self.settings, self.task, new_data=is_warm)
        if not is_warm:
            learner.reload(learner.state.saved())  # its arrays were still the user's
        return learner

    def train_in_memory(self, learner: LocalLearner, rows: Chunk) -> tuple[LocalLearner, History]:
        """As `fit` does where it sets no rows aside."""
        batch = self.read(rows)
        if not len(batch.rows):
            raise ValueError("class_weight leaves every row of y with a weight of zero.")
        return learner, self.model._train_on_all(learner, self.settings, self.task, batch, None)

    @property
    def mends_stalls(self) -> bool:
        return not self.resuming and self.model._mends_stalls(self.settings)

    def mend_stall(self, learner: LocalLearner, sample: Chunk) -> LocalLearner:
        if len((batch := self.read(sample)).rows):
            self.model._mend_stall(learner, self.task, batch)
        return learner

    def catch_up(self, learner: LocalLearner, draw: drift.Draw) -> None:
        """Let a resumed learner that was trained follow any drift in its new rows."""
        learner.expect_any_column()
        n_rows = learner.state.observed.rows
        if self.start is Start.WARM:
            drift.catch_up(learner, drift.measure(learner, draw, n_rows, is_trained=True))
            return
        before = self.model._resumed_learner(self.settings, self.task, new_data=False)
        n_rows -= 0.0 if before.state.targets is None else before.state.observed.rows
        if drift.lags(before.state, n_rows):
            drift.catch_up(learner, drift.measure(before, draw, n_rows, is_trained=False))

    def finish(self, learner: LocalLearner, history: History) -> Model:
        self.model._keep(None, self.task, learner, history)
        return self.model

    def check(self, sample: Chunk) -> list[str]:
        """The warnings that the finished model earns on some of its rows."""
        batch = self.read(sample)
        return self.model._check_fit(self.task, batch) if len(batch.rows) else []
