"""The L2 penalty that maximises the evidence, found while the weights are fitted.

It is the fixed point of _training/evidence.py, for γ = trace((H + l2)⁻¹ H).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skdisc._newton.problem import Penalty
from skdisc._newton.solver import Descent, Solver
from skdisc._training.evidence import evidence_penalty, pearson_dispersion

_MAX_ROUNDS = 30
_SETTLED = 0.15  # a round's change of log l2; held-out losses are flat over far more
_FITTED = 0.003  # a sweep's share of the objective, below which the weights speak for their l2
_LONGEST_MOVE = math.log(20)
_RANGE = (1e-8, 1e5)  # times the first penalty
_STALE = math.log(2.5)  # how far l2 moves before γ is measured again
_PROBE_SWEEPS, _PROBED = 8, 0.1  # a probe ends with a sweep that adds this share of γ
_BUCKETS_PER_OCTAVE = 4
# γ per row. Beyond it, a lower l2 shrinks the estimate of φ, which lowers l2 again.
_MAX_DOF = 0.3
# Of a row's log odds under the posterior, on average. Beyond it, the loss is not quadratic over
# that range, and the evidence shrinks too much.
_MAX_VARIANCE = 0.4
_FEW_DOF = 20  # where trials would have too few rows to do better


@dataclass(frozen=True, slots=True)
class Noise:
    """What the evidence must know of the rows."""

    variances: np.ndarray | None  # of each row's gradient, over what its weight implies; None for 1
    n_observations: float
    has_dispersion: bool  # or else the loss is minus the log likelihood itself


def fit_penalty(solver: Solver, noise: Noise, after_sweep: Callable[[], object]) -> float | None:
    """Sweep and move the problem's penalty in turn. Returns its last value.

    None says that there are too many weights for these rows: the evidence would mislead.
    """
    problem = solver.problem
    first = l2 = float(problem.penalty.l2[0])
    measured_at, overlap, reach, last_move = math.inf, 1.0, 1.0, 0.0
    for _ in range(_MAX_ROUNDS):
        solver.sweep()
        after_sweep()
        if solver.decreases[-1] > 30 * _FITTED * solver.scale:
            continue
        spectrum = _Spectrum(solver, l2)
        if spectrum.dof(l2) < 0.01:
            break
        if solver.descent.joint.is_whole or abs(math.log(l2) - measured_at) > _STALE:
            overlap, measured_at = _effective_dof(solver) / spectrum.dof(l2), math.log(l2)
        dof = overlap * spectrum.dof(l2)
        scale = overlap * _dispersion(solver, noise, dof)
        move = math.log(spectrum.fixed_point(scale) / l2)
        max_dof = _MAX_DOF * noise.n_observations
        if not noise.has_dispersion:
            max_dof = _MAX_VARIANCE * float(_curvatures(solver).sum()) * overlap / scale
        if dof > max(max_dof, _FEW_DOF) and move < _SETTLED:
            return None
        if abs(move) < _SETTLED and solver.decreases[-1] > _FITTED * solver.scale:
            continue
        reach /= 2 if move * last_move < 0 else 1  # shared effects make the diagonal overreact
        wanted = np.clip(l2 * math.exp(reach * move), *np.multiply(_RANGE, first))
        last_move, l2 = math.log(wanted / l2), float(wanted)
        problem.penalty = replace(problem.penalty, l2=np.full_like(problem.penalty.l2, l2))
        solver.refresh_penalty()
        if abs(last_move) < _SETTLED * reach:
            break
    solver.decreases.clear()
    return l2


class _Spectrum:
    """How the weights would follow l2 if the Hessian were diagonal. It only speeds the search."""

    def __init__(self, solver: Solver, l2: float) -> None:
        diagonal = solver.descent.diagonal().ravel()
        responses = solver.problem.penalty.moved(solver.weights).ravel() * (diagonal + l2)
        buckets = (np.log2(diagonal / l2 + 2.0**-60) + 61) * _BUCKETS_PER_OCTAVE
        buckets = buckets.astype(np.intp)
        self.l2, self.counts = l2, np.bincount(buckets)
        self.hessians = np.bincount(buckets, diagonal) / np.maximum(self.counts, 1)
        self.squares = np.bincount(buckets, responses * responses)

    def dof(self, l2: float) -> float:
        return float((self.counts * self.hessians / (self.hessians + l2)).sum())

    def fixed_point(self, scale: float) -> float:
        l2, bounds = self.l2, self.l2 * np.exp([-_LONGEST_MOVE, _LONGEST_MOVE])
        for _ in range(30):
            norm = float((self.squares / (self.hessians + l2) ** 2).sum())
            l2 = min(max(evidence_penalty(scale, self.dof(l2), norm), bounds[0]), bounds[1])
        return l2


def _effective_dof(solver: Solver) -> float:
    """Exact for a small problem. Otherwise Hutchinson's (1990) estimate, from one probe.

    If the rows' gradients are noise with the Hessian for their covariance, the quadratic's least
    value is -γ / 2 on average.
    """
    problem = solver.problem
    if solver.descent.joint.is_whole:
        return solver.descent.joint.effective_dof(problem.penalty)
    _, hessians, row_weights = problem.quadratic
    n_outputs = hessians.shape[1]
    by_row = 1 if row_weights is None else row_weights[:, None].astype(np.float32)
    gradients = np.random.default_rng(0).integers(0, 2, hessians.shape, np.int8) * 2 - 1
    gradients = gradients * np.sqrt(hessians if n_outputs == 1 else hessians * by_row)
    if n_outputs > 1:
        gradients -= hessians * gradients.sum(axis=1, keepdims=True)
    quadratic = problem.quadratic._replace(gradients=gradients)
    probe = Descent(replace(problem, penalty=Penalty(problem.penalty.l2)), quadratic)
    weights, total = np.zeros_like(solver.weights), 0.0
    for _ in range(_PROBE_SWEEPS):
        step, slope = probe.step(weights)
        total -= slope
        if -slope < _PROBED * total:
            break
        weights += step.weights
        changes = step.changes
        if n_outputs > 1:
            changes = by_row * (changes - np.einsum("ik,ik->i", hessians, changes)[:, None])
        gradients += hessians * changes
    return max(total - problem.has_intercept * max(n_outputs - 1, 1), total / 2)


def _curvatures(solver: Solver) -> np.ndarray:
    """The trace of each row's weighted Hessian."""
    _, hessians, weights = solver.problem.quadratic
    if hessians.shape[1] == 1:
        return hessians[:, 0].astype(np.float64)
    return (hessians * (1 - hessians)).sum(axis=1) * (1 if weights is None else weights)


def _dispersion(solver: Solver, noise: Noise, dof: float) -> float:
    if not noise.has_dispersion:
        if noise.variances is None:
            return 1.0
        return float(np.average(noise.variances, weights=_curvatures(solver) + 1e-300))
    gradients, _, weights = solver.problem.quadratic
    inflation = 1 / max(1 - (dof + 1) / noise.n_observations, 0.01)
    variances = 1.0 if noise.variances is None else noise.variances
    curvature = _curvatures(solver).sum()
    return pearson_dispersion(gradients[:, 0], weights, curvature, inflation * variances)
