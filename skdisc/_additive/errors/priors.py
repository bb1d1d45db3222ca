"""The fields of a finished fit, each with its sums and the prior that its errors assume."""

from collections import defaultdict

import numpy as np

from skdisc._additive.errors.crosses import detectable_variance
from skdisc._additive.errors.fields import TINY, Bins, Columns, Field, Levels
from skdisc._additive.rows.information import Information, Sums
from skdisc._additive.terms.model import AdditiveModel
from skdisc._additive.terms.term import Term


def numeric_fields(model: AdditiveModel, information: Information) -> list[Field]:
    rows, numeric, tuning = model.rows, model.numeric, model.tuning
    assert numeric is not None
    fields: dict[int, Field] = {}
    for place, position, group, at in numeric.lines:
        variance = max(group.variances[at] + group.added_variances[at], tuning.min_line_variance)
        if (curve := numeric.curves.get(place)) is not None:
            sums = information.sums(curve.cells, len(curve.gaps))
            dof = curve.effective_dof + np.vdot(
                curve.variances[curve.others], sums.hessians[curve.others]
            )
            dof *= information.free_shares.mean()
            prior = max(rows.dispersion / curve.other_penalty, tuning.other_prior_square)
            given = place, curve.cells, curve.positions, curve.weights, sums, float(dof), prior
            fields[place] = Bins(
                *given,
                curve.line,
                curve=curve,
                tuning=tuning,
                line_variance=variance,
                reach=tuning.reach * rows.max_step,
                kurtoses=information.kurtoses,
            )
            continue
        if place not in fields:
            cells = rows.cells((rows.views.fields[place].own_view,))
            weights, sums = np.zeros((len(cells), model.n_outputs)), information.column_sums(cells)
            values = np.r_[np.zeros(cells.first), cells.keys == 0]
            fields[place] = Columns(place, cells, cells.keys, weights, sums, 0.0, variance, values)
        field = fields[place]
        field.weights[field.cells.first :][field.positions == position] = group.values[at]
        field.dof += float(group.dofs[at] * information.free_shares.mean())
    return list(fields.values())


def other_fields(
    model: AdditiveModel, information: Information, crossed: dict[tuple[int, ...], list[Term]]
) -> list[Field]:
    """A field's effect includes the means of its crosses, so its prior does too."""
    rows, fields = model.rows, list[Field]()
    means: dict[int, float] = defaultdict(float)
    for places, terms in crossed.items():
        for term in terms:
            for place, view in zip(places, term.views, strict=True):
                share = min(rows.views.size_of[view] / max(len(term.cells.keys), 1), 1.0)
                means[place] += share * rows.dispersion / term.penalty
    for term in model.terms:
        if len(term.views) == 1:
            (place,), sums = model.cross_of(term), information.sums(term.cells)
            fitted = rows.dispersion / term.penalty
            dof = _dof(sums, fitted, bool(term.cells.first), information)
            prior = max(
                rows.dispersion / min(term.slab_penalty or np.inf, term.penalty) + means[place],
                detectable_variance(sums.precisions, model.tuning.min_spread),
            )
            given = place, term.cells, term.cells.keys, term.weights, sums, dof, prior
            fields.append(
                Levels(*given, fitted_prior=fitted) if term.cells.first else Columns(*given)
            )
    return fields


def group_fields(model: AdditiveModel, information: Information) -> list[Levels]:
    if (groups := model.rows.groups) is None:
        return []
    cells, sums = groups.cells, information.sums(groups.cells)
    dof = _dof(sums, groups.variance, True, information)
    return [Levels(-1, cells, cells.keys, groups.weights, sums, dof, fitted_prior=groups.variance)]


def _dof(sums: Sums, prior: float, is_centred: bool, information: Information) -> float:
    """Of cells that are independent under a prior of this variance."""
    shrunk = 1 - 1 / (1 + sums.precisions * prior)
    dofs = shrunk.sum(axis=0)
    if is_centred:  # the intercept takes one at most
        dofs -= (shrunk**2).sum(axis=0) / (dofs + TINY)
    return float(dofs @ information.free_shares)
