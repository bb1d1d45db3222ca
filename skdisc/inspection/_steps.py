"""A fitted pipeline taken apart into its steps."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skdisc._additive.fitted import AdditiveEstimator
from skdisc._core.descriptions.description import Description
from skdisc._core.descriptions.labels import Labeller, given_labeller
from skdisc._core.encoder import Encoder
from skdisc._core.inputs.matrix import probe_rows
from skdisc._linear.model import LinearModel
from skdisc._wide_deep.model import WideDeepEstimator


class Steps:
    """Other libraries' transformers, then skdisc's encoders, then a model.

    model : a linear or additive model. For a wide-and-deep model, `blend`, it is the wide part.
    foreign : the other libraries' transformers; or all the steps before an additive model.
    encoders, descriptions : skdisc's steps, or an additive model's own encoder.
    crossers, crossings : the last of those, which only scale and cross the fields of their input.
    source : describes the encoder before the crossers, which made those fields.
    """

    def __init__(self, pipeline: Any) -> None:
        *steps, last = [*flatten(pipeline)] or [pipeline]
        self.blend = last if isinstance(last, WideDeepEstimator) else None
        if self.blend is not None:
            self.blend._require_fitted()
        self.model = last if self.blend is None else self.blend.wide_
        self.encoders: list[Any]
        if isinstance(self.model, AdditiveEstimator):
            self.model._require_fitted()
            self.foreign, self.encoders = steps, [self.model._encoder()]
        else:
            _check_linear(self.model)
            self.foreign, self.encoders = _split(steps)
        self.descriptions: list[Description] = [step._description() for step in self.encoders]
        n_sources = len(self.encoders)
        while n_sources and self.descriptions[n_sources - 1].crosses is not None:
            n_sources -= 1
        self.source = self.descriptions[n_sources - 1] if n_sources else None
        self.crossers, self.crossings = self.encoders[n_sources:], self.descriptions[n_sources:]

    def transform(self, X: Any) -> list[Any]:
        """What each encoder is given, and then what the last one gives."""
        for step in self.foreign:
            X = step.transform(X)
        stages = [X]
        for step in self.encoders:
            stages.append(step.transform(stages[-1]))
        return stages

    @cached_property
    def model_input_names(self) -> np.ndarray | None:
        """For a model without encoders."""
        names = getattr(self.model, "feature_names_in_", None)
        if names is None and self.foreign:
            with suppress(AttributeError):  # a step without names
                for step in self.foreign:
                    names = step.get_feature_names_out(names)
                return names
            return None
        return names

    def input_labeller(self) -> Labeller:
        """Names the columns that follow the foreign steps."""
        if self.encoders:
            return self.encoders[0]._input_labeller()
        return given_labeller(self.model_input_names)


def flatten(step: Any) -> Iterator[Any]:
    if isinstance(step, FrozenEstimator):
        yield from flatten(step.estimator)
    elif isinstance(step, Pipeline):
        for _, inner in step.steps:
            yield from flatten(inner)
    elif hasattr(step, "best_estimator_"):
        yield from flatten(step.best_estimator_)
    elif step is not None and not (isinstance(step, str) and step == "passthrough"):
        yield step


def _check_linear(model: Any) -> None:
    if isinstance(model, LinearModel):
        return model._require_fitted()
    if any(base.__module__.startswith("sklearn.linear_model") for base in type(model).__mro__):
        check_is_fitted(model)
        if hasattr(model, "coef_") and hasattr(model, "intercept_"):
            return None
    hint = " Fit the search first, with refit=True." if hasattr(model, "refit") else ""
    raise TypeError(
        "Inspection needs a fitted additive or linear model, such as AdditiveClassifier, or a "
        f"pipeline that ends in one; got {type(model).__name__}.{hint} For other models, see "
        "sklearn.inspection.permutation_importance."
    )


def linear_weights(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Columns x scores, and the intercept of each score."""
    _check_linear(model)
    if isinstance(model, LinearModel):
        coef, intercept = model._weights()
        return coef.T, intercept.copy()
    coef = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    return coef.T, np.zeros(len(coef)) + model.intercept_


def _split(steps: list[Any]) -> tuple[list[Any], list[Any]]:
    first = next((i for i, step in enumerate(steps) if isinstance(step, Encoder)), len(steps))
    for step in steps[first:]:
        if not isinstance(step, Encoder):
            raise TypeError(
                f"Inspection cannot follow the fields through {type(step).__name__}. Put other "
                "libraries' transformers before skdisc's, or in TableEncoder's encodings."
            )
        step._require_fitted()
    return steps[:first], steps[first:]


def check_widths(encoders: list[Any], model_width: int) -> None:
    """Steps that were fitted apart may not fit together."""
    wanted = [*(getattr(step, "n_features_in_", None) for step in encoders[1:]), model_width]
    for step, n_columns in zip(encoders, wanted, strict=False):
        if n_columns not in (None, given := step._output_layout().n_columns):
            raise ValueError(
                f"{type(step).__name__} gives {given} columns, but the next step was fitted on "
                f"{n_columns}. Fit the pipeline again."
            )


def push(steps: Sequence[Any], columns: np.ndarray) -> Any:
    """What these steps make of rows that hold a 1 in each of `columns`, and nothing else."""
    X = probe_rows(columns, steps[0].n_features_in_)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        for step in steps:
            X = step.transform(X)
    return X
