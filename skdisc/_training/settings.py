"""The checked training arguments that all models share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdisc._core.params import check_bool, check_choice, check_int, check_real, check_verbose
from skdisc._core.threads import check_n_jobs

_DEFAULT_VALIDATION_FRACTION, _DEFAULT_PATIENCE = 0.1, 3


@dataclass(frozen=True, slots=True)
class Settings:
    """None stands for "auto", except in `tol` and `n_jobs`."""

    optimizer: str
    learning_rate: float | None
    alpha: float | np.ndarray | None
    unit_prior: bool  # alpha="1/n", which leaves `alpha` at None
    l1_ratio: float
    fit_intercept: bool
    max_iter: int
    tol: float | None
    early_stopping: bool | None
    validation_fraction: float
    n_iter_no_change: int
    shuffle: bool
    hogwild: bool
    n_jobs: int | None
    verbose: int
    is_exact: bool = False  # `fit` uses the Newton solver
    takes_batches: bool = True
    alpha_factor: float | None = None  # on the rule for alpha="auto", if trials chose one
    pairs_factor: float | None = None  # the same for a factorisation machine's vectors
    weight_decay: float = 0.0  # this and the next are the networks' alone
    cool_down: float = 0.0

    @property
    def can_stop(self) -> bool:
        """Whether the number of passes is left to the data."""
        return self.tol is not None and self.max_iter > 1

    @property
    def absorbs_held_rows(self) -> bool:
        """Whether the rows that early stopping set aside are learnt from afterwards."""
        return self.alpha_factor is not None and self.early_stopping is None

    def rate_factor(self, epoch: int) -> float:
        """What `cool_down` leaves of the learning rate in this pass, counted from 0."""
        passes_left = max(self.max_iter - epoch, 1)
        return passes_left / max(self.cool_down * self.max_iter, passes_left)

    def for_batches(self) -> "Settings":
        """For rows that come in batches, which only gradient steps can learn from."""
        if not self.takes_batches:
            raise ValueError(
                "optimizer='newton' needs all the rows at once, so it works only in fit. Pass "
                "optimizer='auto', which is 'newton' in fit and AdaGrad on batches."
            )
        return replace(self, is_exact=False)

    def stops_early(self, n_rows: int, enough: int) -> bool:
        """Whether to set rows aside for early stopping; "auto" does from `enough` of them."""
        if self.early_stopping is None:
            return self.can_stop and n_rows >= enough
        return self.early_stopping


def check_settings(model: Any, n_columns: int | None) -> Settings:
    check_n_jobs(model.n_jobs)
    stopping, verbose = model.early_stopping, model.verbose
    if not is_auto(stopping) and not isinstance(stopping, bool | np.bool_):
        raise ValueError(f"early_stopping must be 'auto', True or False; got {stopping!r}.")
    alpha = model.alpha
    n_columns = np.size(alpha) if n_columns is None else n_columns
    unit_prior = model._takes_unit_prior and isinstance(alpha, str) and not is_auto(alpha)
    if unit_prior and alpha != "1/n":
        raise ValueError(f"alpha must be 'auto', '1/n', a number or an array; got {alpha!r}.")
    stepping = model._optimizers
    choices = (*stepping, "newton", "auto") if model._has_exact_solver else stepping
    optimizer = check_choice("optimizer", model.optimizer, choices)
    settings = Settings(
        optimizer=optimizer if optimizer in stepping else "adagrad",
        takes_batches=optimizer != "newton",
        learning_rate=check_auto_or_positive("learning_rate", model.learning_rate),
        alpha=None if unit_prior else check_alpha(alpha, n_columns),
        unit_prior=unit_prior,
        l1_ratio=check_real("l1_ratio", model.l1_ratio, 0, 1),
        fit_intercept=check_bool("fit_intercept", model.fit_intercept),
        max_iter=check_int("max_iter", model.max_iter, 1),
        tol=None if model.tol is None else check_real("tol", model.tol, 0),
        early_stopping=None if is_auto(stopping) else bool(stopping),
        validation_fraction=check_real(
            "validation_fraction", model.validation_fraction, 0, 1, open_low=True, open_high=True
        ),
        n_iter_no_change=check_int("n_iter_no_change", model.n_iter_no_change, 1),
        shuffle=check_bool("shuffle", model.shuffle),
        hogwild=check_bool("hogwild", model.hogwild),
        n_jobs=model.n_jobs,
        verbose=check_verbose(verbose),
    )
    is_exact = optimizer == "newton" or (optimizer == "auto" and not _asks_for_steps(settings))
    return replace(settings, is_exact=is_exact)


def _asks_for_steps(settings: Settings) -> bool:
    """Whether a setting that only gradient steps use is off its default."""
    return bool(
        settings.learning_rate
        or settings.hogwild
        or settings.early_stopping
        or not settings.can_stop
        or not settings.shuffle
        or settings.validation_fraction != _DEFAULT_VALIDATION_FRACTION
        or settings.n_iter_no_change != _DEFAULT_PATIENCE
    )


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_auto_or_positive(name: str, value: Any) -> float | None:
    if is_auto(value):
        return None
    return check_real(f"{name}, unless 'auto',", value, 0, open_low=True)


def check_finite_array(name: str, value: Any, shapes: list[tuple[int, ...]]) -> np.ndarray:
    """A float64 array of one of these shapes, which may be the caller's own."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf" or array.shape not in shapes:
        raise ValueError(
            f"{name} must hold one number per column, shape {shapes[0]}; got {array.dtype} values "
            f"of shape {array.shape}."
        )
    finite = np.isfinite(array)
    if not finite.all():
        column = int(finite.argmin()) % array.shape[-1]
        raise ValueError(f"{name} must be finite, but is not at column {column}.")
    return np.require(array, np.float64, ["C", "A"])


def check_alpha(alpha: Any, n_columns: int) -> float | np.ndarray | None:
    if is_auto(alpha):
        return None
    if isinstance(alpha, str) or not np.iterable(alpha):
        return check_real("alpha, unless 'auto' or an array,", alpha, 0)
    alphas = check_finite_array("alpha", alpha, [(n_columns,)])
    if alphas.min() < 0:
        raise ValueError(f"alpha must not be negative, but is at column {alphas.argmin()}.")
    return alphas


def check_shapes(power: Any, quantile: Any) -> dict[str, float]:
    """The options that pick one loss of a family."""
    name = "power (1 is loss='poisson', and 2 is loss='gamma')"
    return {
        "power": check_real(name, power, 1, 2, open_low=True, open_high=True),
        "quantile": check_real("quantile", quantile, 0, 1, open_low=True, open_high=True),
    }
