"""Turns the terms of a finished fit into its effects."""

from collections import defaultdict

import numpy as np

from skdisc._additive.rows.fields import Views
from skdisc._additive.task import FittedCross, FittedEffects, Grid
from skdisc._additive.terms.model import AdditiveModel
from skdisc._additive.terms.term import Term
from skdisc._core.descriptions import blocks
from skdisc._core.layout import Layout


def fitted_effects(model: AdditiveModel, layout: Layout) -> FittedEffects:
    numeric = model.numeric
    assert numeric is not None
    views, unit = model.rows.views, model.rows.loss.score_unit
    effects = [np.zeros((len(layout.block(n)), model.n_outputs)) for n in range(layout.n_fields)]
    intercept = model.rows.intercept * unit
    for place, curve in numeric.curves.items():
        effects[views.fields[place].number] = curve.effects(views.fields[place].width) * unit
    for (place, position), slope in numeric.slopes().items():
        field = views.fields[place]
        effects[field.number][position] = slope * unit / field.unit
        intercept -= effects[field.number][position] * field.centre
    grids: dict[tuple[int, ...], list[Term]] = defaultdict(list)
    for term in model.terms:
        grids[tuple(field.number for field in views.fields_of(term.views))].append(term)
    crosses = []
    for numbers, terms in grids.items():
        listed = [_grid(views, term, unit) for term in terms]
        if len(numbers) > 1:
            crosses.append(FittedCross(numbers, sum(term.gain for term in terms), listed))
        else:
            effects[numbers[0]][listed[0].keys] = listed[0].weights
            intercept -= listed[0].weights.sum(axis=0) * listed[0].members[0].centre
    return FittedEffects(intercept, effects, sorted(crosses, key=lambda cross: -cross.gain))


def _grid(views: Views, term: Term, unit: float) -> Grid:
    members = []
    for view, field in zip(term.views, views.fields_of(term.views), strict=True):
        size, groups = views.size_of[view], views.groups_of(view)
        members.append(blocks.Resolution(field.number, size, groups, field.centre))
        unit /= field.unit
    seen = np.flatnonzero(term.seen())
    seen = seen[np.argsort(term.cells.keys[seen])]
    return Grid(tuple(members), term.cells.keys[seen], term.weights[term.cells.first + seen] * unit)
