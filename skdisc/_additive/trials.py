"""Tries, on held-out rows, the terms that the evidence is known to underrate.

Evidence takes the loss for a parabola. With few rows per cell and classes that are rare or sharply
separated it is far from one, and fine crosses help more than their evidence says.
"""

import math
from itertools import combinations

import numpy as np

from skdisc._additive.model import Term
from skdisc._additive.search import Search

_FEWEST_ROWS = 2000
_HELD_OUT = 0.2
_FEW_ROWS = 500  # per cell; only such terms compete with the pairs
_SWEEPS = 5
_STANDARD_ERRORS = 2.0
_LEAST_SHARE = 1e-3  # of the loss
_OPTIMISM, _GROWTH_OF_OPTIMISM = 5.0, 1.25
_MANY_CROSSES = 4
_FEWEST_IDS, _MOST_ID_FIELDS = 16, 9
_ID_STRENGTHS = (32.0, 12.0, 6.0, 3.0)


def run_search(search: Search, groups: np.ndarray | None) -> None:
    """The whole search, with trials where they apply."""
    model = search.model
    if search.rows.n_rows < _FEWEST_ROWS or not search.can_cross or model.regression:
        search.run()
        return
    trials = _Trials(search, np.arange(search.rows.n_rows) if groups is None else groups)
    search.run()
    trials.try_finer_crosses()
    pairs = trials.try_id_pairs()
    model.row_weights[trials.held, 0], model.optimism = trials.weights, 1.0
    model.settle(model.terms, 2)
    if not search.is_full:
        search.add_round()
    model.sweep()
    model.terms += pairs  # last, as a sweep would move their strength


class _Trials:
    def __init__(self, search: Search, groups: np.ndarray) -> None:
        self.search, self.model = search, search.model
        self.held = np.flatnonzero((search.rng.random(groups.max() + 1) < _HELD_OUT)[groups])
        self.groups = groups[self.held]
        self.weights = self.model.row_weights[self.held, 0].astype(np.float64)
        self.model.row_weights[self.held] = 0

    def _gain_since(self, before: np.ndarray) -> tuple[float, bool]:
        """The fall of the held-out loss, scaled to all the rows, and whether it is clear."""
        gains = np.bincount(self.groups, self.weights * (before - self.model.losses(self.held)))
        least = max(
            _STANDARD_ERRORS * math.sqrt(gains @ gains), _LEAST_SHARE * self.weights @ before
        )
        return float(gains.sum()) / _HELD_OUT, bool(gains.sum() > least)

    def try_finer_crosses(self) -> None:
        """More rounds, which count each row's leverage several times, while they help."""
        model, search, misses = self.model, self.search, 0
        n_kept, best_gain, first = len(model.terms), 0.0, model.losses(self.held)
        model.optimism, max_crosses = _OPTIMISM, search.max_crosses
        if len(search.crosses) < _MANY_CROSSES:
            # A round is judged as a whole, so idle crosses would ride in with a real one's grids.
            search.max_crosses = len(search.crosses)
        while search.crosses and not search.is_full and misses < (3 if best_gain else 1):
            search.add_round()
            model.optimism *= _GROWTH_OF_OPTIMISM
            gain, is_clear = self._gain_since(first)
            if is_clear and gain > best_gain + _LEAST_SHARE * self.weights @ first / _HELD_OUT:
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
        """All pairs of the id fields at one strength, which can help although none does alone."""
        model, search = self.model, self.search
        plain = {(s.own_view,) for s in search.rows.slots if len(s.levels) == 1 and s.crossable}
        fields = [t for t in model.terms if t.views in plain and len(t.keys) >= _FEWEST_IDS]
        fields = sorted(fields, key=lambda term: -term.freedom)[:_MOST_ID_FIELDS]
        wanted = search.allowed(list(combinations(sorted(term.views[0] for term in fields), 2)))
        pairs = [term for term in map(model.term, wanted) if search.admit(term)]
        fine = [t for t in model.terms if _FEW_ROWS * len(t.keys) > search.rows.n_rows]
        model.settle(fine, _SWEEPS if pairs else 0)
        before, best_gain, chosen = model.losses(self.held), 0.0, None
        for strength in _ID_STRENGTHS if pairs else ():
            for term in pairs:
                term.strength = strength
            model.settle(fine + pairs, _SWEEPS)
            gain, is_clear = self._gain_since(before)
            if gain <= best_gain:
                break
            best_gain = gain
            if chosen or is_clear:
                chosen = strength
        if chosen is None:
            search.withdraw(pairs)
            return []
        for term in pairs:
            model.forget(term)
            term.strength, term.gain = chosen, best_gain / len(pairs)
        return pairs
