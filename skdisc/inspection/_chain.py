"""A fitted pipeline taken apart, and rows on their way through it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from skdisc._additive.fitted import AdditiveEstimator
from skdisc._core.csr import wrap_arrays
from skdisc._core.descriptions.labels import Labeller, given_labeller
from skdisc._core.encoder import Encoder
from skdisc._core.inputs.matrix import carried_layout, probe_rows, read_csr
from skdisc._core.inputs.row_index import check_row_order
from skdisc._core.layout import START, STEP, STOP, Layout
from skdisc._core.params import check_sample_weight
from skdisc._linear.model import LinearModel
from skdisc._wide_deep.model import WideDeepEstimator

OTHER = "(other)"
_UNNUMBERED = {-1: OTHER, -2: "(deep)"}


class Chain:
    """Other libraries' transformers, then `encoders`, then a linear model; with X, its rows too.

    `descriptions` has one for each encoder. The last encoders, `crossers`, only scale and cross
    what the one before them gives; `crossings` describes them, and `source` that one. `coef` has a
    row per column of the model's input and a column per score. `stages` holds what each encoder
    was given and then what the model is, which `rows` has as checked CSR. An additive
    estimator stands for its own encoders and weights, and all the steps before it are `foreign`.
    A wide-and-deep model, if the caller `takes_deep`, stands for its wide part as it is weighted,
    and for one more field, whose contributions are `deep`.
    """

    def __init__(self, pipeline: Any, X: Any = None, takes_deep: bool = False) -> None:
        *steps, self.model = [*_flatten(pipeline)] or [pipeline]
        self.blend = self.model if isinstance(self.model, WideDeepEstimator) else None
        if self.blend is not None:
            if not takes_deep:
                raise TypeError(
                    f"The networks of a {type(self.blend).__name__} have no effects or weights by "
                    "field. Pass its wide_ for those of the additive part alone, or see "
                    "sklearn.inspection.PartialDependenceDisplay for the whole model."
                )
            self.blend._require_fitted()
            self.model = self.blend.wide_
        self.is_additive = isinstance(self.model, AdditiveEstimator)
        if self.is_additive:
            *self.encoders, self.coef, self.intercept = self.model._parts()
            self.foreign = steps
        else:
            self.coef, self.intercept = _read_model(self.model)
            self.foreign, self.encoders = _split_steps(steps)
        self.exposure_field: int | None = getattr(self.model, "_exposure_column", None)
        self.classes = None
        if len(self.intercept) > 1:
            labelled = is_classifier(self.model)
            self.classes = self.model.classes_ if labelled else np.arange(len(self.intercept))
        self.descriptions = [step._description() for step in self.encoders]
        n_sources = len(self.encoders)
        while n_sources and self.descriptions[n_sources - 1].crosses is not None:
            n_sources -= 1
        self.source = self.descriptions[n_sources - 1] if n_sources else None
        self.crossers, self.crossings = self.encoders[n_sources:], self.descriptions[n_sources:]

        self.X = X
        self.stages: list[Any] = []
        self.rows: Any = None
        if X is not None:
            for step in self.foreign:
                X = step.transform(X)
            self.stages = [X]
            for step in self.encoders:
                self.stages.append(step.transform(self.stages[-1]))
            self.rows = self._model_input(self.stages[-1])
        self.deep: np.ndarray | None = None
        if self.blend is not None:
            weight = self.blend._wide_weight
            self.coef = weight * self.coef
            self.intercept = weight * self.intercept + self.blend._intercept
            self.deep = np.zeros((self.rows.shape[0], len(self.intercept)))
            self.blend._add_deep(X, self.deep)
        self.layout = self.encoders[-1]._output_layout() if self.encoders else self._bare_layout()
        if self.layout.n_columns != len(self.coef):
            raise ValueError(
                f"The last encoder gives {self.layout.n_columns} columns, but the model has "
                f"weights for {len(self.coef)}. Fit the pipeline again."
            )

    def _model_input(self, X: Any) -> Any:
        if isinstance(self.model, LinearModel):
            csr = self.model._read_known_columns(X)[0]
            return wrap_arrays(sparse.csr_array, csr.data, csr.indices, csr.indptr, csr.shape)
        if not self.is_additive:
            validate_data(self.model, X, reset=False, skip_check_array=True)
        return as_rows(X, finite=True)

    def row_weights(self, sample_weight: Any = None, suffix: str = "") -> np.ndarray | None:
        """The checked weights of the rows, times their exposure if the model has one."""
        name = "sample_weight" + suffix
        check_row_order(self.X, **{name: sample_weight})
        weights = check_sample_weight(sample_weight, self.rows.shape[0], name)
        if self.exposure_field is None:
            return weights
        exposures = self.model._exposures(self.stages[0])
        return exposures if weights is None else weights * exposures

    def row_shares(self, sample_weight: Any = None, suffix: str = "") -> np.ndarray:
        """Each row's share of the `row_weights`."""
        weights = self.row_weights(sample_weight, suffix)
        weights = np.ones(self.rows.shape[0]) if weights is None else weights
        if not weights.any():
            raise ValueError(f"X{suffix} has no rows with any weight or exposure; pass some.")
        weights = weights / weights.max()
        return weights / weights.sum()

    def _bare_layout(self) -> Layout:
        carried = carried_layout(self.stages[0]) if self.stages else None
        names = self._bare_names
        if carried is not None and carried.n_fields:
            return carried
        return Layout.of_columns(len(self.coef), None if names is None else list(names))

    @cached_property
    def _bare_names(self) -> np.ndarray | None:
        names = getattr(self.model, "feature_names_in_", None)
        if names is None and self.foreign:
            with suppress(AttributeError):  # a step without names
                for step in self.foreign:
                    names = step.get_feature_names_out(names)
                return names
            return None
        return names

    def input_labeller(self) -> Labeller:
        """Names the columns of the first of `stages`."""
        if self.encoders:
            return self.encoders[0]._input_labeller()
        return given_labeller(self._bare_names)

    @cached_property
    def crosses(self) -> dict[str, tuple[str, ...]]:
        """The fields in each cross."""
        return {name: of for step in self.crossings for name, of in (step.crosses or {}).items()}

    @cached_property
    def source_rows(self) -> Any:
        """What the source made of X."""
        return as_rows(self.stages[-1 - len(self.crossers)])

    @cached_property
    def source_width(self) -> int:
        """How many of the model's columns are the source's own, which always come first."""
        if any(step.copied is None for step in self.crossings):
            return 0
        return self.crossers[0].n_features_in_ if self.crossers else len(self.coef)

    @cached_property
    def fields(self) -> np.ndarray:
        """The numbers of the fields to report, then -1 if some columns are in none.

        The networks of a wide-and-deep model come last, as -2.
        """
        layout, runs = self.layout, self.layout.runs
        if layout.n_fields <= layout.n_columns:
            fields = np.arange(layout.n_fields)
        else:  # folding a wide input leaves any number of fields without columns
            stretches = [np.arange(run[START], run[STOP]) for run in runs[runs[:, STEP] == 1]]
            fields = np.unique(layout.locate(np.concatenate([runs[:, START], *stretches]))[0])
        fields = fields[fields != self.exposure_field]
        covered = (runs[:, STOP] - runs[:, START]).sum() == layout.n_columns
        if self.deep is not None:
            return np.r_[fields, -2]
        return fields if covered else np.r_[fields, -1]

    def is_dropped(self, field: int) -> bool:
        """A dropped column keeps its number as a field, but gives the model nothing."""
        return field >= 0 and not np.diff(self.layout.spans(field)).any()

    def field_names(self, fields: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(fields, return_inverse=True)
        names = [_UNNUMBERED.get(field) or self.layout.name(field) for field in distinct.tolist()]
        return np.array(names, dtype=object)[inverse]


def _flatten(step: Any) -> Iterator[Any]:
    if isinstance(step, FrozenEstimator):
        yield from _flatten(step.estimator)
    elif isinstance(step, Pipeline):
        for _, inner in step.steps:
            yield from _flatten(inner)
    elif hasattr(step, "best_estimator_"):
        yield from _flatten(step.best_estimator_)
    elif step is not None and not (isinstance(step, str) and step == "passthrough"):
        yield step


def _read_model(model: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(model, LinearModel):
        model._require_fitted()
        coef, intercept = model._weights()
        return coef.T, intercept.copy()
    if any(base.__module__.startswith("sklearn.linear_model") for base in type(model).__mro__):
        check_is_fitted(model)
        if hasattr(model, "coef_"):
            coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
            coef = np.atleast_2d(coef)
            if hasattr(model, "intercept_"):
                return coef.T, np.zeros(len(coef)) + model.intercept_
    hint = " Fit the search first, with refit=True." if hasattr(model, "refit") else ""
    raise TypeError(
        "Inspection needs a fitted additive or linear model, such as AdditiveClassifier, or a "
        f"pipeline that ends in one; got {type(model).__name__}.{hint} For other models, see "
        "sklearn.inspection.permutation_importance."
    )


def _split_steps(steps: list[Any]) -> tuple[list[Any], list[Any]]:
    first = next((i for i, step in enumerate(steps) if isinstance(step, Encoder)), len(steps))
    for step in steps[first:]:
        if not isinstance(step, Encoder):
            raise TypeError(
                f"Inspection cannot follow the fields through {type(step).__name__}. Put other "
                "libraries' transformers before skdisc's, or in TableEncoder's encodings."
            )
        step._require_fitted()
    return steps[:first], steps[first:]


def as_rows(X: Any, *, finite: bool = False) -> Any:
    csr = read_csr(X, None, finite=finite)[0]
    return wrap_arrays(sparse.csr_array, csr.data, csr.indices, csr.indptr, csr.shape)


def push(steps: Sequence[Any], columns: np.ndarray) -> Any:
    """What these steps make of rows that hold a 1 in each of `columns`, and nothing else."""
    X = probe_rows(columns, steps[0].n_features_in_)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        for step in steps:
            X = step.transform(X)
    return X
