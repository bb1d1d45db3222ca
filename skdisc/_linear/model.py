"""What the two linear models share: their weights, in and out of training."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from skdisc._core.csr import Csr
from skdisc._core.inputs.matrix import Matrix
from skdisc._core.params import check_bool, draw_seed
from skdisc._core.threads import thread_count
from skdisc._linear import alpha_search, predict
from skdisc._linear.exact import ExactProblem
from skdisc._linear.exact_fit import fit_exactly
from skdisc._linear.learner import LinearLearner
from skdisc._linear.shortfall import mend_stall, shortfall_warning
from skdisc._linear.state import LinearWeights, SgdState
from skdisc._training.batches import Batch
from skdisc._training.fit_check import ScoredSample
from skdisc._training.folds import MIN_TRIAL_ROWS, trial_splits
from skdisc._training.learner import released_progress
from skdisc._training.model import FitRows, Model
from skdisc._training.predictor import Task
from skdisc._training.settings import Settings, check_finite_array


class LinearModel(Model):
    """The weights are `coef_` and `intercept_`.

    After stochastic gradient steps `coef_` is a view into `_sgd`, until the user replaces it.
    """

    optimizer: str
    positive: bool
    fit_intercept: bool
    prior_coef: Any
    coef_: np.ndarray
    intercept_: np.ndarray
    alpha_: float | np.ndarray
    learning_rate_: float | None
    _sgd: SgdState | None = None
    _takes_unit_prior = _has_exact_solver = True
    _added_parameters: ClassVar[tuple[str, ...]] = ("frequency_weights",)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if (sgd := state.pop("_sgd", None)) is not None:
            state["_state"] = sgd.saved()
            if self._coef_is_view():
                del state["coef_"]  # or the weights would be saved twice
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (saved := self.__dict__.pop("_state", None)) is not None:
            self._sgd = SgdState.from_saved(saved)
            if "coef_" not in state:
                self.coef_ = self._as_attribute(self._sgd.coef)

    def _saved_state(self) -> dict[str, Any]:
        return released_progress(self._sgd.saved()) if self._sgd else self._weights()._asdict()

    def _as_attribute(self, coef: np.ndarray) -> np.ndarray:
        return coef if isinstance(self, ClassifierMixin) else coef[0]

    def _coef_is_view(self) -> bool:
        coef = getattr(self, "coef_", None)
        if self._sgd is None or not isinstance(coef, np.ndarray):
            return False
        return coef.__array_interface__ == self._as_attribute(self._sgd.coef).__array_interface__

    def _learner(self, settings: Settings, task: Task, n_columns: int) -> LinearLearner:
        prior, n_outputs = self.prior_coef, task.loss.n_outputs
        if prior is not None:
            shapes: list[tuple[int, ...]] = [(n_outputs, n_columns)]
            if n_outputs == 1:
                shapes.insert(0, (n_columns,))
            prior = check_finite_array("prior_coef", prior, shapes).reshape(n_outputs, n_columns)
        positive = check_bool("positive", self.positive)
        return LinearLearner(settings, task.loss, positive, prior)

    def _new_learner(
        self, settings: Settings, task: Task, matrix: Matrix, seed: int
    ) -> LinearLearner:
        learner = self._learner(settings, task, matrix.shape[1])
        learner.start(matrix.shape[1], seed)
        return learner

    def _fit_rows(self, settings: Settings, task: Task, rows: FitRows, resuming: bool) -> None:
        # The optimum of the new rows alone would forget all that a warm start is meant to keep.
        if not settings.is_exact or (resuming and settings.takes_batches):
            super()._fit_rows(settings, task, rows, resuming)
            return
        matrix, batch, validation, groups = rows
        if len(batch.rows) < batch.X.shape[0]:  # rows of weight zero must not sway the scales
            batch, groups = batch.compacted(), None if groups is None else groups[batch.rows]
        learner = self._learner(settings, task, matrix.shape[1])
        problem = ExactProblem(settings, task.loss, learner.positive, learner.prior, batch)
        alpha = 1 / batch.n_observations() if settings.unit_prior else settings.alpha
        start = self._weights() if resuming else None
        seed = draw_seed(self.random_state)
        splits = trial_splits(batch, groups, task.n_classes, seed, validation)
        history = fit_exactly(
            problem,
            batch,
            validation,
            start,
            alpha,
            splits,
            has_dispersion=task.classes is None,
            has_groups=groups is not None,
        )
        weights, alpha, loss = problem.weights(), problem.alpha, problem.loss
        if settings.takes_batches:  # so that partial_fit can go on from here
            squares = problem.mean_squared_gradients()
            # These rows may show no signal, but their penalty must not silence later ones.
            max_alpha = problem.max_discernible_alpha()
            del problem
            learner.start(matrix.shape[1], seed)
            learner.take_over(batch, weights, alpha, max_alpha, squares)
        self._keep_weights(weights, learner.state if settings.takes_batches else None)
        self.alpha_ = alpha.copy() if isinstance(alpha, np.ndarray) else alpha
        self.learning_rate_ = None
        self._keep_run(matrix, task, loss, history)
        if loss.has_kink:
            self._settle_intercept(loss, batch)

    def _runs_trials(self, settings: Settings) -> bool:
        return settings.alpha is None and not settings.unit_prior and settings.can_stop

    def _tune(
        self,
        settings: Settings,
        task: Task,
        batch: Batch,
        seed: int,
        groups: np.ndarray | None = None,
        held: Batch | None = None,
    ) -> Settings:
        n_rows = len(batch.rows)
        if not self._runs_trials(settings) or n_rows < MIN_TRIAL_ROWS:
            return settings
        pattern = self._learner(settings, task, batch.X.shape[1])
        batch.longest_row()  # measured once for all the trials
        splits = trial_splits(batch, groups, task.n_classes, seed, held)
        factor = alpha_search.search_factor(pattern, splits, n_rows, seed)
        return replace(settings, alpha_factor=factor)

    def _shortfall(self, settings: Settings, task: Task, sample: ScoredSample) -> str | None:
        if not settings.can_stop or self._sgd is None:  # the user chose the number of passes
            return None
        learner = self._learner(settings, task, self.n_features_in_)
        learner.state, learner.alpha = self._sgd, self.alpha_
        return shortfall_warning(sample, learner)

    def _mends_stalls(self, settings: Settings) -> bool:
        return self.optimizer == "auto" and settings.can_stop and not settings.l1_ratio

    def _mend_stall(self, learner: LinearLearner, task: Task, batch: Batch) -> None:
        mend_stall(learner, task.loss, batch)

    def _resumed_learner(self, settings: Settings, task: Task, *, new_data: bool) -> LinearLearner:
        learner, weights = self._learner(settings, task, self.n_features_in_), self._weights()
        if self._sgd is None:
            learner.start_from(weights, draw_seed(self.random_state))
            return learner
        replaced = not self._coef_is_view()
        learner.resume(self._sgd, copy=new_data or replaced)
        if replaced or (new_data and learner.positive and weights.coef.min() < 0):
            learner.set_weights(weights)
        elif not np.array_equal(weights.intercept, learner.weights().intercept):
            learner.set_intercept(weights.intercept)
        if new_data:
            learner.forget_rows()
        return learner

    def _keep_weights(self, weights: LinearWeights, sgd: SgdState | None = None) -> None:
        self.coef_, self.intercept_ = self._as_attribute(weights.coef), weights.intercept
        self._sgd = sgd

    def _keep_learner(self, learner: LinearLearner) -> None:
        self._keep_weights(learner.weights(), learner.state)
        alpha = learner.alpha
        self.alpha_ = alpha.copy() if isinstance(alpha, np.ndarray) else alpha
        self.learning_rate_ = learner.learning_rate

    def _weights(self) -> LinearWeights:
        """`coef_` and `intercept_` as kernels read them, whatever they were replaced with."""
        coef, intercept = np.asarray(self.coef_), np.ascontiguousarray(self.intercept_, np.float64)
        if coef.dtype.char not in "fd" or not coef.dtype.isnative:
            coef = coef.astype(np.float64)
        if coef.ndim == 1:
            coef = coef[None]
        shape = (self._n_outputs(), self.n_features_in_)
        if coef.shape != shape or intercept.shape != shape[:1]:
            raise ValueError(
                f"coef_ and intercept_ must have shapes {shape} and {shape[:1]}; they have "
                f"{coef.shape} and {intercept.shape}. Restore them, or fit the model again."
            )
        return LinearWeights(coef, intercept)

    def _shift_intercept(self, change: np.ndarray) -> None:
        if self.fit_intercept:
            self.intercept_ = self.intercept_ + change

    def _fill_outputs(self, X: Csr, offsets: np.ndarray | None, link: int, out: np.ndarray) -> None:
        weights = self._weights()
        n_threads = thread_count(self.n_jobs, len(X.indices) * len(weights.intercept))
        predict.predict(X, weights, offsets, link, out, n_threads)
