"""Trains one small network on a table's inputs, and scores rows with it.

A saved network is a plain perceptron: `weights` (float32, inputs x units) and `intercepts` for each
layer, with SiLU between them. A score is `base + scale * output`, kept within `limits` as
limits.py says.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skdisc._core.csr import Csr
from skdisc._networks import graph
from skdisc._networks.network import Network
from skdisc._networks.state import NetworkWeights
from skdisc._training.batches import Batch
from skdisc._training.losses import Loss
from skdisc._training.row_losses import IDENTITY
from skdisc._wide_deep.inputs import TableInputs
from skdisc._wide_deep.learner import (
    Recipe,
    TableLearner,
    add_node,
    add_product,
    add_select,
    scores_of,
    steps_per_pass,
)
from skdisc._wide_deep.limits import Limits, limited, range_limits

_FIRST_STEPS = 1300  # enough to show whether the table is overfitted
_MIN_PASSES, _MAX_PASSES = 2, 100  # of the first run
_FIRST_DECAY = 0.1
_N_CHECKS = 20  # per run
_PATIENCE = 10  # checks without a gain, after which a run is given up
_EARLY = 12  # a run that is at its best before this check has overfitted
# The factors on passes and decay from each run to the next. Longer runs gain most where there is
# little noise, and take most of the time.
_IF_OVERFITTED = (1.4, 8), (1.4, 3)
_OTHERWISE = (5, 1.5), (2.5, 1)
# Over the root of the held-out rows: a loss this much above the least counts as a tie, which the
# later weights win. More trusts the schedule; less trusts a few rows.
_SLACK = 0.3


class CompiledNetwork(NamedTuple):
    network: Network
    limits: Limits


def train_network(
    inputs: TableInputs,
    loss: Loss,
    training: Batch,
    validation: Batch,
    sizes: Sequence[int],
    seed: int,
    stop: threading.Event,
    on_progress: Callable[[float], None],
) -> dict[str, Any]:
    """The averaged weights that did best on `validation`, over up to three runs.

    A short run comes first. A run that overfits is followed by one with more weight decay, and any
    other by a last, longer one.

    It uses one thread, mostly without the GIL, and changes no argument. `on_progress` gets the
    share of the whole work that was done since its last call. Once `stop` is set, it returns early.
    """
    n_passes = round(_FIRST_STEPS / steps_per_pass(len(training.rows)))
    recipe = Recipe(min(max(n_passes, _MIN_PASSES), _MAX_PASSES), _FIRST_DECAY)
    best: dict[str, Any] = {}
    least, left, is_last = math.inf, 1.0, False
    for run in range(3):
        learner = TableLearner(inputs, loss, training, sizes, recipe, (seed + run) % 2**64)
        share, losses = left if is_last else left / (4 if run else 8), []
        for done, is_due in _stretches(learner, stop):
            if is_due:
                value, confidence = learner.check(validation)
                losses.append(value)
                least = min(least, value)
                if value <= least * (1 + _SLACK / math.sqrt(len(validation.rows))):
                    best = learner.saved(confidence)
            left -= done * share
            on_progress(done * share)
            if losses and len(losses) - np.argmin(losses) > _PATIENCE:
                break
        if is_last or stop.is_set():
            best, limits = best or learner.saved(), learner.limits
            break
        overfitted = np.argmin(losses) < _EARLY
        recipe = _changed(recipe, (_IF_OVERFITTED if overfitted else _OTHERWISE)[run])
        is_last = run == 1 or not overfitted
        del learner  # before the next takes as much memory
    if not stop.is_set():
        on_progress(max(left, 0.0))
    return best | {"limits": limits or _seen_range(best, training)}


def _seen_range(state: dict[str, Any], training: Batch) -> Limits:
    network, lowest, highest = _perceptron(state), math.inf, -math.inf
    for part in training.parts(network.rows_per_call(1024)):
        scores = scores_of(network, part)
        lowest, highest = min(lowest, float(scores.min())), max(highest, float(scores.max()))
    return range_limits(lowest, highest)


def _changed(recipe: Recipe, factors: tuple[float, float]) -> Recipe:
    return Recipe(round(recipe.n_passes * factors[0]), recipe.decay * factors[1])


def _stretches(learner: TableLearner, stop: threading.Event) -> Iterator[tuple[float, bool]]:
    """Train. After each kernel call, give its share of the run, and whether a check is due."""
    state, total = learner.state, learner.n_rows
    for check in range(1, _N_CHECKS + 1):
        due = total * check // _N_CHECKS
        while (before := state.steps) < due and not stop.is_set():
            learner.train(due - before)
            yield (state.steps - before) / total, state.steps >= due


def compile_network(state: dict[str, Any]) -> CompiledNetwork:
    """A form of a saved network that `network_scores` takes faster."""
    return CompiledNetwork(_perceptron(state), state["limits"])


def _perceptron(state: dict[str, Any]) -> Network:
    nodes: list[graph.Node] = []
    arrays = {}
    source = first = add_select(nodes, 0, len(state["weights"][0]))
    for weights, intercept in zip(state["weights"], state["intercepts"], strict=True):
        if source != first:
            source = add_node(nodes, graph.SILU, nodes[source]["width"], source)
        bias = add_node(nodes, graph.BIAS, len(intercept), intercept=True)
        source = add_product(nodes, source, bias)
        arrays[bias], arrays[source] = intercept[None], weights
    lengths = {first + 2: state["row_length"]}
    stored = NetworkWeights(arrays, {}, state["base"], state["scale"], lengths)
    return Network(nodes, stored, {})


def network_scores(
    state: dict[str, Any] | CompiledNetwork, X: Csr, n_jobs: int | None
) -> np.ndarray:
    """Rows x outputs, in the score's own unit and without offsets."""
    network, limits = state if isinstance(state, CompiledNetwork) else compile_network(state)
    scores = np.empty((X.shape[0], network.nodes[-1]["width"]))
    network.predict(X, None, IDENTITY, scores, n_jobs)
    return limited(scores, limits)
