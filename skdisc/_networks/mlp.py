"""The public multi-layer perceptrons: presets of the networks."""

from typing import Any

import numpy as np

from skdisc import nn
from skdisc._core.params import check_choice, check_int, check_real
from skdisc._networks.model import NetworkModel
from skdisc._training.incremental import IncrementalClassifier, IncrementalRegressor

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.TanH, "selu": nn.SeLU, "silu": nn.SiLU}


class _Perceptron(NetworkModel):
    hidden_layer_sizes: Any
    activation: str
    dropout: float
    input_dropout: float

    def _last_layer(self) -> Any:
        activation = _ACTIVATIONS[check_choice("activation", self.activation, _ACTIVATIONS)]
        dropout = check_real("dropout", self.dropout, 0, 1, open_high=True)
        input_dropout = check_real("input_dropout", self.input_dropout, 0, 1, open_high=True)
        sizes = self.hidden_layer_sizes
        layer: Any = nn.SparseData()
        if input_dropout:
            layer = nn.DropOut(layer, input_dropout)
        for i, size in enumerate(sizes if np.iterable(sizes) else [sizes]):
            width = check_int("Each of hidden_layer_sizes", size, 1)
            layer = activation(nn.Linear(layer, width, name=f"hidden{i}"), name=f"activation{i}")
            if dropout:
                layer = nn.DropOut(layer, dropout)
        return nn.Linear(layer, name="output")


class SparseMLPClassifier(IncrementalClassifier, _Perceptron):
    """A multi-layer perceptron classifier for sparse rows.

    A column that is never seen in training adds nothing to a prediction.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(64,)
        The number of units in each hidden layer.
    activation : {"relu", "tanh", "selu", "silu"}, default="relu"
        The function that each hidden unit applies to its weighted sum.
    dropout, input_dropout : float, default=0.0
        The chance that training drops a hidden unit, or an entry of X.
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
        The strength of the penalty on all weights but the intercepts. An array gives one for each
        column of X, and all other weights get its mean. "auto" sets one for each layer, by a rule
        that does not depend on the units of the columns or of y.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which sets some weights to exactly zero.
    fit_intercept : bool, default=True
        Whether the last layer has an intercept.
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
        Seeds the first weights, dropout, the shuffles and the validation split.
    verbose : int, default=0
        1 shows a progress bar with rows per second and the loss.

    Attributes
    ----------
    layer_weights_, layer_intercepts_ : mapping from a layer's name to an array
        The layers are "hidden0", "hidden1" and so on, and "output". `layer_output` takes these
        names, and also "activation0", "activation1" and so on.
    alpha_, learning_rate_, batch_size_
        The values in use. With "auto", `alpha_` is that of the first layer.
    classes_, n_iter_, loss_curve_, validation_loss_curve_, n_features_in_, feature_names_in_
        As in `SparseLinearClassifier`.

    Examples
    --------
    >>> from skdisc import SparseMLPClassifier
    >>> X = [[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]] * 25
    >>> y = [0, 1, 1, 0] * 25
    >>> model = SparseMLPClassifier(random_state=0).fit(X, y)
    >>> model.predict(X[:4]).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (64,),
        *,
        activation: str = "relu",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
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
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.dropout = dropout
        self.input_dropout = input_dropout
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


class SparseMLPRegressor(IncrementalRegressor, _Perceptron):
    """A multi-layer perceptron regressor for sparse rows.

    A column that is never seen in training adds nothing to a prediction.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(64,)
        The number of units in each hidden layer.
    activation : {"relu", "tanh", "selu", "silu"}, default="relu"
        The function that each hidden unit applies to its weighted sum.
    dropout, input_dropout : float, default=0.0
        The chance that training drops a hidden unit, or an entry of X.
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
        The strength of the penalty on all weights but the intercepts. An array gives one for each
        column of X, and all other weights get its mean. "auto" sets one for each layer, by a rule
        that does not depend on the units of the columns or of y.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which sets some weights to exactly zero.
    fit_intercept : bool, default=True
        Whether the last layer has an intercept.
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
        Seeds the first weights, dropout, the shuffles and the validation split.
    verbose : int, default=0
        1 shows a progress bar with rows per second and the loss.

    Attributes
    ----------
    layer_weights_, layer_intercepts_ : mapping from a layer's name to an array
        The layers are "hidden0", "hidden1" and so on, and "output". `layer_output` takes these
        names, and also "activation0", "activation1" and so on.
    alpha_, learning_rate_, batch_size_
        The values in use. With "auto", `alpha_` is that of the first layer.
    epsilon_, n_iter_, loss_curve_, validation_loss_curve_, n_features_in_, feature_names_in_
        As in `SparseLinearRegressor`.

    Examples
    --------
    >>> from skdisc import SparseMLPRegressor
    >>> X = [[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]] * 25
    >>> y = [0, 1, 1, 0] * 25
    >>> model = SparseMLPRegressor(random_state=0).fit(X, y)
    >>> model.predict(X[:4]).round().astype(int).tolist()
    [0, 1, 1, 0]
    """

    _added_parameters = ("power", "quantile", *NetworkModel._added_parameters)

    def __init__(
        self,
        hidden_layer_sizes: Any = (64,),
        *,
        activation: str = "relu",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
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
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.dropout = dropout
        self.input_dropout = input_dropout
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
