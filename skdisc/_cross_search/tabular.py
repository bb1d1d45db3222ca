"""tabular_pipeline."""

import copy
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from skdisc._core.params import check_choice
from skdisc._cross_search.estimator import CrossSearch
from skdisc._linear.estimators import SparseLinearClassifier, SparseLinearRegressor
from skdisc._table.table_encoder import TableEncoder

# What the pipeline sets in each of its steps. When this changes, the old value joins
# `_RELEASED_SETTINGS`, so that checkpoints of the old pipeline still resume.
# The search has seen every row, so none could validate; its scales set the penalty instead.
_SETTINGS: list[dict[str, Any]] = [
    {"n_bins": 256},
    {},
    {"optimizer": "auto", "alpha": "1/n", "early_stopping": False, "tol": 1e-3, "max_iter": 300},
]
_RELEASED_SETTINGS: list[list[dict[str, Any]]] = [
    [{"n_bins": 256}, {}, {"alpha": "1/n", "early_stopping": False, "max_iter": 10, "tol": None}],
]


def tabular_pipeline(
    task: str,
    *,
    loss: str = "squared_error",
    power: float = 1.5,
    quantile: float = 0.5,
    frequency_weights: bool = False,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Pipeline:
    """Make a pipeline for a raw table: fine bins, a search for interactions, and a linear model.

    Unlike the additive estimators, it can also be fitted from a stream or on Dask. Pass
    `sample_weight` and `offset` to both of its last two steps, for example as
    ``crosssearch__offset`` and ``sparselinearregressor__offset``.

    Parameters
    ----------
    task : {"classifier", "regressor"}
        Whether y holds labels or numbers.
    loss : str, default="squared_error"
        The loss of a regressor, as in `SparseLinearRegressor`. The search gets it too.
    power : float, default=1.5
        For the Tweedie loss, the power of the mean that the variance grows with. It lies strictly
        between 1 (Poisson) and 2 (gamma).
    quantile : float, default=0.5
        For the quantile loss, the share of y that should lie below the prediction.
    frequency_weights : bool, default=False
        Whether `sample_weight` counts the observations that each row stands for, as in grouped
        data. Otherwise only the weights' ratios matter.
    random_state : int, Generator or RandomState, optional
        Seeds the search and the model. Pass an integer for a reproducible result.
    n_jobs : int, optional
        The number of threads, by default one for each core. It does not change the result.
    verbose : int, default=0
        1 shows progress bars.

    Returns
    -------
    Pipeline
        It is not yet fitted. Its steps are "tableencoder", "crosssearch", and
        "sparselinearclassifier" or "sparselinearregressor".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdisc import tabular_pipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> model = tabular_pipeline("classifier", random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """
    check_choice("task", task, ("classifier", "regressor"))
    model = SparseLinearClassifier if task == "classifier" else SparseLinearRegressor
    shared: dict[str, Any] = {"random_state": random_state, "n_jobs": n_jobs, "verbose": verbose}
    shared["frequency_weights"] = frequency_weights
    if task == "regressor":
        shared |= {"loss": loss, "power": power, "quantile": quantile}
    elif loss != "squared_error":
        raise ValueError(f"loss={loss!r} is a regressor's; pass task='regressor'.")
    encoding, searching, training = _SETTINGS
    return make_pipeline(
        TableEncoder(**encoding, n_jobs=n_jobs),
        CrossSearch(task, **searching, **shared),
        model(**training, **shared),
    )


def as_released(steps: list[Any]) -> list[list[Any]]:
    """The steps as each release with other settings would have built them for the same program.

    A setting that the program changed stays. Steps of any other pipeline give an empty list.
    """
    kinds = [type(step) for step in steps]
    models = (SparseLinearClassifier, SparseLinearRegressor)
    if kinds not in ([TableEncoder, CrossSearch, model] for model in models):
        return []
    return [list(map(_with_settings, steps, _SETTINGS, old)) for old in _RELEASED_SETTINGS]


def _with_settings(step: Any, present: dict[str, Any], released: dict[str, Any]) -> Any:
    defaults, older = type(step)().get_params(), copy.copy(step)
    for key in present | released:
        if np.array_equal(getattr(step, key), present.get(key, defaults[key])):
            setattr(older, key, released.get(key, defaults[key]))
    return older
