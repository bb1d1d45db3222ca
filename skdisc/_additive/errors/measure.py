"""From a finished fit to its `Uncertainty`."""

from collections import defaultdict

import numpy as np

from skdisc._additive.errors.crosses import cross_p_value, detectable_variance, term_variances
from skdisc._additive.errors.fields import Bins, Columns, Field, Levels
from skdisc._additive.errors.joint import Marginal, solve_jointly
from skdisc._additive.errors.nesting import find_nests, passed_on
from skdisc._additive.errors.significance import p_value
from skdisc._additive.rows.information import Information
from skdisc._additive.terms.model import AdditiveModel
from skdisc._additive.terms.term import Term
from skdisc._core.descriptions.blocks import Resolution
from skdisc._core.layout import Layout
from skdisc._effects.grid import Grid
from skdisc._effects.uncertainty import CrossErrors, FieldErrors, Uncertainty

# How a curve's tests share the level, as in Bonferroni's bound: its trend, its shape, its bins.
_TEST_SHARES = np.array([0.5, 0.4, 0.1])


def measure_uncertainty(model: AdditiveModel, layout: Layout, are_listed: bool) -> Uncertainty:
    """Crosses get a test if they `are_listed` by the user, and not chosen for what they gain."""
    rows, information = model.rows, model.rows.information()
    crossed: dict[tuple[int, ...], list[Term]] = defaultdict(list)
    for term in model.terms:
        if len(term.views) > 1:
            crossed[model.cross_of(term)].append(term)
    fields = [*_numeric_fields(model, information), *_other_fields(model, information, crossed)]
    counts = _count_directions(fields, model)
    fine = [f for f in fields if isinstance(f, Levels) and not counts[f]]
    fine = [*_groups(model, information), *sorted(fine, key=lambda field: -len(field.cells))]

    errors = [
        FieldErrors.of_constant(len(layout.block(n)), model.n_outputs)
        for n in range(layout.n_fields)
    ]
    for field, (variances, moments) in _posteriors(fields, counts, fine, information).items():
        searched = rows.views.fields[field.place]
        by_position = np.full((searched.width, model.n_outputs), field.prior)
        by_position[field.positions] = variances[len(variances) - len(field.positions) :]
        p = p_value(moments[2])
        if isinstance(field, Bins) and moments[2, 1] > 0 and len(field.curve.gaps) > 2:
            p = min(1.0, *(np.array([*map(p_value, moments)]) / _TEST_SHARES))
        std_errors = np.sqrt(_about_their_mean(by_position)) * (
            rows.loss.score_unit / searched.unit
        )
        errors[searched.number] = FieldErrors(std_errors, field.dof, p, _gain(field))

    crosses = {}
    for places, terms in crossed.items():
        p = cross_p_value(terms, rows, information, fine) if are_listed else np.nan
        numbers = tuple(rows.views.fields[place].number for place in places)
        crosses[numbers] = _cross_errors(terms, model, information, p)
    return Uncertainty(tuple(errors), crosses)


def _numeric_fields(model: AdditiveModel, information: Information) -> list[Field]:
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


