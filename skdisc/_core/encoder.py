"""The base of every transformer: its fields and the names of its columns."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from traceback import walk_stack
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, estimator_html_repr

from skdisc._core.descriptions.description import Description
from skdisc._core.descriptions.digests import digest_of
from skdisc._core.descriptions.labels import HashedContents, Labeller, given_labeller, output_labels
from skdisc._core.estimator import Estimator
from skdisc._core.fields import Fields
from skdisc._core.inputs.empty_rows import find_empty_rows, with_empty_rows
from skdisc._core.inputs.row_index import with_index_of
from skdisc._core.inputs.take import take_rows
from skdisc._core.layout import Digest, Layout
from skdisc._core.memory import reserving

_BYTES_PER_NAME = 120
_MAX_NAMES_IN_REPR = 20_000


class Encoder(TransformerMixin, Estimator, metaclass=ABCMeta):
    """`fit` sets `_layout_state` to the `state()` of the output's layout.

    Besides the public methods, other packages may call `_require_fitted` and then `_description`,
    `_hashed_contents`, `_output_layout` and `_input_labeller`, and nothing else.
    """

    # The columns of `fit` for which given edges or values were rounded. None if that is unknown.
    _float32_inputs: tuple[int, ...] | None = None
    _input_digests = ()  # for an encoder that needs no fit
    _layout_state: dict[str, Any]
    # A sparse result has no form as a frame, so it stays sparse under scikit-learn's global
    # `transform_output`. An encoder whose result may be dense empties this.
    _sklearn_output_config: dict[str, str] = {"transform": "default"}  # noqa: RUF012

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container of a dense result, as for scikit-learn's transformers.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            A sparse result cannot be a frame, so asking for one here is an error in `transform`.
            ``sklearn.set_config(transform_output=...)`` leaves such a result sparse.

        Returns
        -------
        self
        """
        self._sklearn_output_config = dict(self._sklearn_output_config)  # not the class's own
        return super().set_output(transform=transform)

    @abstractmethod
    def _description(self) -> Description:
        """What `transform` does. It must cost little, however wide the input or the output."""

    def _hashed_contents(self, X: Any, inputs: Labeller) -> Iterator[HashedContents]:
        """What the rows of X put into hashed columns, which the description alone cannot name."""
        return iter(())

    def _output_layout(self) -> Layout:
        """The output's fields."""
        state = self._layout_state
        return self._derived("layout", lambda: Layout(**state), state)

    def _carried_layout(self) -> Layout:
        """What the output carries: its fields, and digests of this step and of those before it."""
        layout, earlier = self._output_layout(), self._input_digests

        def build() -> Layout:
            find = self._digest_finder()
            return layout.with_digests(lambda: (find(), *earlier))

        return self._derived("carried", build, layout, earlier, *self._replaceable_state())

    def _digest_finder(self) -> Callable[[], Digest]:
        """It may be called after another fit, so it holds the fitted state and not the encoder."""
        return partial(digest_of, self._description())

    def _replaceable_state(self) -> list[Any]:
        """The categories and edges that a user can replace without a fit."""
        return []

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and encode the same rows.

        Parameters
        ----------
        X : table or matrix
            As in `fit`.
        y : array-like, optional
            As in `fit`. A row in which X and y are all missing gets no entries, and the steps that
            follow leave it out too.
        **fit_params : dict
            The other arguments of `fit`.

        Returns
        -------
        matrix of shape (n_rows, n_output_columns)
        """
        empty = find_empty_rows(X, y)
        self.fit(X, y, **fit_params)
        if empty is not None:
            encoded = self.transform(take_rows(X, np.flatnonzero(~empty)))
            if sparse.issparse(encoded):
                return with_index_of(X, with_empty_rows(encoded, empty))
        return self.transform(X)

    @property
    def fields_(self) -> Fields:
        """A read-only mapping from each field's name to its output columns."""
        self._require_fitted()
        return Fields(self._carried_layout())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each output column.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input columns. By default, those seen in `fit`, or x0, x1 and so on.

        Returns
        -------
        ndarray of str objects
        """
        self._require_fitted()
        input_labels = self._input_labeller(input_features)
        width = self._output_layout().n_columns
        if width > _MAX_NAMES_IN_REPR and _drawing_html():
            # scikit-learn's HTML repr asks for every name, and leaves the list out on an error.
            raise ValueError(f"{width:,} names are too many to show.")
        with reserving(width * _BYTES_PER_NAME, f"Naming {width:,} columns", "Use fewer bits."):
            return output_labels(self._description(), np.arange(width), input_labels)

    def _input_labeller(self, input_features: Any = None) -> Labeller:
        """Names the input's columns; the argument is that of `get_feature_names_out`."""
        fitted = getattr(self, "feature_names_in_", None)
        if input_features is None:
            return given_labeller(fitted)
        names = np.asarray(input_features, dtype=object)
        if fitted is not None and not np.array_equal(fitted, names):
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != getattr(self, "n_features_in_", len(names)):
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(names)}"
            )
        return given_labeller(np.fromiter(map(str, names), object, len(names)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _drawing_html() -> bool:
    """scikit-learn has no hook for this, so the callers are searched for its public function."""
    return any(frame.f_code is estimator_html_repr.__code__ for frame, _ in walk_stack(None))
