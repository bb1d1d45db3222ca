"""What the two wide-and-deep estimators share: their fit, their saved state and their scores."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from tqdm import tqdm

from skdisc._additive.exposure import without_exposure
from skdisc._additive.fitted import AdditiveEstimator
from skdisc._additive.table_model import TableModel, TableRows, about_validation
from skdisc._core.blas import one_blas_thread
from skdisc._core.estimator import DAMAGED
from skdisc._core.params import check_int, check_verbose, draw_seed
from skdisc._core.threads import max_threads
from skdisc._training.predictor import Task
from skdisc._training.row_losses import EXP, IDENTITY, MANY_CLASSES, SIGMOID, TWO_CLASSES
from skdisc._wide_deep.blend import wide_alone
from skdisc._wide_deep.fitting import Fit, Fitted, mean_scores
from skdisc._wide_deep.folds import draw_folds
from skdisc._wide_deep.inputs import TableInputs, fit_inputs
from skdisc._wide_deep.network import compile_network
from skdisc._wide_deep.wide import wide_model

_CELLS_PER_CHUNK = 1 << 21  # of a table in prediction; each takes about 30 bytes as input
_MAX_NETWORKS = 1000
_BAR = "{l_bar}{bar}| [{elapsed}<{remaining}]"
_LINKS = {
    IDENTITY: lambda scores: scores,
    EXP: np.exp,
    SIGMOID: expit,
    TWO_CLASSES: lambda scores: expit(np.hstack([-scores, scores])),
    MANY_CLASSES: lambda scores: softmax(scores, axis=1),
}


class WideDeepEstimator(TableModel):
    """The score is `_wide_weight * wide + _deep_weight * (deep - _deep_mean) + _intercept`."""

    _wide_class: ClassVar[type[AdditiveEstimator]]
    wide: Any
    n_estimators: int
    hidden_layer_sizes: Any
    encodings: Any
    random_state: Any
    verbose: int

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of `wide`, such as ``wide__max_order``, work even if it is None.

        Parameters
        ----------
        **params : dict
            The new values, by name.

        Returns
        -------
        self
        """
        if params.get("wide", self.wide) is None and any(k.startswith("wide__") for k in params):
            params["wide"] = self._wide_class()
        return super().set_params(**params)

    def _fit_tables(self, task: Task, training: TableRows, validation: TableRows | None) -> None:
        n_networks = check_int("n_estimators", self.n_estimators, 1, _MAX_NETWORKS)
        sizes, verbose = _check_sizes(self.hidden_layer_sizes), check_verbose(self.verbose)
        rng = np.random.default_rng(seed := draw_seed(self.random_state))
        wide = wide_model(self, self._wide_class, training.table, seed)
        problem = wide._pose(task, training, validation)
        folds = inputs = X_val = None
        if validation is None:
            folds = draw_folds(training.targets, task.classes is not None, n_networks, rng)
        if (folds is None and validation is None) or np.ptp(training.targets.y) == 0:
            blend = wide_alone(task.loss.n_outputs)
            losses = dict.fromkeys(("wide", "deep", "blend"), math.nan)
            fitted = Fitted(problem.solve(), [], blend, blend.intercept, losses)
        else:
            encodings = without_exposure(self.encodings, training.table, training.exposure_column)
            settings = encodings, wide.special_values, self.n_jobs
            inputs, X = fit_inputs(training.X, training.labels, training.rows, *settings)
            if validation is not None:
                with about_validation():
                    X_val = inputs.transform(validation.X, validation.rows)
            seeds = rng.integers(2**63, size=n_networks).tolist()
            n_parts = n_networks + 1 + (folds is not None)
            with _progress_bar(verbose, n_parts) as bar, one_blas_thread():
                fit = Fit(problem, inputs, X, X_val, folds, sizes, seeds, bar)
                fitted = fit.run(max_threads(self.n_jobs))
        wide._keep_effects(problem, fitted.effects)
        wide._keep_fit(task, training)
        self.wide_, self.validation_losses_, self._networks = wide, fitted.losses, fitted.networks
        self._input_state = inputs.state() if inputs is not None and fitted.networks else None
        self._wide_weight, self._deep_weight, intercept = fitted.blend
        self._deep_mean = fitted.deep_mean
        self._intercept = intercept + self._deep_weight * fitted.deep_mean

    def _add_deep(self, X: Any, scores: np.ndarray) -> None:
        """Add the networks' part, for a table that the wide part has already checked."""
        if not self._networks or not (n_rows := len(scores)):
            return
        inputs, networks = self._derived(
            "networks", self._compile, self._input_state, self._networks, self.n_jobs
        )
        step = _CELLS_PER_CHUNK // (self.n_features_in_ + scores.shape[1]) + 1
        for start in range(0, n_rows, step):
            chunk = slice(start, min(start + step, n_rows))
            if n_rows <= step:
                encoded = inputs.transform(X)
            elif isinstance(X, list | tuple):  # whose every row would be read for each chunk
                encoded = inputs.transform(X[chunk])
            else:
                encoded = inputs.transform(X, np.arange(chunk.start, chunk.stop))
            deep = mean_scores(networks, encoded, self.n_jobs)
            scores[chunk] += self._deep_weight * (deep - self._deep_mean)

    def _compile(self) -> tuple[TableInputs, list[Any]]:
        if self._input_state is None:
            raise ValueError(DAMAGED)
        inputs = TableInputs(self._input_state, self.n_jobs)
        return inputs, [compile_network(network) for network in self._networks]

    def _outputs(self, X: Any, offset: Any, link: int) -> np.ndarray:
        scores = self.wide_._lookup().outputs(X, lambda _: None, IDENTITY, self.n_jobs)
        offsets = self._offsets_to_predict(X, offset, len(scores), link)
        scores *= self._wide_weight
        scores += self._intercept
        self._add_deep(X, scores)
        if offsets is not None:
            scores += offsets
        outputs = _LINKS[link](scores)
        return self.wide_._times_exposure(X, outputs) if link == EXP else outputs

    def _exposures(self, X: Any) -> np.ndarray | None:
        """Each row's checked exposure, or None if the model has none."""
        return self.wide_._exposures(X)


def _progress_bar(verbose: int, n_parts: int) -> AbstractContextManager[tqdm | None]:
    """Even a disabled bar would leave a thread behind."""
    return tqdm(desc="training", total=n_parts, bar_format=_BAR) if verbose else nullcontext()


def _check_sizes(sizes: Any) -> tuple[int, ...]:
    listed = list(sizes) if np.iterable(sizes) else [sizes]
    if not listed:
        raise ValueError("hidden_layer_sizes needs at least one layer, such as (64,).")
    return tuple(check_int("Each of hidden_layer_sizes", size, 1, 2**20) for size in listed)
