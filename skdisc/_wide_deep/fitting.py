"""Fits the parts of a wide-and-deep model side by side, and blends them.

The additive fits stay on the calling thread, where their kernels can see Ctrl-C.
"""

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from skdisc._additive.problem import Problem
from skdisc._additive.task import Examples, FittedEffects
from skdisc._core.csr import Csr, take_rows
from skdisc._training.batches import Batch, make_batch
from skdisc._wide_deep.blend import Blend, Judge, best_shift, learn_blend, scaled_loss
from skdisc._wide_deep.folds import Folds, part_of, reweighted
from skdisc._wide_deep.inputs import TableInputs
from skdisc._wide_deep.network import network_scores, train_network
from skdisc._wide_deep.turns import Turns, taking_turns

_ROWS_PER_PASS = 2000  # enough for a network's full number of steps


@dataclass(frozen=True)
class Fitted:
    effects: FittedEffects
    networks: list[dict[str, Any]]  # none if the blend gives them no weight
    blend: Blend
    deep_mean: np.ndarray  # over the training rows
    losses: dict[str, float]


@dataclass
class Fit:
    """Either `folds` or the problem's validation rows, whose input is `X_val`, are held out."""

    problem: Problem
    inputs: TableInputs
    X: Csr
    X_val: Csr | None
    folds: Folds | None
    sizes: tuple[int, ...]
    seeds: list[int]  # of each network
    bar: tqdm | None

    def run(self, n_cores: int) -> Fitted:
        problem, self._bar_lock = self.problem, threading.Lock()
        training, n_jobs = problem.training, problem.controls.n_jobs
        with taking_turns(n_cores) as turns:
            for number in range(len(self.seeds)):
                turns.start(self._train_network, number, turns)
            effects = self._fit_wide(training, turns)
            held, wide = self._held_out_wide(effects, turns)
            networks = turns.results()
        deep = self._held_out_deep(networks)
        loss, centre = scaled_loss(problem.loss, training)
        judge = Judge(loss, held)
        blend = learn_blend(judge, centre, wide, deep)
        scores = {"wide": wide, "deep": deep, "blend": blend.of(wide, deep)}
        losses = {name: judge.mean_loss(each) for name, each in scores.items()}
        if not blend.deep:
            return Fitted(effects, [], blend, np.zeros(loss.n_outputs), losses)
        deep = mean_scores(networks, self.X, n_jobs)
        # The residuals of training rows are too small to place a quantile, but they give the
        # totals more exactly than the few held-out rows can.
        if not loss.has_kink:
            blend = blend._replace(intercept=(1 - blend.wide - blend.deep) * centre)
            blended = blend.of(problem.scores(effects, training), deep)
            shift = best_shift(Judge(loss, training), blended)
            blend = blend._replace(intercept=blend.intercept + shift)
        mean = np.average(deep, axis=0, weights=problem.sample_weights)
        return Fitted(effects, networks, blend, mean, losses)

    def _advance(self, parts: float) -> None:
        if self.bar is not None:
            with self._bar_lock:
                self.bar.update(min(parts, self.bar.total - self.bar.n))

    def _train_network(self, number: int, turns: Turns) -> dict[str, Any]:
        def on_progress(share: float) -> None:
            self._advance(share)
            turns.give_way()

        examples, given = self.problem.training, self.problem.validation
        if self.folds is None:
            assert self.X_val is not None and given is not None
            batches = _batch(self.X, examples), _batch(self.X_val, given)
        else:
            shares = self.folds.row_shares(len(examples.y), self.folds.held_by(number))
            batches = _batch(self.X, examples, 1 - shares), _batch(self.X, examples, shares)
        batches = _repeated(batches[0]), batches[1]
        loss, seed = self.problem.loss, self.seeds[number]
        return train_network(self.inputs, loss, *batches, self.sizes, seed, turns.stop, on_progress)

    def _fit_wide(self, examples: Examples, turns: Turns) -> FittedEffects:
        controls = replace(self.problem.controls, n_jobs=turns.spare_cores())
        effects = replace(self.problem, training=examples, controls=controls).solve()
        self._advance(1)
        return effects

    def _held_out_wide(self, effects: FittedEffects, turns: Turns) -> tuple[Examples, np.ndarray]:
        """The held-out rows, and their scores by an additive model that was not fitted on them."""
        examples, held = self.problem.training, self.problem.validation
        if self.folds is not None:
            shares = 1 - self.folds.row_shares(len(examples.y))
            rows = np.flatnonzero(shares)
            effects = self._fit_wide(part_of(examples, rows, shares[rows]), turns)
            held = part_of(examples, self.folds.rows, self.folds.shares)
        assert held is not None
        return held, self.problem.scores(effects, held)

    def _held_out_deep(self, networks: list[dict[str, Any]]) -> np.ndarray:
        """Each held-out row's mean score by the networks that were not trained on it."""
        folds, n_jobs = self.folds, self.problem.controls.n_jobs
        if folds is None:
            assert self.X_val is not None
            return mean_scores(networks, self.X_val, n_jobs)
        totals = np.zeros((len(folds.rows), self.problem.loss.n_outputs))
        counts = np.zeros((len(folds.rows), 1))
        for number, network in enumerate(networks):
            pieces = folds.held_by(number)
            totals[pieces] += network_scores(network, take_rows(self.X, folds.rows[pieces]), n_jobs)
            counts[pieces] += 1
        return totals / counts


def mean_scores(networks: list[Any], X: Csr, n_jobs: int | None) -> np.ndarray:
    total = network_scores(networks[0], X, n_jobs)
    for network in networks[1:]:
        total += network_scores(network, X, n_jobs)
    total /= len(networks)
    return total


def _batch(X: Csr, examples: Examples, shares: np.ndarray | None = None) -> Batch:
    """Of these shares of the rows, or else of all."""
    if shares is not None and examples.frequencies is not None:
        examples = reweighted(examples, shares)
    batch = make_batch(X, examples.y, examples.weights, examples.offsets)
    batch.frequencies = examples.frequencies
    return batch if shares is None else batch.with_rows(np.flatnonzero(shares).astype(np.int64))


def _repeated(batch: Batch) -> Batch:
    """A few rows that stand for many observations can bear as many steps as those would."""
    n_copies = int(min(batch.n_observations(), _ROWS_PER_PASS) / len(batch.rows))
    return batch.with_rows(np.tile(batch.rows, n_copies)) if n_copies > 1 else batch
