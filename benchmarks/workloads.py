"""The generated inputs. Each is the same in every run, and jobs share them: do not change one."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

ROWS = 1_000_000
N_NUMBERS = 32
N_FIELDS = 26
IDS_PER_FIELD = 10_000
PREDICTED_ROWS = 300_000


@dataclass(frozen=True)
class Labelled:
    X: Any
    y: np.ndarray


@lru_cache(2)
def numbers(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).lognormal(size=(n_rows, N_NUMBERS)).astype(np.float32)


def ids(n_rows: int, n_fields: int = N_FIELDS, seed: int = 0) -> np.ndarray:
    return _ids(n_rows, n_fields, seed)


@lru_cache(8)
def _ids(n_rows: int, n_fields: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).zipf(1.2, (n_rows, n_fields)) % IDS_PER_FIELD


def clicks(n_rows: int, n_fields: int = N_FIELDS, seed: int = 0) -> Any:
    """The one-hot CSR of `ids`."""
    columns = (ids(n_rows, n_fields, seed) + np.arange(n_fields) * IDS_PER_FIELD).ravel()
    indptr = np.arange(n_rows + 1) * n_fields
    return sparse.csr_matrix(  # unlike csr_array, it narrows the indices to int32
        (np.ones(len(columns), np.float32), columns, indptr), (n_rows, n_fields * IDS_PER_FIELD)
    )


def labelled_clicks(n_rows: int, seed: int = 0) -> Labelled:
    """Every seed draws its labels from the same planted logistic model."""
    X = clicks(n_rows, seed=seed)
    weights = np.random.default_rng([0, 1]).normal(scale=0.3, size=X.shape[1])
    draws = np.random.default_rng([seed, 2]).random(n_rows)
    return Labelled(X, (draws < expit(X @ weights - 1)).astype(np.int64))


def measurements(n_rows: int, n_columns: int = 50, seed: int = 0) -> Labelled:
    """Normal float64 columns. The first 20 have curved effects, and ten pairs of them interact."""
    rng = np.random.default_rng([seed, 3])
    X, score = rng.normal(size=(n_rows, n_columns)), np.zeros(n_rows)
    for i in range(10):
        first, second = X[:, i], X[:, 10 + i]
        score += 0.5 * np.sin(2 * first) + 0.3 * second + 0.5 * np.tanh(first * second)
    return Labelled(X, (rng.random(n_rows) < expit(score)).astype(np.int64))


def valued_clicks(n_rows: int) -> Any:
    X = clicks(n_rows)
    X.data = np.random.default_rng(1).lognormal(size=X.nnz).astype(np.float32)
    return X
