"""What the models of a matrix share: from the arguments of `fit` to the training loop, and back."""

from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skdisc._core.csr import Csr
from skdisc._core.inputs.empty_rows import rows_to_fit
from skdisc._core.inputs.matrix import Matrix, check_not_empty, read_csr
from skdisc._core.params import check_bool, check_sample_weight, draw_seed
from skdisc._core.user_warnings import warn_user
from skdisc._training import drift, loop
from skdisc._training.batches import Batch, check_groups, hold_out, make_batch
from skdisc._training.fit_check import SAMPLE_SIZES, ScoredSample, sample_of
from skdisc._training.learner import Learner, LocalLearner, migrated_progress
from skdisc._training.losses import Loss
from skdisc._training.optimizers import OPTIMIZERS
from skdisc._training.predictor import Predictor, Task, allocate_outputs, check_validation_arguments
from skdisc._training.row_losses import IDENTITY
from skdisc._training.settings import Settings, check_settings
from skdisc._training.targets import ClassTotals, read_offsets, warn_of_plain_exposure


class FitRows(NamedTuple):
    """The checked data of one call of `fit`."""

    matrix: Matrix
    batch: Batch
    validation: Batch | None  # if the user passed any
    groups: np.ndarray | None


class Model(Predictor):
    """A model is one kind of task (tasks.py) combined with one kind of learner.

    Its weights are apart from its optimizer's state, which a fitted model need not have.
    """

    n_jobs: int | None
    random_state: Any
    warm_start: bool
    loss_curve_: list[float]
    _rows_for_early_stopping = 10_000
    _takes_unit_prior = False
    _has_exact_solver = False
    _optimizers: tuple[str, ...] = OPTIMIZERS

    @abstractmethod
    def _count_targets(
        self, y: np.ndarray, weights: np.ndarray | None, classes: np.ndarray | None
    ) -> ClassTotals | None:
        """Check some rows' y. A classifier also counts it."""

    @abstractmethod
    def _make_task(
        self, classes: np.ndarray | None, totals: np.ndarray | None, resuming: bool
    ) -> Task:
        """The task, from what is known of y before training. `totals` sets the class weights."""

    @abstractmethod
    def _new_learner(
        self, settings: Settings, task: Task, matrix: Matrix, seed: int
    ) -> LocalLearner:
        """An untrained learner."""

    @abstractmethod
    def _resumed_learner(self, settings: Settings, task: Task, *, new_data: bool) -> LocalLearner:
        """A learner that continues the fitted model. With `new_data` it works on a copy."""

    @abstractmethod
    def _keep_learner(self, learner: Any) -> None:
        """Set the learner's fitted attributes."""

    @abstractmethod
    def _saved_state(self) -> dict[str, Any]:
        """Where further training would start from, as arrays and Python values."""

    @abstractmethod
    def _fill_outputs(self, X: Csr, offsets: np.ndarray | None, link: int, out: np.ndarray) -> None:
        """Write each row's scores, passed through `link`."""

    @abstractmethod
    def _shift_intercept(self, change: np.ndarray) -> None:
        """Add this to the fitted model's scores, if it has an intercept."""

    def _migrated(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        state = super()._migrated(state, version)
        if "_state" in state:  # it has an optimizer's state
            state["_state"] = migrated_progress(state["_state"], version)
        return state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : sparse matrix, array or data frame of shape (n_samples, n_features)
            Finite numbers.
        y : array-like of shape (n_samples,)
            The labels or targets.
        sample_weight : array-like of shape (n_samples,), optional
            Only their ratios matter, unless the model has `frequency_weights` set. A weight of 0
            leaves the row out.
        offset : array-like of shape (n_samples,), optional
            A known amount that is added to each row's score, such as the log of its exposure. Pass
            it again to predict. With more than two classes it has a column per class.
        groups : array-like of shape (n_samples,), optional
            A label for rows that belong together. A group is held out as a whole.
        X_val, y_val, sample_weight_val, offset_val : optional
            Validation rows, used in place of rows held out from X. They are never trained on.

        Returns
        -------
        self
        """
        X, y, sample_weight, offset, groups = rows_to_fit(
            X, y, sample_weight=sample_weight, offset=offset, groups=groups
        )
        X_val, y_val, sample_weight_val, offset_val = rows_to_fit(
            X_val, y_val, "y_val", sample_weight_val=sample_weight_val, offset_val=offset_val
        )
        resuming = check_bool("warm_start", self.warm_start) and hasattr(self, "n_features_in_")
        csr, matrix = self._read_training_matrix(X, resuming)
        settings = self._settings(csr.shape[1])
        task, y = self._read_task(y, csr.shape[0], None, resuming)
        batch = self._read_batch(task, csr, y, sample_weight, offset)
        if groups is not None:
            groups = check_groups(groups, csr.shape[0])
        check_validation_arguments(offset, X_val, y_val, sample_weight_val, offset_val)
        validation = None
        if X_val is not None:
            held = _read_validation_matrix(X_val, matrix, settings)
            validation = self._read_batch(task, held, y_val, sample_weight_val, offset_val, "_val")

        self._fit_rows(settings, task, FitRows(matrix, batch, validation, groups), resuming)
        return self

    def _fit_rows(self, settings: Settings, task: Task, rows: FitRows, resuming: bool) -> None:
        """By stochastic gradient steps."""
        matrix, batch, validation, groups = rows
        if resuming:
            learner = self._resumed_learner(settings, task, new_data=True)
        else:
            seed = draw_seed(self.random_state)
            settings = self._tune(settings, task, batch, seed, groups, validation)
            learner = self._new_learner(settings, task, matrix, seed)
        if rows.validation is None:
            seed, enough = learner.state.seed, self._rows_for_early_stopping
            validation = _split(batch, settings, groups, task, seed, enough)

        if validation is None:
            history = self._train_on_all(learner, settings, task, batch, groups)
        else:
            history = loop.train(
                learner, lambda: [batch], settings, validation=validation, n_rows=len(batch.rows)
            )
        if rows.validation is None and validation is not None and settings.absorbs_held_rows:
            batch.rejoin(validation)
            loop.absorb(learner, lambda: [batch], validation, settings, history)
        if resuming:  # the average spans only the new rows, but old rows have shortened the steps
            draw = drift.sampler(batch, learner.state.steps)
            drift.catch_up(learner, drift.measure(learner, draw, len(batch.rows), is_trained=True))
        self._keep(matrix, task, learner, history)
        if task.loss.has_kink and settings.can_stop:
            self._settle_intercept(task.loss, batch)
        for message in self._check_fit(task, batch):
            warn_user(message, ConvergenceWarning)

    def _train_on_all(
        self, learner: Any, settings: Settings, task: Task, batch: Batch, groups: np.ndarray | None
    ) -> loop.History:
        """Train without validation rows to stop by."""
        return loop.train(learner, lambda: [batch], settings, n_rows=len(batch.rows))

    def _settle_intercept(self, loss: Loss, batch: Batch) -> None:
        """Steps jitter more widely on a kink's flatter side, and the exact solver rounds it."""
        scores = np.empty((batch.X.shape[0], 1))
        self._fill_outputs(batch.X, batch.offsets, IDENTITY, scores)
        self._shift_intercept(loss.first_intercept(replace(batch, offsets=scores)))

    def _check_fit(self, task: Task, batch: Batch) -> list[str]:
        """The warnings that the fitted model earns on some of its training rows."""
        settings = self._settings(self.n_features_in_)
        for size in SAMPLE_SIZES:
            sample = sample_of(batch, size, task.loss.n_outputs)
            scores = np.empty((len(sample.y), task.loss.n_outputs))
            self._fill_outputs(sample.X, sample.offsets, IDENTITY, scores)
            scored = ScoredSample.of(sample, scores, task.loss, settings.fit_intercept)
            message = scored.worse_than_constant() or self._shortfall(settings, task, scored)
            if message is None or len(sample.y) == len(batch.rows):
                break
        return [message] if message else []

    def _shortfall(self, settings: Settings, task: Task, sample: ScoredSample) -> str | None:
        """A warning if the fit is known to be far from its optimum."""
        return None

    def _mends_stalls(self, settings: Settings) -> bool:
        """Whether a fit from batches should call `_mend_stall`."""
        return False

    def _mend_stall(self, learner: Any, task: Task, batch: Batch) -> None:
        """Move a trained learner that is far from the optimum of these sampled rows toward it."""

    def _runs_trials(self, settings: Settings) -> bool:
        """Whether `_tune` has anything to choose."""
        return False

    def _tune(
        self,
        settings: Settings,
        task: Task,
        batch: Batch,
        seed: int,
        groups: np.ndarray | None = None,
        held: Batch | None = None,
    ) -> Settings:
        """The settings, with those that are chosen by trial fits."""
        return settings

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any, offset: Any) -> Self:
        X, y, sample_weight, offset = rows_to_fit(X, y, sample_weight=sample_weight, offset=offset)
        resuming = hasattr(self, "n_features_in_")
        csr, matrix = self._read_training_matrix(X, resuming)
        settings = replace(self._settings(csr.shape[1]).for_batches(), max_iter=1)
        task, y = self._read_task(y, csr.shape[0], classes, resuming)
        batch = self._read_batch(task, csr, y, sample_weight, offset)
        if resuming:
            learner = self._resumed_learner(settings, task, new_data=False)
        else:
            learner = self._new_learner(settings, task, matrix, draw_seed(self.random_state))
        n_rows, lag = len(batch.rows), None
        if drift.lags(learner.state, n_rows):
            draw = drift.sampler(batch, learner.state.steps)
            lag = drift.measure(learner, draw, n_rows, is_trained=False)
        with learner.undoing_on_error(batch) if resuming else nullcontext():
            history = loop.train(learner, lambda: [batch], settings, n_rows=n_rows)
            if lag is not None:
                drift.catch_up(learner, lag)
        if resuming:
            self._keep_task(task, learner.loss)
            self._keep_learner(learner)
            self._has_offset |= task.has_offset
            self.loss_curve_.extend(history.losses)
            self.n_iter_ = len(self.loss_curve_)
        else:
            self._keep(matrix, task, learner, history)
        return self

    def _keep(
        self, matrix: Matrix | None, task: Task, learner: Learner, history: loop.History
    ) -> None:
        """Set the fitted attributes. Without `matrix`, the known columns stay."""
        self._keep_learner(learner)
        self._keep_run(matrix, task, learner.loss, history)

    def _keep_run(
        self, matrix: Matrix | None, task: Task, loss: Loss, history: loop.History
    ) -> None:
        self._keep_task(task, loss)
        self._keep_loss(task.loss, task.has_offset)
        self.n_iter_ = len(history.losses)
        self.loss_curve_ = history.losses
        self.validation_loss_curve_ = history.validation_losses
        if matrix is not None:
            self._remember_columns(matrix)

    def _settings(self, n_columns: int | None) -> Settings:
        """The checked training arguments. The number of columns may not be known yet."""
        return check_settings(self, n_columns)

    def _read_training_matrix(self, X: Any, resuming: bool) -> tuple[Csr, Matrix]:
        """Finite rows; if `resuming`, with the known columns."""
        if resuming:
            csr, matrix = self._read_known_columns(X, resuming)
        else:
            csr, matrix = read_csr(X, self.n_jobs, finite=True)
        check_not_empty(csr.shape)
        return csr, matrix

    def _read_batch(
        self, task: Task, X: Csr, y: Any, sample_weight: Any, offset: Any, suffix: str = ""
    ) -> Batch:
        weights = check_sample_weight(sample_weight, X.shape[0], "sample_weight" + suffix)
        batch = self._make_batch(task, X, y, weights, offset, suffix)
        if not len(batch.rows):
            raise ValueError(f"class_weight leaves every row of y{suffix} with a weight of zero.")
        return batch

    def _make_batch(
        self, task: Task, X: Csr, y: Any, weights: np.ndarray | None, offset: Any, suffix: str = ""
    ) -> Batch:
        """From checked weights. It lists no rows if all have a weight of zero."""
        targets, combined = self._read_targets(task, y, weights, X.shape[0], "y" + suffix)
        offsets = read_offsets(offset, X.shape[0], task.loss.n_outputs, "offset" + suffix)
        warn_of_plain_exposure(offsets, task.loss.link)
        task.has_offset |= offsets is not None
        batch = make_batch(X, targets, combined, offsets)
        if check_bool("frequency_weights", getattr(self, "frequency_weights", False)):
            batch.frequencies = weights
        return batch

    def _outputs(self, X: Any, offset: Any, link: int) -> np.ndarray:
        csr, _ = self._read_known_columns(X)
        n_rows, n_outputs = csr.shape[0], self._n_outputs()
        offsets = self._offsets_to_predict(X, offset, n_rows, link)
        out = allocate_outputs(n_rows, n_outputs, link)
        self._fill_outputs(csr, offsets, link, out)
        return out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _read_validation_matrix(X_val: Any, training: Matrix, settings: Settings) -> Csr:
    csr, matrix = read_csr(X_val, settings.n_jobs, finite=True, name="X_val")
    check_not_empty(csr.shape, "X_val")
    labels, known = matrix.names or matrix.labels, training.names or training.labels
    if csr.shape[1] != training.shape[1]:
        difference = f"{csr.shape[1]} features, but X has {training.shape[1]}"
    elif labels and known and labels != known:
        difference = "other column names than X, or another order"
    elif matrix.layout and training.layout and matrix.layout.differs_from(training.layout):
        difference = "another layout of fields than X, or other categories or bin edges"
    else:
        return csr
    raise ValueError(
        f"X_val has {difference}. Encode both alike; in a Pipeline, pass transform_input=['X_val']."
    )


def _split(
    batch: Batch, settings: Settings, groups: np.ndarray | None, task: Task, seed: int, enough: int
) -> Batch | None:
    """The validation rows, taken out of `batch`, if early stopping wants any."""
    if not settings.stops_early(len(batch.rows), enough):
        return None
    validation = hold_out(batch, settings.validation_fraction, groups, task.n_classes, seed)
    if validation is None and settings.early_stopping:
        raise ValueError(
            f"There are too few {'rows' if groups is None else 'groups'} to set "
            f"validation_fraction={settings.validation_fraction} of them aside. Raise it, pass "
            "X_val and y_val, or pass early_stopping=False."
        )
    return validation
