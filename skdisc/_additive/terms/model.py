"""A sum of terms, fitted by Newton steps, in which each term finds its own L2 penalty.

The penalty λ that maximises a term's evidence satisfies λ = φ d / |w|² (MacKay, 1992), where w is
its weights, d their effective degrees of freedom, and φ the dispersion, or 1 for classes.
"""

import copy
import math

from skdisc._additive import constants
from skdisc._additive.rows.fields import SearchRows, TermViews
from skdisc._additive.rows.scores import Scores
from skdisc._additive.terms.numeric_effects import NumericEffects
from skdisc._additive.terms.term import Cells, Term, cells_of

_ROWS_PER_STEP = 2000  # what a step costs before it visits any


class AdditiveModel:
    """Weights are in the loss's unit of scores, and penalties in that of its Hessians."""

    def __init__(self, rows: SearchRows, scores: Scores) -> None:
        self.rows, self.scores, self.n_outputs = rows, scores, scores.n_outputs
        self.terms: list[Term] = []
        self.numeric: NumericEffects | None = None

    def term(self, views: TermViews, penalty: float = constants.FIRST_PENALTY) -> Term:
        return Term.of(views, cells_of(self.rows, views), self.n_outputs, penalty)

    def add_cells(self, cells: Cells) -> Term:
        """Add a term that is no field's."""
        self.terms.append(Term.of((), cells, self.n_outputs, constants.FIRST_PENALTY))
        return self.terms[-1]

    def step(self, term: Term) -> None:
        term.step(self.scores.backfit)
        self.scores.refresh_if_stale()

    def sweep(self, learns: bool = True) -> None:
        """Step each term and, if it `learns`, move its penalty toward what its weights suggest."""
        for _ in range(constants.SWEEPS_AT_A_KINK if self.scores.loss.has_kink else 1):
            self._sweep_once(learns)

    def _sweep_once(self, learns: bool) -> None:
        scores, dispersion = self.scores, self.scores.dispersion
        least = constants.MIN_PENALTY * dispersion
        prior_square = constants.PRIOR_SQUARE * dispersion
        prior_square *= 1 + constants.FEW_ROWS / scores.n_observations
        if self.numeric is not None:
            self.numeric.step(scores, learns)
        for term in self.terms:
            self.step(term)
            if learns and term.learns_penalty:
                share = constants.SHARE_OF_DOF if len(term.views) < 2 else 1.0
                dof = share * term.effective_dof + 1
                wanted = dispersion * dof / (term.squared_norm + prior_square)
                term.penalty = math.sqrt(term.penalty * max(wanted, least))
        scores.refresh()
        if learns:
            scores.measure_dispersion()

    def settle(self, terms: list[Term], n_sweeps: int) -> None:
        """Fit the weights of these terms, at their present penalties."""
        for _ in range(n_sweeps):
            for term in terms:
                self.step(term)
            self.scores.refresh()

    def converge(self) -> None:
        """Sweep as often as is cheap, unless the loss stands still before."""
        work = (self.scores.scores.size + _ROWS_PER_STEP) * (
            len(self.terms) + len(self.rows.fields)
        )
        for _ in range(min(1 + int(constants.SPARE_VISITS / (work + 1)), constants.SPARE_SWEEPS)):
            before = self.scores.total_loss
            self.sweep()
            if abs(self.scores.total_loss - before) < constants.STILL * before:
                break

    def shift(self, terms: list[Term], sign: int) -> None:
        """Add these terms to the scores, or with a `sign` of -1 take them out."""
        for term in terms:
            term.add_to(self.scores.backfit, sign * term.weights)
        self.scores.refresh()

    def remove(self, terms: list[Term]) -> None:
        self.shift(terms, -1)
        removed = set(terms)
        self.terms = [term for term in self.terms if term not in removed]

    def snapshot(self) -> tuple:
        """What `restore` needs to return to the present state."""
        terms = [copy.copy(term) for term in self.terms]
        for term in terms:
            term.weights, term.hessians = term.weights.copy(), term.hessians.copy()
        return list(self.terms), terms, self.scores.state(), self.numeric and self.numeric.state()

    def restore(self, snapshot: tuple) -> None:
        terms, copies, scores, curves = snapshot
        self.terms = list(terms)
        for term, saved in zip(terms, copies, strict=True):
            vars(term).update(vars(saved), weights=saved.weights.copy())
        self.scores.restore(scores)
        if self.numeric is not None:
            self.numeric.restore(curves)

    def measure_leverage(self) -> None:
        """How much of each row the terms have absorbed: its Hessian times its score's variance."""
        scores = self.scores
        variances, sums = scores.new_sums()
        for term in self.terms:
            term.add_to(sums, term.variances(scores.observations), 2)
        shared = 0.0 if self.numeric is None else self.numeric.add_variances(sums)
        sums.flush()
        scores.set_leverage(variances, shared)
