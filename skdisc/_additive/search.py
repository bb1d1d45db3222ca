"""Grows an additive model by the crosses that the evidence supports."""

import math
import random
from collections import Counter
from itertools import combinations

import numpy as np
from tqdm import tqdm

from skdisc._additive import constants, term_gains
from skdisc._additive.model import AdditiveModel, Term
from skdisc._additive.row_weights import thinned
from skdisc._additive.search_rows import TermViews
from skdisc._core.threads import most_threads, thread_count

_VISITS_PER_CALL = 3e7  # so that Ctrl-C gets through


class Search:
    """Each round proposes terms, weighs them against the present derivatives, and adds the best."""

    def __init__(
        self,
        model: AdditiveModel,
        max_order: int,
        max_crosses: float,
        most_cells: int,
        rng: np.random.Generator,
        n_jobs: int | None,
        bar: tqdm | None,
    ) -> None:
        self.model, self.rows, self.rng = model, model.rows, rng
        self.random = random.Random(int(rng.integers(2**63)))  # quicker for single draws
        self.crossable = [i for i, field in enumerate(self.rows.fields) if field.crossable]
        self.max_order = min(max_order, len(self.crossable))
        self.max_crosses, self.cells_left = max_crosses, most_cells
        self.bits = min(self.rows.n_rows.bit_length() + 1, 22 - model.n_outputs.bit_length())
        self.bits = max(self.bits, 12)
        self.n_jobs, n_threads = n_jobs, most_threads(n_jobs, 64 * self.rows.n_rows)
        self.sums = np.zeros((n_threads, 2 * model.n_outputs * (2**self.bits + 8)))
        self.taken: set[TermViews] = set()
        self.crosses: Counter[tuple[int, ...]] = Counter()  # how many terms each has
        self.promising: list[TermViews] = []
        self.n_added = self.n_rounds = 0
        self.bar = bar

    def add_fields(self) -> list[Term]:
        """A term per field, and for a binned one its coarser resolutions. Returns the former."""
        model, n_levels = self.model, max((len(s.levels) for s in self.rows.fields), default=0)
        for level in range(n_levels - 1):
            for field in self.rows.fields:
                if level < len(field.levels) - 1:
                    views = field.levels[level][: constants.COARSE_SHIFTS if level < 4 else 1]
                    model.terms += [model.term((view,)) for view in views]
        own = [model.term((field.own_view,)) for field in self.rows.fields]
        model.terms += own
        self.taken.update(term.views for term in model.terms)
        return own

    @property
    def can_cross(self) -> bool:
        return self.max_order > 1 and self.max_crosses > 0

    @property
    def is_full(self) -> bool:
        return self.n_added >= constants.MOST_TERMS or self.n_rounds >= constants.MOST_ROUNDS

    def run(self) -> None:
        model = self.model
        for _ in range(constants.FIRST_SWEEPS):
            model.sweep()
        model.measure_leverage()
        model.sweep()  # now the noise's variance is right too
        unscreened, stalled = [order for order in (2, 3) if order <= self.max_order], 0
        while self.can_cross and not self.is_full and (stalled < 2 or unscreened):
            due = unscreened and (self.n_rounds in (0, 3) or stalled)
            gain = self.add_round(unscreened.pop(0) if due else None)
            stalled = (
                stalled + 1 if gain <= constants.LEAST_PROGRESS * model.row_weights.sum() else 0
            )
        model.sweep()

    def add_round(self, order_to_screen: int | None = None) -> float:
        """Weigh some candidates and add the best. Returns their gain."""
        self.model.measure_leverage()
        derivatives = self.model.derivatives()
        if order_to_screen is not None:
            self.promising += self._screen(order_to_screen, derivatives)
        candidates = self.allowed([*self.promising, *self._proposals(constants.CANDIDATES)])
        gains = self._gains(self.rows.kernel, candidates, derivatives)[:, 0]
        surplus = gains - [self._threshold(term) for term in candidates]
        ranked = [
            candidates[i]
            for i in np.argsort(-surplus, kind="stable")
            if gains[i] > constants.LEAST_GAIN
        ]
        gain = self._add_best(
            ranked[: min(int((surplus > 0).sum()), 4 * constants.ADDED_PER_ROUND)], derivatives
        )
        self.promising = ranked[: constants.CANDIDATES // 4]
        for _ in range(constants.SWEEPS_PER_ROUND if gain else 0):
            self.model.sweep()
        self.n_rounds += 1
        if self.bar is not None:
            self.bar.set_postfix(crosses=len(self.crosses), refresh=False)
            self.bar.update()
        return gain

    def admit(self, term: Term) -> bool:
        """Count a term against the limits on crosses and columns, if it fits."""
        cross, n_columns = self.rows.cross_of(term.views), self._cross_columns(term)
        self.taken.add(term.views)
        is_new = len(cross) > 1 and cross not in self.crosses
        if n_columns > self.cells_left or (is_new and len(self.crosses) >= self.max_crosses):
            return False
        self.cells_left -= n_columns
        if len(cross) > 1:
            self.crosses[cross] += 1
        return True

    def withdraw(self, terms: list[Term]) -> None:
        """Undo `admit`, and the terms' effect on the predictions."""
        for term in terms:
            self.model.forget(term)
            self.taken.remove(term.views)
            self.cells_left += self._cross_columns(term)
            self.crosses -= Counter([self.rows.cross_of(term.views)])

    def _cross_columns(self, term: Term) -> int:
        return term.width(self.rows.n_keys(term.views)) if len(term.views) > 1 else 0

    def _threshold(self, term: TermViews) -> float:
        """The log odds against a cross that is not yet known to matter."""
        if len(term) == 1 or self.rows.cross_of(term) in self.crosses:
            return constants.LEAST_GAIN
        if len(self.crosses) >= self.max_crosses:
            return math.inf
        n_found = list(map(len, self.crosses)).count(len(term))
        odds = math.comb(len(self.crossable), len(term)) / (1 + n_found)
        return constants.LEAST_GAIN + constants.POWER_OF_ODDS * math.log(odds)

    def _add_best(self, ranked: list[TermViews], derivatives: np.ndarray) -> float:
        """Add those that still pass once the better ones are in; returns their gain."""
        total, n_added = 0.0, 0
        for views in ranked:
            gain, penalty = self._gains(self.rows.kernel, [views], derivatives)[0].tolist()
            if gain <= self._threshold(views):
                continue
            term = self.model.term(views, penalty)
            if not self.admit(term):
                continue
            term.gain, total = gain, total + gain
            self.model.terms.append(term)
            self.model.step(term)
            self.n_added, n_added = self.n_added + 1, n_added + 1
            if n_added >= constants.ADDED_PER_ROUND or self.n_added >= constants.MOST_TERMS:
                break
            derivatives = self.model.derivatives()
        return total

    def _gains(
        self, rows: term_gains.CodedRows, terms: list[TermViews], derivatives: np.ndarray
    ) -> np.ndarray:
        padding = (-1,) * self.max_order
        table = np.array([(term + padding)[: self.max_order] for term in terms], np.int32)
        n_rows, n_threads = len(derivatives), len(self.sums)
        bits = min(self.bits, max(n_rows.bit_length() + 1, 12))
        lengths = map(self.rows.mean_length, terms) if self.rows.has_bags else ()
        visits = derivatives.size * max(lengths, default=1)  # of the costliest term
        size = n_threads * max(int(_VISITS_PER_CALL / visits), 1)
        step = (
            n_rows if visits <= _VISITS_PER_CALL else math.ceil(n_rows * _VISITS_PER_CALL / visits)
        )
        gains = np.empty((len(terms), 2))
        for start in range(0, len(terms), size):
            part = table[start : start + size]
            sums = self.sums[: len(part)]
            if step == n_rows:  # otherwise each term keeps its row of sums between calls
                sums = sums[: thread_count(self.n_jobs, visits * len(part), len(sums))]
            for first in range(0, n_rows, step):
                gains[start : start + size] = rows.gains(
                    part, derivatives, sums, bits, first, first + step
                )
        return gains

    def allowed(self, terms: list[TermViews]) -> list[TermViews]:
        fresh = (term for term in dict.fromkeys(terms) if term not in self.taken)
        return [term for term in fresh if self.rows.is_affordable(term)]

    def _screen(self, order: int, derivatives: np.ndarray) -> list[TermViews]:
        """The best of all crosses of this order, judged coarsely on as many rows as is quick.

        It finds those that no smaller term hints at.
        """
        n_crosses, visits = (
            math.comb(len(self.crossable), order),
            constants.SCREEN_VISITS / derivatives.shape[1],
        )
        most = int(visits * 2 / min(constants.FEWEST_SCREEN_ROWS, self.rows.n_rows))
        most = min(most, constants.MOST_SCREENED)
        plain = [self.rows.fields[field].view_at(1) for field in self.crossable]
        if n_crosses <= most:
            terms = list(combinations(plain, order))
        else:
            terms = [tuple(sorted(self.random.sample(plain, order))) for _ in range(most)]
        terms = self.allowed(terms)
        n_rows = max(int(visits / max(len(terms), 1)), constants.FEWEST_SCREEN_ROWS)
        kernel = self.rows.kernel
        if n_rows < self.rows.n_rows:
            chosen, derivatives = self._sample(n_rows, derivatives)
            kernel = self.rows.compile(chosen)
        gains = self._gains(kernel, terms, derivatives)[:, 0]
        return [terms[i] for i in np.argsort(-gains, kind="stable")[: constants.CANDIDATES // 2]]

    def _sample(self, size: int, derivatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of about this many observations, and their derivatives."""
        if not self.model.are_frequencies:
            chosen = np.sort(self.rng.choice(self.rows.n_rows, size, replace=False))
            return chosen, derivatives[chosen]
        weights = self.model.row_weights[:, 0]
        drawn = thinned(weights, size / self.model.n_observations, self.rng)
        chosen = np.flatnonzero(drawn)
        shares = (drawn[chosen] / weights[chosen]).astype(np.float32)
        return chosen, derivatives[chosen] * shares[:, None, None]

    def _proposals(self, count: int) -> list[TermViews]:
        """Variations on the terms in the model, drawn by how much each does."""
        field_of, fields = self.rows.field_of, self.rows.fields
        parents = [
            t for t in self.model.terms if t.views and fields[field_of[t.views[0]]].crossable
        ]
        sizes = [(t.gain + t.squared_norm * t.penalty + 1) ** 0.5 for t in parents]
        drawn = self.random.choices(parents, sizes, k=2 * count)
        proposals = []
        for parent, donor in zip(drawn[:count], drawn[count:], strict=True):
            views, move = list(parent.views), self.random.random()
            if len(views) == 1 or move < 0.6:
                if len(views) == self.max_order or (len(views) > 1 and move < 0.15):
                    views.pop(self.random.randrange(len(views)))
                if self.random.random() < 0.7:
                    views.append(self.random.choice(donor.views))
                else:
                    views.append(fields[self.random.choice(self.crossable)].view_at(2))
            by_field = {field_of[view]: self._vary(view) for view in views}
            proposals.append(tuple(sorted(by_field.values())))
        return proposals

    def _vary(self, view: int) -> int:
        """Another shift of the same field, at the same resolution or one nearby."""
        levels = self.rows.fields[self.rows.field_of[view]].levels
        level = self.rows.level_of[view] + self.random.choice((-2, -1, -1, 0, 0, 0, 1))
        return self.random.choice(levels[min(max(level, 0), len(levels) - 1)])
