"""The bases of classifiers and regressors: their targets and their prediction methods."""

from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from skdisc._core.inputs.empty_rows import rows_to_fit
from skdisc._core.params import check_row_values
from skdisc._training import targets
from skdisc._training.label_spellings import check_known_spellings, check_spellings, is_categorical
from skdisc._training.losses import REGRESSION_LOSSES, Loss, classification_loss, regression_loss
from skdisc._training.predictor import Predictor, Task
from skdisc._training.row_losses import IDENTITY, MANY_CLASSES, TWO_CLASSES
from skdisc._training.settings import check_shapes


def _score(metric: Any, y: np.ndarray, predicted: np.ndarray, weights: Any) -> float:
    if weights is not None:
        weights = check_row_values("sample_weight", weights, len(predicted))
    return float(metric(y, predicted, sample_weight=weights))


class Classifier(ClassifierMixin, Predictor):
    """Logistic loss for two classes, softmax for more."""

    class_weight: Any
    classes_: np.ndarray

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's log odds of `classes_[1]`, or with more classes a score for each.

        Parameters
        ----------
        X : table or matrix
            Rows with the same columns as in `fit`.
        offset : float or array-like, optional
            Added to each row's score, as in `fit`. A model that was fitted with one needs it
            here too; pass 0 to predict for an offset of zero.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        self._require_fitted()
        scores = self._outputs(X, offset, IDENTITY)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's most probable label.

        Parameters
        ----------
        X : table or matrix
            Rows with the same columns as in `fit`.
        offset : float or array-like, optional
            Added to each row's score, as in `fit`. A model that was fitted with one needs it
            here too; pass 0 to predict for an offset of zero.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        scores = self.decision_function(X, offset=offset)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : table or matrix
            Rows with the same columns as in `fit`.
        offset : float or array-like, optional
            Added to each row's score, as in `fit`. A model that was fitted with one needs it
            here too; pass 0 to predict for an offset of zero.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        self._require_fitted()
        return self._outputs(X, offset, TWO_CLASSES if len(self.classes_) == 2 else MANY_CLASSES)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that rounds to zero.

        Parameters
        ----------
        X : table or matrix
            Rows with the same columns as in `fit`.
        offset : float or array-like, optional
            Added to each row's score, as in `fit`. A model that was fitted with one needs it
            here too; pass 0 to predict for an offset of zero.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self.decision_function(X, offset=offset)
        if scores.ndim == 1:
            return log_expit(np.column_stack([-scores, scores]))
        return log_softmax(scores, axis=1) if len(scores) else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of `predict`.

        Parameters
        ----------
        X : table or matrix
            Rows with the same columns as in `fit`.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.
        offset : float or array-like, optional
            Added to each row's score, as in `fit`. A model that was fitted with one needs it
            here too; pass 0 to predict for an offset of zero.

        Returns
        -------
        float
        """
        X, y, weights, offset = rows_to_fit(X, y, sample_weight=sample_weight, offset=offset)
        predicted, labels = self.predict(X, offset=offset), targets.read_labels(y, "y")
        check_known_spellings(labels, self.classes_, y)
        return _score(accuracy_score, labels, predicted, weights)

    def _read_task(self, y: Any, n_rows: int, classes: Any, resuming: bool) -> tuple[Task, Any]:
        labels = targets.read_column(y, n_rows, "y")
        if classes is not None:
            classes = targets.find_classes(
                targets.read_labels(classes, "classes").ravel(), "classes"
            )
        elif not resuming:
            classes = targets.find_classes(labels, "y")
        if not resuming:
            check_spellings(classes, lambda: is_categorical(y))
        return self._task_of_classes(classes, resuming), labels

    def _task_of_classes(self, classes: np.ndarray | None, resuming: bool) -> Task:
        if classes is None:
            classes = self.classes_
        elif resuming and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"classes={classes} is not the same as on the first call, {self.classes_}."
            )
        return Task(classification_loss(len(classes)), classes)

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
            task.class_factors = targets.class_factors(self.class_weight, task.classes, totals)
        combined = task.class_factors[positions]
        if weights is not None:
            combined *= weights
        return numbers, combined

    def _keep_task(self, task: Task, loss: Loss) -> None:
        assert task.classes is not None
        self.classes_ = task.classes

    def _n_outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)


class Regressor(RegressorMixin, Predictor):
    """Any loss of `REGRESSION_LOSSES`."""

    loss: str
    power: float
    quantile: float

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's prediction: its score, or the exp or sigmoid of that if the loss has one.

        Parameters
        ----------
        X : table or matrix
            Rows with the same columns as in `fit`.
        offset : float or array-like, optional
            Added to each row's score, as in `fit`. A model that was fitted with one needs it
            here too; pass 0 to predict for an offset of zero.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._require_fitted()
        return self._outputs(X, offset, REGRESSION_LOSSES[self._loss_name].link)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The R² of `predict`, whatever the loss.

        Parameters
        ----------
        X : table or matrix
            Rows with the same columns as in `fit`.
        y : array-like of shape (n_samples,)
            The true targets.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.
        offset : float or array-like, optional
            Added to each row's score, as in `fit`. A model that was fitted with one needs it
            here too; pass 0 to predict for an offset of zero.

        Returns
        -------
        float
        """
        X, y, weights, offset = rows_to_fit(X, y, sample_weight=sample_weight, offset=offset)
        predicted, values = self.predict(X, offset=offset), targets.read_labels(y, "y")
        if values.dtype.kind in "OUT":
            values = check_row_values("y", values.ravel(), len(predicted))
        return _score(r2_score, values, predicted, weights)

    def _read_task(self, y: Any, n_rows: int, classes: Any, resuming: bool) -> tuple[Task, Any]:
        return self._task_of_loss(resuming), y

    def _task_of_loss(self, resuming: bool) -> Task:
        loss = self._loss()
        if resuming and loss.name != self._loss_name:
            raise ValueError(
                f"loss={loss.name!r} cannot continue a model fitted with "
                f"loss={self._loss_name!r}. Call fit with warm_start=False."
            )
        return Task(loss)

    def _epsilon(self) -> float | None:
        """Huber's threshold, or None to take it from the spread of y."""
        return None

    def _loss(self) -> Loss:
        shapes = check_shapes(self.power, self.quantile)
        return regression_loss(self.loss, epsilon=self._epsilon(), **shapes)

    def _read_targets(
        self, task: Task, y: Any, weights: np.ndarray | None, n_rows: int, name: str
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return targets.read_values(y, n_rows, task.loss, name), weights

    def _keep_task(self, task: Task, loss: Loss) -> None:
        """A regression has no attribute of its own."""

    def _n_outputs(self) -> int:
        return 1
