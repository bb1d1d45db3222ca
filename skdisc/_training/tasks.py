"""The bases of classifiers and regressors: their targets and their prediction methods."""

from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from skdisc._core.params import check_choice
from skdisc._training import targets
from skdisc._training.losses import IDENTITY, MANY_CLASSES, REGRESSION_LINKS, TWO_CLASSES, Loss
from skdisc._training.model import Model, Task
from skdisc._training.settings import check_auto_or_positive


class Classifier(ClassifierMixin, Model):
    """Logistic loss for two classes, softmax for more."""

    class_weight: Any
    classes_: np.ndarray

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Make one pass over these rows, keeping the optimizer's state.

        Parameters
        ----------
        X, y, sample_weight, offset
            As in `fit`.
        classes : array-like, optional
            Every label that will occur. The first call needs it.

        Returns
        -------
        self
        """
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot use class_weight='balanced', as it never sees all of y. Pass "
                "a dict, for example from sklearn.utils.class_weight.compute_class_weight."
            )
        return self._partial_fit(X, y, classes, sample_weight, offset)

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's log odds of `classes_[1]`, or with more classes a score for each.

        `offset`, here and in the other methods, is added to the scores as in `fit`.
        """
        self._require_fitted()
        scores = self._outputs(X, offset, IDENTITY)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's most probable label."""
        scores = self.decision_function(X, offset=offset)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`."""
        self._require_fitted()
        return self._outputs(X, offset, TWO_CLASSES if len(self.classes_) == 2 else MANY_CLASSES)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that rounds to zero."""
        scores = self.decision_function(X, offset=offset)
        if scores.ndim == 1:
            return log_expit(np.column_stack([-scores, scores]))
        return log_softmax(scores, axis=1) if len(scores) else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of `predict`."""
        return float(accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    def _read_task(self, y: Any, n_rows: int, classes: Any, resuming: bool) -> tuple[Task, Any]:
        labels = targets.read_column(y, n_rows, "y")
        if classes is not None:
            classes = targets.find_classes(np.asarray(classes).ravel(), "classes")
            if resuming and not np.array_equal(classes, self.classes_):
                raise ValueError(
                    f"classes={classes} is not the same as on the first call, {self.classes_}."
                )
        else:
            classes = self.classes_ if resuming else targets.find_classes(labels, "y")
        loss = Loss("logistic") if len(classes) == 2 else Loss("softmax", len(classes))
        return Task(loss, classes=classes), labels

    def _read_targets(
        self, task: Task, y: Any, weights: np.ndarray | None, n_rows: int, name: str
    ) -> tuple[np.ndarray, np.ndarray | None]:
        assert task.classes is not None
        numbers = targets.number_labels(targets.read_column(y, n_rows, name), task.classes, name)
        if self.class_weight is None:
            return numbers, weights
        positions = numbers.astype(np.intp)
        if task.class_factors is None:  # validation rows get those of the training rows
            totals = np.bincount(positions, weights, len(task.classes))
            task.class_factors = targets.class_factors(
                self.class_weight, task.classes, totals / totals.sum()
            )
        combined = task.class_factors[positions]
        if weights is not None:
            combined *= weights
        if not combined.any():
            raise ValueError(f"class_weight leaves every row of {name} with a weight of zero.")
        return numbers, combined

    def _keep_task(self, task: Task, loss: Loss) -> None:
        assert task.classes is not None
        self.classes_ = task.classes

    def _n_outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)


class Regressor(RegressorMixin, Model):
    """Squared, Huber, Poisson or logistic loss."""

    loss: str
    epsilon: float | str

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Make one pass over these rows, keeping the optimizer's state.

        Parameters
        ----------
        X, y, sample_weight, offset
            As in `fit`.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, None, sample_weight, offset)

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's expected y. `offset` is added to the score, before any exp or sigmoid."""
        self._require_fitted()
        return self._outputs(X, offset, REGRESSION_LINKS[self._loss_name])[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The R² of `predict`."""
        return float(r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    def _read_task(self, y: Any, n_rows: int, classes: Any, resuming: bool) -> tuple[Task, Any]:
        name = check_choice("loss", self.loss, REGRESSION_LINKS)
        if resuming and name != self._loss_name:
            raise ValueError(
                f"loss={name!r} cannot continue a model fitted with loss={self._loss_name!r}. "
                "Call fit with warm_start=False."
            )
        return Task(Loss(name), check_auto_or_positive("epsilon", self.epsilon)), y

    def _read_targets(
        self, task: Task, y: Any, weights: np.ndarray | None, n_rows: int, name: str
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return targets.read_values(y, n_rows, task.loss.name, name), weights

    def _keep_task(self, task: Task, loss: Loss) -> None:
        self.epsilon_ = loss.epsilon if loss.name == "huber" else None

    def _n_outputs(self) -> int:
        return 1
