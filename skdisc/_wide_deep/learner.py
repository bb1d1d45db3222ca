"""One run of AdamW on a network for a table, with the engine's nodes.

The recipe owes much to RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skdisc._core.csr import take_rows
from skdisc._core.memory import aligned_array, check_memory
from skdisc._networks import graph
from skdisc._networks.basis import FEATURE, plain_weights
from skdisc._networks.learner import Schedule, Step, Training
from skdisc._networks.network import Network
from skdisc._networks.state import InputCounts, NetworkState
from skdisc._training import row_order
from skdisc._training.batches import Batch
from skdisc._training.losses import Loss
from skdisc._training.optimizers import make_rule, slot_count
from skdisc._training.row_losses import IDENTITY
from skdisc._wide_deep.inputs import TableInputs
from skdisc._wide_deep.limits import limited, odds_limits

_RATE = 0.02  # lower needs more steps; higher makes the result noisier
_SCALE_RATE = 4.0  # times _RATE; a faster scale silences a useless field sooner
_ID_RATE = 0.5  # times _RATE; faster ids memorise their rows before the other fields are learnt
_DROPOUT = 0.05  # more helps noisy tables less than weight decay does, and hurts the others
_ID_DROPOUT = 0.2  # which also teaches the network what to do without a known id
_RAMP_FACTOR = 0.25  # higher lets a number's curve bend sooner, and overfit sooner
_AVERAGING = 0.01  # per step; less is steadier, and lags further
_WARM_UP, _COOL_DOWN = 0.03, 0.6  # shares of the steps
_BATCH = 128
_MANY_ROWS = 30_000  # from which batches are twice as large: fewer steps, but cheaper rows
# Of a squared gradient, over the steps so far. Less lets faint gradients, as of rare columns and of
# rows that are already right, take full steps; more slows all learning.
_FLOOR = 0.3
_CONFIDENCE_STEP = 1.15  # finer would need more checks to get as far


class Recipe(NamedTuple):
    n_passes: int
    decay: float  # AdamW's


def steps_per_pass(n_rows: int) -> int:
    return math.ceil(n_rows / (_BATCH if n_rows < _MANY_ROWS else 2 * _BATCH))


def add_node(
    nodes: list[graph.Node], kind: int, width: int, a: int = -1, b: int = -1, **more: Any
) -> int:
    nodes.append({"kind": kind, "a": a, "b": b, "width": width, "layer": "A network", **more})
    return len(nodes) - 1


def add_select(nodes: list[graph.Node], start: int, stop: int) -> int:
    return add_node(
        nodes, graph.SELECT, stop - start, runs=np.array([[start, stop, 0, 1]], np.int64)
    )


def add_product(nodes: list[graph.Node], source: int, total: int, **more: Any) -> int:
    kind = graph.SPARSE_PRODUCT if nodes[source]["kind"] < graph.DENSIFY else graph.DENSE_PRODUCT
    return add_node(nodes, kind, nodes[total]["width"], source, total, **more)


def scores_of(network: Network, part: Batch) -> np.ndarray:
    """Without offsets or limits, in one kernel call."""
    scores = np.empty((len(part.rows), network.nodes[-1]["width"]))
    with network.running() as runner:
        runner.predict(part.X, part.rows, None, IDENTITY, scores)
    return scores


def _features(inputs: TableInputs, training: Batch) -> tuple[np.ndarray, np.ndarray]:
    """What basis.pxd needs of the columns before the ids, and each column's number of entries."""
    counts, means = np.zeros(inputs.width), np.zeros(inputs.width)
    for batch in training.parts():
        rows = take_rows(batch.X, batch.rows)
        counts += np.bincount(rows.indices, minlength=inputs.width)
        means += np.bincount(rows.indices, rows.data, inputs.width) / len(training.rows)
    parts = [part for part in inputs.parts if part["kind"] != "ids"]
    features = np.zeros(sum(part["width"] for part in parts), FEATURE)
    features["factor"], features["centre"] = 1, means[: len(features)]
    for number, part in enumerate(parts):
        own = features[part["start"] : part["start"] + part["width"]]
        own["field"] = number
        if part["kind"] == "number":
            own["factor"][1:], own["continues"][2:] = _RAMP_FACTOR, True
            own["centre"][:0:-1] = own["centre"][:0:-1].cumsum()
    return features, counts


