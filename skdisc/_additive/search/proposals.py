"""Draws the terms that a round weighs."""

import math
from itertools import combinations

import numpy as np

from skdisc._additive.rows.fields import TermViews
from skdisc._additive.terms.model import AdditiveModel
from skdisc._additive.terms.surface import Surface


class Proposals:
    """It works on tables with a row per term, which list its views and are padded with -1."""

    def __init__(self, model: AdditiveModel, max_order: int, rng: np.random.Generator) -> None:
        self.model, self.views, self.tuning, self.rng = model, model.rows.views, model.tuning, rng
        fields = self.views.fields
        self.crossable = [place for place, field in enumerate(fields) if field.crossable]
        self.max_order = min(max_order, len(self.crossable))
        self.coarse = np.array([fields[place].view_at(1) for place in self.crossable], np.int64)
        # By view. These have one more item, which the padding finds.
        self.field_of = np.array([*self.views.field_of, len(fields)])
        self.level_of = np.array([*self.views.level_of, 0])
        self.size_of = np.array([*self.views.size_of, 1], np.float64)
        # The levels of all the fields are numbered together, and each has consecutive views.
        levels = [*(level for field in fields for level in field.levels), [-1]]
        self.level_starts = np.array([level[0] for level in levels])
        self.level_lengths = np.array([len(level) for level in levels])
        self.first_levels = np.cumsum([0, *(len(field.levels) for field in fields), 1])

    def plain(self, order: int, max_count: int) -> list[TermViews]:
        """All the crosses of this order at a coarse resolution, or a sample of them."""
        if math.comb(len(self.coarse), order) <= max_count:
            return list(combinations(self.coarse.tolist(), order))
        return self._listed(self.rng.choice(self.coarse, (max_count, order)), order)

    def variations(
        self, count: int, regrids: float, max_cells: float = math.inf
    ) -> list[TermViews]:
        """Of the terms in the model. The share `regrids` of the crosses keep their fields."""
        sizes = {v: size for v, size in self._sizes().items() if len(v) > 1 or regrids < 1}
        if not sizes:
            return []
        parents, donors = self._drawn(sizes, count)
        is_changed = (_orders(parents) == 1) | (self.rng.random(count) >= regrids)
        changed = np.where(is_changed[:, None], self._with_other_field(parents, donors), parents)
        varied = self._with_other_grids(changed)
        small = self.size_of[varied].prod(axis=1) <= max_cells
        return self._listed(varied[small], 1 if self.model.numeric is None else 2)

    def _sizes(self) -> dict[TermViews, float]:
        """About how many nats each term of crossable fields explains."""
        fields, model, dispersion = self.views.fields, self.model, self.model.rows.dispersion
        sizes: dict[TermViews, float] = {}
        for term in model.terms:
            size = term.gain + term.squared_norm * term.penalty / dispersion
            if isinstance(term, Surface):
                own, levels = self.views.fields_of(term.views), self.tuning.curve_levels
                sizes |= {tuple(f.view_at(at) for f in own): size / len(levels) for at in levels}
            else:
                sizes[term.views] = size
        for place, size in () if model.numeric is None else model.numeric.sizes().items():
            sizes |= {(fields[place].view_at(level),): size for level in self.tuning.curve_levels}
        field_of = self.views.field_of
        return {v: size for v, size in sizes.items() if v and fields[field_of[v[0]]].crossable}

    def _drawn(self, sizes: dict[TermViews, float], count: int) -> np.ndarray:
        """Two tables of terms, each drawn with a chance in proportion to the root of its size."""
        padding = (-1,) * self.max_order
        table = np.array([(views + padding)[: self.max_order] for views in sizes])
        chances = np.sqrt(np.array(list(sizes.values())) + 1)
        return table[self.rng.choice(len(table), (2, count), p=chances / chances.sum())]

    def _with_other_field(self, terms: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Each gains a field or swaps one. The new one is its donor's, or else any."""
        rng, orders, count = self.rng, _orders(terms), len(terms)
        may_swap = (orders > 1) & (rng.random(count) < self.tuning.swaps)
        places = np.where((orders == self.max_order) | may_swap, rng.integers(orders), orders)
        borrowed = donors[np.arange(count), rng.integers(_orders(donors))]
        is_fresh = rng.random(count) < self.tuning.fresh_fields
        changed = terms.copy()
        changed[np.arange(count), places] = np.where(
            is_fresh, rng.choice(self.coarse, count), borrowed
        )
        return changed

    def _with_other_grids(self, terms: np.ndarray) -> np.ndarray:
        """Each view becomes any shift of its field, at the same resolution or the next."""
        fields = self.field_of[terms]
        first, last = self.first_levels[fields], self.first_levels[fields + 1] - 1
        moves = self.rng.choice(self.tuning.level_moves, terms.shape)
        levels = np.clip(first + self.level_of[terms] + moves, first, last)
        return self.level_starts[levels] + self.rng.integers(self.level_lengths[levels])

    def _listed(self, table: np.ndarray, min_order: int) -> list[TermViews]:
        """In the order of their fields, each of which counts once."""
        end = len(self.field_of) - 1
        table = np.sort(np.where(table < 0, end, table), axis=1)
        table[:, 1:][np.diff(self.field_of[table], axis=1) == 0] = end
        table.sort(axis=1)
        orders = (table < end).sum(axis=1).tolist()
        listed = zip(zip(*table.T.tolist(), strict=True), orders, strict=True)
        return [views[:order] for views, order in listed if order >= min_order]


def _orders(terms: np.ndarray) -> np.ndarray:
    return np.count_nonzero(terms >= 0, axis=1)
