"""Trains one small network on a table's inputs, and scores rows with it.

A saved network is a plain perceptron: `weights` (float32, inputs x units) and `intercepts` for each
layer, with SiLU between them. A score is `base + scale * output`, kept within `limits` as
limits.py says.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skdisc import nn
from skdisc._networks.basis import Standardised
from skdisc._networks.mlp import SparseMLPRegressor
from skdisc._networks.network import Network
from skdisc._networks.state import NetworkWeights
from skdisc._training import loop
from skdisc._training.batches import Batch
from skdisc._training.losses import Loss
from skdisc._wide_deep.inputs import TableInputs
from skdisc._wide_deep.learner import TableLearner, perceptron_graph, steps_per_pass
from skdisc._wide_deep.limits import range_limits

# The loop's passes are the rounds of a run, after each of which the weights are validated.
SETTINGS = SparseMLPRegressor(
    optimizer="adamw",
    weight_decay=0.1,
    max_iter=20,
    tol=0.0,
    early_stopping=True,
    n_iter_no_change=10,
    shuffle=False,
    n_jobs=1,
)._settings(None)

_FIRST_STEPS = 1300  # enough to show whether the table is overfitted
_MIN_PASSES, _MAX_PASSES = 2, 100  # of the first run
_EARLY = 12  # a run that is at its best before this round has overfitted
# The factors on passes and decay from each run to the next. Longer runs gain most where there is
# little noise, and take most of the time.
_IF_OVERFITTED = (1.4, 8), (1.4, 3)
_OTHERWISE = (5, 1.5), (2.5, 1)
# Over the root of the held-out rows: a loss this much above the least counts as a tie, which the
# later weights win. More trusts the schedule; less trusts a few rows.
_SLACK = 0.3


def train_network(
    inputs: TableInputs,
    loss: Loss,
    training: Batch,
    validation: Batch,
    sizes: Sequence[int],
    seed: int,
    on_progress: Callable[[float], None],
) -> dict[str, Any]:
    """The averaged weights that did best on `validation`, over up to three runs.

    A short run comes first. A run that overfits is followed by one with more weight decay, and any
    other by a last, longer one.

    It uses one thread, mostly without the GIL, and changes no argument. `on_progress` gets the
    share of the whole work that was done since its last call.
    """
    best: dict[str, Any] = {}
    min_loss, work_left = math.inf, 1.0

    def validate(learner: Any, batches: Any) -> float:
        nonlocal best, min_loss
        value = learner.calibrated_loss(batches)
        min_loss = min(min_loss, value)
        if not best or value <= min_loss * (1 + _SLACK / math.sqrt(len(validation.rows))):
            best = learner.perceptron() | {"limits": learner.limits}
        return value

    def advance(work_of_run: float, share: float) -> None:
        nonlocal work_left
        work_left -= share * work_of_run
        on_progress(share * work_of_run)

    n_passes = round(_FIRST_STEPS / steps_per_pass(len(training.rows)))
    n_passes, settings, is_last = min(max(n_passes, _MIN_PASSES), _MAX_PASSES), SETTINGS, False
    for run in range(3):
        report = partial(advance, work_left if is_last else work_left / (4 if run else 8))
        learner = TableLearner(
            inputs, loss, training, sizes, settings, n_passes, seed + run, report
        )
        history = loop.train(
            learner, learner.next_round, settings, validation=validation, score=validate, warn=False
        )
        del learner  # before the next takes as much memory
        if is_last:
            break
        overfitted = bool(np.argmin(history.watched) < _EARLY)
        more_passes, more_decay = (_IF_OVERFITTED if overfitted else _OTHERWISE)[run]
        n_passes, is_last = round(n_passes * more_passes), run == 1 or not overfitted
        settings = replace(settings, weight_decay=settings.weight_decay * more_decay)
    on_progress(max(work_left, 0.0))
    if best["limits"] is None:
        scores = compile_network(best).scores(replace(training, offsets=None), 1)
        best["limits"] = range_limits(float(scores.min()), float(scores.max()))
    return best


def compile_network(state: dict[str, Any]) -> Network:
    """Of a saved network, without its limits."""
    tables, intercepts = state["weights"], state["intercepts"]
    widths = [len(intercept) for intercept in intercepts]
    graph = perceptron_graph(Standardised(nn.SparseData()), len(tables[0]), widths, SETTINGS)
    products = [number for number, node in enumerate(graph.nodes) if "bias" in node]
    arrays = {}
    for number, table, intercept in zip(products, tables, intercepts, strict=True):
        arrays[number], arrays[graph.nodes[number]["bias"]] = table, intercept[None]
    lengths = {products[0]: state["row_length"]}
    weights = NetworkWeights(arrays, {}, state["base"], state["scale"], lengths)
    return Network(graph.nodes, weights, {})
