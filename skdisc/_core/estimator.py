"""The base of every estimator: saved state, derived caches and the check of its input's columns."""

import operator
import warnings
from collections.abc import Callable
from inspect import signature
from typing import Any, ClassVar, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from skdisc._core.csr import Csr
from skdisc._core.layout import Digest, Layout, categories_differ, edges_differ
from skdisc._core.matrix import Matrix, read_csr

FORMAT_VERSION = 3
DAMAGED = "The fitted state is damaged, or an attribute was replaced; fit the encoder again."
_KEEP_ENCODER = (
    "Encode X with the encoder that was fitted then, or fit every step afresh. To keep that "
    "encoder in a pipeline that is fitted again, as for a warm start, wrap it in "
    "sklearn.frozen.FrozenEstimator."
)

T = TypeVar("T")

# Outside the estimators, so that a cache is never saved and `transform` changes no attribute.
_DERIVED: WeakKeyDictionary[Any, dict[str, tuple[tuple[Any, ...], Any]]] = WeakKeyDictionary()


class Columns(Protocol):
    """What checked input says about its columns."""

    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def names(self) -> list[str] | None: ...
    @property
    def layout(self) -> Layout | None: ...


def added_defaults(cls: type) -> dict[str, Any]:
    """The defaults of a class's `_added_parameters`."""
    added = getattr(cls, "_added_parameters", ())
    return {name: signature(cls).parameters[name].default for name in added}


class Estimator(BaseEstimator):
    """Fitted attributes are NumPy arrays and Python values, set only once `fit` cannot fail."""

    n_jobs: int | None
    n_features_in_: int
    feature_names_in_: np.ndarray
    _input_fingerprint: str | None
    _input_digests: tuple[Digest, ...] = ()  # older files have none
    # Those gained since the class was first released. Older files get their defaults, and at its
    # default such a parameter does not count toward a checkpoint's identity.
    _added_parameters: ClassVar[tuple[str, ...]] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format version {version}, but this "
                f"skdisc reads up to version {FORMAT_VERSION}. Upgrade skdisc to load it."
            )
        state = added_defaults(type(self)) | state
        if version < FORMAT_VERSION:
            state = self._migrated(state, version)
        super().__setstate__(state)

    def _migrated(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """The state of a file in an earlier format, as the current format has it."""
        return state

    def _derived(self, key: str, build: Callable[[], T], *sources: Any) -> T:
        """A value built from fitted state, and built again once any of `sources` is replaced."""
        cache = _DERIVED.get(self)
        if cache is None:
            cache = _DERIVED.setdefault(self, {})
        known = cache.get(key)
        if (
            known is None
            or len(known[0]) != len(sources)
            or not all(map(operator.is_, known[0], sources))
        ):
            known = cache[key] = (sources, build())
        return known[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _remember_columns(self, columns: Columns) -> None:
        self.n_features_in_ = columns.shape[1]
        self._input_fingerprint = None if columns.layout is None else columns.layout.fingerprint
        self._input_digests = () if columns.layout is None else columns.layout.digests
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _fitted_names(self) -> list[str] | None:
        names = getattr(self, "feature_names_in_", None)
        return None if names is None else names.tolist()

    def _read_known_columns(self, X: Any, resuming: bool = False) -> tuple[Csr, Matrix]:
        """Finite input with the columns of `fit`, as CSR."""
        try:
            csr, matrix = read_csr(X, self.n_jobs, finite=True)
        except ValueError:
            if hasattr(X, "columns"):  # wrong columns are the likelier cause, so they come first
                validate_data(self, X, reset=False, skip_check_array=True)
            raise
        self._check_columns(matrix, X, resuming)
        return csr, matrix

    def _check_columns(self, columns: Columns, X: Any, resuming: bool = False) -> None:
        """Compare checked input, read from `X`, with that of `fit`.

        A caller that is `resuming` training sees to moved edges itself, once for all its batches.
        """
        layout, name = columns.layout, type(self).__name__
        if columns.names != self._fitted_names():
            validate_data(self, X, reset=False, skip_check_array=True)  # its errors and warnings
        if columns.shape[1] != self.n_features_in_:
            hint = f" {_KEEP_ENCODER}" if resuming or layout is not None else ""
            raise ValueError(
                f"X has {columns.shape[1]} features, but {name} is expecting "
                f"{self.n_features_in_} features as input.{hint}"
            )
        if layout is None:
            return
        if self._input_fingerprint not in (None, layout.fingerprint):
            raise ValueError(
                f"X has another layout of fields than {name} saw in fit. {_KEEP_ENCODER}"
            )
        if self._input_digests and self._input_digests != layout.digests:
            if categories_differ(self._input_digests, layout.digests):
                raise ValueError(
                    f"X has another layout than {name} saw in fit: its columns stand for other "
                    f"categories or crosses. {_KEEP_ENCODER}"
                )
            if not resuming:
                self._warn_of_moved_edges(layout)

    def _warn_of_moved_edges(self, layout: Layout | None) -> None:
        known = self._input_digests
        if known and layout is not None and edges_differ(known, layout.digests):
            warnings.warn(
                f"The bin edges or scales of X have moved since {type(self).__name__} was fitted, "
                f"so what it learnt of a column now applies to other values. {_KEEP_ENCODER}",
                UserWarning,
                stacklevel=3,
            )

    def _follow_moved_edges(self, layout: Layout | None) -> None:
        """Training goes on with this checked layout, so its edges become the known ones."""
        self._warn_of_moved_edges(layout)
        if self._input_digests and layout is not None and layout.digests:
            self._input_digests = layout.digests
