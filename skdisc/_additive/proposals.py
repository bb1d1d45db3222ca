"""Draws the terms that a round weighs."""

import math
import random
from itertools import combinations

from skdisc._additive import constants
from skdisc._additive.model import AdditiveModel
from skdisc._additive.search_rows import TermViews


class Proposals:
    def __init__(
        self, model: AdditiveModel, max_order: int, crosses: tuple[tuple[int, ...], ...], seed: int
    ) -> None:
        """If `crosses` lists any, only their grids vary."""
        self.only_regrids = bool(crosses)
        self.model, self.rows = model, model.rows
        self.random = random.Random(seed)  # quicker than NumPy for single draws
        self.crossable = [i for i, field in enumerate(self.rows.fields) if field.crossable]
        self.max_order = min(max_order, len(self.crossable))

    def plain(self, order: int, most: int) -> list[TermViews]:
        """All the crosses of this order at a coarse resolution, or a sample of them."""
        views = [self.rows.fields[field].view_at(1) for field in self.crossable]
        if math.comb(len(views), order) <= most:
            return list(combinations(views, order))
        return [tuple(sorted(self.random.sample(views, order))) for _ in range(most)]

    def variations(self, count: int, regrid: float = constants.REGRID) -> list[TermViews]:
        """Of the terms in the model, drawn by how much each does."""
        field_of, fields, model = self.rows.field_of, self.rows.fields, self.model
        dispersion, chance, choice = model.scores.dispersion, self.random.random, self._choice
        sizes = {t.views: t.gain + t.squared_norm * t.penalty / dispersion for t in model.terms}
        if model.numeric is not None:
            for place, size in model.numeric.sizes().items():
                sizes |= {(fields[place].view_at(level),): size for level in constants.CURVE_LEVELS}
        if self.only_regrids or regrid == 1:
            sizes, regrid = {views: size for views, size in sizes.items() if len(views) > 1}, 1.0
        parents = [views for views in sizes if views and fields[field_of[views[0]]].crossable]
        drawn = self.random.choices(parents, [(sizes[p] + 1) ** 0.5 for p in parents], k=2 * count)
        proposals = []
        for parent, donor in zip(drawn[:count], drawn[count:], strict=True):
            views, move = list(parent), chance()
            if len(views) == 1 or move > regrid:
                if len(views) >= self.max_order or (len(views) > 1 and chance() < 0.25):
                    views.pop(int(chance() * len(views)))
                if chance() < 0.7:
                    views.append(choice(donor))
                else:
                    views.append(fields[choice(self.crossable)].view_at(constants.NEW_LEVEL))
            by_field = {field_of[view]: self._vary(view) for view in views}
            if len(by_field) > 1 or model.numeric is None:
                proposals.append(tuple(sorted(by_field.values())))
        return proposals

    def regridded(self, views: TermViews, count: int) -> list[TermViews]:
        """Other grids of one cross."""
        return [tuple(map(self._vary, views)) for _ in range(count)]

    def _choice(self, options: tuple[int, ...] | list[int]) -> int:
        return options[int(self.random.random() * len(options))]

    def _vary(self, view: int) -> int:
        """The view itself, or another shift of its field at the same resolution or one nearby."""
        levels = self.rows.fields[self.rows.field_of[view]].levels
        if len(levels) == 1 or self.random.random() < constants.KEEP_VIEW:
            return view
        level = self.rows.level_of[view] + self._choice(constants.LEVEL_MOVES)
        return self._choice(levels[min(max(level, 0), len(levels) - 1)])
