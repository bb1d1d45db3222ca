"""Tries, on held-out rows, the terms that the evidence is known to underrate.

Evidence takes the loss for quadratic, and judges each term alone. Where there is little noise,
many weak crosses together predict better than the few that it supports, as in totally corrective
boosting (Warmuth, Liao and Rätsch, 2006).
"""

import math
from itertools import combinations

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.holdout import Holdout
from skdisc._additive.search.rounds import Search

_CONFIDENCES = (1.25, 1.5, 2.0, 3.0)


def run_search(
    search: Search, groups: np.ndarray | None, validation: Holdout | None = None
) -> None:
    """The whole search. Without `validation`, it holds rows out, and its last rounds fit them."""
    model, scores = search.model, search.model.scores
    holdout, rejoins = validation if search.can_cross else None, validation is None
    # A rate is the mean of its row's observations, so a part of the row would give away the rest.
    splits_rows = scores.are_frequencies and (scores.has_dispersion or not (scores.y % 1).any())
    n_draws = scores.n_observations if splits_rows else len(scores.y)
    if rejoins and search.can_cross and n_draws >= constants.MIN_TRIAL_ROWS:
        labels = None if scores.has_dispersion else scores.y
        holdout = Holdout.drawn(scores.weights, labels, groups, splits_rows, search.rng)
        is_fair = 0 < holdout.weights.sum() < scores.weights.sum() / 2  # not so with few groups
        if not (is_fair and holdout.can_judge(scores.y, scores.are_frequencies)):
            holdout = None
    if holdout is None:
        search.fit_fields()
        search.run(constants.MAX_ROUNDS)
    else:
        all_weights, fitted = scores.weights.copy(), scores.weights.copy()
        if rejoins:
            fitted[holdout.rows] = np.maximum(fitted[holdout.rows] - holdout.weights, 0)
            scores.set_weights(fitted)
        trials = _Trials(search, holdout)
        search.fit_fields()
        search.run(constants.MAX_ROUNDS)
        if not rejoins:
            trials.drop_harmful_crosses()
        model.converge()
        if rejoins or holdout.can_judge(scores.y, scores.are_frequencies):
            trials.try_id_crosses()
            is_refining = trials.try_weak_terms(False, constants.FIRST_WEAK_ROUNDS)
            if not trials.try_weak_terms(True) and is_refining:
                trials.try_weak_terms(False)
        if rejoins:
            scores.set_weights(all_weights)
            for term in model.terms:
                term.others = None  # its cells have more rows now
            for _ in range(constants.REJOINING_SWEEPS):
                model.sweep()
            search.run(constants.LAST_ROUNDS, screens=False)
    model.converge()


