"""The trials of many weak, strongly penalised terms.

Evidence takes the loss for a quadratic, and judges each term alone. Where there is little noise,
many weak crosses together predict better than the few that it supports, as in totally corrective
boosting (Warmuth, Liao and Rätsch, 2006).
"""

import math
from collections.abc import Iterator

import numpy as np

from skdisc._additive.search.rounds import Search
from skdisc._additive.search.trials import Trial


def try_weak_terms(search: Search) -> None:
    """The known crosses are refined first, or new ones would ride in on that gain."""
    tuning = search.tuning
    did_refine = _refine_crosses(search, tuning.first_weak_rounds)
    if not _add_crosses(search) and did_refine:
        _refine_crosses(search, tuning.max_rounds)


def _refine_crosses(search: Search, max_rounds: int) -> bool:
    """More grids of the known crosses, which cost a reader nothing, so any gain will do."""
    if not search.crosses:
        return False
    trial, progress = Trial(search), _Progress(search.tuning.weak_progress, patience=1)
    for _ in _rounds(trial, max_rounds, regrids=1.0):
        gain = trial.measure()
        if gain.share > trial.accepted.share + search.tuning.min_share:
            trial.accept(gain)
        if progress.has_stalled(gain.share):
            break
    return trial.finish()


def _add_crosses(search: Search) -> bool:
    """They bring dozens of crosses, so their gain has to be large."""
    tuning, trial = search.tuning, Trial(search)
    if search.rows.loss.has_dispersion:  # its loss is the square of an error
        worth = min_gain = 2 * tuning.weak_worth
    else:
        worth = tuning.weak_worth
        min_gain = max(worth, trial.holdout.gain_of_confidence())
    progress = _Progress(tuning.weak_progress, patience=2, promising=worth / 2)
    regrids = 1.0 if search.limits.crosses else tuning.regrids
    for _ in _rounds(trial, tuning.max_rounds, regrids):
        gain = trial.measure()
        is_trusted = trial.is_clear(gain) or gain.share > tuning.weak_sure
        if is_trusted and gain.share > max(trial.accepted.share + tuning.min_share, min_gain):
            trial.accept(gain)
        if progress.has_stalled(gain.share):
            break
    return trial.finish()


class _Progress:
    """Counts the rounds in a row that miss `min_step`. A `promising` gain earns one more."""

    def __init__(self, min_step: float, patience: int, promising: float = 0.0) -> None:
        self.min_step, self.patience, self.promising = min_step, patience, max(promising, min_step)
        self.best, self.n_misses = 0.0, 0

    def has_stalled(self, share: float) -> bool:
        is_progress = share > self.best + self.min_step * (1 - self.best)
        self.best, self.n_misses = max(self.best, share), 0 if is_progress else self.n_misses + 1
        return self.n_misses >= (self.patience + 1 if self.best > self.promising else self.patience)


def _rounds(trial: Trial, max_rounds: int, regrids: float) -> Iterator[None]:
    """Each adds more terms than the last, and lowers the penalty of all that the trial added."""
    search, tuning = trial.search, trial.search.tuning
    room = min(search.limits.max_terms / tuning.max_additive_terms[1], 1)
    is_regression = search.rows.loss.has_dispersion
    last_penalty = tuning.weak_penalty_for_regression if is_regression else tuning.weak_penalty
    last_penalty *= room**tuning.weak_scarcity
    for number in range(max_rounds):
        if search.terms_left <= 0:
            return
        count = min(tuning.weak_first * tuning.weak_growth**number, tuning.weak_max)
        penalty = last_penalty * max(tuning.weak_start * tuning.weak_decay**number, 1)
        for term in trial.added:
            term.penalty = penalty
        _add_terms(search, min(math.ceil(room * count), search.terms_left), penalty, regrids)
        yield


def _add_terms(search: Search, count: int, penalty: float, regrids: float) -> None:
    """Those that lower the objective most at this penalty, chosen a few at a time."""
    tuning, batch = search.tuning, search.tuning.weak_batch
    drawn = search.proposals.variations(tuning.weak_candidates * count, regrids, tuning.weak_cells)
    drawn, n_batches = search.allowed(drawn), -(-count // batch)
    sample = search.rows.sample(search.rng, tuning.weak_sampling_variance)
    for number in range(n_batches):
        candidates = drawn[number::n_batches]
        ranked = np.argsort(-sample.gains(candidates, penalty)[:, 0], kind="stable")
        for at in ranked[: min(batch, count - number * batch)]:
            if term := search.add(candidates[at], penalty):
                term.learns_penalty = False
        sample.follow_steps()
    search.model.sweep()
    search.show()
