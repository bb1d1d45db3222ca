"""The public linear models."""

from typing import Any

from skdisc._core.docstrings import MODEL_ENTRIES, shared_entries
from skdisc._linear.model import LinearModel
from skdisc._training.incremental import IncrementalClassifier, IncrementalRegressor


@shared_entries(MODEL_ENTRIES)
class SparseLinearClassifier(IncrementalClassifier, LinearModel):
    """Logistic or softmax regression for sparse rows, by gradient steps or an exact solver.

    It minimises the weighted mean loss plus
    ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w - prior_coef|**2)``.

    Parameters
    ----------
    optimizer : {"auto", "newton", "adagrad", "ftrl", "adam", "sgd"}, default="auto"
        "newton" finds the exact optimum, and works only in `fit`. The last four take stochastic
        gradient steps. "auto" is "newton" in `fit`, and "adagrad" on batches and from a warm start.
        It is also "adagrad" with a setting that only steps use: `learning_rate`, `hogwild`,
        ``early_stopping=True``, `validation_fraction`, `n_iter_no_change`, ``shuffle=False``,
        ``tol=None`` or ``max_iter=1``.
    learning_rate : float or "auto", default="auto"
        The size of gradient steps, as if the columns and y had unit scale.
    alpha : float, array of shape (n_features,), "auto" or "1/n", default="auto"
        The strength of the penalty. With "auto", `fit` chooses it by short trial fits or, under
        "newton", usually by the Bayesian evidence. "1/n" is one over the number of training rows,
        which suits columns whose coefficients should be of size about 1.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which sets some coefficients to exactly zero.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    prior_coef : array shaped like `coef_`, optional
        The coefficients that the L2 penalty pulls toward, instead of zero.
    fit_intercept : bool, default=True
        Fit an intercept, which is never penalised.
    max_iter : int, default=100
        The most passes over the rows, or sweeps of "newton".
    tol : float or None, default=1e-4
        A pass counts as progress if it lowers the loss by this share. With None, all `max_iter`
        passes are made. Under "newton" it is how far the objective may end above its optimum, as a
        share of it, and None means 1e-4.
    early_stopping : bool or "auto", default="auto"
        Stop gradient steps by the validation loss, and keep the best pass. "auto" does so if
        `X_val` is given, or from 10,000 rows. With ``alpha="auto"`` it then goes on to learn from
        the rows that it set aside.
    $validation_fraction $n_iter_no_change
    shuffle : bool, default=True
        Visit the rows in a new random order in each pass.
    $class_weight
    frequency_weights : bool, default=False
        Whether `sample_weight` counts the observations that each row stands for, as in grouped
        data. An `alpha` of "auto" or "1/n" then follows their number. Otherwise only the weights'
        ratios matter.
    warm_start : bool, default=False
        Let `fit` start from the fitted weights and optimizer state.
    hogwild : bool, default=False
        Take gradient steps on `n_jobs` threads without locks, at the cost of reproducibility.
    n_jobs : int, optional
        The threads for checks, validation, prediction and "newton". None means every core.
    random_state : int, Generator or RandomState, optional
        Seeds the shuffles and the splits.
    $verbose

    Attributes
    ----------
    $classes_
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients. With two classes there is one row, for the log odds of the second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercept of each row of `coef_`.
    alpha_ : float or ndarray of shape (n_features,)
        The penalty in use.
    learning_rate_ : float or None
        The learning rate in use, or None after an exact fit.
    n_iter_ : int
        The number of passes or sweeps, apart from those that ``alpha="auto"`` adds.
    loss_curve_, validation_loss_curve_ : list of float
        The mean loss of each pass, without the penalty. The second is empty without validation.
    $n_features_in_ $feature_names_in_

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
        optimizer: str = "auto",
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
        self._keep_parameters(locals())


@shared_entries(SparseLinearClassifier, MODEL_ENTRIES)
class SparseLinearRegressor(IncrementalRegressor, LinearModel):
    """Linear, robust, quantile or log-link regression, by gradient steps or an exact solver.

    It minimises the weighted mean loss plus
    ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w - prior_coef|**2)``.

    Parameters
    ----------
    loss : str, default="squared_error"
        The others are "huber" for a y with outliers, "quantile" for a quantile of y, "poisson" for
        counts, "gamma" for amounts above 0, "tweedie" for amounts that may be 0, and "logistic" for
        rates in [0, 1]. "poisson", "gamma" and "tweedie" predict the exp of the score.
    $epsilon $power $quantile $optimizer $learning_rate $alpha $l1_ratio $positive $prior_coef
    $fit_intercept $max_iter $tol $early_stopping $validation_fraction $n_iter_no_change $shuffle
    $frequency_weights $warm_start $hogwild $n_jobs $random_state $verbose

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : ndarray of shape (1,)
        The intercept, which is 0 without `fit_intercept`.
    epsilon_ : float or None
        The `epsilon` in use, or None unless the loss is Huber's.
    $alpha_ $learning_rate_ $n_iter_ $loss_curve_ $n_features_in_ $feature_names_in_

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
        optimizer: str = "auto",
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
        self._keep_parameters(locals())
