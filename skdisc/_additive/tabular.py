"""tabular_pipeline."""

from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline

from skdisc._additive.cross_search import CrossSearch
from skdisc._core.params import check_choice
from skdisc._linear.estimators import SparseLinearClassifier, SparseLinearRegressor
from skdisc._table.table_encoder import TableEncoder


def tabular_pipeline(
    task: str, *, random_state: Any = None, n_jobs: int | None = None, verbose: int = 0
) -> Pipeline:
    """A pipeline for any table: fine bins, a search for crosses, and a linear model.

    Parameters
    ----------
    task : {"classifier", "regressor"}
    random_state : int, optional
    n_jobs : int, optional
        Threads; by default every core.
    verbose : int, default=0
        1 shows progress bars.

    Returns
    -------
    Pipeline
        Its steps are "tableencoder", "crosssearch", and "sparselinearclassifier" or
        "sparselinearregressor".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdisc import tabular_pipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> tabular_pipeline("classifier", random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """
    check_choice("task", task, ("classifier", "regressor"))
    model = SparseLinearClassifier if task == "classifier" else SparseLinearRegressor
    shared: dict[str, Any] = {"random_state": random_state, "n_jobs": n_jobs, "verbose": verbose}
    # The search has seen every row, so none could validate; its scales set the strength instead.
    return make_pipeline(
        TableEncoder(256, n_jobs=n_jobs),
        CrossSearch(task, **shared),
        model(alpha="1/n", early_stopping=False, max_iter=10, tol=None, **shared),
    )