def _other_fields(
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
            signals = sums.precisions * (rows.dispersion / term.penalty)
            shrunk = signals / (1 + signals)
            dofs = shrunk.sum(axis=0)
            if term.cells.first:  # the intercept takes one at most
                dofs -= (shrunk**2).sum(axis=0) / (dofs + 1e-30)
            dof, fitted = float(dofs @ information.free_shares), rows.dispersion / term.penalty
            prior = max(
                rows.dispersion / min(term.slab_penalty or np.inf, term.penalty) + means[place],
                detectable_variance(sums.precisions, model.tuning.min_spread),
            )
            given = place, term.cells, term.cells.keys, term.weights, sums, dof, prior
            fields.append(
                Levels(*given, fitted_prior=fitted) if term.cells.first else Columns(*given)
            )
    return fields


def _groups(model: AdditiveModel, information: Information) -> list[Levels]:
    if (groups := model.rows.groups) is None:
        return []
    cells, sums = groups.cells, information.sums(groups.cells)
    return [Levels(-1, cells, cells.keys, groups.weights, sums, fitted_prior=groups.variance)]


def _count_directions(fields: list[Field], model: AdditiveModel) -> dict[Field, int]:
    """Each field's share of the joint posterior. Lines go first, and so do the active fields.

    With about as many directions as rows, the idle fields would seem able to explain everything.
    """
    tuning, counts = model.tuning, dict.fromkeys(fields, 0)
    room = np.clip(2 * len(fields), *tuning.joint_directions)
    room = int(min(room, model.rows.n_observations / tuning.observations_per_direction))
    fields = sorted(fields, key=lambda field: -field.dof)
    for field in fields:
        if room and not isinstance(field, Levels):
            counts[field], room = 1, room - 1
    for field in sorted(fields, key=lambda field: isinstance(field, Bins)):
        wanted = min(field.n_directions, tuning.max_directions) - counts[field]
        is_whole = field.n_directions <= min(room, tuning.max_directions)
        if is_whole or not isinstance(field, Levels):
            added = max(min(wanted, room), 0)
            counts[field], room = counts[field] + added, room - added
    return counts


def _posteriors(
    fields: list[Field], counts: dict[Field, int], fine: list[Levels], information: Information
) -> dict[Field, tuple[np.ndarray, np.ndarray]]:
    """Each field's variances, by cell and output, and the moments of its three tests."""
    nests = find_nests(fields, fine, information)
    results = {field: (np.zeros(field.weights.shape), np.zeros((3, 3))) for field in fields}
    directions = {f: f.directions(counts[f] or isinstance(f, Bins)) for f in fields}
    for output, free_share in enumerate(information.free_shares):
        marginals = [Marginal(f, output, directions[f], nests.get(f, [])) for f in fields]
        joint = [each for each in marginals if counts[each.field] and len(each.shrinkage)]
        if joint:
            solve_jointly(joint, information, output)
        for each in set(marginals) - set(joint):
            each.solve_alone()
        for each in marginals:
            variances, moments = results[each.field]
            variances[:, output] = each.variances.clip(0)
            moments += each.tests(information.kurtoses[output]) * [1, free_share, free_share]
    added = [(n.fine, passed_on(f, n, results[f][0])) for f in nests for n in nests[f]]
    for field, variances in added:
        if field in results:
            results[field][0][:] += variances
    return results


def _about_their_mean(variances: np.ndarray) -> np.ndarray:
    """From those of independent classes, as only the differences between classes count."""
    if (n := variances.shape[-1]) == 1:
        return variances
    return variances * (1 - 2 / n) + variances.sum(axis=-1, keepdims=True) / n**2


def _gain(field: Field) -> float:
    """The log likelihood that the effect adds, less what that many degrees of freedom would."""
    gain = -field.dof / 2
    for output, weights in enumerate(field.weights.T):
        precisions, pulls = field.evidence(output)
        if field.is_centred:
            weights = weights - precisions @ weights / (precisions.sum() + 1e-30)
        gain += weights @ (pulls + precisions * weights / 2)
    return max(float(gain), 0.0)


def _cross_errors(
    terms: list[Term], model: AdditiveModel, information: Information, p: float
) -> CrossErrors:
    views = model.rows.views
    fields = views.fields_of(terms[0].views)
    unit = np.divide.reduce([model.rows.loss.score_unit, *(field.unit for field in fields)])
    variances, priors, dof = term_variances(terms, model.rows, information)
    grids = []
    for term, own in zip(terms, variances, strict=True):
        axes = tuple(
            Resolution(field.number, views.size_of[view], views.groups_of(view), field.centre)
            for field, view in zip(fields, term.views, strict=True)
        )
        order = np.argsort(term.cells.keys)
        keys = term.cells.keys[order].astype(np.int64)
        grids.append(Grid(axes, np.sqrt(_about_their_mean(own[order])) * unit, keys).compact())
    return CrossErrors(tuple(grids), np.sqrt(priors) * unit, dof, p)
