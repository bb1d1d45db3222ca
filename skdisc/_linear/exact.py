"""From a linear model's settings and rows to the Newton solver's problem, and back."""

from collections.abc import Callable, Iterator

import numpy as np

from skdisc._core.memory import reserving
from skdisc._core.threads import thread_count
from skdisc._linear import predict
from skdisc._linear.alpha_rule import rule_of_thumb
from skdisc._linear.state import NARROWER, LinearWeights
from skdisc._newton.design import Design, make_design
from skdisc._newton.evidence import Noise, fit_penalty
from skdisc._newton.problem import Penalty, Problem, Quadratic
from skdisc._newton.solver import Solver
from skdisc._training.batches import Batch
from skdisc._training.losses import Loss
from skdisc._training.row_losses import IDENTITY
from skdisc._training.settings import Settings

# A fit that is this slow goes on with the whole Hessian, if that has at most this many rows and
# takes at most this many multiplications, which is a few seconds.
_PATIENCE, _MAX_WHOLE, _MAX_PRODUCTS = 40, 2000, 1e11
_FLOAT32_LOSS = 1e-9  # well above what rounding the scores costs a row, in the loss's unit
_MIN_TOL = 1e-13  # near the rounding of the objective
_BYTES_PER_COLUMN, _BYTES_PER_WEIGHT, _BYTES_PER_SCORE = 12, 8, 28


