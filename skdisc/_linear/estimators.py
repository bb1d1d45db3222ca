"""The public linear models."""

from typing import Any

from skdisc._linear.model import LinearModel
from skdisc._training.incremental import IncrementalClassifier, IncrementalRegressor


class SparseLinearClassifier(IncrementalClassifier, LinearModel):
    """Logistic or softmax regression, trained by stochastic gradient steps on sparse rows.

    It minimises the weighted mean loss plus
    ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w - prior_coef|**2)``.

    Parameters
    ----------
    optimizer : {"adagrad", "ftrl", "adam", "sgd", "newton", "auto"}, default="adagrad"
        The first four take stochastic gradient steps. "newton" finds the exact optimum, and works
        only in `fit`. "auto" is "newton" in `fit` and "adagrad" on batches; it is also "adagrad"
        if `learning_rate`, `hogwild` or ``early_stopping=True`` is set.
    learning_rate : float or "auto", default="auto"
        The step size, for columns and targets of unit scale.
    alpha : float, array of shape (n_features,), "auto" or "1/n", default="auto"
        The strength of the penalty on the raw coefficients. With "auto", `fit` chooses it by short
        trials on held-out rows or, under "newton", by the evidence. "1/n" is one over the number of
        training rows, which suits columns scaled for weights with a standard normal prior.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which gives exact zeros.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    prior_coef : array shaped like `coef_`, optional
        What the L2 penalty pulls toward, instead of zero.
    fit_intercept : bool, default=True
        Fit an intercept, which is never penalised.
    max_iter : int, default=100
        The most passes over the rows, or sweeps of "newton".
    tol : float or None, default=1e-4
        The relative gain that counts as progress. None makes all `max_iter` passes. Under
        "newton" it is the objective's relative distance from the optimum, and None means 1e-4.
    early_stopping : bool or "auto", default="auto"
        Watch the validation loss and keep the best weights. "auto" does so given `X_val`, or
        from 10,000 rows; with ``alpha="auto"`` it then also learns from the rows it set aside.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping sets aside, without `X_val`.
    n_iter_no_change : int, default=3
        Stop after this many passes in a row without progress.
    shuffle : bool, default=True
        Visit the rows in a new random order in each pass.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by that of its class.
    frequency_weights : bool, default=False
        True says that `sample_weight` counts observations, as in grouped data, so that "auto" and
        "1/n" weigh the penalty against their number. Otherwise only the weights' ratios matter.
    warm_start : bool, default=False
        Let `fit` start from the fitted weights and optimizer state.
    hogwild : bool, default=False
        Train on `n_jobs` threads without locks, at the cost of reproducibility.
    n_jobs : int, optional
        The threads for checks, validation, prediction and "newton". None means every core.
    random_state : int or NumPy generator, optional
        Seeds the shuffles and the splits.
    verbose : int, default=0
        1 shows a progress bar with rows per second and the loss.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for more than two
    intercept_ : ndarray of shape (1,) or (n_classes,)
    alpha_, learning_rate_ : float
        The values in use; `alpha_` is an array if `alpha` is. An exact fit has None for its rate.
    n_iter_ : int
        The passes made, apart from those that ``alpha="auto"`` adds.
    loss_curve_, validation_loss_curve_ : list of float
        The mean loss of each pass, without the penalty. The second is empty without validation.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from skdisc import SparseLinearClassifier
    >>> X, y = [[1, 0], [1, 0], [0, 1], [0, 1]], ["no", "no", "yes", "yes"]
    >>> SparseLinearClassifier(random_state=0).fit(X, y).predict([[0, 1]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        *,
        optimizer: str = "adagrad",
        learning_rate: float | str = "auto",
        alpha: Any = "auto",
        l1_ratio: float = 0.0,
        positive: bool = False,
        prior_coef: Any = None,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | None = 1e-4,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        shuffle: bool = True,
        class_weight: Any = None,
        frequency_weights: bool = False,
        warm_start: bool = False,
        hogwild: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.positive = positive
        self.prior_coef = prior_coef
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.class_weight = class_weight
        self.frequency_weights = frequency_weights
        self.warm_start = warm_start
        self.hogwild = hogwild
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class SparseLinearRegressor(IncrementalRegressor, LinearModel):
    """Linear, robust, quantile or log-link regression, trained by stochastic gradient steps.

    It minimises the weighted mean loss plus
    ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w - prior_coef|**2)``.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or "huber" against outliers, "quantile" for a quantile of y, "poisson" for counts, "gamma"
        for amounts above 0, "tweedie" for amounts that may be 0, "logistic" for rates in [0, 1].
    epsilon : float or "auto", default="auto"
        The residual beyond which Huber's loss is linear. "auto" follows the spread of y.
    power : float, default=1.5
        For "tweedie", the power of the mean that the variance follows, between 1 and 2.
    quantile : float, default=0.5
        For "quantile", the share of y that is to lie below the prediction, between 0 and 1.
    optimizer : {"adagrad", "ftrl", "adam", "sgd", "newton", "auto"}, default="adagrad"
        The first four take stochastic gradient steps. "newton" finds the exact optimum, and works
        only in `fit`. "auto" is "newton" in `fit` and "adagrad" on batches; it is also "adagrad"
        if `learning_rate`, `hogwild` or ``early_stopping=True`` is set.
    learning_rate : float or "auto", default="auto"
        The step size, for columns and targets of unit scale.
    alpha : float, array of shape (n_features,), "auto" or "1/n", default="auto"
        The strength of the penalty on the raw coefficients. With "auto", `fit` chooses it by short
        trials on held-out rows or, under "newton", by the evidence. "1/n" is one over the number of
        training rows, which suits columns scaled for weights with a standard normal prior.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which gives exact zeros.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    prior_coef : array shaped like `coef_`, optional
        What the L2 penalty pulls toward, instead of zero.
    fit_intercept : bool, default=True
        Fit an intercept, which is never penalised.
    max_iter : int, default=100
        The most passes over the rows, or sweeps of "newton".
    tol : float or None, default=1e-4
        The relative gain that counts as progress. None makes all `max_iter` passes. Under
        "newton" it is the objective's relative distance from the optimum, and None means 1e-4.
    early_stopping : bool or "auto", default="auto"
        Watch the validation loss and keep the best weights. "auto" does so given `X_val`, or
        from 10,000 rows; with ``alpha="auto"`` it then also learns from the rows it set aside.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping sets aside, without `X_val`.
    n_iter_no_change : int, default=3
        Stop after this many passes in a row without progress.
    shuffle : bool, default=True
        Visit the rows in a new random order in each pass.
    frequency_weights : bool, default=False
        True says that `sample_weight` counts observations, as in grouped data, so that "auto" and
        "1/n" weigh the penalty against their number. Otherwise only the weights' ratios matter.
    warm_start : bool, default=False
        Let `fit` start from the fitted weights and optimizer state.
    hogwild : bool, default=False
        Train on `n_jobs` threads without locks, at the cost of reproducibility.
    n_jobs : int, optional
        The threads for checks, validation, prediction and "newton". None means every core.
    random_state : int or NumPy generator, optional
        Seeds the shuffles and the splits.
    verbose : int, default=0
        1 shows a progress bar with rows per second and the loss.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    epsilon_ : float or None
        The value in use, for Huber's loss.
    alpha_, learning_rate_ : float
        The values in use; `alpha_` is an array if `alpha` is. An exact fit has None for its rate.
    n_iter_ : int
        The passes made, apart from those that ``alpha="auto"`` adds.
    loss_curve_, validation_loss_curve_ : list of float
        The mean loss of each pass, without the penalty. The second is empty without validation.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from skdisc import SparseLinearRegressor
    >>> model = SparseLinearRegressor(random_state=0).fit([[1000], [2000], [3000]], [1, 2, 3])
    >>> model.predict([[2000]]).round(1).tolist()
    [2.0]
    """

    _added_parameters = (*LinearModel._added_parameters, "power", "quantile")

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        epsilon: float | str = "auto",
        power: float = 1.5,
        quantile: float = 0.5,
        optimizer: str = "adagrad",
        learning_rate: float | str = "auto",
        alpha: Any = "auto",
        l1_ratio: float = 0.0,
        positive: bool = False,
        prior_coef: Any = None,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | None = 1e-4,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        shuffle: bool = True,
        frequency_weights: bool = False,
        warm_start: bool = False,
        hogwild: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.epsilon = epsilon
        self.power = power
        self.quantile = quantile
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.positive = positive
        self.prior_coef = prior_coef
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.frequency_weights = frequency_weights
        self.warm_start = warm_start
        self.hogwild = hogwild
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
