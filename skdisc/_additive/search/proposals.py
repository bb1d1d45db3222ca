"""Draws the terms that a round weighs."""

import math
from itertools import combinations

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.fields import TermViews
from skdisc._additive.terms.model import AdditiveModel


class Proposals:
    """It works on tables with a row per term, which list its views and are padded with -1."""

    def __init__(self, model: AdditiveModel, max_order: int, rng: np.random.Generator) -> None:
        self.model, self.rows, self.rng = model, model.rows, rng
        fields = self.rows.fields
        self.crossable = [place for place, field in enumerate(fields) if field.crossable]
        self.max_order = min(max_order, len(self.crossable))
        self.coarse = np.array([fields[place].view_at(1) for place in self.crossable], np.int64)
        # These have one more item, which the padding finds.
        self.field_of = np.array([*self.rows.field_of, len(fields)])
        self.level_of = np.array([*self.rows.level_of, 0])
        self.size_of = np.array([*self.rows.size_of, 1], np.float64)
        levels = [*(level for field in fields for level in field.levels), [-1]]
        self.level_starts = np.array([level[0] for level in levels])
        self.level_lengths = np.array([len(level) for level in levels])
        self.first_levels = np.cumsum([0, *(len(field.levels) for field in fields), 1])

    def plain(self, order: int, most: int) -> list[TermViews]:
        """All the crosses of this order at a coarse resolution, or a sample of them."""
        if math.comb(len(self.coarse), order) <= most:
            return list(combinations(self.coarse.tolist(), order))
        return self._listed(self.rng.choice(self.coarse, (most, order)), order)

    def variations(
        self, count: int, regrids: float, max_cells: float = math.inf
    ) -> list[TermViews]:
        """Of the terms in the model, drawn by how much each does.

        The share `regrids` of the crosses keep their fields. The others gain or swap one, which
        mostly comes from another term.
        """
        rng, sizes = self.rng, self._sizes()
        parents = [views for views in sizes if len(views) > 1 or regrids < 1]
        if not parents:
            return []
        padding = (-1,) * self.max_order
        table = np.array([(views + padding)[: self.max_order] for views in parents])
        chances = np.sqrt([sizes[views] + 1 for views in parents])
        drawn, donors = table[rng.choice(len(table), (2, count), p=chances / chances.sum())]
        orders, donor_orders = (drawn >= 0).sum(axis=1), (donors >= 0).sum(axis=1)
        swaps = (orders == self.max_order) | ((orders > 1) & (rng.random(count) < constants.SWAPS))
        places = np.where(swaps, rng.integers(orders), orders)
        borrowed = donors[np.arange(count), rng.integers(donor_orders)]
        is_fresh = rng.random(count) < constants.FRESH_FIELDS
        added = np.where(is_fresh, rng.choice(self.coarse, count), borrowed)
        changed = np.flatnonzero((orders == 1) | (rng.random(count) >= regrids))
        drawn[changed, places[changed]] = added[changed]
        varied = self._varied(drawn)
        small = self.size_of[varied].prod(axis=1) <= max_cells
        return self._listed(varied[small], 1 if self.model.numeric is None else 2)

    def regridded(self, views: TermViews, count: int) -> list[TermViews]:
        """Other grids of one cross."""
        return self._listed(self._varied(np.tile(views, (count, 1))), len(views))

    def _sizes(self) -> dict[TermViews, float]:
        fields, model, dispersion = self.rows.fields, self.model, self.model.scores.dispersion
        sizes = {t.views: t.gain + t.squared_norm * t.penalty / dispersion for t in model.terms}
        for place, size in () if model.numeric is None else model.numeric.sizes().items():
            sizes |= {(fields[place].view_at(level),): size for level in constants.CURVE_LEVELS}
        field_of = self.rows.field_of
        return {v: size for v, size in sizes.items() if v and fields[field_of[v[0]]].crossable}

    def _varied(self, views: np.ndarray) -> np.ndarray:
        """Each view, or another shift of its field at the same resolution or one nearby."""
        rng, fields = self.rng, self.field_of[views]
        first, last = self.first_levels[fields], self.first_levels[fields + 1] - 1
        moves = rng.choice(constants.LEVEL_MOVES, views.shape)
        levels = np.clip(first + self.level_of[views] + moves, first, last)
        others = self.level_starts[levels] + rng.integers(self.level_lengths[levels])
        return np.where(rng.random(views.shape) < constants.KEPT_VIEWS, views, others)

    def _listed(self, table: np.ndarray, min_order: int) -> list[TermViews]:
        """In the order of their fields, each of which counts once."""
        end = len(self.field_of) - 1
        table = np.sort(np.where(table < 0, end, table), axis=1)
        table[:, 1:][np.diff(self.field_of[table], axis=1) == 0] = end
        table.sort(axis=1)
        orders = (table < end).sum(axis=1).tolist()
        listed = zip(zip(*table.T.tolist(), strict=True), orders, strict=True)
        return [views[:order] for views, order in listed if order >= min_order]
