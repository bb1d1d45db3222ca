"""The one training loop: passes, validation, early stopping, progress and divergence."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from skdisc._training import row_order
from skdisc._training.batches import Batch
from skdisc._training.learner import Learner
from skdisc._training.losses import Loss
from skdisc._training.settings import Settings

# Gives the batches of one pass, afresh at each call.
Batches = Callable[[], Iterable[Batch]]

_DIVERGED = 1e3  # times the loss before training
_PROBE_ROWS = 1000
_SETTLING_STEPS = 100  # on a handful of rows, an early overshoot would pass for convergence
_NEGLIGIBLE = 0.01  # of the loss's unit; below it, `tol` stops being relative
_STILL_FALLING = 0.01


class DivergenceError(ValueError):
    """The loss blew up."""


@dataclass(slots=True)
class History:
    """Where a run stands. Passing it to `train` again resumes the run."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    watched: list[float] = field(default_factory=list)  # what stopping is decided on
    stalled: int = 0
    best_weights: Any = None
    loss_limit: float = math.inf
    # Over the finished batches of a pass that is under way. Its source must then skip them.
    pass_loss: float = 0.0
    pass_weight: float = 0.0
    pass_rows: int = 0


def train(
    learner: Learner,
    source: Batches,
    settings: Settings,
    *,
    validation: Batch | None = None,
    n_rows: int | None = None,
    history: History | None = None,
    after_pass: Callable[[], None] | None = None,
    score: Callable[[Learner, Iterable[Batch]], float] | None = None,
    warn: bool = True,
) -> History:
    """Make up to `max_iter` passes. Early stopping leaves the learner with its best weights.

    `score` takes the place of `mean_loss` on the validation rows.
    """
    history, score = history or History(), score or mean_loss
    keep_best = validation is not None and settings.early_stopping is not False
    with _progress(settings, n_rows) as bar:
        while len(history.losses) < settings.max_iter and not _converged(history, settings):
            history.losses.append(_train_pass(learner, source, settings, history, bar))
            if validation is not None:
                history.validation_losses.append(score(learner, [validation]))
            if keep_best:
                if _watch(history, history.validation_losses[-1], learner.loss, settings):
                    history.best_weights = learner.snapshot()
            elif settings.can_stop and learner.state.steps >= _SETTLING_STEPS:
                objective = mean_loss(learner, source()) + learner.penalty()
                _watch(history, objective, learner.loss, settings)
            if bar is not None:
                bar.set_postfix_str(_describe(history.losses[-1], history))
            if after_pass is not None:
                after_pass()
    if history.best_weights is not None and history.watched[-1] != min(history.watched):
        learner.restore(history.best_weights)
    if warn:
        _warn_if_cut_short(history, learner.loss, settings)
    return history


def absorb(
    learner: Learner, source: Batches, held: Batch, settings: Settings, history: History
) -> None:
    """After early stopping, learn from the `held` rows too. `source` now includes them."""
    learner.observe(held)
    # Counted from the second pass: nothing is observed again, and the average soon moves on.
    extra = History(losses=history.losses[:1], loss_limit=history.loss_limit)
    for _ in range(max(2, (len(history.losses) - history.stalled) // 3)):
        extra.losses.append(_train_pass(learner, source, settings, extra, None))


def mean_loss(learner: Learner, batches: Iterable[Batch]) -> float:
    total = weight = 0.0
    for batch in batches:
        for part in batch.parts():
            part_total, part_weight = learner.evaluate(part)
            total, weight = total + part_total, weight + part_weight
    return total / weight


def _train_pass(
    learner: Learner, source: Batches, settings: Settings, history: History, bar: Any
) -> float:
    """One pass, and the mean of the losses that its rows had just before their steps."""
    epoch, state = len(history.losses), learner.state
    total, weight = history.pass_loss, history.pass_weight
    if bar is not None:
        bar.set_description(f"pass {epoch + 1}/{settings.max_iter}", refresh=False)
        bar.reset()
        bar.n = bar.last_print_n = bar.initial = history.pass_rows
    for batch in source():
        if epoch == 0:
            learner.observe(batch)
        if settings.shuffle:
            row_order.shuffle(batch.rows, state.seed, state.steps + 1)
        if epoch == 0 and weight == 0 and settings.learning_rate is not None:
            # A robust loss's unit leaves the outliers out, so a sample must not miss them too.
            probed = batch.rows if learner.loss.is_robust else batch.rows[:_PROBE_ROWS]
            before = mean_loss(learner, [batch.with_rows(probed)])
            history.loss_limit = _DIVERGED * (before + learner.loss.unit)
        position = 0
        while position < len(batch.rows):  # Python sees Ctrl-C between the calls
            reached, part_total, part_weight = learner.train(batch, position, epoch)
            total, weight = total + part_total, weight + part_weight
            if not math.isfinite(total):
                raise _diverged(settings, epoch + 1)
            state.steps += reached - position
            if bar is not None:
                bar.set_postfix_str(_describe(total / weight, history), refresh=False)
                bar.update(reached - position)
            position = reached
        history.pass_loss, history.pass_weight = total, weight
        history.pass_rows += position
        del batch  # before the source allocates the next
    history.pass_loss, history.pass_weight, history.pass_rows = 0.0, 0.0, 0
    if total / weight > history.loss_limit or not learner.is_finite():
        raise _diverged(settings, epoch + 1)
    return total / weight


def _watch(history: History, value: float, loss: Loss, settings: Settings) -> bool:
    """Record a pass's result, and say whether it is the best so far."""
    value = math.inf if math.isnan(value) else value
    best = min(history.watched, default=math.inf)
    margin = (settings.tol or 0.0) * max(value, _NEGLIGIBLE * loss.unit)
    history.stalled = 0 if value < best - margin else history.stalled + 1
    history.watched.append(value)
    return value < best


def _converged(history: History, settings: Settings) -> bool:
    return settings.tol is not None and history.stalled >= settings.n_iter_no_change


def _warn_if_cut_short(history: History, loss: Loss, settings: Settings) -> None:
    if settings.tol is None or history.stalled or len(history.watched) < 2:
        return
    before, last = history.watched[-2:]
    if before - last > _STILL_FALLING * max(last, _NEGLIGIBLE * loss.unit):
        warnings.warn(
            f"The loss was still falling after max_iter={settings.max_iter} passes. Raise "
            "max_iter, or pass tol=None to ask for exactly that many.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _diverged(settings: Settings, n_passes: int) -> DivergenceError:
    if settings.learning_rate is None:
        remedy = "Pass a small learning_rate, and look for extreme values in X, y and offset."
    else:
        remedy = f"Lower learning_rate from {settings.learning_rate:g}, or leave it at 'auto'."
    return DivergenceError(f"Training diverged by pass {n_passes}: the loss blew up. {remedy}")


def _describe(loss: float, history: History) -> str:
    if not history.validation_losses:
        return f"loss={loss:.5g}"
    return f"loss={loss:.5g}, validation={history.validation_losses[-1]:.5g}"


@contextmanager
def _progress(settings: Settings, n_rows: int | None) -> Iterator[Any]:
    if not settings.verbose:
        yield None
        return
    with tqdm(total=n_rows, unit=" rows", unit_scale=True) as bar:
        yield bar
