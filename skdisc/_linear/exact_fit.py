"""`fit` under optimizer="newton": choosing alpha, sweeping, and reporting."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from skdisc._core.blas import one_blas_thread
from skdisc._core.user_warnings import warn_user
from skdisc._linear import alpha_search
from skdisc._linear.exact import ExactProblem
from skdisc._linear.state import LinearWeights
from skdisc._training.batches import Batch
from skdisc._training.folds import MIN_TRIAL_ROWS, Splits
from skdisc._training.loop import History

DEFAULT_TOL = 1e-4
_TRIAL_TOL, _TRIAL_SWEEPS = 1e-3, 30  # candidates rank long before they converge
_TRIAL_ERROR = 0.0005  # what a step from the rule must gain, as trials are not quite exact


def fit_exactly(
    problem: ExactProblem,
    batch: Batch,
    validation: Batch | None,
    start: LinearWeights | None,
    alpha: float | np.ndarray | None,
    splits: Splits,
    *,
    has_dispersion: bool,
    has_groups: bool,
) -> History:
    """Leaves the problem at its optimum. Without `alpha`, the evidence or trials choose it."""
    settings, history = problem.settings, History()
    tol = DEFAULT_TOL if settings.tol is None else settings.tol
    with (
        one_blas_thread(),
        tqdm(desc="solving", unit=" sweeps", disable=not settings.verbose) as bar,
    ):
        first = problem.first_alpha(batch) if alpha is None else alpha
        # The evidence takes the posterior for normal, which any kink spoils.
        is_normal = not (problem.positive or settings.l1_ratio or problem.loss.has_kink)
        is_chosen = False
        if alpha is None and is_normal and not has_groups:  # it also takes rows for independent
            problem.begin(batch, first, start)
            is_chosen = problem.choose_alpha(has_dispersion, bar.update)
        if not is_chosen:
            if alpha is None and len(batch.rows) >= MIN_TRIAL_ROWS:
                n_observations = batch.n_observations()
                first = _alpha_by_trials(problem, float(first), n_observations, splits, bar.update)
            problem.begin(batch, first, start)
        for loss in problem.sweeps(tol, settings.max_iter):
            history.losses.append(loss)
            if validation is not None:
                history.validation_losses.append(problem.mean_loss(validation))
            if settings.verbose:
                bar.set_postfix_str(f"loss={loss:.6g}, gap={problem.solver.gap():.1e}", False)
                bar.update()
    if not problem.has_converged:
        remedy = f"Raise max_iter from {settings.max_iter}, or raise tol or alpha."
        if problem.solver.is_stuck:
            remedy = "No step lowers it any more: look for extreme values in X, y and offset."
        warn_user(
            f"After {len(history.losses)} sweeps, the objective is not known to be within "
            f"tol={tol:g} of its optimum. {remedy}",
            ConvergenceWarning,
        )
    return history


def _alpha_by_trials(
    problem: ExactProblem,
    rule: float,
    n_observations: float,
    splits: Splits,
    after_sweep: Callable[[], object],
) -> float:
    """Each trial starts from the last on its split."""
    reached: dict[int, LinearWeights] = {}
    total_rule = rule * n_observations  # the prior is the same for fewer rows

    def loss_of(factor: float, number: int, training: Batch, held: Batch) -> float:
        alpha = factor * total_rule / training.n_observations()
        problem.begin(training, alpha, reached.get(number))
        for _ in problem.sweeps(_TRIAL_TOL, _TRIAL_SWEEPS):
            after_sweep()
        reached[number] = problem.weights()
        return problem.mean_loss(held)

    def trial(factor: float) -> tuple[float, float]:
        return alpha_search.mean_over(splits, partial(loss_of, factor))

    return rule * alpha_search.walk(trial, problem.loss, _TRIAL_ERROR, refines=True)