class TableLearner:
    """The network in training. Its first layer has a product for the ids and one for the rest."""

    def __init__(
        self,
        inputs: TableInputs,
        loss: Loss,
        training: Batch,
        sizes: Sequence[int],
        recipe: Recipe,
        seed: int,
    ) -> None:
        targets, n_rows = loss.summarise(training, None), len(training.rows)
        self.loss = loss = loss.scaled(targets, True)
        self.state = NetworkState(
            seed=seed, targets=targets, base=loss.first_intercept(training), scale=loss.score_unit
        )
        self.batch = training.with_rows(training.rows.copy())
        self.steps_per_pass, self.decay = steps_per_pass(n_rows), recipe.decay
        self.n_rows = total = recipe.n_passes * n_rows
        self.generator = np.random.default_rng(seed)
        self.nodes: list[graph.Node] = []
        self.steps: dict[int, Step] = {}
        self.confidence = 1.0
        self.limits = None if loss.has_dispersion else odds_limits(training, self.state.base)
        widths = [*sizes, loss.n_outputs]
        n_weights = np.dot([float(inputs.width), *sizes], widths)
        check_memory(28 * int(n_weights), "A network", "Use smaller hidden_layer_sizes.")
        self.layers = [self._first_layer(inputs, training, widths[0])]
        for width in widths[1:]:
            self.layers.append(self._later_layer(width))
        self.network = Network(self.nodes, self.state.weights(), {})
        size = math.ceil(n_rows / self.steps_per_pass)  # leaves no tiny last batch
        schedule = Schedule(_WARM_UP * total, _COOL_DOWN * total, total)
        self.training = Training(loss, self.steps, size, n_rows / targets.weight, schedule)

    def _first_layer(self, inputs: TableInputs, training: Batch, width: int) -> list[int]:
        """Ramps and ids start at zero, so that the network is smooth until the data say more."""
        nodes, (features, counts) = self.nodes, _features(inputs, training)
        n_dense, is_random = len(features), features["factor"] != np.float32(_RAMP_FACTOR)
        bound = 1 / math.sqrt(max(is_random.sum(), 1))
        if n_dense:
            scales = add_node(nodes, graph.BIAS, int(features["field"][-1]) + 1, intercept=True)
            self._start(scales, np.ones((1, nodes[scales]["width"])), _SCALE_RATE, 0)
        layer = [self._bias(width, bound)]
        if n_dense:
            source = add_select(nodes, 0, n_dense)
            layer.append(add_product(nodes, source, layer[-1], features=features, scales=scales))
            weights = self._uniform(bound, n_dense, width) * is_random[:, None]
            self._start(layer[-1], weights, 1, self.decay, counts[:n_dense])
        if n_dense < inputs.width:
            source = add_select(nodes, n_dense, inputs.width)
            source = add_node(
                nodes, graph.DROP_SPARSE, nodes[source]["width"], source, rate=_ID_DROPOUT
            )
            layer.append(add_product(nodes, source, layer[-1]))
            weights = np.broadcast_to(0.0, (inputs.width - n_dense, width))
            self._start(layer[-1], weights, _ID_RATE, self.decay, counts[n_dense:])
        return layer

    def _later_layer(self, width: int) -> list[int]:
        nodes, n_inputs = self.nodes, self.nodes[-1]["width"]
        source = add_node(nodes, graph.SILU, n_inputs, len(nodes) - 1)
        source = add_node(nodes, graph.DROP_DENSE, n_inputs, source, rate=_DROPOUT)
        bound = 1 / math.sqrt(n_inputs)
        bias = self._bias(width, bound)
        product = add_product(nodes, source, bias)
        self._start(product, self._uniform(bound, n_inputs, width), 1, self.decay)
        return [bias, product]

    def _bias(self, width: int, bound: float) -> int:
        number = add_node(self.nodes, graph.BIAS, width, intercept=True)
        self._start(number, self._uniform(bound, 1, width), 1, 0)
        return number

    def _uniform(self, bound: float, *shape: int) -> np.ndarray:
        return self.generator.uniform(-bound, bound, shape)

    def _start(
        self,
        number: int,
        weights: np.ndarray,
        speed: float,
        decay: float,
        counts: np.ndarray | None = None,
    ) -> None:
        """Give a node its first weights and its rule. `counts` are those of a table's columns."""
        (n_inputs, width), n_slots = weights.shape, slot_count("adamw", False) - 1
        shape, moments = (n_slots, n_inputs, width), None
        if counts is not None:
            shape, moments = (n_inputs, n_slots, width), counts[:, None]
            self.state.counts[number] = InputCounts(counts > 0, moments, float(counts.sum()))
        self.state.slots[number] = aligned_array(shape, np.float32, zeroed=True)
        self.state.by_input(number)[:, :2] = weights[:, None]
        rule = make_rule("adamw", _RATE * speed, None, 0.0, False, 0)
        rule = replace(rule, floor=_FLOOR, averaging=_AVERAGING * self.steps_per_pass)
        decay *= self.steps_per_pass
        self.steps[number] = Step(rule, 0.0, None, False, 1.0, math.inf, None, moments, decay)

    def train(self, n_rows: int) -> None:
        """Make one short kernel call, on whole batches, for about this many rows at most."""
        state, batch, size = self.state, self.batch, self.training.batch_size
        start = state.steps % len(batch.rows)
        if start == 0:
            row_order.shuffle(batch.rows, state.seed, state.steps + 1)
        n_rows = min(size * math.ceil(n_rows / size), self.network.rows_per_call(size))
        stop = min(start + n_rows, len(batch.rows))
        with self.network.running() as runner:
            runner.train(state, batch, start, stop, self.training)
        state.steps += stop - start

    def total_loss(self, batch: Batch) -> float:
        with self.network.running() as runner:
            parts = batch.parts(self.network.rows_per_call(1024))
            return sum(runner.total_loss(part, self.loss)[0] for part in parts)

    def check(self, batch: Batch) -> tuple[float, float]:
        """The loss, and the factor on the output that it was taken with.

        A classifier grows overconfident while it still learns to tell the classes apart, so it is
        judged at its best temperature (Berta and others, 2025). One call moves that by a step.
        """
        if self.limits is None:
            return self.total_loss(batch), 1.0
        factors = sorted({min(self.confidence * _CONFIDENCE_STEP**k, 1.0) for k in (-1, 0, 1)})
        totals, base = np.zeros(len(factors)), self.state.base
        for part in batch.parts(self.network.rows_per_call(1024)):
            outputs, weights = scores_of(self.network, part) - base, part.row_weights()
            for k, factor in enumerate(factors):
                scores = limited(base + factor * outputs, self.limits)
                scores += 0 if part.offsets is None else part.offsets[part.rows]
                losses = self.loss.evaluate(scores, part.y[part.rows])[0]
                totals[k] += np.sum(losses if weights is None else losses * weights)
        self.confidence = factors[totals.argmin()]
        return float(totals.min()), self.confidence

    def saved(self, confidence: float = 1.0) -> dict[str, Any]:
        arrays = self.network.weights.arrays
        weights, intercepts = [], []
        for bias, *products in self.layers:
            tables, intercept = [arrays[number] for number in products], arrays[bias][0].copy()
            if "features" in (node := self.nodes[products[0]]):
                tables[0], shift = plain_weights(
                    node["features"], arrays[node["scales"]], tables[0]
                )
                intercept += shift
            weights.append(np.concatenate(tables))
            intercepts.append(intercept)
        return {
            "weights": weights,
            "intercepts": intercepts,
            "base": self.state.base,
            "scale": float(self.state.scale * confidence),
            "row_length": sum(self.network.weights.row_lengths.values()),
        }
