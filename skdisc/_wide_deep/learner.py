"""One run of AdamW on a network for a table.

The recipe owes much to RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skdisc import nn
from skdisc._core.memory import check_memory
from skdisc._networks.basis import Standardised, plain_weights
from skdisc._networks.graph import SPARSE_PRODUCT, Graph, compile_graph
from skdisc._networks.learner import NetworkLearner, Schedule, Step, Training
from skdisc._networks.network import Network
from skdisc._training import loop
from skdisc._training.batches import Batch
from skdisc._training.losses import Loss
from skdisc._training.settings import Settings
from skdisc._wide_deep.input_parts import RAMP_FACTOR, basis_features
from skdisc._wide_deep.inputs import TableInputs
from skdisc._wide_deep.limits import limited, odds_limits

_RATE = 0.02  # lower needs more steps; higher makes the result noisier
_SCALE_RATE = 4 * _RATE  # a faster scale silences a useless field sooner
_ID_RATE = _RATE / 2  # faster ids memorise their rows before the other fields are learnt
_DROPOUT = 0.05  # more helps noisy tables less than weight decay does, and hurts the others
_ID_DROPOUT = 0.2  # which also teaches the network what to do without a known id
_AVERAGING = 0.01  # per step; less is steadier, and lags further
_WARM_UP, _COOL_DOWN = 0.03, 0.6  # shares of the steps
_BATCH = 128
_MANY_ROWS = 30_000  # from which batches are twice as large: fewer steps, but cheaper rows
# Of a squared gradient, over the steps so far. Less lets faint gradients, as of rare columns and of
# rows that are already right, take full steps; more slows all learning.
_FLOOR = 0.3
_CONFIDENCE_STEP = 1.15  # finer would need more checks to get as far


def steps_per_pass(n_rows: int) -> int:
    return math.ceil(n_rows / (_BATCH if n_rows < _MANY_ROWS else 2 * _BATCH))


def perceptron_graph(
    inputs: Any, n_inputs: int, widths: Sequence[int], settings: Settings, dropout: float = 0.0
) -> Graph:
    """The last of the `widths` is the output's."""
    layer = nn.Linear(inputs, widths[0])
    for width in widths[1:]:
        hidden = nn.SiLU(layer)
        layer = nn.Linear(nn.DropOut(hidden, dropout) if dropout else hidden, width)
    return compile_graph(layer, Graph(settings, n_inputs, None, None, widths[-1], None))


