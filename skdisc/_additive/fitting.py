"""Fits an additive model to encoded rows."""

from collections.abc import Container

import numpy as np
from tqdm import tqdm

from skdisc._additive import constants
from skdisc._additive.result import fitted_effects
from skdisc._additive.rows.balance import check_balance, may_lag
from skdisc._additive.rows.fields import SearchRows, search_field, varies
from skdisc._additive.rows.holdout import Holdout
from skdisc._additive.rows.scores import Scores
from skdisc._additive.rows.weights import evidence_weights
from skdisc._additive.search.rounds import Limits, Search, progress_bar
from skdisc._additive.search.trials import run_search
from skdisc._additive.steps import best_cuts, code_cuts, cross_slices, gain_of_cuts
from skdisc._additive.task import Controls, Examples, FittedEffects
from skdisc._additive.terms.curve import Curve
from skdisc._additive.terms.model import AdditiveModel
from skdisc._additive.terms.numeric_effects import NumericEffects
from skdisc._additive.terms.term import Term, cells_of, coded_cells
from skdisc._binning.code_bins import code_bins
from skdisc._core.blas import one_blas_thread
from skdisc._core.descriptions import blocks
from skdisc._core.descriptions.description import Description
from skdisc._core.user_warnings import warn_user
from skdisc._training.losses import Loss

_WORSE_THAN_CONSTANT = 1.05
_CLEAR_GAIN = 20.0  # of log likelihood, which the best cuts of noise stay far below
_CLEAR_TREND = 3.0  # standard errors, which chance gives to one field in 700


def fit_effects(
    description: Description,
    training: Examples,
    validation: Examples | None,
    loss: Loss,
    controls: Controls,
) -> FittedEffects:
    """Search on a sample of the rows, then fit what was found on all of them."""
    with one_blas_thread(), progress_bar(controls.verbose) as bar:
        fit = _Fit(description, training, validation, loss, controls, bar)
        fit.search()
        fit.fit_all_rows()
        fit.catch_up()
        fit.warn_of_reversed_fields()
        fit.overrule()
        fit.forget_groups()
        fit.sharpen_kink()
        effects = fitted_effects(fit.model, description.layout)
    if not (ratio := fit.model.scores.loss_over_constant()) <= _WORSE_THAN_CONSTANT:
        raise ValueError(
            f"The fit ended worse than a constant: its training loss is {ratio:.3g} times that of "
            "one. Look for extreme values in X, y, sample_weight and offset."
        )
    return effects


def place_steps(
    description: Description,
    training: Examples,
    loss: Loss,
    controls: Controls,
    max_bins: dict[int, int],
    min_share: float,
    weights: np.ndarray | None,
) -> dict[int, np.ndarray]:
    """The inner edges of each listed field's steps, from a model with all its bins."""
    with one_blas_thread(), progress_bar(controls.verbose) as bar:
        fit = _Fit(description, training, None, loss, controls, bar)
        fit.search()
        fit.warn_of_reversed_fields(max_bins)
        fit.forget_groups()
    weights = np.ones(len(training.y)) if weights is None else weights / weights.max()
    model, edges = fit.model, dict.fromkeys(max_bins, np.empty(0))
    for place, curve in fit.numeric.curves.items():
        field = model.rows.fields[place]
        block = description.field_block(field.number)
        if field.number in max_bins and isinstance(block, blocks.Bins):
            totals = training.entries[field.number].totals(weights, field.width)[: field.n_bins]
            shares = totals / weights.sum()
            wishes = curve.evidence(model.scores), cross_slices(model, place, curve)
            pulls, precisions = map(np.hstack, zip(*wishes, strict=True))
            apart = code_cuts(curve, shares, max_bins[field.number], min_share)
            shares = shares[curve.ordered]
            limits = max_bins[field.number] - len(apart), min_share, curve.sign, model.n_outputs
            cuts = best_cuts(pulls, precisions, shares, *limits)
            edges[field.number] = block.edges[np.union1d(curve.ordered[cuts], apart) - 1]
            if min_share and not len(cuts):
                free = best_cuts(pulls, precisions, shares, limits[0], 0.0, *limits[2:])
                if gain_of_cuts(*wishes[0], free) > _CLEAR_GAIN * model.n_outputs:
                    warn_user(
                        f"min_bin_size={min_share:g} leaves "
                        f"{description.layout.name(field.number)!r} with one bin, although its "
                        "rarer values clearly predict y. To keep them, lower min_bin_size, or "
                        'list the column as "categorical" in encodings.'
                    )
    return edges


