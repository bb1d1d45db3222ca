"""What the two linear models share: their weights, in and out of training."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from skdisc._core.csr import Csr
from skdisc._core.matrix import Matrix
from skdisc._core.params import check_bool
from skdisc._core.threads import thread_count
from skdisc._linear import alpha_search, predict
from skdisc._linear.learner import LinearLearner, coefficients
from skdisc._training.batches import Batch
from skdisc._training.model import Model, Task
from skdisc._training.settings import Settings, check_finite_array


class LinearModel(Model):
    """`coef_` is a view into the optimizer's state, until the user replaces it."""

    positive: bool
    prior_coef: Any
    coef_: np.ndarray
    intercept_: np.ndarray
    _state: dict[str, Any]
    _takes_unit_prior = True

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "coef_" in state and self._coef_is_view():
            del state["coef_"]  # or the weights would be saved twice
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_state" in state and "coef_" not in state:
            self.coef_ = self._coef_view()

    def _coef_view(self) -> np.ndarray:
        coef = coefficients(self._state)
        return coef if isinstance(self, ClassifierMixin) else coef[0]

    def _coef_is_view(self) -> bool:
        if not hasattr(self, "_state") or not isinstance(self.coef_, np.ndarray):
            return False
        return self.coef_.__array_interface__ == self._coef_view().__array_interface__

    def _learner(self, settings: Settings, task: Task, n_columns: int) -> LinearLearner:
        prior, n_outputs = self.prior_coef, task.loss.n_outputs
        if prior is not None:
            shapes: list[tuple[int, ...]] = [(n_outputs, n_columns)]
            if n_outputs == 1:
                shapes.insert(0, (n_columns,))
            prior = check_finite_array("prior_coef", prior, shapes).reshape(n_outputs, n_columns)
        positive = check_bool("positive", self.positive)
        return LinearLearner(settings, task.loss, task.epsilon, positive, prior)

    def _new_learner(self, settings: Settings, task: Task, matrix: Matrix, seed: int) -> Any:
        learner = self._learner(settings, task, matrix.shape[1])
        learner.start(matrix.shape[1], seed)
        return learner

    def _tune(
        self, learner: Any, task: Task, batch: Batch, groups: np.ndarray | None, held: Batch | None
    ) -> bool:
        settings, n_rows = learner.settings, len(batch.rows)
        automatic = settings.alpha is None and not settings.unit_prior
        if not (automatic and settings.can_stop and n_rows >= alpha_search.FEWEST_ROWS):
            return False
        batch.longest_row()  # measured once for all the trials
        if held is not None:
            factor = alpha_search.search_factor(learner, lambda: [(lambda: [batch], held)], n_rows)
        else:
            n_classes = 0 if task.classes is None else len(task.classes)
            with alpha_search.folds(batch, groups, n_classes, learner.state["seed"]) as splits:
                factor = alpha_search.search_factor(learner, splits, n_rows)
        learner.state["alpha_factor"] = factor
        return True

    def _resumed_learner(self, settings: Settings, task: Task, *, new_data: bool) -> Any:
        learner = self._learner(settings, task, self.n_features_in_)
        coef, intercept = self._weights()
        replaced = not self._coef_is_view()
        learner.resume(self._state, copy=new_data or replaced)
        if replaced or (new_data and learner.positive and coef.min() < 0):
            learner.set_weights(coef, intercept)
        elif not np.array_equal(intercept, learner.intercept()):
            learner.set_intercept(intercept)
        if new_data:
            learner.forget_rows()
        return learner

    def _keep_learner(self, learner: LinearLearner) -> None:
        self._state = learner.state
        self.coef_ = self._coef_view()
        self.intercept_ = learner.intercept()
        alpha = learner.alpha
        self.alpha_ = alpha.copy() if isinstance(alpha, np.ndarray) else alpha
        self.learning_rate_ = learner.learning_rate

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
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
        return coef, intercept

    def _fill_outputs(self, X: Csr, offsets: np.ndarray | None, link: int, out: np.ndarray) -> None:
        coef, intercept = self._weights()
        n_threads = thread_count(self.n_jobs, len(X.indices) * len(intercept))
        predict.predict(X, coef, intercept, offsets, link, out, n_threads)
