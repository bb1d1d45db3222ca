"""Feeds a stream to the training loop, and saves and resumes its progress."""

from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import islice
from typing import Any

import numpy as np

from skdisc._core.matrix import read_csr
from skdisc._fitting.checkpoint import Checkpoint
from skdisc._fitting.steps import count_rows, take_rows, transform_through
from skdisc._fitting.stream_batches import Rows, Stream
from skdisc._training import loop, targets
from skdisc._training.batches import Batch
from skdisc._training.model import Model
from skdisc._training.settings import check_settings


class Training:
    """Trains `model`, a private copy, on the output of fitted transformers."""

    learner: Any

    def __init__(
        self,
        transformers: list[Any],
        model: Model,
        stream: Stream,
        classes: np.ndarray | None,
        class_totals: np.ndarray | None,
    ) -> None:
        self.transformers, self.model, self.stream = transformers, model, stream
        self.class_totals = class_totals
        self.warm = model.__sklearn_is_fitted__()
        self.task, _ = model._read_task(np.empty(0), 0, classes, self.warm)
        class_weight = getattr(model, "class_weight", None)
        if class_weight is not None:
            assert self.task.classes is not None
            totals = np.ones(len(self.task.classes)) if class_totals is None else class_totals
            shares = totals / totals.sum()
            self.task.class_factors = targets.class_factors(class_weight, self.task.classes, shares)
        self.history = loop.History()
        self.batches_done = 0  # of the current pass

    def check_targets(self, rows: Rows) -> None:
        self.model._read_targets(self.task, rows.y, rows.weights, count_rows(rows.X), "y")

    def start(self, example: Rows, seed: int) -> None:
        """Begin a model for the columns of `example`."""
        X = transform_through(self.transformers, take_rows(example.X, np.arange(1)))
        _, matrix = read_csr(X, self.model.n_jobs)
        settings = check_settings(self.model, matrix.shape[1])
        self.learner = self.model._new_learner(settings, self.task, matrix, seed)
        self.model._remember_columns(matrix)

    def start_warm(self) -> None:
        """Go on from the fitted model, as if the new rows followed the old in one stream."""
        settings = check_settings(self.model, self.model.n_features_in_)
        self.learner = self.model._resumed_learner(settings, self.task, new_data=False)
        self.learner.reload(self.learner.state)  # its arrays were still the user's

    def tune(self, sample: Rows) -> None:
        if (batch := self._encode(sample)) is not None:
            self.model._tune(self.learner, self.task, batch, None, None)

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds."""
        return {
            "transformers": None if self.warm else self.transformers,
            "stream": self.stream.state(),
            "classes": self.task.classes,
            "class_totals": self.class_totals,
            "learner": self.learner.state,
            "history": {key.name: getattr(self.history, key.name) for key in fields(self.history)},
            "batches_done": self.batches_done,
        }

    def resume(self, saved: dict[str, Any]) -> None:
        if self.warm:
            self.start_warm()
        else:
            self.start(next(self.stream.read()), saved["learner"]["seed"])
        self.learner.reload(saved.pop("learner"))
        self.history, self.batches_done = loop.History(**saved["history"]), saved["batches_done"]

    def run(
        self, epochs: int, validation: Rows | None, checkpoint: Checkpoint | None, verbose: int
    ) -> None:
        """Train, and set the model's fitted attributes."""
        begun = len(self.history.losses) + (self.batches_done > 0)
        if begun > epochs:
            raise ValueError(
                f"The checkpoint has reached epoch {begun}, beyond epochs={epochs}. Raise epochs, "
                "or delete the checkpoint to start afresh."
            )
        own = self.learner.settings
        settings = replace(
            own,
            max_iter=epochs,
            tol=None if validation is None else own.tol or 0.0,
            early_stopping=validation is not None,
            verbose=verbose or own.verbose,
        )
        held = None if validation is None else self._encode_validation(validation)

        def after_pass() -> None:
            self.batches_done = 0
            if checkpoint is not None:
                checkpoint.save(self.state())

        if checkpoint is not None and not begun:
            checkpoint.save(self.state())
        loop.train(
            self.learner,
            lambda: self._batches(checkpoint),
            settings,
            validation=held,
            n_rows=self.stream.n_rows,
            history=self.history,
            after_pass=after_pass,
            warn=False,
        )
        if not self.stream.was_read:  # a finished run must not pass for one on more data
            for _ in self.stream.read():
                pass
        self.model._keep(None, self.task, self.learner, self.history)

    def _batches(self, checkpoint: Checkpoint | None) -> Iterator[Batch]:
        """The rest of the current pass."""
        for rows in islice(self.stream.read(), self.batches_done, None):
            if (batch := self._encode(rows)) is not None:
                yield batch
            del batch  # before the next is allocated
            self.batches_done += 1
            if checkpoint is not None and checkpoint.is_due():
                checkpoint.save(self.state())
        if self.history.pass_weight == 0:
            raise ValueError("class_weight leaves every row of batches with a weight of zero.")

    def _encode_validation(self, rows: Rows) -> Batch:
        try:
            batch = self._encode(rows)
        except (TypeError, ValueError) as error:
            error.add_note("This concerns the rows of validation.")
            raise
        if batch is None:
            raise ValueError("class_weight leaves every row of validation with a weight of zero.")
        return batch

    def _encode(self, rows: Rows) -> Batch | None:
        """None if `class_weight` leaves no row."""
        classes, factors = self.task.classes, self.task.class_factors
        if factors is not None and not factors.all():
            assert rows.y is not None
            assert classes is not None
            weights = factors[targets.number_labels(rows.y, classes, "y").astype(np.intp)]
            if not (weights if rows.weights is None else weights * rows.weights).any():
                return None
        csr, _ = self.model._read_known_columns(transform_through(self.transformers, rows.X))
        return self.model._read_batch(self.task, csr, rows.y, rows.weights, None)
