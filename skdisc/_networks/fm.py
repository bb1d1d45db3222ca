"""The public factorisation machines: presets of the networks."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from skdisc import nn
from skdisc._networks.factor_search import search_factors
from skdisc._networks.graph import PAIR_TABLE, Graph
from skdisc._networks.learner import NetworkLearner
from skdisc._networks.model import NetworkModel
from skdisc._training.batches import Batch, hold_out
from skdisc._training.folds import MIN_TRIAL_ROWS, trial_splits
from skdisc._training.incremental import IncrementalClassifier, IncrementalRegressor
from skdisc._training.predictor import Task
from skdisc._training.settings import Settings, is_auto
from skdisc.nn._layers import LinearWithPairs

_MAX_FOLDED_ROWS = 5000  # from here one split judges well enough, in a fifth of the time


class _Machine(NetworkModel):
    n_factors: int
    alpha: Any
    factor_alpha: Any
    _alpha_factor: float | None  # these two are as in `Settings`
    _pairs_factor: float | None

    def _last_layer(self) -> Any:
        return LinearWithPairs(
            nn.SparseData(), self.n_factors, alpha=self.factor_alpha, name="output"
        )

    def _tune(
        self,
        settings: Settings,
        task: Task,
        batch: Batch,
        seed: int,
        groups: np.ndarray | None = None,
        held: Batch | None = None,
    ) -> Settings:
        """Streams run no trials: pairs that their sample is too small to show would be silenced."""

        def new_learner(tried: Settings) -> NetworkLearner:
            graph = Graph(tried, batch.X.shape[1], None, None, task.loss.n_outputs, None)
            learner = self._learner(task, graph)
            learner.start(seed)
            return learner

        pairs_alpha = self.alpha if self.factor_alpha is None else self.factor_alpha
        alphas = {"pairs_factor": pairs_alpha, "alpha_factor": self.alpha}
        names = [name for name, alpha in alphas.items() if is_auto(alpha)]
        if not names or not settings.can_stop or settings.optimizer == "adamw":  # it has decay
            return settings
        n_rows = len(batch.rows)
        if held is None and (settings.early_stopping is False or n_rows < MIN_TRIAL_ROWS):
            return settings
        if held is not None or settings.stops_early(n_rows, self._rows_for_early_stopping):
            # A linear model's last passes on all the rows would overfit.
            settings = replace(settings, early_stopping=settings.early_stopping is not False)
        if held is None and n_rows >= _MAX_FOLDED_ROWS:
            batch = batch.with_rows(batch.rows)
            held = hold_out(batch, settings.validation_fraction, groups, task.n_classes, seed)
        splits = trial_splits(batch, groups, task.n_classes, seed, held)
        return search_factors(new_learner, settings, names, splits)

    def _resumed_learner(self, settings: Settings, task: Task, *, new_data: bool) -> NetworkLearner:
        settings = replace(
            settings, alpha_factor=self._alpha_factor, pairs_factor=self._pairs_factor
        )
        return super()._resumed_learner(settings, task, new_data=new_data)

    def _keep_learner(self, learner: NetworkLearner) -> None:
        super()._keep_learner(learner)
        self._alpha_factor = learner.settings.alpha_factor
        self._pairs_factor = learner.settings.pairs_factor

    @property
    def layer_weights_(self) -> Mapping[str, np.ndarray]:
        """A copy of the weights, which go with the raw columns and y."""
        return MappingProxyType(self._uncentred()[0])

    @property
    def layer_intercepts_(self) -> Mapping[str, np.ndarray]:
        """A copy of the intercept, under "output"."""
        return MappingProxyType({"output": self._uncentred()[1]})

    def _uncentred(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Pairs of centred columns are pairs of raw ones, plus a linear part and a constant."""
        weights, intercept = dict(super().layer_weights_), super().layer_intercepts_["output"]
        network = self._fitted_network()
        scaling = network.scaling([node["kind"] for node in network.nodes].index(PAIR_TABLE))
        if scaling is not None and len(scaling.centred):
            factors = weights["factors"]
            classes = weights.get("classes", np.ones((factors.shape[1], 1)))
            centres = scaling.table[:, 1:] * factors
            others = centres.sum(axis=0) - centres
            weights["output"] = weights["output"] - (factors * others) @ classes
            intercept += (centres * others).sum(axis=0) / 2 @ classes
        return weights, intercept