class _Trials:
    def __init__(self, search: Search, holdout: Holdout) -> None:
        self.search, self.model, self.holdout = search, search.model, holdout

    def _losses(self) -> np.ndarray:
        return self.model.scores.losses(self.holdout.rows)

    def _gain_since(self, before: np.ndarray) -> tuple[float, bool]:
        """The fall of the held-out loss as a share of it, and whether it is clear."""
        held = self.holdout
        gains = np.bincount(held.groups, held.weights * (before - self._losses()))
        error = math.sqrt((gains * gains / held.n_draws).sum())
        total = (held.weights * before).sum()
        if self.model.scores.has_dispersion:  # what is left of a perfect fit is not worth a term
            total = max(total, constants.MIN_DISPERSION * held.weights.sum())
        least = max(constants.STANDARD_ERRORS * error, constants.MIN_SHARE * total)
        return float(gains.sum() / (total + 1e-300)), bool(gains.sum() > least)

    def _gain_of_confidence(self, before: np.ndarray) -> float:
        """What larger scores alone would gain. Of separable classes, any term can claim that."""
        scores, held = self.model.scores, self.holdout
        means = (held.weights @ scores.losses(held.rows, factor) for factor in _CONFIDENCES)
        return max(1 - min(means) / (held.weights @ before + 1e-300), 0.0)

    def _keep(self, snapshot: tuple, n_before: int, gain: float, before: np.ndarray) -> None:
        """Return to a snapshot, whose terms from `n_before` on share a gain by their sizes."""
        model, scores = self.model, self.model.scores
        model.restore(snapshot)
        added = model.terms[n_before:]
        sizes = np.array([term.squared_norm for term in added]) + 1e-300
        mean = np.average(before, weights=self.holdout.weights)
        nats = gain * mean * scores.weights.sum() / scores.dispersion
        for term, share in zip(added, sizes / sizes.sum(), strict=True):
            term.gain = float(nats * share)
        least = constants.IDLE_SHARE * sizes.max(initial=0)
        model.remove([term for term in added if term.squared_norm < least])
        self.search.recount()

    def drop_harmful_crosses(self) -> None:
        """The user's validation rows may differ from those that the evidence came from."""
        model, search = self.model, self.search
        for cross in () if search.limits.crosses else list(search.crosses)[::-1]:
            terms = [term for term in model.terms if model.rows.cross_of(term.views) == cross]
            before, all_terms = self._losses(), model.terms
            model.remove(terms)
            if not self._gain_since(before)[0] > 0:
                model.shift(terms, 1)
                model.terms = all_terms
        search.recount()
        for _ in range(constants.REJOINING_SWEEPS):
            model.sweep()

    def try_weak_terms(self, adds_crosses: bool, max_rounds: int = constants.MAX_ROUNDS) -> bool:
        """Rounds of the terms that lower the objective most at one strong penalty.

        Returns whether any of them stay.
        """
        model, search = self.model, self.search
        if not (adds_crosses or search.crosses):
            return False
        n_before, before, best = len(model.terms), self._losses(), model.snapshot()
        best_gain, free_gain, top, misses = 0.0, 0.0, 0.0, 0
        least = adds_crosses * constants.WEAK_WORTH * (1 + model.scores.has_dispersion)
        if adds_crosses and not model.scores.has_dispersion:
            free_gain = self._gain_of_confidence(before)
        last_penalty = constants.WEAK_PENALTY
        if model.scores.has_dispersion:
            last_penalty = constants.WEAK_PENALTY_FOR_REGRESSION
        room = min(search.limits.max_terms / constants.MAX_ADDITIVE_TERMS[1], 1)
        last_penalty *= room**constants.WEAK_SCARCITY
        for number in range(max_rounds):
            patience = adds_crosses + 1 + (top > max(least / 2, constants.WEAK_PROGRESS))
            if search.terms_left <= 0 or misses >= patience:
                break
            count = min(constants.WEAK_FIRST * constants.WEAK_GROWTH**number, constants.WEAK_MOST)
            penalty = last_penalty * max(constants.WEAK_START * constants.WEAK_DECAY**number, 1)
            for term in model.terms[n_before:]:
                term.penalty = penalty
            self._add_weak_terms(
                min(math.ceil(room * count), search.terms_left), penalty, adds_crosses
            )
            gain, is_clear = self._gain_since(before)
            misses = 0 if gain > top + constants.WEAK_PROGRESS * (1 - top) else misses + 1
            top = max(top, gain)
            is_trusted = is_clear or not adds_crosses or gain > constants.WEAK_SURE
            if is_trusted and gain > max(best_gain + constants.MIN_SHARE, least, free_gain):
                best_gain, best = gain, model.snapshot()
        self._keep(best, n_before, best_gain, before)
        return best_gain > 0

    def _add_weak_terms(self, count: int, penalty: float, adds_crosses: bool) -> None:
        search, batch = self.search, constants.WEAK_BATCH
        regrids = constants.WEAK_REGRIDS if adds_crosses and not search.limits.crosses else 1.0
        n_drawn, n_batches = constants.WEAK_CANDIDATES * count, -(-count // batch)
        drawn = search.allowed(search.proposals.variations(n_drawn, regrids, constants.WEAK_CELLS))
        sample = search.sample(constants.WEAK_SAMPLING_VARIANCE)
        for number in range(n_batches):
            candidates = drawn[number::n_batches]
            ranked = np.argsort(-sample.gains(candidates, penalty)[:, 0], kind="stable")
            for at in ranked[: min(batch, count - number * batch)]:
                if term := search.add(candidates[at], penalty):
                    term.learns_penalty = False
            sample.follow_steps()
        self.model.sweep()
        search.show()

    def try_id_crosses(self) -> None:
        """All pairs of the id fields at one penalty, which can help although none does alone."""
        model, search = self.model, self.search
        plain = {(s.own_view,) for s in search.rows.fields if not s.n_bins and s.crossable}
        ids = [t for t in model.terms if t.views in plain and t.seen().sum() >= constants.MIN_IDS]
        ids = sorted(ids, key=lambda term: -term.effective_dof)[: constants.MAX_ID_FIELDS]
        wanted = search.allowed(list(combinations(sorted(term.views[0] for term in ids), 2)))
        if not wanted:
            return
        fine = [
            term
            for term in model.terms
            if constants.FEW_ROWS_PER_CELL * len(term.weights) > model.scores.n_observations
        ]
        model.settle(fine, constants.TRIAL_SWEEPS)
        n_before, before, best = len(model.terms), self._losses(), model.snapshot()
        pairs = [term for views in wanted if (term := search.add(views, constants.ID_PENALTIES[0]))]
        best_gain = top = 0.0
        for penalty in constants.ID_PENALTIES:
            for term in pairs:
                term.penalty, term.learns_penalty = penalty, False
            model.settle(fine + pairs, constants.TRIAL_SWEEPS)
            gain, is_clear = self._gain_since(before)
            if gain <= top:
                break
            top = gain
            if best_gain or is_clear:
                best_gain, best = gain, model.snapshot()
        self._keep(best, n_before, best_gain, before)
        for term in fine if best_gain else ():
            term.learns_penalty = False
