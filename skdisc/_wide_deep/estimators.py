"""WideDeepClassifier and WideDeepRegressor."""

from collections.abc import Mapping, Sequence
from typing import Any

from skdisc._additive.estimators import AdditiveClassifier, AdditiveRegressor
from skdisc._core.docstrings import MODEL_ENTRIES, TABLE_MODEL_ENTRIES, shared_entries
from skdisc._training.tasks import Classifier, Regressor
from skdisc._wide_deep.model import WideDeepEstimator


@shared_entries(TABLE_MODEL_ENTRIES, MODEL_ENTRIES)
class WideDeepClassifier(Classifier, WideDeepEstimator):
    """skdisc's most accurate classifier for a raw table: an additive model blended with networks.

    It fits an additive model (the wide part) and a few small neural networks (the deep part), and
    blends their scores with two weights that it learns on held-out rows. The name is from Cheng
    and others (2016).

    Parameters
    ----------
    wide : AdditiveClassifier, optional
        An estimator whose settings the additive part takes; None means the defaults. It may not
        have monotone fields. Set `encodings`, `class_weight` and `frequency_weights` here rather
        than on it, as they apply to both parts. Its `special_values` apply to the networks too.
    n_estimators : int, default=4
        The number of networks, whose scores are averaged.
    hidden_layer_sizes : tuple of int, default=(64, 64, 64)
        The number of units in each hidden layer of a network.
    encodings : mapping or str, optional
        How both parts treat each column, as in `TableEncoder`. "drop" leaves a column out.
    $class_weight $frequency_weights
    random_state : int, Generator or RandomState, optional
        Seeds both parts and the choice of held-out rows. Pass an integer for a reproducible model.
    $n_jobs $verbose

    Attributes
    ----------
    wide_ : AdditiveClassifier
        The additive part, fitted on all the rows. It can predict by itself.
    validation_losses_ : dict
        The mean held-out loss under the keys "wide", "deep" and "blend". The values are NaN if no
        network was trained, because the rows were too few or y is constant.
    $classes_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from skdisc import WideDeepClassifier
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> model = WideDeepClassifier(random_state=0).fit(X, X[:, 0] * X[:, 2] > 0)
    >>> model.predict([[1, 0, 1], [1, 0, -1]]).tolist()
    [True, False]
    >>> list(model.validation_losses_)
    ['wide', 'deep', 'blend']
    """

    _wide_class = AdditiveClassifier

    def __init__(
        self,
        wide: AdditiveClassifier | None = None,
        *,
        n_estimators: int = 4,
        hidden_layer_sizes: Sequence[int] = (64, 64, 64),
        encodings: Mapping[Any, Any] | str | None = None,
        class_weight: Any = None,
        frequency_weights: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())


@shared_entries(WideDeepClassifier, TABLE_MODEL_ENTRIES, MODEL_ENTRIES)
class WideDeepRegressor(Regressor, WideDeepEstimator):
    """skdisc's most accurate regressor for a raw table: an additive model blended with networks.

    It fits an additive model (the wide part) and a few small neural networks (the deep part), and
    blends their scores with two weights that it learns on held-out rows. The name is from Cheng
    and others (2016).

    Parameters
    ----------
    wide : AdditiveRegressor, optional
        An estimator whose settings the additive part takes; None means the defaults. It may not
        have monotone fields. Set the loss, `exposure`, `encodings` and `frequency_weights` here
        rather than on it, as they apply to both parts. Its `special_values` apply to the networks
        too.
    loss : str, default="squared_error"
        "squared_error", "huber", "quantile", "poisson", "gamma", "tweedie" or "logistic", as in
        `SparseLinearRegressor`. With "poisson", "gamma" and "tweedie" the score is the log of the
        prediction.
    $power $quantile $exposure $n_estimators $hidden_layer_sizes $encodings $frequency_weights
    $random_state $n_jobs $verbose

    Attributes
    ----------
    wide_ : AdditiveRegressor
        The additive part, fitted on all the rows. It can predict by itself.
    $validation_losses_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from skdisc import WideDeepRegressor
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = np.tanh(X.sum(axis=1))
    >>> model = WideDeepRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > model.wide_.score(X[400:], y[400:])
    True
    """

    _wide_class = AdditiveRegressor
    _added_parameters = ("exposure",)

    def __init__(
        self,
        wide: AdditiveRegressor | None = None,
        *,
        loss: str = "squared_error",
        power: float = 1.5,
        quantile: float = 0.5,
        exposure: str | int | None = None,
        n_estimators: int = 4,
        hidden_layer_sizes: Sequence[int] = (64, 64, 64),
        encodings: Mapping[Any, Any] | str | None = None,
        frequency_weights: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())