class SparseFMClassifier(IncrementalClassifier, _Machine):
    """A factorisation machine classifier for sparse rows (Rendle, 2010).

    Each column i has a linear weight and a vector v[i]. The score is that of a linear model, plus
    ``x[i] * x[j] * (v[i] @ v[j])`` for each pair of a row's entries. The model can therefore score
    a pair of columns that training seldom or never saw together. A column that is never seen in
    training adds nothing to a prediction.

    With more than two classes, all share the vectors v, and each class has a weight for each
    factor's sum over the pairs (Blondel and others, 2017).

    Parameters
    ----------
    n_factors : int, default=8
        The length of each column's vector. Time and memory grow in proportion to it.
    factor_alpha : float, array of shape (n_features,) or "auto", optional
        A separate penalty for the vectors. By default `alpha` applies to them too.
    batch_size : int or "auto", default="auto"
        The number of rows in one training step. "auto" grows with the data, up to 256.
    optimizer : {"adagrad", "ftrl", "adam", "adamw", "sgd"}, default="adagrad"
        The rule that updates the weights. With any of them, the cost of a step depends on the
        entries that its rows store, and not on the number of columns of X.
    learning_rate : float or "auto", default="auto"
        The step size. It does not depend on the units of the columns or of y, which are scaled
        internally.
    weight_decay : float, default=0.1
        Used only by "adamw", in place of the "auto" penalty. Each step shrinks the weights by this
        number times the learning rate.
    cool_down : float, default=0.0
        The learning rate falls toward zero over this last share of the `max_iter` passes. Pass
        ``tol=None`` with it, so that training gets that far.
    alpha : float, array of shape (n_features,) or "auto", default="auto"
        The strength of the penalty on the linear weights and the vectors. "auto" sets one for
        each by a rule, which `fit` then adjusts by trial fits on held-out rows.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which sets some weights to exactly zero.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    max_iter : int, default=100
        The most passes over the rows.
    tol : float or None, default=1e-4
        A pass counts as progress if it lowers the loss by this share. With None, all `max_iter`
        passes are made.
    early_stopping : bool or "auto", default="auto"
        Whether to stop when the loss on validation rows stops falling, and keep the best weights.
        "auto" does so if `fit` gets `X_val`, or at least 500 rows. With fewer, cross-validation
        chooses the number of passes.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping sets aside if there is no `X_val`.
    n_iter_no_change : int, default=3
        Stop after this many passes in a row without progress.
    shuffle : bool, default=True
        Whether to visit the rows in a new random order in each pass.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. "balanced" gives every class the same total.
        The predicted probabilities then differ from the classes' real rates.
    warm_start : bool, default=False
        Whether `fit` starts from the fitted weights and optimizer state.
    hogwild : bool, default=False
        Whether to train on `n_jobs` threads at once. The result then differs from run to run.
    n_jobs : int, optional
        The number of threads, by default one for each core. Training steps use one unless
        `hogwild` is set.
    random_state : int or NumPy generator, optional
        Seeds the first weights, the shuffles and the validation split.
    verbose : int, default=0
        1 shows a progress bar with rows per second and the loss.

    Attributes
    ----------
    layer_weights_, layer_intercepts_ : mapping from a name to an array
        "output" is the linear part, and "factors" has the vectors, a row per column of X.
        With more than two classes, "classes" has their weights, a row per factor.
    alpha_, learning_rate_, batch_size_
        The values in use. With "auto", `alpha_` is that of the linear part.
    classes_, n_iter_, loss_curve_, validation_loss_curve_, n_features_in_, feature_names_in_
        As in `SparseLinearClassifier`.

    Examples
    --------
    >>> from skdisc import SparseFMClassifier
    >>> X = [[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]] * 25
    >>> y = [0, 1, 1, 0] * 25
    >>> model = SparseFMClassifier(random_state=0).fit(X, y)
    >>> model.predict(X[:4]).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        n_factors: int = 8,
        *,
        factor_alpha: Any = None,
        batch_size: int | str = "auto",
        optimizer: str = "adagrad",
        learning_rate: float | str = "auto",
        weight_decay: float = 0.1,
        cool_down: float = 0.0,
        alpha: Any = "auto",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | None = 1e-4,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        shuffle: bool = True,
        class_weight: Any = None,
        warm_start: bool = False,
        hogwild: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_factors = n_factors
        self.factor_alpha = factor_alpha
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.cool_down = cool_down
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.hogwild = hogwild
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class SparseFMRegressor(IncrementalRegressor, _Machine):
    """A factorisation machine regressor for sparse rows (Rendle, 2010).

    Each column i has a linear weight and a vector v[i]. The score is that of a linear model, plus
    ``x[i] * x[j] * (v[i] @ v[j])`` for each pair of a row's entries. The model can therefore score
    a pair of columns that training seldom or never saw together. A column that is never seen in
    training adds nothing to a prediction.

    Parameters
    ----------
    n_factors : int, default=8
        The length of each column's vector. Time and memory grow in proportion to it.
    factor_alpha : float, array of shape (n_features,) or "auto", optional
        A separate penalty for the vectors. By default `alpha` applies to them too.
    batch_size : int or "auto", default="auto"
        The number of rows in one training step. "auto" grows with the data, up to 256.
    loss : str, default="squared_error"
        "squared_error", "huber", "quantile", "poisson", "gamma", "tweedie" or "logistic", as in
        `SparseLinearRegressor`.
    epsilon : float or "auto", default="auto"
        The residual beyond which Huber's loss is linear. "auto" follows the spread of y.
    power : float, default=1.5
        For the Tweedie loss, the power of the mean that the variance grows with. It lies strictly
        between 1 (Poisson) and 2 (gamma).
    quantile : float, default=0.5
        For the quantile loss, the share of y that should lie below the prediction.
    optimizer : {"adagrad", "ftrl", "adam", "adamw", "sgd"}, default="adagrad"
        The rule that updates the weights. With any of them, the cost of a step depends on the
        entries that its rows store, and not on the number of columns of X.
    learning_rate : float or "auto", default="auto"
        The step size. It does not depend on the units of the columns or of y, which are scaled
        internally.
    weight_decay : float, default=0.1
        Used only by "adamw", in place of the "auto" penalty. Each step shrinks the weights by this
        number times the learning rate.
    cool_down : float, default=0.0
        The learning rate falls toward zero over this last share of the `max_iter` passes. Pass
        ``tol=None`` with it, so that training gets that far.
    alpha : float, array of shape (n_features,) or "auto", default="auto"
        The strength of the penalty on the linear weights and the vectors. "auto" sets one for
        each by a rule, which `fit` then adjusts by trial fits on held-out rows.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which sets some weights to exactly zero.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    max_iter : int, default=100
        The most passes over the rows.
    tol : float or None, default=1e-4
        A pass counts as progress if it lowers the loss by this share. With None, all `max_iter`
        passes are made.
    early_stopping : bool or "auto", default="auto"
        Whether to stop when the loss on validation rows stops falling, and keep the best weights.
        "auto" does so if `fit` gets `X_val`, or at least 500 rows. With fewer, cross-validation
        chooses the number of passes.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping sets aside if there is no `X_val`.
    n_iter_no_change : int, default=3
        Stop after this many passes in a row without progress.
    shuffle : bool, default=True
        Whether to visit the rows in a new random order in each pass.
    warm_start : bool, default=False
        Whether `fit` starts from the fitted weights and optimizer state.
    hogwild : bool, default=False
        Whether to train on `n_jobs` threads at once. The result then differs from run to run.
    n_jobs : int, optional
        The number of threads, by default one for each core. Training steps use one unless
        `hogwild` is set.
    random_state : int or NumPy generator, optional
        Seeds the first weights, the shuffles and the validation split.
    verbose : int, default=0
        1 shows a progress bar with rows per second and the loss.

    Attributes
    ----------
    layer_weights_, layer_intercepts_ : mapping from a name to an array
        "output" is the linear part, and "factors" has the vectors, a row per column of X.
    alpha_, learning_rate_, batch_size_
        The values in use. With "auto", `alpha_` is that of the linear part.
    epsilon_, n_iter_, loss_curve_, validation_loss_curve_, n_features_in_, feature_names_in_
        As in `SparseLinearRegressor`.

    Examples
    --------
    >>> from skdisc import SparseFMRegressor
    >>> X = [[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]] * 25
    >>> y = [0, 1, 1, 0] * 25
    >>> model = SparseFMRegressor(random_state=0).fit(X, y)
    >>> model.predict(X[:4]).round().astype(int).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        n_factors: int = 8,
        *,
        factor_alpha: Any = None,
        batch_size: int | str = "auto",
        loss: str = "squared_error",
        epsilon: float | str = "auto",
        power: float = 1.5,
        quantile: float = 0.5,
        optimizer: str = "adagrad",
        learning_rate: float | str = "auto",
        weight_decay: float = 0.1,
        cool_down: float = 0.0,
        alpha: Any = "auto",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | None = 1e-4,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        shuffle: bool = True,
        warm_start: bool = False,
        hogwild: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_factors = n_factors
        self.factor_alpha = factor_alpha
        self.batch_size = batch_size
        self.loss = loss
        self.epsilon = epsilon
        self.power = power
        self.quantile = quantile
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.cool_down = cool_down
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.warm_start = warm_start
        self.hogwild = hogwild
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
