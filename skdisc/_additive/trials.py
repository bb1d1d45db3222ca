"""Tries, on held-out rows, the terms that the evidence is known to underrate.

Evidence takes the loss for a parabola, and judges each term alone. Where there is little noise,
many weak crosses together predict better than the few that it supports, as in boosting.
"""

import math
from itertools import combinations

import numpy as np

from skdisc._additive import constants
from skdisc._additive.row_weights import observations, thinned
from skdisc._additive.search import Search

_ROWS_PER_CALL = 2000  # what a step costs before it visits any


class Holdout:
    """Rows that judge, and their weights. The scores' weights leave them out."""

    def __init__(
        self, rows: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_draws: np.ndarray | float
    ) -> None:
        """`n_draws` says how many independent draws each of the groups is."""
        self.rows, self.weights, self.groups, self.n_draws = rows, weights, groups, n_draws

    @classmethod
    def drawn(
        cls,
        weights: np.ndarray,
        labels: np.ndarray | None,
        groups: np.ndarray | None,
        are_frequencies: bool,
        rng: np.random.Generator,
    ) -> "Holdout":
        """Whole groups, or else single observations, or else that share of each class."""
        if groups is not None:
            held = weights * (rng.random(groups.max() + 1) < constants.HELD_OUT)[groups]
            rows = np.flatnonzero(held)
            return cls(rows, held[rows], groups[rows], 1.0)
        if are_frequencies:
            held = thinned(weights, constants.HELD_OUT, rng)
            rows = np.flatnonzero(held)
            n_draws = (held * observations(weights))[rows] / weights[rows]
            return cls(rows, held[rows], np.arange(len(rows)), n_draws)
        order = rng.permutation(len(weights))
        if labels is not None:
            order = order[np.argsort(labels[order], kind="stable")]
        period = round(1 / constants.HELD_OUT)
        rows = order[period - 1 :: period]
        if labels is not None:  # a class needs a row to be learnt from
            rows = rows[np.bincount(labels.astype(np.intp))[labels[rows].astype(np.intp)] > 1]
        return cls(np.sort(rows), weights[np.sort(rows)], np.arange(len(rows)), 1.0)


def run_search(
    search: Search, groups: np.ndarray | None, validation: Holdout | None = None
) -> None:
    """The whole search. Without `validation`, it holds rows out, and its last rounds fit them."""
    model, scores = search.model, search.model.scores
    holdout, rejoins = validation if search.can_cross else None, validation is None
    if rejoins and search.can_cross and scores.n_observations >= constants.FEWEST_TRIAL_ROWS:
        labels = None if scores.has_dispersion else scores.y
        holdout = Holdout.drawn(scores.weights, labels, groups, scores.are_frequencies, search.rng)
        if not 0 < holdout.weights.sum() < scores.weights.sum() / 2:  # too few groups
            holdout = None
    if holdout is None:
        search.fit_fields()
        search.run(constants.MOST_ROUNDS)
    else:
        all_weights, fitted = scores.weights.copy(), scores.weights.copy()
        if rejoins:
            fitted[holdout.rows] = np.maximum(fitted[holdout.rows] - holdout.weights, 0)
            scores.set_weights(fitted)
        trials = _Trials(search, holdout)
        search.fit_fields()
        search.run(constants.MOST_ROUNDS)
        trials.try_id_crosses()
        if trials.try_weak_terms(adds_crosses=True) and search.crosses:
            trials.try_weak_terms(adds_crosses=False)
        if rejoins:
            scores.set_weights(all_weights)
            for term in model.terms:
                term.others = None
            for _ in range(constants.REJOINING_SWEEPS):
                model.sweep()
            search.run(constants.LAST_ROUNDS, screens=False)
    work = (scores.scores.size + _ROWS_PER_CALL) * (len(model.terms) + len(model.rows.fields))
    for _ in range(int(np.clip(constants.LAST_VISITS / (work + 1), 1, constants.MOST_LAST_SWEEPS))):
        model.sweep()


class _Trials:
    def __init__(self, search: Search, holdout: Holdout) -> None:
        self.search, self.model, self.holdout = search, search.model, holdout

    def _losses(self) -> np.ndarray:
        return self.model.scores.losses(self.holdout.rows)

    def _gain_since(self, before: np.ndarray) -> tuple[float, bool]:
        """The fall of the held-out loss as a share of it, and whether it is clear."""
        held = self.holdout
        gains = np.bincount(held.groups, held.weights * (before - self._losses()))
        error, total = (
            math.sqrt((gains * gains / held.n_draws).sum()),
            (held.weights * before).sum(),
        )
        least = max(constants.STANDARD_ERRORS * error, constants.LEAST_SHARE * total)
        return float(gains.sum() / (total + 1e-300)), bool(gains.sum() > least)

    def _keep(self, snapshot: tuple, n_before: int, gain: float, before: np.ndarray) -> None:
        """Return to a snapshot, whose terms from `n_before` on share a gain."""
        model, scores = self.model, self.model.scores
        model.restore(snapshot)
        self.search.recount()
        mean = np.average(before, weights=self.holdout.weights)
        nats = gain * mean * scores.weights.sum() / scores.dispersion
        for term in model.terms[n_before:]:
            term.gain = nats / (len(model.terms) - n_before)

    def try_weak_terms(self, adds_crosses: bool) -> bool:
        """Rounds of the terms that lower the objective most at one strong penalty.

        Returns whether they helped, but too little to be worth their crosses.
        """
        model, search = self.model, self.search
        n_before, before, best = len(model.terms), self._losses(), model.snapshot()
        best_gain, top, misses, count = 0.0, 0.0, 0, float(constants.WEAK_FIRST)
        least = constants.WEAK_WORTH if adds_crosses else 0.0
        while search.terms_left > 0 and misses < constants.WEAK_PATIENCE + (top > least / 2):
            self._add_weak_terms(min(int(count), search.terms_left), adds_crosses)
            count = min(count * constants.WEAK_GROWTH, constants.WEAK_MOST)
            gain, is_clear = self._gain_since(before)
            misses = 0 if gain > top + constants.WEAK_PROGRESS * (1 - top) else misses + 1
            top = max(top, gain)
            if (is_clear or not adds_crosses or gain > constants.WEAK_SURE) and gain > max(
                best_gain + constants.LEAST_SHARE, least
            ):
                best_gain, best = gain, model.snapshot()
        self._keep(best, n_before, best_gain, before)
        return not best_gain and top > constants.LEAST_SHARE

    def _add_weak_terms(self, count: int, adds_crosses: bool) -> None:
        search, batch = self.search, constants.WEAK_BATCH
        penalty = constants.WEAK_PENALTY
        if self.model.scores.has_dispersion:
            penalty = constants.WEAK_PENALTY_FOR_REGRESSION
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
        ids = [
            t for t in model.terms if t.views in plain and t.seen().sum() >= constants.FEWEST_IDS
        ]
        ids = sorted(ids, key=lambda term: -term.effective_dof)[: constants.MOST_ID_FIELDS]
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
