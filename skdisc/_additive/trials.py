"""Tries, on held-out rows, the terms that the evidence is known to underrate.

Evidence takes the loss for a parabola. With few rows per cell and classes that are rare or sharply
separated it is far from one, and fine crosses help more than their evidence says.
"""

import math
from itertools import combinations

import numpy as np

from skdisc._additive import constants
from skdisc._additive.model import Term
from skdisc._additive.row_weights import observations, thinned
from skdisc._additive.search import Search


def run_search(search: Search, groups: np.ndarray | None) -> None:
    """The whole search, with trials where they apply."""
    model = search.model
    if (
        model.n_observations < constants.FEWEST_TRIAL_ROWS
        or not search.can_cross
        or model.regression
    ):
        search.run()
        return
    trials = _Trials(search, groups)
    search.run()
    trials.try_finer_crosses()
    pairs = trials.try_id_pairs()
    model.row_weights[:], model.optimism = trials.all_weights, 1.0
    model.settle(model.terms, 2)
    if not search.is_full:
        search.add_round()
    model.sweep()
    model.terms += pairs  # last, as a sweep would move their penalty


class _Trials:
    def __init__(self, search: Search, groups: np.ndarray | None) -> None:
        self.search, self.model = search, search.model
        self.all_weights = self.model.row_weights.copy()
        weights = self.all_weights[:, 0].astype(np.float64)
        # How many independent draws each group is. A row's observations are held out one by one.
        self.n_draws: np.ndarray | float = 1.0
        if groups is None and self.model.are_frequencies:
            held = thinned(weights, constants.HELD_OUT, search.rng)
            self.held = np.flatnonzero(held)
            self.groups = np.arange(len(self.held))
            self.n_draws = (held * observations(weights))[self.held] / weights[self.held]
        else:
            groups = np.arange(len(weights)) if groups is None else groups
            held = weights * (search.rng.random(groups.max() + 1) < constants.HELD_OUT)[groups]
            self.held = np.flatnonzero(held)
            self.groups = groups[self.held]
        self.weights = held[self.held]
        self.model.row_weights[:, 0] = np.maximum(weights - held, 0)

    def _gain_since(self, before: np.ndarray) -> tuple[float, bool]:
        """The fall of the held-out loss, scaled to all the rows, and whether it is clear."""
        gains = np.bincount(self.groups, self.weights * (before - self.model.losses(self.held)))
        least = max(
            constants.STANDARD_ERRORS * math.sqrt(gains @ (gains / self.n_draws)),
            constants.LEAST_SHARE * self.weights @ before,
        )
        return float(gains.sum()) / constants.HELD_OUT, bool(gains.sum() > least)

    def try_finer_crosses(self) -> None:
        """More rounds, which count each row's leverage several times, while they help."""
        model, search, misses = self.model, self.search, 0
        n_kept, best_gain, first = len(model.terms), 0.0, model.losses(self.held)
        model.optimism, max_crosses = constants.OPTIMISM, search.max_crosses
        if len(search.crosses) < constants.MANY_CROSSES:
            # A round is judged as a whole, so idle crosses would ride in with a real one's grids.
            search.max_crosses = len(search.crosses)
        while search.crosses and not search.is_full and misses < (3 if best_gain else 1):
            search.add_round()
            model.optimism *= constants.GROWTH_OF_OPTIMISM
            gain, is_clear = self._gain_since(first)
            if (
                is_clear
                and gain
                > best_gain + constants.LEAST_SHARE * self.weights @ first / constants.HELD_OUT
            ):
                for term in model.terms[n_kept:]:
                    term.gain = (gain - best_gain) / (len(model.terms) - n_kept)
                n_kept, best_gain, misses = len(model.terms), gain, 0
            else:
                misses += 1
        search.max_crosses = max_crosses
        if len(model.terms) > n_kept:
            search.withdraw(model.terms[n_kept:])
            del model.terms[n_kept:]
            model.settle(model.terms, 2)

    def try_id_pairs(self) -> list[Term]:
        """All pairs of the id fields at one penalty, which can help although none does alone."""
        model, search = self.model, self.search
        plain = {(s.own_view,) for s in search.rows.fields if len(s.levels) == 1 and s.crossable}
        id_terms = [
            t for t in model.terms if t.views in plain and len(t.keys) >= constants.FEWEST_IDS
        ]
        id_terms = sorted(id_terms, key=lambda term: -term.effective_dof)[
            : constants.MOST_ID_FIELDS
        ]
        wanted = search.allowed(list(combinations(sorted(term.views[0] for term in id_terms), 2)))
        pairs = [term for term in map(model.term, wanted) if search.admit(term)]
        fine = [
            t
            for t in model.terms
            if constants.FEW_ROWS_PER_CELL * len(t.keys) > model.n_observations
        ]
        model.settle(fine, constants.TRIAL_SWEEPS if pairs else 0)
        before, best_gain, chosen = model.losses(self.held), 0.0, None
        for penalty in constants.ID_PENALTIES if pairs else ():
            for term in pairs:
                term.penalty = penalty
            model.settle(fine + pairs, constants.TRIAL_SWEEPS)
            gain, is_clear = self._gain_since(before)
            if gain <= best_gain:
                break
            best_gain = gain
            if chosen or is_clear:
                chosen = penalty
        if chosen is None:
            search.withdraw(pairs)
            return []
        for term in pairs:
            model.forget(term)
            term.penalty, term.gain = chosen, best_gain / len(pairs)
        return pairs
