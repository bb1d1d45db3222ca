"""From effects within a group to those for the rows of a new one, whose luck is unknown."""

import math
from dataclasses import replace

import numpy as np

from skdisc._additive.rows.groups import GroupEffects
from skdisc._core.descriptions.blocks import Resolution
from skdisc._core.layout import Layout
from skdisc._effects.grid import Grid
from skdisc._effects.model import CLUSTER, CrossEffect, Effects


def scaled_effects(effects: Effects, factor: float) -> Effects:
    """All but the intercept. They have no constants or shifts yet."""
    if factor == 1:
        return effects
    fields = tuple(replace(own, weights=factor * own.weights) for own in effects.fields)
    crosses = tuple(
        replace(own, grids=tuple(replace(g, weights=factor * g.weights) for g in own.grids))
        for own in effects.crosses
    )
    return replace(effects, fields=fields, crosses=crosses)


def attenuation(groups: GroupEffects) -> float:
    """What averaging over the luck multiplies log odds by (Zeger, Liang and Albert, 1988)."""
    loss = groups.scores.loss
    if loss.has_dispersion:
        return 1.0
    variance = groups.variance * min(groups.scores.n_outputs, 2)  # of a difference of two scores
    return 1 / math.sqrt(1 + 3 * (16 / (15 * math.pi)) ** 2 * variance)


def cluster_effect(groups: GroupEffects, fields: tuple[int, ...], layout: Layout) -> CrossEffect:
    """The luck of the known clusters, which the positions of these fields name."""
    axes = tuple(Resolution(field, len(layout.block(field)), None) for field in fields)
    entries = {field.number: field.entries for field in groups.views.fields}
    positions = [entries[field].positions[groups.members[1:]] for field in fields]
    keys = np.ravel_multi_index(positions, [axis.size for axis in axes])
    weights, order = groups.weights[1:] * groups.scores.loss.score_unit, np.argsort(keys)
    grid, (name,) = Grid(axes, weights[order], keys[order]), layout.unused_names([CLUSTER])
    return CrossEffect(name, fields, groups.gain, (grid,), np.zeros(weights.shape[1]))