class _Fit:
    def __init__(
        self,
        description: Description,
        training: Examples,
        validation: Examples | None,
        loss: Loss,
        controls: Controls,
        bar: tqdm | None,
    ) -> None:
        self.description, self.training, self.loss = description, training, loss
        self.controls, self.bar = controls, bar
        self.rng = np.random.default_rng(controls.seed)
        self.weights = evidence_weights(training, loss)
        self.kept = np.arange(len(training.y))
        if len(self.kept) > constants.SEARCH_ROWS:
            self.kept = np.sort(self.rng.choice(self.kept, constants.SEARCH_ROWS, replace=False))
        examples, weights = training.take(self.kept), self.weights[self.kept]
        self.groups, self.holdout = examples.groups, None
        self.by_group: Term | None = None  # each group's own effect, which new rows will lack
        if validation is not None:
            judging = np.arange(
                0, len(validation.y), 1 + len(validation.y) // constants.SEARCH_ROWS
            )
            validation = validation.take(judging)
            held = evidence_weights(validation, loss)
            n_draws = 1.0 if validation.frequencies is None else np.maximum(held, 1)
            numbers = np.arange(len(held))
            self.holdout = Holdout(len(weights) + numbers, held, numbers, n_draws)
            examples, weights = examples.joined(validation), np.r_[weights, np.zeros(len(held))]

        layout = description.layout
        fields = [
            search_field(layout, number, entries, weights)
            for number, entries in enumerate(examples.entries)
            if number not in controls.ignored and len(layout.block(number))
        ]
        # A field that is constant in the sample may vary in the other rows.
        fields = [f for f in fields if f.crossable or varies(training.entries[f.number])]
        for field in fields:
            field.crossable &= field.number not in controls.never_cross
        rows = SearchRows(fields, weights, self.rng)
        self.model = AdditiveModel(rows, self._scores(examples, weights, None))
        self._add_fields()

    def _scores(self, examples: Examples, weights: np.ndarray, like: Scores | None) -> Scores:
        are_frequencies, n_jobs = self.training.frequencies is not None, self.controls.n_jobs
        y, offsets = examples.y, examples.offsets
        return Scores(self.loss, y, weights, offsets, are_frequencies, n_jobs, like)

    def _add_fields(self) -> None:
        model, curves = self.model, {}
        slopes: dict[tuple[int, int], int] = {}
        frequencies = self.training.frequencies
        if frequencies is None:
            frequencies = np.ones(len(self.training.y))
        for place, field in enumerate(model.rows.fields):
            block = self.description.field_block(field.number)
            sign = self.controls.monotone.get(field.number, 0)
            if isinstance(block, blocks.Bins):
                rows = self.training.entries[field.number].totals(frequencies, field.width)
                # A monotone effect has to hold for every number, so it keeps its codes in line.
                is_code = code_bins(block, rows[: field.n_bins]) & (sign == 0)
                curves[place] = Curve(field, block, model.scores, sign, is_code)
            elif isinstance(block, blocks.Categories) and sign:
                is_code = np.zeros(block.n_levels, bool)
                curves[place] = Curve(field, block, model.scores, sign, is_code)
            elif isinstance(block, blocks.Passthrough | blocks.Standardised):
                slopes |= {(place, at): 0 if at else sign for at in range(field.width)}
            else:
                model.terms.append(model.term((field.own_view,)))
        model.numeric = self.numeric = NumericEffects(model.rows, curves, slopes, model.n_outputs)

    def search(self) -> None:
        model, controls = self.model, self.controls
        max_terms = np.clip(constants.CODES / len(self.weights), *constants.MAX_ADDITIVE_TERMS)
        limits = Limits(controls.max_order, controls.max_crosses, int(max_terms))
        if controls.crosses is not None:
            crosses = self._listed_crosses(controls.crosses)
            order, max_terms = max(map(len, crosses), default=1), max_terms + len(crosses)
            limits = Limits(order, len(crosses), int(max_terms), crosses=crosses)
        if self.groups is not None:
            keys = np.full(model.rows.n_rows, -1)
            keys[: len(self.groups)] = self.groups
            self.by_group = model.add_cells(coded_cells(keys))
        run_search(Search(model, limits, self.rng, self.bar), self.groups, self.holdout)

    def _listed_crosses(self, listed: list[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
        """In the search's numbers. One with a constant field has nothing to add."""
        rows, layout = self.model.rows, self.description.layout
        places = {field.number: place for place, field in enumerate(rows.fields) if field.crossable}
        crosses = [tuple(map(places.__getitem__, c)) for c in listed if places.keys() >= set(c)]
        for fields in ([rows.fields[place] for place in cross] for cross in crosses):
            if not rows.is_affordable(tuple(field.view_at(1) for field in fields)):
                raise ValueError(
                    f"The cross {'^'.join(layout.name(field.number) for field in fields)} has too "
                    "many combinations, or too many in a row. Cross fewer fields or shorter lists."
                )
        return tuple(crosses)

    def _sweep(self, n_sweeps: int, learns: bool) -> None:
        for _ in range(n_sweeps):
            self.model.sweep(learns)
            if self.bar is not None:
                self.bar.update()

    def fit_all_rows(self) -> None:
        model, training = self.model, self.training
        if len(self.kept) == len(training.y):
            return
        model.scores = self._scores(training, self.weights, model.scores)
        model.rows = model.rows.with_entries(training.entries, len(training.y))
        self.numeric.set_rows(model.rows)
        self.numeric.add_to(model.scores)
        for term in model.terms:
            if term is self.by_group and training.groups is not None:
                term.move_to(coded_cells(training.groups.astype(np.int64)))
            else:
                term.move_to(cells_of(model.rows, term.views))
        model.shift(model.terms, 1)
        self._sweep(constants.WHOLE_SWEEPS, learns=True)

    def warn_of_reversed_fields(self, among: Container[int] | None = None) -> None:
        """With the labels "bad" and "good", the score is that of "good", which is easy to miss."""
        scores, advice = self.model.scores, "Check the sign."
        if not scores.has_dispersion:
            advice += " A classifier's score is that of classes_[1], the label that sorts last."
        for place, trend in self.numeric.trends(scores).items():
            number = self.model.rows.fields[place].number
            if trend < -_CLEAR_TREND and (among is None or number in among):
                allowed, found = ("rise", "fall")[:: self.controls.monotone[number]]
                warn_user(
                    f"monotonic_cst lets the score only {allowed} with "
                    f"{self.description.layout.name(number)!r}, but on the whole the data clearly "
                    f"has it {found}, so the effect is flat over much or all of the field's range. "
                    f"{advice}"
                )

    def catch_up(self) -> None:
        """Sweep on if a log link's predictions may be far off, and say so if they stay there."""
        scores = self.model.scores
        if not may_lag(scores):
            return
        for _ in range(constants.CATCHING_UP_SWEEPS):
            before = scores.total_loss
            self._sweep(1, learns=True)
            if abs(scores.total_loss - before) < constants.STILL * before:
                break
        check_balance(scores)

    def overrule(self) -> None:
        """Multiply the learnt penalties. A cross takes the largest and the smallest factor."""
        rows = self.model.rows
        factors = [self.controls.smoothing.get(field.number, 1.0) for field in rows.fields]
        if any(factor != 1 for factor in factors):
            self.numeric.scale_penalties(factors)
            for term in self.model.terms:
                own = [1.0, *(factors[place] for place in rows.cross_of(term.views))]
                term.penalty *= max(own) * min(own)
            self._sweep(4 * constants.SETTLING_SWEEPS, learns=False)

    def forget_groups(self) -> None:
        """Drop the groups' own effects, and let the fields take over what they can."""
        if self.by_group is not None:
            self.model.remove([self.by_group])
            self._settle(constants.SETTLING_SWEEPS)

    def _settle(self, n_sweeps: int) -> None:
        """Once the groups' effects are gone, crosses stay as they are, or they would learn them."""
        model, terms = self.model, self.model.terms
        if self.by_group is not None:
            model.terms = [term for term in terms if len(model.rows.cross_of(term.views)) < 2]
        self._sweep(n_sweeps, learns=False)
        model.terms = terms

    def sharpen_kink(self) -> None:
        """A rounded kink shifts a quantile, so it narrows at the end."""
        scores = self.model.scores
        if scores.loss.has_kink:
            for share in constants.LAST_KINKS:
                scores.fit_kink(share)
                self._settle(constants.SETTLING_SWEEPS // 2)
            scores.settle_intercept()
