"""AdditiveClassifier and AdditiveRegressor."""

from collections.abc import Mapping
from typing import Any

from skdisc._additive.fitted import AdditiveEstimator
from skdisc._training.tasks import Classifier, Regressor


class AdditiveClassifier(Classifier, AdditiveEstimator):
    """A readable classifier for a raw table, with logistic loss or, for more classes, softmax.

    The score is an intercept, plus one effect for each field, plus a few crosses. A number's effect
    is a smooth curve, with steps where the data insists. Effects average zero over the training
    rows, and a cross holds only what its fields cannot. `skdisc.inspection` lists and draws them.

    Parameters
    ----------
    max_order : int, default=3
        The most fields in a cross that the search finds. 1 gives no crosses.
    max_crosses : int or "auto", default="auto"
        The most crosses that the search finds. "auto" takes all that the evidence supports.
    crosses : str or list of tuple of str, optional
        The crosses to use in place of a search, as for `SparseKernelExpander`: ``"age^job,0^1"``,
        ``[("age", "job")]``, or ``"pairs"`` for all pairs of the fields that may be crossed.
    never_cross : list of str or int, default=()
        Fields, by name or number, that stay out of crosses.
    monotonic_cst : mapping or array-like of shape (n_features,), optional
        For a column, 1 if the score may only rise with it, -1 if it may only fall, and 0 if it is
        free. Such a column stays out of crosses. Its missing and special values are free.
        It needs two classes.
    smoothing : float or mapping, default=1.0
        Multiplies the learnt penalties, so above 1 effects are smoother and smaller. A mapping is
        by field; those not in it get 1.
    max_bins : int or mapping, optional
        Makes a numeric field's effect at most this many steps, placed by y. Missing and special
        values come on top. A mapping is by column; those not in it stay smooth.
    min_bin_size : float, default=0.0
        The least share of the weight in each step. Without `max_bins`, every numeric field gets
        as many steps as that allows.
    encodings : mapping or str, optional
        As in `TableEncoder`. "drop" leaves a column out, "linear" makes its effect a line that
        extrapolates, and a list of numbers gives its bins' edges.
    special_values : list of float or mapping, default=()
        Codes such as -9 that get an effect of their own, apart from the curve.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows in the loss.
    frequency_weights : bool, default=False
        Whether `sample_weight` counts the observations that each row stands for, as in grouped
        data. Otherwise only the weights' ratios matter.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads; by default every core. They do not change the result.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The average score of the training rows, without any offset.
    crosses_ : list of tuple of str
        The names of each cross's fields, best first.
    gains_ : ndarray
        Each cross's gain in log evidence, or in held-out log likelihood.
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the columns have names.

    Examples
    --------
    >>> import numpy as np
    >>> from skdisc import AdditiveClassifier
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> model = AdditiveClassifier(random_state=0).fit(X, X[:, 0] * X[:, 2] > 0)
    >>> model.crosses_[0]
    ('x0', 'x2')
    >>> model.predict([[1, 0, 1], [1, 0, -1]]).tolist()
    [True, False]
    """

    def __init__(
        self,
        *,
        max_order: int = 3,
        max_crosses: int | str = "auto",
        crosses: Any = None,
        never_cross: Any = (),
        monotonic_cst: Any = None,
        smoothing: float | Mapping[Any, float] = 1.0,
        max_bins: int | Mapping[Any, int] | None = None,
        min_bin_size: float = 0.0,
        encodings: Mapping[Any, Any] | str | None = None,
        special_values: Any = (),
        class_weight: Any = None,
        frequency_weights: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.max_order = max_order
        self.max_crosses = max_crosses
        self.crosses = crosses
        self.never_cross = never_cross
        self.monotonic_cst = monotonic_cst
        self.smoothing = smoothing
        self.max_bins = max_bins
        self.min_bin_size = min_bin_size
        self.encodings = encodings
        self.special_values = special_values
        self.class_weight = class_weight
        self.frequency_weights = frequency_weights
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose


class AdditiveRegressor(Regressor, AdditiveEstimator):
    """A readable regressor for a raw table, of amounts, counts, rates or quantiles.

    The score is an intercept, plus one effect for each field, plus a few crosses. A number's effect
    is a smooth curve, with steps where the data insists. Effects average zero over the training
    rows, and a cross holds only what its fields cannot. `skdisc.inspection` lists and draws them.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or "huber", "quantile", "poisson", "gamma", "tweedie" or "logistic", as in
        `SparseLinearRegressor`. With "poisson", "gamma" and "tweedie" the score is the log of the
        prediction, so the effects multiply.
    power : float, default=1.5
        Of the Tweedie loss, between 1 and 2.
    quantile : float, default=0.5
        The one that the quantile loss predicts.
    max_order : int, default=3
        The most fields in a cross that the search finds. 1 gives no crosses.
    max_crosses : int or "auto", default="auto"
        The most crosses that the search finds. "auto" takes all that the evidence supports.
    crosses : str or list of tuple of str, optional
        The crosses to use in place of a search, as for `SparseKernelExpander`: ``"age^job,0^1"``,
        ``[("age", "job")]``, or ``"pairs"`` for all pairs of the fields that may be crossed.
    never_cross : list of str or int, default=()
        Fields, by name or number, that stay out of crosses.
    monotonic_cst : mapping or array-like of shape (n_features,), optional
        For a column, 1 if the score may only rise with it, -1 if it may only fall, and 0 if it is
        free. Such a column stays out of crosses. Its missing and special values are free.
    smoothing : float or mapping, default=1.0
        Multiplies the learnt penalties, so above 1 effects are smoother and smaller. A mapping is
        by field; those not in it get 1.
    max_bins : int or mapping, optional
        Makes a numeric field's effect at most this many steps, placed by y. Missing and special
        values come on top. A mapping is by column; those not in it stay smooth.
    min_bin_size : float, default=0.0
        The least share of the weight in each step. Without `max_bins`, every numeric field gets
        as many steps as that allows.
    encodings : mapping or str, optional
        As in `TableEncoder`. "drop" leaves a column out, "linear" makes its effect a line that
        extrapolates, and a list of numbers gives its bins' edges.
    special_values : list of float or mapping, default=()
        Codes such as -9 that get an effect of their own, apart from the curve.
    frequency_weights : bool, default=False
        Whether `sample_weight` counts the observations that each row stands for, as in grouped
        data. Otherwise only the weights' ratios matter.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads; by default every core. They do not change the result.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    intercept_ : ndarray of shape (1,)
        The average score of the training rows, without any offset.
    crosses_ : list of tuple of str
        The names of each cross's fields, best first.
    gains_ : ndarray
        Each cross's gain in log evidence, or in held-out log likelihood.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the columns have names.

    Examples
    --------
    >>> import numpy as np
    >>> from skdisc import AdditiveRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(1000, 2))
    >>> y = X[:, 0] ** 2 + rng.normal(0, 0.3, 1000)
    >>> model = AdditiveRegressor(monotonic_cst=[1, 0], random_state=0).fit(X, y)
    >>> curve = model.predict([[x, 0.5] for x in np.linspace(0, 1, 20)])
    >>> bool((np.diff(curve) >= 0).all())
    True
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        power: float = 1.5,
        quantile: float = 0.5,
        max_order: int = 3,
        max_crosses: int | str = "auto",
        crosses: Any = None,
        never_cross: Any = (),
        monotonic_cst: Any = None,
        smoothing: float | Mapping[Any, float] = 1.0,
        max_bins: int | Mapping[Any, int] | None = None,
        min_bin_size: float = 0.0,
        encodings: Mapping[Any, Any] | str | None = None,
        special_values: Any = (),
        frequency_weights: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.power = power
        self.quantile = quantile
        self.max_order = max_order
        self.max_crosses = max_crosses
        self.crosses = crosses
        self.never_cross = never_cross
        self.monotonic_cst = monotonic_cst
        self.smoothing = smoothing
        self.max_bins = max_bins
        self.min_bin_size = min_bin_size
        self.encodings = encodings
        self.special_values = special_values
        self.frequency_weights = frequency_weights
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
