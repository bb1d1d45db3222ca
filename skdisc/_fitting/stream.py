"""fit_stream."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from skdisc._core.estimator import Estimator
from skdisc._core.params import check_bool, check_int, check_verbose, draw_seed
from skdisc._fitting.checkpoint import Checkpoint, identify_run
from skdisc._fitting.steps import flat_steps
from skdisc._fitting.stream_batches import Rows, Stream, digest_rows, read_rows
from skdisc._fitting.stream_steps import fit_transformers, reads_every_row, shown
from skdisc._fitting.stream_survey import ClassTotals, Sample
from skdisc._fitting.stream_training import Training
from skdisc._linear.model import LinearModel
from skdisc._training.model import Model
from skdisc._training.settings import check_settings, is_auto
from skdisc._training.targets import find_classes
from skdisc._training.tasks import Classifier

PipelineT = TypeVar("PipelineT")


def fit_stream(
    pipeline: PipelineT,
    batches: Callable[[], Iterable[Any]],
    *,
    epochs: int = 1,
    classes: Any = None,
    validation: Any = None,
    sample_size: int = 500_000,
    warm_start: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    verbose: int = 0,
) -> PipelineT:
    """Fit a pipeline on more rows than memory holds.

    Each step is fitted and frozen before the next one learns, so a column never changes its
    meaning under a trained weight. A call that fails leaves the pipeline as it was.

    Parameters
    ----------
    pipeline : Pipeline or estimator
        Transformers, then one of skdisc's models. Either part may be absent.
    batches : callable
        Returns a fresh iterator of ``(X, y)`` or ``(X, y, sample_weight)``, with the same rows at
        each call. Rows are shuffled only within a batch, so each batch should be a fair mix.
    epochs : int, default=1
        The model's passes over the batches. It takes the place of the model's `max_iter`. Unless
        there are millions of rows, about 3 are needed to match `fit`.
    classes : array-like, optional
        A classifier's labels. By default those that occur in the batches.
    validation : tuple of (X, y) or (X, y, sample_weight), optional
        Raw rows, scored after each epoch. Training stops after the model's `n_iter_no_change`
        epochs without a gain, and keeps the best weights.
    sample_size : int, default=500_000
        The rows in a uniform sample, on which steps without `partial_fit` are fitted and a linear
        model's ``alpha="auto"`` is chosen.
    warm_start : bool, default=False
        Whether to continue a fitted pipeline. Only the model learns, and it keeps its optimizer's
        state.
    checkpoint : path, optional
        A file to save the model's training to, and to resume from if it exists. It holds a
        pickle, so resume only from a file that you trust.
    verbose : int, default=0
        1 shows a progress bar for each pass, with the rows per second.

    Returns
    -------
    pipeline
        The same object, fitted.

    Examples
    --------
    >>> import numpy as np
    >>> from skdisc import fit_stream, tabular_pipeline
    >>> def batches():
    ...     for seed in range(5):
    ...         X = np.random.default_rng(seed).normal(size=(1000, 2))
    ...         yield X, X[:, 0] > 0
    >>> pipeline = fit_stream(tabular_pipeline("classifier", random_state=0), batches)
    >>> pipeline.predict([[1.0, 0.0], [-1.0, 0.0]]).tolist()
    [True, False]
    """
    epochs = check_int("epochs", epochs, 1)
    sample_size = check_int("sample_size", sample_size, 1)
    verbose = check_verbose(verbose)
    steps = flat_steps(pipeline)
    model = _final_model(steps)
    warm = check_bool("warm_start", warm_start) and hasattr(model, "n_features_in_")
    if classes is not None:
        if not isinstance(model, Classifier):
            raise ValueError("classes needs a pipeline that ends with a classifier; leave it out.")
        classes = find_classes(np.asarray(classes).ravel(), "classes")
    if model is None and (warm_start or validation is not None or checkpoint is not None):
        raise ValueError(
            "warm_start, validation and checkpoint need a pipeline that ends with a model."
        )
    held = _read_validation(validation, model, epochs)
    file = None
    if checkpoint is not None:
        digest = None if held is None else digest_rows(held)
        origin = getattr(model, "_state", None) if warm else None
        labels = None if classes is None else classes.tolist()
        file = Checkpoint(checkpoint, identify_run(steps, labels, digest, sample_size, origin))
    stream = Stream(batches, needs_y=model is not None)

    fitted = [*steps[:-1], copy.copy(model)] if warm else [clone(step) for step in steps]
    try:
        if model is None:
            fit_transformers(fitted, stream, _sample(fitted, False, sample_size, 0), None, verbose)
        else:
            training = _resume(fitted, stream, file) or _prepare(
                fitted, stream, classes, sample_size, verbose
            )
            training.run(epochs, held, file, verbose)
            fitted = [*training.transformers, training.model]
    except (TypeError, ValueError) as error:
        if stream.position is not None:
            error.add_note(f"This happened at batch {stream.position} of batches, counting from 0.")
        raise
    for step, source in zip(steps, fitted, strict=True):
        _adopt(step, source)
    return pipeline


def _final_model(steps: list[Any]) -> Model | None:
    model = steps[-1] if steps and isinstance(steps[-1], Model) else None
    if not steps:
        raise ValueError("pipeline has no step to fit.")
    for step in steps if model is None else steps[:-1]:
        if not (hasattr(step, "fit") and hasattr(step, "transform")):
            raise TypeError(
                "pipeline must hold transformers and then one of skdisc's models, such as "
                f"SparseLinearClassifier; it holds a {type(step).__name__}."
            )
    return model


def _read_validation(validation: Any, model: Model | None, epochs: int) -> Rows | None:
    if validation is None:
        if epochs > 1 and getattr(model, "early_stopping", None) is True:
            warnings.warn(
                "early_stopping=True has no effect in fit_stream without validation=(X, y).",
                UserWarning,
                stacklevel=3,
            )
        return None
    rows = read_rows(validation, "validation", needs_y=True)
    if rows is None:
        raise ValueError("validation has no rows, or none with a weight above zero.")
    return rows


def _resume(steps: list[Any], stream: Stream, file: Checkpoint | None) -> Training | None:
    if file is None:
        return None
    saved = file.load()
    stream.watch(None if saved is None else saved["stream"])
    if saved is None:
        return None
    transformers = saved["transformers"] or steps[:-1]
    training = Training(transformers, steps[-1], stream, saved["classes"], saved["class_totals"])
    training.resume(saved)
    stream.position = None
    return training


def _prepare(
    steps: list[Any], stream: Stream, classes: np.ndarray | None, sample_size: int, verbose: int
) -> Training:
    """Do all that comes before the model's first epoch."""
    *transformers, model = steps
    if model.__sklearn_is_fitted__():
        weights = None
        if isinstance(getattr(model, "class_weight", None), str):  # "balanced"
            counter = ClassTotals(model.classes_)
            for rows in shown(stream, "counting classes", verbose):
                counter.add(rows)
            weights = counter.totals
        training = Training(transformers, model, stream, classes, weights)
        training.start_warm()
        return training

    seed = draw_seed(model.random_state)
    tuning = isinstance(model, LinearModel) and is_auto(getattr(model, "alpha", None))
    check_settings(model, np.size(model.alpha))  # before the long passes; the width comes later
    reservoir = _sample(transformers, tuning, sample_size, seed)
    if isinstance(model, Classifier):
        totals = ClassTotals(classes)
        sample = fit_transformers(transformers, stream, reservoir, totals.add, verbose)
        classes = find_classes(np.asarray(totals.classes), "y")
        training = Training(transformers, model, stream, classes, totals.totals)
    else:
        training = Training(transformers, model, stream, None, None)
        sample = fit_transformers(transformers, stream, reservoir, training.check_targets, verbose)
    training.start(sample, seed)
    if tuning:
        training.tune(sample)
    return training


def _sample(transformers: list[Any], tuning: bool, size: int, seed: int) -> Sample:
    """Where nothing learns from the sample, one row is enough to show the columns."""
    return Sample(size if tuning or not all(map(reads_every_row, transformers)) else 1, seed)


def _adopt(step: Any, fitted: Any) -> None:
    """Give the user's own step the state of its fitted copy."""
    if fitted is not step:
        # Other libraries' steps, such as FeatureUnion, may keep fitted state in their parameters.
        parameters = step.get_params(deep=False) if isinstance(step, Estimator) else {}
        step.__dict__ = {**vars(fitted), **parameters}
