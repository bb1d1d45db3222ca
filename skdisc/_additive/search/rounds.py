"""Grows an additive model by the crosses that the evidence supports."""

import math
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from tqdm import tqdm

from skdisc._additive import constants
from skdisc._additive.rows.fields import TermViews
from skdisc._additive.rows.sample import RowSample, Scratch
from skdisc._additive.search.proposals import Proposals
from skdisc._additive.terms.model import AdditiveModel
from skdisc._additive.terms.term import Term


@dataclass(frozen=True)
class Limits:
    max_order: int
    max_crosses: float
    max_terms: int  # that the search adds
    max_cells: float = math.inf  # in all the crosses
    crosses: tuple[tuple[int, ...], ...] = ()  # if any are listed, the model has just these


def progress_bar(verbose: int) -> AbstractContextManager[tqdm | None]:
    return tqdm(desc="searching", unit=" rounds") if verbose else nullcontext()


class Search:
    """Each round proposes terms, weighs them against the present derivatives, and adds the best."""

    def __init__(
        self, model: AdditiveModel, limits: Limits, rng: np.random.Generator, bar: tqdm | None
    ) -> None:
        self.model, self.rows, self.limits, self.rng, self.bar = model, model.rows, limits, rng, bar
        self.proposals = Proposals(model, limits.max_order, rng)
        self.scratch = Scratch(self.rows.n_rows, model.n_outputs, model.scores.n_jobs)
        self.promising: list[TermViews] = []
        self.n_first, self.listed = len(model.terms), set(limits.crosses)
        self.recount()

    def recount(self) -> None:
        """Note which terms the model has."""
        self.taken = {term.views for term in self.model.terms}
        crossed = [term for term in self.model.terms if len(term.views) > 1]
        self.crosses = Counter(self.rows.cross_of(term.views) for term in crossed)
        self.n_of_order = Counter(map(len, self.crosses))
        self.cells_left = self.limits.max_cells - sum(map(self._cross_columns, crossed))

    @property
    def can_cross(self) -> bool:
        is_allowed = self.proposals.max_order > 1 and self.limits.max_crosses > 0
        return is_allowed and bool(self.model.scores.y.any())  # zeros have no best log

    @property
    def terms_left(self) -> int:
        return self.limits.max_terms - (len(self.model.terms) - self.n_first)

    def fit_fields(self) -> None:
        for number in range(constants.FIRST_SWEEPS):
            if number > 1 and self.model.scores.has_dispersion:
                self.model.measure_leverage()
            self.model.sweep()
            self.show()
        if self.limits.crosses:
            self._add_listed_crosses()

    def _add_listed_crosses(self) -> None:
        """Each gets its best first grid, whatever the evidence."""
        self.model.measure_leverage()
        sample = self.sample()
        for cross in self.limits.crosses:
            coarse = tuple(self.rows.fields[place].view_at(1) for place in cross)
            grids = self.allowed([coarse, *self.proposals.regridded(coarse, constants.FIRST_GRIDS)])
            gains = sample.gains(grids)
            best = int(gains[:, 0].argmax())
            gain, penalty = gains[best].tolist()
            if term := self.add(
                grids[best], constants.CAUTION * penalty if gain else constants.IDLE_PENALTY
            ):
                term.gain = gain
            sample.follow_steps()
        self.model.sweep()

    def run(self, max_rounds: int, screens: bool = True) -> None:
        """Add rounds until they gain little."""
        screens &= not self.limits.crosses
        unscreened = [order for order in (2, 3) if screens and order <= self.proposals.max_order]
        least, stalled = constants.MIN_PROGRESS * self.model.scores.weights.sum(), 0
        for number in range(max_rounds if self.can_cross else 0):
            if self.terms_left <= 0 or (stalled >= constants.PATIENCE and not unscreened):
                break
            if unscreened and (number in (0, 3) or stalled):
                self.promising += self._screen(unscreened.pop(0))
            stalled = stalled + 1 if self.add_round() <= least else 0

    def add_round(self) -> float:
        """Weigh some candidates and add those with the best evidence. Returns their gain."""
        self.model.measure_leverage()
        sample, scores = self.sample(), self.model.scores
        self.nats = float(scores.weights.sum()) if scores.has_dispersion else scores.total_loss
        regrids = 1.0 if self.limits.crosses else constants.REGRIDS
        drawn = self.proposals.variations(constants.CANDIDATES, regrids)
        candidates = self.allowed([*self.promising, *drawn])
        gains = sample.gains(candidates)[:, 0]
        surplus = gains - [self._threshold(term) for term in candidates]
        ranked = [
            candidates[i]
            for i in np.argsort(-surplus, kind="stable")
            if gains[i] > constants.MIN_GAIN
        ]
        total, n_left = 0.0, min(constants.ADDED_PER_ROUND, self.terms_left)
        for views in ranked[: min(int((surplus > 0).sum()), 4 * constants.ADDED_PER_ROUND)]:
            if n_left > 0 and (term := self._add_if_supported(views, sample)):
                total, n_left = total + term.gain, n_left - 1
        self.promising = ranked[: constants.CANDIDATES // 4]
        if total:
            self.model.sweep()
        self.show()
        return total

    def _add_if_supported(self, views: TermViews, sample: RowSample) -> Term | None:
        """Weigh a term again, now that better ones are in.

        A new cross gets no credit for what it holds without one of its fields. If that is most of
        it, the smaller term is tried.
        """
        if views in self.taken:
            return None
        parts: list[TermViews] = []
        if len(views) > 1 and self.rows.cross_of(views) not in self.crosses:
            parts = list(combinations(views, len(views) - 1))
        (gain, penalty), *of_parts = sample.gains([views, *parts]).tolist()
        held, part = max(zip((each for each, _ in of_parts), parts, strict=True), default=(0, ()))
        if gain <= self._threshold(views) or (
            parts and gain - held <= self._odds_against(len(views))
        ):
            return self._add_if_supported(part, sample) if len(part) > 1 else None
        if parts and sample.rests_on_outliers(views):
            return None
        if term := self.add(views, constants.CAUTION * penalty):
            term.gain = gain
            sample.follow_steps()
        return term

    def sample(
        self, variance: float = constants.SAMPLING_VARIANCE, max_rows: int | None = None
    ) -> RowSample:
        return RowSample(self.rows, self.model.scores, self.scratch, self.rng, variance, max_rows)

    def show(self) -> None:
        if self.bar is not None:
            self.bar.set_postfix(crosses=len(self.crosses), refresh=False)
            self.bar.update()

    def add(self, views: TermViews, penalty: float) -> Term | None:
        """Add and step a term, if it fits the limits on crosses and columns."""
        cross = self.rows.cross_of(views)
        is_new = len(cross) > 1 and cross not in self.crosses
        if is_new and len(self.crosses) >= self.limits.max_crosses:
            return None
        self.taken.add(views)
        term = self.model.term(views, penalty)
        if self._cross_columns(term) > self.cells_left:
            return None
        self.cells_left -= self._cross_columns(term)
        if len(cross) > 1:
            self.crosses[cross] += 1
            self.n_of_order[len(cross)] += is_new
        self.model.terms.append(term)
        self.model.step(term)
        return term

    def _cross_columns(self, term: Term) -> int:
        return term.width(self.rows.n_keys(term.views)) if len(term.views) > 1 else 0

    def _threshold(self, term: TermViews) -> float:
        """A new cross pays the log odds against it, and a price for being one more to read."""
        if len(term) == 1 or self.rows.cross_of(term) in self.crosses:
            return constants.MIN_GAIN
        if len(self.crosses) >= self.limits.max_crosses:
            return math.inf
        price = constants.PRICE_OF_CROSS * min(len(self.crosses), constants.DEAREST_CROSS)
        return self._odds_against(len(term)) + price * self.nats

    def _odds_against(self, order: int) -> float:
        n_possible = math.comb(len(self.proposals.crossable), order)
        odds = max(n_possible / (1 + self.n_of_order[order]), 1)
        first = constants.FIRST_CROSS / (1 + len(self.crosses))
        return constants.MIN_CROSS + first + constants.POWER_OF_ODDS * math.log(odds)

    def allowed(self, terms: list[TermViews]) -> list[TermViews]:
        fresh = [term for term in dict.fromkeys(terms) if term not in self.taken]
        if self.listed:
            fresh = [term for term in fresh if self.rows.cross_of(term) in self.listed]
        return self.rows.affordable(fresh)

    def _screen(self, order: int) -> list[TermViews]:
        """The best of all crosses of this order, judged coarsely on as many rows as is quick.

        It finds those that no smaller term hints at.
        """
        visits = constants.SCREEN_VISITS / (1 + self.model.n_outputs // 4)
        most = int(visits * 2 / min(constants.MIN_SCREEN_ROWS, self.rows.n_rows))
        terms = self.allowed(self.proposals.plain(order, min(most, constants.MAX_SCREENED)))
        n_rows = max(int(visits / max(len(terms), 1)), constants.MIN_SCREEN_ROWS)
        sample = self.sample(max_rows=n_rows)
        best = np.argsort(-sample.gains(terms)[:, 0], kind="stable")
        return [terms[i] for i in best[: constants.CANDIDATES // 2]]
