"""A sum of terms, fitted by Newton steps, in which each term finds its own L2 penalty.

The penalty λ that maximises a term's evidence satisfies λ = σ² d / |w|² (MacKay, 1992), where w is
its weights, d their effective degrees of freedom, and σ² the noise's variance, or 1 for classes.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from skdisc._additive import backfit, constants, term_gains
from skdisc._additive.row_weights import DesignEffects, observations
from skdisc._additive.search_rows import SearchRows, TermViews
from skdisc._additive.stretches import row_stretches
from skdisc._core.threads import thread_count
from skdisc._training.losses import Loss
from skdisc._training.row_losses import IDENTITY

_ENTRIES_PER_SCORE = 8  # what a pass over the rows costs, in a scan's entries


@dataclass
class Term:
    """Either `cells` gives each row's cell, from 1 (0 for none), or `listed` is CSC."""

    views: TermViews
    keys: np.ndarray  # of the cells
    cells: np.ndarray | None
    listed: tuple[np.ndarray, np.ndarray, np.ndarray] | None
    weights: np.ndarray
    hessians: np.ndarray
    penalty: float
    gain: float = 0.0
    effective_dof: float = 0.0
    squared_norm: float = 0.0  # of its weights

    def width(self, n_keys: int) -> int:
        """A small or well-filled term has a column for every key, any other for those seen."""
        return n_keys if n_keys <= max(256, 2 * len(self.keys)) else len(self.keys)


