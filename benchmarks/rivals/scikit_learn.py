"""scikit-learn. Of these, only ColumnTransformer and _BinMapper have a setting for more cores."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, PolynomialFeatures

from benchmarks.harness import Side
from benchmarks.tuning import Learner, Splits

_DUAL_PASSES = 5


def _discretizer(n_bins: int) -> KBinsDiscretizer:
    return KBinsDiscretizer(n_bins, subsample=None, dtype=np.float32)


def _one_hot_encoder() -> OneHotEncoder:
    return OneHotEncoder(handle_unknown="ignore", dtype=np.float32)


def _table_encoder(frame: Any, n_jobs: int | None = None) -> ColumnTransformer:
    numeric = list(frame.select_dtypes("number"))
    text = [name for name in frame if name not in numeric]
    parts = [("bins", _discretizer(32), numeric), ("categories", _one_hot_encoder(), text)]
    return ColumnTransformer(parts, sparse_threshold=1, n_jobs=n_jobs)


@contextmanager
def _allowing_ties() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Bins whose width are too small|Feature .* is constant")
        yield


def bin_fit(X: np.ndarray, n_bins: int) -> Side:
    return Side("subsample=None", lambda: _discretizer(n_bins).fit(X))


def _bin_mapper(n_bins: int) -> _BinMapper:
    """The binning of scikit-learn's gradient boosting. One of its bins is for missing values."""
    mapper = _BinMapper(n_bins + 1, random_state=0)
    (threads,) = (name for name in mapper.get_params() if name.endswith("n_threads"))  # by version
    return mapper.set_params(**{threads: joblib.cpu_count()})


def bin_mapper_fit(X: np.ndarray, n_bins: int) -> Side:
    return Side("its default sample of 200,000 rows", lambda: _bin_mapper(n_bins).fit(X))


def bin_mapper_transform(X: np.ndarray, n_bins: int) -> Side:
    fitted, wide = _bin_mapper(n_bins).fit(X), X.astype(np.float64)
    return Side("float64 input, which it needs; bin numbers only", lambda: fitted.transform(wide))


def bin_transform(X: np.ndarray, n_bins: int) -> Side:
    fitted = _discretizer(n_bins).fit(X)
    return Side("one-hot float32 output", lambda: fitted.transform(X))


def one_hot_transform(X: np.ndarray) -> Side:
    fitted = _one_hot_encoder().fit(X)
    return Side('handle_unknown="ignore", float32', lambda: fitted.transform(X))


def table_fit_transform(frame: Any, backend: str | None) -> Side:
    """Returns the matrix and the encoder. `backend` is joblib's, or None for one core."""

    def call() -> tuple[Any, ColumnTransformer]:
        encoder = _table_encoder(frame, -1 if backend else None)
        with _allowing_ties(), joblib.parallel_config(backend or "sequential"):
            return encoder.fit_transform(frame), encoder

    cores = f"n_jobs=-1 on {backend}" if backend else "n_jobs=None"
    return Side(f"KBinsDiscretizer(32, subsample=None) and OneHotEncoder, {cores}", call)


def pairs_transform(X: Any) -> Side:
    fitted = PolynomialFeatures(interaction_only=True, include_bias=False).fit(X)
    return Side("interaction_only=True, include_bias=False", lambda: fitted.transform(X))


def one_pass(splits: Splits, alpha: float) -> Learner:
    def train(step: float) -> SGDClassifier:
        settings = {"learning_rate": "constant", "eta0": step, "max_iter": 1, "tol": None}
        model = SGDClassifier("log_loss", alpha=alpha, random_state=0, **settings)
        return model.fit(splits.train.X, splits.train.y)

    return Learner(
        f"float32, shuffled, alpha={alpha:g}, constant eta0={{}}",
        train,
        lambda model, split: model.predict_proba(getattr(splits, split).X)[:, 1],
    )


def exact_logistic(X: Any, y: np.ndarray, alpha: float) -> Side:
    """The solver that comes within 1e-4 of the optimum soonest on clicks, stopped right there."""
    settings: dict[str, Any] = {"solver": "liblinear", "dual": True, "max_iter": _DUAL_PASSES}

    def call() -> LogisticRegression:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return LogisticRegression(C=1 / (alpha * len(y)), random_state=0, **settings).fit(X, y)

    return Side(", ".join(f"{key}={value}" for key, value in settings.items()), call)


def fitted_pipeline(frame: Any, y: np.ndarray) -> Pipeline:
    model = SGDClassifier("log_loss", random_state=0)
    with _allowing_ties():
        return make_pipeline(_table_encoder(frame), model).fit(frame, y)
