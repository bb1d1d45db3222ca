"""A pipeline's steps, taken apart for a fit and given their results afterwards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from skdisc._core.estimator import Estimator
from skdisc._fitting.protocols import Trainable
from skdisc._training.model import Model


class Steps(NamedTuple):
    transformers: list[Any]
    model: Trainable | None

    def listed(self) -> list[Any]:
        return self.transformers + ([] if self.model is None else [self.model])

    def is_fitted(self) -> bool:
        return hasattr(self.model, "n_features_in_")

    def adopt(self, fitted: "Steps") -> None:
        """Give the user's own steps the state of their fitted copies, once nothing can fail."""
        for step, source in zip(self.listed(), fitted.listed(), strict=True):
            if source is not step:
                # Other libraries' steps, such as FeatureUnion, may keep state in their parameters.
                parameters = step.get_params(deep=False) if isinstance(step, Estimator) else {}
                step.__dict__ = {**vars(source), **parameters}


def read_steps(pipeline: Any) -> Steps:
    steps = flat_steps(pipeline)
    if not steps:
        raise ValueError("pipeline has no step to fit.")
    model = steps.pop() if isinstance(steps[-1], Model) else None
    for step in steps:
        if not (hasattr(step, "fit") and hasattr(step, "transform")):
            raise TypeError(
                f"{type(step).__name__} cannot be trained from batches. Use transformers, followed "
                "by at most one of skdisc's linear models or networks."
            )
    return Steps(steps, model)


def flat_steps(pipeline: Any) -> list[Any]:
    """The estimators in order, without "passthrough". A bare estimator is its own only step."""
    if isinstance(pipeline, Pipeline):
        return [inner for _, step in pipeline.steps for inner in flat_steps(step)]
    skipped = pipeline is None or (isinstance(pipeline, str) and pipeline == "passthrough")
    return [] if skipped else [pipeline]


def transform_through(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X
