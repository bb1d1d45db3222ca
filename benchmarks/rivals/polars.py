"""polars, which bins the columns of a frame side by side on its own threads."""

from typing import Any

import numpy as np

from benchmarks.harness import Side, require


def frame_of(X: np.ndarray) -> Any:
    """With each column in memory of its own, as a reader of files leaves it."""
    columns = {f"x{i}": np.ascontiguousarray(column) for i, column in enumerate(X.T)}
    return require("polars").DataFrame(columns)


def bin_quantiles(frame: Any, n_bins: int, engine: str) -> Side:
    query = frame.lazy().select(require("polars").all().bin_quantiles(n_bins, labels=False))
    settings = f"one select, labels=False, {engine} engine; bin numbers only"
    return Side(settings, lambda: query.collect(engine=engine))