class TableLearner(NetworkLearner):
    """A started learner, whose run is `settings.max_iter` rounds of `next_round`.

    `on_progress` gets the share of the run that each kernel call made.
    """

    def __init__(
        self,
        inputs: TableInputs,
        loss: Loss,
        training: Batch,
        sizes: Sequence[int],
        settings: Settings,
        n_passes: int,
        seed: int,
        on_progress: Callable[[float], None],
    ) -> None:
        widths, n_rows = [*sizes, loss.n_outputs], len(training.rows)
        n_weights = np.dot([float(inputs.width), *sizes], widths)
        check_memory(28 * int(n_weights), "A network", "Use smaller hidden_layer_sizes.")
        layers = _input_layers(inputs, training)
        graph = perceptron_graph(layers, inputs.width, widths, settings, _DROPOUT)
        self.generator = np.random.default_rng(seed)
        _initialise(graph, self.generator)
        self.steps_per_pass = steps_per_pass(n_rows)
        super().__init__(graph, loss, size := math.ceil(n_rows / self.steps_per_pass))
        self.start(seed)
        super().observe(training)
        self.training, self.queue, self.on_progress = training, training.rows[:0], on_progress
        self.round_size = size * math.ceil(n_passes * self.steps_per_pass / settings.max_iter)
        self.confidence = 1.0
        self.limits = None if loss.has_dispersion else odds_limits(training, self.state.base)

    def next_round(self) -> list[Batch]:
        """The next rows of an endless series of shuffled passes."""
        n_passes = math.ceil((self.round_size - len(self.queue)) / len(self.training.rows))
        if n_passes > 0:
            passes = self.generator.permuted(np.tile(self.training.rows, (n_passes, 1)), axis=1)
            self.queue = np.r_[self.queue, passes.ravel()]
        rows, self.queue = np.split(self.queue, [self.round_size])
        return [self.training.with_rows(rows)]

    def observe(self, batch: Batch) -> None:
        """All the rows were observed at the start."""

    def snapshot(self) -> Any:
        """None, as the best weights are chosen over several runs."""

    def train(self, batch: Batch, position: int, epoch: int) -> tuple[int, float, float]:
        stop, total, weight = super().train(batch, position, 0)
        self.on_progress((stop - position) / (self.round_size * self.settings.max_iter))
        return stop, total, weight

    def _training(self, network: Network, epoch: int) -> Training:
        total = self.round_size * self.settings.max_iter
        schedule = Schedule(_WARM_UP * total, _COOL_DOWN * total, total)
        return replace(super()._training(network, epoch), schedule=schedule)

    def _step(self, network: Network, number: int, epoch: int) -> Step:
        step, averaging = super()._step(network, number, epoch), _AVERAGING * self.steps_per_pass
        return replace(step, rule=replace(step.rule, floor=_FLOOR, averaging=averaging))

    def calibrated_loss(self, batches: Iterable[Batch]) -> float:
        """The mean loss, with the output multiplied by `confidence`.

        A classifier grows overconfident while it still learns to tell the classes apart, so it is
        judged at its best temperature (Berta and others, 2025). One call moves that by a step.
        """
        if self.limits is None:
            return loop.mean_loss(self, batches)
        (batch,), base = batches, self.state.base
        outputs = self.network().scores(replace(batch, offsets=None), 1) - base
        offsets = 0 if batch.offsets is None else batch.offsets[batch.rows]
        means = {}
        for factor in sorted({min(self.confidence * _CONFIDENCE_STEP**k, 1) for k in (-1, 0, 1)}):
            scores = limited(base + factor * outputs, self.limits) + offsets
            losses = self.loss.evaluate(scores, batch.y[batch.rows])[0]
            means[factor] = float(np.average(losses, weights=batch.row_weights()))
        self.confidence = min(means, key=means.__getitem__)
        return means[self.confidence]

    def perceptron(self) -> dict[str, Any]:
        """A copy of the averaged weights, as network.py saves them."""
        fitted, tables, shifts = self.state.weights(), defaultdict(list), {}
        for number, node in enumerate(self.graph.nodes):
            if "features" in node:
                scales, weights = fitted.arrays[node["scales"]], fitted.arrays[number]
                table, shifts[node["bias"]] = plain_weights(node["features"], scales, weights)
                tables[node["bias"]].append(table)
            elif "bias" in node:
                tables[node["bias"]].append(fitted.arrays[number])
        return {
            "weights": [np.concatenate(parts) for parts in tables.values()],
            "intercepts": [np.float32(fitted.arrays[n][0] + shifts.get(n, 0)) for n in tables],
            "base": fitted.base,
            "scale": float(fitted.scale * self.confidence),
            "row_length": sum(fitted.row_lengths.values()),
        }


def _input_layers(inputs: TableInputs, training: Batch) -> list[Standardised]:
    """One for the numbers and categories, and one for the ids."""
    features, layers = basis_features(inputs.parts, training), []
    if n_dense := len(features):
        layers.append(Standardised(nn.SparseData(columns=range(n_dense)), features))
    if ids := range(n_dense, inputs.width):
        layers.append(Standardised(nn.DropOut(nn.SparseData(columns=ids), _ID_DROPOUT)))
    return layers


def _initialise(graph: Graph, generator: np.random.Generator) -> None:
    """Set each node's learning rate and first weights.

    Ramps and ids start at zero, so that the network is smooth until the data say more.
    """
    first: dict[int, tuple[float, Any]] = {}
    for number, node in enumerate(graph.nodes):
        if "bias" not in node:
            continue
        is_random = np.ones((graph.nodes[node["a"]]["width"], 1), bool)
        if "features" in node:
            is_random[node["features"]["factor"] == RAMP_FACTOR] = False
            first[node["scales"]] = _SCALE_RATE, np.ones((1, 1))
        elif node["kind"] == SPARSE_PRODUCT:
            first[number] = _ID_RATE, np.zeros((1, 1))
            first.setdefault(node["bias"], (_RATE, generator.uniform(-1, 1, (1, node["width"]))))
            continue
        bound = 1 / math.sqrt(is_random.sum())
        weights = generator.uniform(-bound, bound, (len(is_random) + 1, node["width"]))
        first[node["bias"]], first[number] = (_RATE, weights[:1]), (_RATE, weights[1:] * is_random)
    for number, (rate, table) in first.items():
        graph.blocks[number] = replace(graph.blocks[number], learning_rate=rate, first_table=table)
