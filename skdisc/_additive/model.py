"""A sum of terms, fitted by Newton steps, in which each term finds its own L2 strength."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skdisc._additive import backfit, term_gains
from skdisc._additive.search_rows import SearchRows, TermViews

_FIRST_STRENGTH = 10.0
_WEAKEST = 0.25
# Overlapping terms each count the same degrees of freedom, so only a share is believed. One more,
# with this much squared weight, acts as a prior that keeps an idle term from vanishing.
_SHARE_OF_FREEDOM = 0.65
_PRIOR_SIZE, _PRIOR_SIZE_FOR_REGRESSION = 0.02, 0.005


@dataclass
class Term:
    """Either `cells` gives each row's cell, from 1 (0 for none), or `listed` is CSC."""

    views: TermViews
    keys: np.ndarray  # of the cells
    cells: np.ndarray | None
    listed: tuple[np.ndarray, np.ndarray, np.ndarray] | None
    weights: np.ndarray
    curvatures: np.ndarray
    strength: float
    gain: float = 0.0
    freedom: float = 0.0
    size: float = 0.0  # the sum of its squared weights

    def width(self, n_keys: int) -> int:
        """A small or well-filled term has a column for every key, any other for those seen."""
        return n_keys if n_keys <= max(256, 2 * len(self.keys)) else len(self.keys)


class AdditiveModel:
    """For squared loss, y is standardised and strengths are in units of the noise's variance."""

    def __init__(
        self, rows: SearchRows, y: np.ndarray, n_classes: int, weights: np.ndarray, n_threads: int
    ) -> None:
        self.rows, self.row_weights = rows, weights.astype(np.float32)[:, None]
        self.n_outputs = n_classes if n_classes > 2 else 1
        self.regression = n_classes == 0
        if self.regression:
            loss, self.predictions = backfit.SQUARED, -y.astype(np.float32)[:, None]
        else:
            shares = np.bincount(y.astype(np.intp), weights, max(n_classes, 2)) + 0.5
            loss = backfit.SOFTMAX if n_classes > 2 else backfit.LOGISTIC
            first = shares / shares.sum() if n_classes > 2 else shares[1:] / shares[0]
            self.predictions = np.tile(first.astype(np.float32), (len(y), 1))
        self.kernel = backfit.Backfit(
            loss, self.predictions, y.astype(np.float32), self.row_weights, n_threads
        )
        self.y, self.noise = y, 1.0
        self.optimism = 1.0  # times that leverage counts against a row's curvature
        self.leverage = np.zeros_like(self.predictions)
        self.terms: list[Term] = []
        self._intercept = self.coded_term((), np.zeros(len(y), np.int64), 1e-3)

    def coded_term(
        self, views: TermViews, keys: np.ndarray, strength: float = _FIRST_STRENGTH
    ) -> Term:
        cells, distinct = term_gains.number_keys(keys)
        weights = np.zeros((len(distinct) + 1, self.n_outputs), np.float32)
        return Term(views, distinct, cells + 1, None, weights, weights.copy(), strength)

    def listed_term(
        self,
        views: TermViews,
        rows: np.ndarray,
        keys: np.ndarray,
        values: np.ndarray,
        strength: float = _FIRST_STRENGTH,
    ) -> Term:
        distinct, cells = np.unique(keys, return_inverse=True)
        matrix = sparse.csc_array((values, (rows, cells)), (self.rows.n_rows, len(distinct)))
        listed = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32),
            matrix.data.astype(np.float32),
        )
        weights = np.zeros((len(distinct), self.n_outputs), np.float32)
        return Term(views, distinct, None, listed, weights, weights.copy(), strength)

    def term(self, views: TermViews, strength: float = _FIRST_STRENGTH) -> Term:
        slots = self.rows.slots_of(views)
        fields = [slot.entries for slot in slots]
        members = np.array(views, np.int32)
        if all(field.starts is None for field in fields):
            return self.coded_term(views, self.rows.kernel.keys(members), strength)
        if views == (slots[0].own_view,):  # its bags may be longer than the kernel takes
            rows = np.repeat(np.arange(self.rows.n_rows), fields[0].lengths())
            assert fields[0].values is not None
            return self.listed_term(views, rows, fields[0].positions, fields[0].values, strength)
        lengths = np.prod([field.lengths() for field in fields], axis=0, dtype=np.int64)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        return self.listed_term(
            views, rows, *self.rows.kernel.entries(members, len(rows)), strength
        )

    def step(self, term: Term) -> None:
        state = term.weights, term.curvatures, term.strength
        if term.listed is None:
            term.freedom, term.size = self.kernel.step_coded(term.cells, *state)
        else:
            term.freedom, term.size = self.kernel.step_listed(*term.listed, *state)

    def sweep(self) -> None:
        """Step each term, and move its strength halfway to what its weights suggest."""
        self.step(self._intercept)
        small = _PRIOR_SIZE_FOR_REGRESSION if self.regression else _PRIOR_SIZE
        for term in self.terms:
            self.step(term)
            freedom = _SHARE_OF_FREEDOM * term.freedom + 1
            wanted = self.noise * freedom / (term.size + small)
            term.strength = math.sqrt(term.strength * max(wanted, _WEAKEST * self.noise))
        if self.regression:
            self.kernel.flush()
            # A row's residual is smaller than its noise by what the terms took of it.
            squares = self.predictions.astype(np.float64) ** 2 * (1 + self.leverage)
            self.noise = max(float(np.average(squares, weights=self.row_weights)), 1e-4)

    def settle(self, terms: list[Term], n_sweeps: int) -> None:
        """Fit the weights of these terms, at their present strengths."""
        for term in [self._intercept, *terms] * n_sweeps:
            self.step(term)

    def forget(self, term: Term) -> None:
        """Take a term's weights back to zero."""
        strength, term.strength = term.strength, 1e30
        while np.abs(term.weights).max(initial=0) > 1e-3:  # a step is at most 1
            self.step(term)
        term.strength = strength

    def losses(self, rows: np.ndarray) -> np.ndarray:
        """The negative log likelihood of each of these rows' classes."""
        self.kernel.flush()
        own, y = self.predictions[rows].astype(np.float64), self.y[rows]
        if self.n_outputs == 1:
            return np.log1p(own[:, 0]) - y * np.log(own[:, 0])
        return -np.log(own[np.arange(len(rows)), y.astype(np.intp)])

    def measure_leverage(self) -> None:
        """How much of each row the terms have absorbed."""
        own = np.ascontiguousarray(self._unit_slopes()[:, :, 1]) * np.minimum(self.row_weights, 1)
        self.leverage[:] = 0
        for term in self.terms:
            if term.listed is None:
                self.kernel.add_leverage(
                    term.cells, term.curvatures, term.strength, own, self.leverage
                )
                continue
            starts, rows, values = term.listed
            part = own[rows] * values[:, None] ** 2
            others = np.maximum(np.repeat(term.curvatures, np.diff(starts), axis=0) - part, 0)
            for k, shares in enumerate((part / (others + term.strength)).T):
                self.leverage[:, k] += np.bincount(rows, shares, len(own))

    def _unit_slopes(self) -> np.ndarray:
        slopes = np.empty((*self.predictions.shape, 2), np.float32)
        self.kernel.slopes(slopes)
        return slopes

    def slopes(self) -> np.ndarray:
        """Each row's gradient, and the curvature that the terms have left for a new one."""
        slopes = self._unit_slopes()
        slopes[:, :, 0] *= self.row_weights / np.float32(math.sqrt(self.noise))
        slopes[:, :, 1] *= self.row_weights / (1 + self.optimism * self.leverage)
        return slopes
