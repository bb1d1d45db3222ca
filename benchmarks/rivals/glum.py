"""glum, on pandas categorical columns, for which it has kernels of its own. It uses every core."""

from typing import Any

import numpy as np

from benchmarks.harness import Side, require

_GRADIENT_TOL = 1e-2  # looser than its default, and still within 1e-4 of the optimum


def poisson(X: Any, y: np.ndarray, offset: np.ndarray, alpha: float) -> Side:
    """X has one entry of each field in every row. The coefficients are of its columns in use."""
    glum, pandas = require("glum"), require("pandas")
    frame = pandas.DataFrame(X.indices.reshape(len(y), -1)).rename(columns=str).astype("category")

    def call() -> Any:
        model = glum.GeneralizedLinearRegressor(
            family="poisson", alpha=alpha, l1_ratio=0, gradient_tol=_GRADIENT_TOL
        )
        return model.fit(frame, y, offset=offset)

    return Side(f"categorical columns, gradient_tol={_GRADIENT_TOL:g}", call)
