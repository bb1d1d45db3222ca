"""The public multi-layer perceptrons: presets of the networks."""

from typing import Any

import numpy as np

from skdisc import nn
from skdisc._core.docstrings import shared_entries
from skdisc._core.params import check_choice, check_int, check_real
from skdisc._networks.estimators import NetworkClassifier, NetworkRegressor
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


@shared_entries(NetworkClassifier)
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
    $batch_size $optimizer $learning_rate $weight_decay $cool_down $alpha $l1_ratio $fit_intercept
    $max_iter $tol $early_stopping $validation_fraction $n_iter_no_change $shuffle $class_weight
    $warm_start $hogwild $n_jobs $random_state $verbose

    Attributes
    ----------
    layer_weights_, layer_intercepts_ : mapping from a layer's name to an array
        The layers are "hidden0", "hidden1" and so on, and "output". `layer_output` takes these
        names, and also "activation0", "activation1" and so on.
    $alpha_ $classes_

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
        self._keep_parameters(locals())


@shared_entries(SparseMLPClassifier, NetworkRegressor)
class SparseMLPRegressor(IncrementalRegressor, _Perceptron):
    """A multi-layer perceptron regressor for sparse rows.

    A column that is never seen in training adds nothing to a prediction.

    Parameters
    ----------
    $hidden_layer_sizes $activation $dropout $batch_size $loss $epsilon $power $quantile $optimizer
    $learning_rate $weight_decay $cool_down $alpha $l1_ratio $fit_intercept $max_iter $tol
    $early_stopping $validation_fraction $n_iter_no_change $shuffle $warm_start $hogwild $n_jobs
    $random_state $verbose

    Attributes
    ----------
    $layer_weights_ $alpha_ $epsilon_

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
        self._keep_parameters(locals())