class ExactProblem:
    """One matrix, on which fits with other penalties or rows can follow one another."""

    solver: Solver
    has_converged = False

    def __init__(
        self, settings: Settings, loss: Loss, positive: bool, prior: np.ndarray | None, batch: Batch
    ) -> None:
        self.settings, self.positive, self.prior = settings, positive, prior
        self.loss = loss.scaled(loss.summarise(batch, None), settings.fit_intercept).unclipped()
        n_rows, n_columns = batch.X.shape
        n_bytes = n_columns * (_BYTES_PER_COLUMN + _BYTES_PER_WEIGHT * loss.n_outputs)
        n_bytes += n_rows * loss.n_outputs * _BYTES_PER_SCORE
        with reserving(n_bytes, f"An exact fit of {n_columns:,} columns", NARROWER):
            self.design = self._design(batch)

    def first_alpha(self, batch: Batch) -> float:
        design, entries = self.design, max(float(self.design.counts.sum()), 1.0)
        sizes = np.abs(design.scales - design.centres)
        squares = sizes[sizes > 0].clip(1e-140, 1e140) ** 2
        inverse_squares = float((design.counts[sizes > 0] / squares).sum()) or entries
        row_length, l1_ratio = max(1, entries / batch.X.shape[0]), self.settings.l1_ratio
        square = entries / inverse_squares
        return rule_of_thumb(self.loss, l1_ratio, batch.n_observations(), row_length, square)

    def begin(self, batch: Batch, alpha: float | np.ndarray, start: LinearWeights | None) -> None:
        """Set up the problem of the batch's rows, from `start` or else from the best constant."""
        self.batch, self.alpha = batch, alpha
        design, loss, shape = self.design, self.loss, (batch.X.shape[0], self.loss.n_outputs)
        row_weights = None
        if batch.weights is not None or len(batch.rows) < shape[0]:
            row_weights = np.zeros(shape[0])
            row_weights[batch.rows] = 1 if batch.weights is None else batch.weights[batch.rows]
            row_weights /= row_weights.sum() / len(batch.rows)
        quadratic = Quadratic(np.zeros(shape, np.float32), np.zeros(shape, np.float32), row_weights)
        has_intercept, n_jobs = self.settings.fit_intercept, self.settings.n_jobs
        problem = Problem(
            design,
            loss,
            batch.y,
            has_intercept,
            self._penalty(),
            quadratic,
            np.empty(shape),
            n_jobs,
        )
        weights = np.zeros((len(design.columns) + 1, loss.n_outputs))
        if has_intercept:
            weights[-1] = loss.first_intercept(batch) / loss.score_unit
        problem.scores[...] = weights[-1] * loss.score_unit
        problem.scores += 0 if batch.offsets is None else batch.offsets
        self.solver = Solver(problem, weights)
        if start is not None:  # unless it is the worse of the two
            cold = self.solver.objective
            self._move_to(self._positioned(start))
            if not self.solver.objective <= cold:
                self._move_to(weights)

    def choose_alpha(self, has_dispersion: bool, after_sweep: Callable[[], object]) -> bool:
        """By the evidence. Returns whether that applies."""
        batch, problem = self.batch, self.solver.problem
        variances = problem.quadratic.weights
        if variances is not None and batch.frequencies is not None:
            variances = variances / np.maximum(batch.frequencies, 1e-300)
        if len(self.design.columns):
            noise = Noise(variances, batch.effective_rows(), has_dispersion)
            first = problem.penalty.l2[0]
            if (l2 := fit_penalty(self.solver, noise, after_sweep)) is None:
                return False
            self.alpha = float(self.alpha * (l2 / first))
        return True

    def sweeps(self, tol: float, max_iter: int) -> Iterator[float]:
        """Sweep until the gap is within `tol`, and yield the mean loss after each."""
        for number in range(max_iter):
            if number == _PATIENCE:
                self._try_whole_hessian()
            solver = self.solver
            solver.sweep()
            self.has_converged = solver.gap() <= max(tol, _MIN_TOL)
            is_fine = tol * solver.scale < _FLOAT32_LOSS * len(self.batch.rows)
            if self.has_converged and (is_fine or not self.batch.X.binary):
                # The scores moved in float32, in which columns that cancel may have been lost.
                before = solver.objective
                self._move_to(solver.weights)
                drift = abs(solver.objective - before)
                self.has_converged = drift <= max(tol / 4, 1e-10) * solver.scale
            yield solver.loss * self.loss.unit / len(self.batch.rows)
            if self.has_converged or solver.is_stuck:
                return

    def mean_loss(self, batch: Batch) -> float:
        n_threads = thread_count(self.settings.n_jobs, batch.X.nnz * self.loss.n_outputs)
        total, weight = predict.total_loss(batch, self.weights(), self.loss, n_threads)
        return total / weight

    def mean_squared_gradients(self) -> np.ndarray:
        """Of the rows' weighted losses, by output."""
        gradients = self.solver.problem.quadratic.gradients
        squares = np.einsum("ik,ik->k", gradients, gradients, dtype=np.float64)
        return squares * self.loss.gradient_unit**2 / len(self.batch.rows)

    def max_discernible_alpha(self) -> float:
        """Above it, the prior's variance is within a standard error of zero on these rows."""
        design, loss = self.design, self.loss
        hessian = self.solver.problem.quadratic.hessians.mean(dtype=np.float64)
        curvatures = hessian * design.counts * np.square(design.scales - design.centres)
        typical = np.median(curvatures) if len(curvatures) else np.inf
        precision = typical * np.sqrt(max(len(curvatures), 1) / 2)
        return float(precision * loss.gradient_unit / loss.score_unit / len(self.batch.rows))

    def weights(self) -> LinearWeights:
        """For the raw columns. One without entries gets the weight that its penalty wants."""
        coef = np.zeros((self.batch.X.shape[1], self.loss.n_outputs)).T
        l1_ratio, design = self.settings.l1_ratio, self.design
        if self.prior is not None and l1_ratio < 1:
            sizes = np.abs(self.prior) - l1_ratio / (1 - l1_ratio)
            coef[...] = np.sign(self.prior) * sizes.clip(0)
            coef.clip(0 if self.positive else -np.inf, out=coef)
        weights = self.solver.weights * self.loss.score_unit
        coef.T[design.columns] = weights[:-1]
        return LinearWeights(coef, weights[-1] - np.einsum("j,jk->k", design.centres, weights[:-1]))

    def _design(self, batch: Batch, all_joint: bool = False) -> Design:
        has_intercept, n_jobs = self.settings.fit_intercept, self.settings.n_jobs
        return make_design(batch.X, self.loss.n_outputs, has_intercept, n_jobs, all_joint=all_joint)

    def _penalty(self) -> Penalty:
        loss, columns, l1_ratio = self.loss, self.design.columns, self.settings.l1_ratio
        alphas = self.alpha[columns] if isinstance(self.alpha, np.ndarray) else self.alpha
        total = np.full(len(columns), len(self.batch.rows) / loss.gradient_unit) * alphas
        priors = None
        if self.prior is not None:
            priors = np.ascontiguousarray(self.prior.T[columns]) / loss.score_unit
        l1 = total * l1_ratio if l1_ratio and total.any() else None
        return Penalty(total * ((1 - l1_ratio) * loss.score_unit), l1, priors, self.positive)

    def _positioned(self, start: LinearWeights) -> np.ndarray:
        coef = start.coef.T[self.design.columns].astype(np.float64)
        coef = coef.clip(0) if self.positive else coef
        intercept = start.intercept + np.einsum("j,jk->k", self.design.centres, coef)
        weights = np.vstack([coef, intercept * self.settings.fit_intercept])
        return np.ascontiguousarray(weights / self.loss.score_unit)

    def _move_to(self, weights: np.ndarray) -> None:
        """Compute the scores afresh, in float64."""
        solver, X = self.solver, self.batch.X
        solver.weights = weights
        n_threads = thread_count(self.settings.n_jobs, X.nnz * self.loss.n_outputs)
        scores = solver.problem.scores
        predict.predict(X, self.weights(), self.batch.offsets, IDENTITY, scores, n_threads)
        solver.refresh()

    def _try_whole_hessian(self) -> None:
        design = self.design
        size = len(design.columns) * self.loss.n_outputs
        affordable = size <= _MAX_WHOLE and len(self.batch.y) * size**2 <= _MAX_PRODUCTS
        if affordable and design.n_joint < len(design.columns):
            reached, self.design = self.weights(), self._design(self.batch, all_joint=True)
            self.begin(self.batch, self.alpha, reached)