class AdditiveModel:
    """For squared loss, y is standardised and penalties are in units of the noise's variance."""

    def __init__(
        self,
        rows: SearchRows,
        y: np.ndarray,
        loss: Loss,
        weights: np.ndarray,
        n_jobs: int | None,
        are_frequencies: bool = False,
    ) -> None:
        self.rows, self.row_weights = rows, weights.astype(np.float32)[:, None]
        self.n_outputs = loss.n_outputs
        self.regression = loss.link == IDENTITY
        self.are_frequencies = are_frequencies
        self.n_observations = float(observations(weights).sum()) if are_frequencies else len(y)
        self._design_effects = None
        if not are_frequencies and weights.min() < weights.max():
            labels = None if self.regression else y
            self._design_effects = DesignEffects(weights, labels, self.n_outputs)
        if self.regression:
            self.predictions = -y.astype(np.float32)[:, None]
        else:
            shares = np.bincount(y.astype(np.intp), weights, max(self.n_outputs, 2)) + 0.5
            first = shares / shares.sum() if self.n_outputs > 1 else shares[1:] / shares[0]
            self.predictions = np.tile(first.astype(np.float32), (len(y), 1))
        threads = partial(thread_count, n_jobs, _ENTRIES_PER_SCORE * self.predictions.size)
        self.kernel = backfit.Backfit(
            loss.link, self.predictions, y.astype(np.float32), self.row_weights, threads
        )
        self.y, self.noise = y, 1.0
        self.optimism = 1.0  # times that leverage counts against a row's Hessian
        self.leverage = np.zeros_like(self.predictions)
        self.terms: list[Term] = []
        self._intercept = self.coded_term((), np.zeros(len(y), np.int64), 1e-3)

    def coded_term(
        self, views: TermViews, keys: np.ndarray, penalty: float = constants.FIRST_PENALTY
    ) -> Term:
        cells, distinct = term_gains.number_keys(keys)
        weights = np.zeros((len(distinct) + 1, self.n_outputs), np.float32)
        return Term(views, distinct, cells + 1, None, weights, weights.copy(), penalty)

    def listed_term(
        self,
        views: TermViews,
        rows: np.ndarray,
        keys: np.ndarray,
        values: np.ndarray,
        penalty: float = constants.FIRST_PENALTY,
    ) -> Term:
        cells, distinct = term_gains.number_keys(keys.astype(np.int64, copy=False))
        values = values.astype(np.float64, copy=False)
        listed = term_gains.group_by_cell(rows, cells, values, len(distinct))
        weights = np.zeros((len(distinct), self.n_outputs), np.float32)
        return Term(views, distinct, None, listed, weights, weights.copy(), penalty)

    def term(self, views: TermViews, penalty: float = constants.FIRST_PENALTY) -> Term:
        fields = self.rows.fields_of(views)
        entries = [field.entries for field in fields]
        members = np.array(views, np.int32)
        if all(each.starts is None for each in entries):
            return self.coded_term(views, self.rows.kernel.keys(members), penalty)
        if views == (fields[0].own_view,):  # its bags may be longer than the kernel takes
            rows = np.repeat(np.arange(self.rows.n_rows, dtype=np.int32), entries[0].lengths())
            assert entries[0].values is not None
            return self.listed_term(views, rows, entries[0].positions, entries[0].values, penalty)
        lengths = np.prod([each.lengths() for each in entries], axis=0, dtype=np.int64)
        rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return self.listed_term(views, rows, *self.rows.kernel.entries(members, len(rows)), penalty)

    def step(self, term: Term) -> None:
        state = term.weights, term.hessians, term.penalty
        if term.listed is None:
            term.effective_dof, term.squared_norm = self.kernel.step_coded(term.cells, *state)
        else:
            term.effective_dof, term.squared_norm = self.kernel.step_listed(*term.listed, *state)

    def sweep(self) -> None:
        """Step each term, and move its penalty halfway to what its weights suggest."""
        self.step(self._intercept)
        prior_square = (
            constants.PRIOR_SQUARE_FOR_REGRESSION if self.regression else constants.PRIOR_SQUARE
        )
        for term in self.terms:
            self.step(term)
            effective_dof = constants.SHARE_OF_DOF * term.effective_dof + 1
            wanted = self.noise * effective_dof / (term.squared_norm + prior_square)
            term.penalty = math.sqrt(
                term.penalty * max(wanted, constants.LEAST_PENALTY * self.noise)
            )
        if self.regression:
            self.kernel.flush()
            # A row's residual is smaller than its noise by what the terms took of it.
            squares = self.predictions.astype(np.float64) ** 2 * (1 + self.leverage)
            self.noise = max(float(np.average(squares, weights=self.row_weights)), 1e-4)

    def settle(self, terms: list[Term], n_sweeps: int) -> None:
        """Fit the weights of these terms, at their present penalties."""
        for term in [self._intercept, *terms] * n_sweeps:
            self.step(term)

    def forget(self, term: Term) -> None:
        """Take a term's weights back to zero."""
        penalty, term.penalty = term.penalty, 1e30
        while np.abs(term.weights).max(initial=0) > 1e-3:  # a step is at most 1
            self.step(term)
        term.penalty = penalty

    def losses(self, rows: np.ndarray) -> np.ndarray:
        """The negative log likelihood of each of these rows' classes."""
        self.kernel.flush()
        predicted, y = self.predictions[rows].astype(np.float64), self.y[rows]
        if self.n_outputs == 1:
            return np.log1p(predicted[:, 0]) - y * np.log(predicted[:, 0])
        return -np.log(predicted[np.arange(len(rows)), y.astype(np.intp)])

    def measure_leverage(self) -> None:
        """How much of each row the terms have absorbed: Σ h / (H - h + λ) over its cells."""
        # One observation is left out, and the rest of a row that stands for several stays in.
        weights = np.minimum(self.row_weights, 1) if self.are_frequencies else self.row_weights
        row_hessians = np.ascontiguousarray(self._unit_derivatives()[:, :, 1]) * weights
        self.leverage[:] = 0
        for term in self.terms:
            state = term.hessians, term.penalty, row_hessians, self.leverage
            if term.listed is None:
                self.kernel.add_leverage(term.cells, *state)
            else:
                starts, rows, values = term.listed
                self.kernel.add_listed_leverage(starts, rows, values, *state)

    def _unit_derivatives(self) -> np.ndarray:
        derivatives = np.empty((*self.predictions.shape, 2), np.float32)
        for first, last in row_stretches(len(derivatives), self.predictions.size):
            self.kernel.derivatives(derivatives, first, last)
        return derivatives

    def derivatives(self) -> np.ndarray:
        """Each row's gradient, and the Hessian that the terms have left for a new one."""
        derivatives = self._unit_derivatives()
        derivatives[:, :, 0] *= self.row_weights / np.float32(math.sqrt(self.noise))
        derivatives[:, :, 1] *= self.row_weights / (1 + self.optimism * self.leverage)
        if self._design_effects is not None:  # or heavy rows' noise would pass for evidence
            derivatives[:, :, 1] *= self._design_effects.of(self._probabilities())
        return derivatives

    def _probabilities(self) -> np.ndarray | None:
        if self.regression:
            return None
        return self.predictions if self.n_outputs > 1 else self.predictions / (1 + self.predictions)
