"""LightGBM's binning, which it does while it builds a `Dataset`."""

import numpy as np

from benchmarks.harness import Side, require


def bin_fit_transform(X: np.ndarray, n_bins: int) -> Side:
    lightgbm = require("lightgbm")
    params = {"max_bin": n_bins, "verbose": -1}
    settings = "edges from its default sample of 200,000 rows, and then every row's bins"
    return Side(settings, lambda: lightgbm.Dataset(X, params=params).construct())


def bin_transform(X: np.ndarray, n_bins: int) -> Side:
    fitted = bin_fit_transform(X, n_bins).call()
    return Side(
        "create_valid; bin numbers only",
        lambda: fitted.create_valid(X, params=fitted.params).construct(),
    )
