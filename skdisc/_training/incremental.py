"""The bases of the classifiers and regressors that can also learn a batch at a time."""

from typing import Any, Self

import numpy as np

from skdisc._training import targets
from skdisc._training.losses import Loss
from skdisc._training.model import Model
from skdisc._training.predictor import Task
from skdisc._training.settings import check_auto_or_positive
from skdisc._training.tasks import Classifier, Regressor


class IncrementalClassifier(Classifier, Model):
    """A classifier with `partial_fit`, which streams and Dask can train."""

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Make one pass over these rows, keeping the optimizer's state.

        Parameters
        ----------
        X : sparse matrix, array or data frame of shape (n_samples, n_features)
            The next batch, with the same columns as the first.
        y : array-like of shape (n_samples,)
            Its labels.
        classes : array-like, optional
            Every label that will occur. The first call needs it.
        sample_weight, offset : array-like of shape (n_samples,), optional
            As in `fit`.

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

    def _count_targets(
        self, y: np.ndarray, weights: np.ndarray | None, classes: np.ndarray | None
    ) -> targets.ClassTotals:
        return targets.ClassTotals.of(y, weights, classes)

    def _make_task(
        self, classes: np.ndarray | None, totals: np.ndarray | None, resuming: bool
    ) -> Task:
        classes = self.classes_ if classes is None else targets.find_classes(classes, "y")
        task = self._task_of_classes(classes, resuming)
        if self.class_weight is not None:
            totals = np.ones(len(classes)) if totals is None else totals
            task.class_factors = targets.class_factors(self.class_weight, classes, totals)
        return task


class IncrementalRegressor(Regressor, Model):
    """A regressor with `partial_fit`, which streams and Dask can train."""

    epsilon: float | str

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Make one pass over these rows, keeping the optimizer's state.

        Parameters
        ----------
        X : sparse matrix, array or data frame of shape (n_samples, n_features)
            The next batch, with the same columns as the first.
        y : array-like of shape (n_samples,)
            Its targets.
        sample_weight, offset : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, None, sample_weight, offset)

    def _count_targets(
        self, y: np.ndarray, weights: np.ndarray | None, classes: np.ndarray | None
    ) -> None:
        targets.read_values(y, len(y), self._loss(), "y")

    def _make_task(
        self, classes: np.ndarray | None, totals: np.ndarray | None, resuming: bool
    ) -> Task:
        return self._task_of_loss(resuming)

    def _epsilon(self) -> float | None:
        return check_auto_or_positive("epsilon", self.epsilon)

    def _keep_task(self, task: Task, loss: Loss) -> None:
        self.epsilon_ = loss.fitted_options().get("epsilon")
