"""Trains one small network on a table's inputs, and scores rows with it.

A saved network is a plain perceptron: `weights` (float32, inputs x units) and `intercepts` for each
layer, with SiLU between them. A score is `base + scale * output`.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skdisc._core.csr import Csr, take_rows
from skdisc._core.memory import aligned_array, check_memory
from skdisc._networks import graph
from skdisc._networks.basis import FEATURE, plain_weights
from skdisc._networks.learner import Schedule, Step, Training
from skdisc._networks.network import Network
from skdisc._networks.state import InputCounts, NetworkState, NetworkWeights
from skdisc._training import row_order
from skdisc._training.batches import Batch
from skdisc._training.losses import Loss
from skdisc._training.optimizers import make_rule, slot_count
from skdisc._training.row_losses import IDENTITY
from skdisc._wide_deep.inputs import TableInputs

_RATE = 0.01
_SCALE_RATE = 4.0  # times _RATE; a faster scale silences a useless field sooner
_ID_RATE = 3.0  # times _RATE, as an id moves only in the batches that hold it
_DECAY = 0.1
_ID_DECAY = 0.1
_DROPOUT = 0.05
_ID_DROPOUT = 0.1  # which also teaches the network what to do without a known id
_RAMP_FACTOR = 0.5  # higher lets a number's curve bend sooner, and overfit sooner
_AVERAGING = 0.01  # per step
_STEPS = 3000
_FEWEST_PASSES, _MOST_PASSES = 4, 150
_WARM_UP, _COOL_DOWN = 0.03, 0.6  # shares of the steps
_N_CHECKS = 50
_BATCH = 128
_INIT = 1.0
_FLOOR = 1e-12  # of a squared gradient


def train_network(
    inputs: TableInputs,
    loss: Loss,
    training: Batch,
    validation: Batch | None,
    sizes: Sequence[int],
    seed: int,
    stop: threading.Event,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """The averaged weights that did best on `validation`, or else the last ones.

    It uses one thread, mostly without the GIL, and changes no argument. `on_progress` gets the
    share of the whole work that was done since its last call. Once `stop` is set, it returns early.
    """
    training = training.with_rows(training.rows.copy())
    learner = _Learner(inputs, loss, training, sizes, seed)
    n_rows, total = len(training.rows), learner.schedule.total
    between = learner.batch_size * math.ceil(total / _N_CHECKS / learner.batch_size)
    longest, due = learner.network.rows_per_call(learner.batch_size), between
    best, least = None, math.inf
    while (done := learner.state.steps) < total and not stop.is_set():
        position = done % n_rows
        if position == 0:
            row_order.shuffle(training.rows, seed, done + 1)
        end = min(position + min(longest, between), n_rows)
        learner.train(training, position, end)
        if validation is not None and learner.state.steps >= min(due, total):
            due += between
            if (value := learner.total_loss(validation)) < least:
                best, least = learner.saved(), value
        if on_progress is not None:
            on_progress((end - position) / total)
    return best or learner.saved()


def compile_network(state: dict[str, Any]) -> Network:
    """A form of a saved network that `network_scores` takes faster."""
    nodes: list[graph.Node] = []
    arrays = {}
    source = first = _select(nodes, 0, len(state["weights"][0]))
    for weights, intercept in zip(state["weights"], state["intercepts"], strict=True):
        if source != first:
            source = _add(nodes, graph.SILU, nodes[source]["width"], source)
        bias = _add(nodes, graph.BIAS, len(intercept), intercept=True)
        source = _product(nodes, source, bias)
        arrays[bias], arrays[source] = intercept[None], weights
    lengths = {first + 2: state["row_length"]}
    return Network(nodes, NetworkWeights(arrays, {}, state["base"], state["scale"], lengths), {})


def network_scores(state: dict[str, Any] | Network, X: Csr, n_jobs: int | None) -> np.ndarray:
    """Rows x outputs, in the score's own unit and without offsets."""
    network = state if isinstance(state, Network) else compile_network(state)
    scores = np.empty((X.shape[0], network.nodes[-1]["width"]))
    network.predict(X, None, IDENTITY, scores, n_jobs)
    return scores


def _add(
    nodes: list[graph.Node], kind: int, width: int, a: int = -1, b: int = -1, **more: Any
) -> int:
    nodes.append({"kind": kind, "a": a, "b": b, "width": width, "layer": "A network", **more})
    return len(nodes) - 1


def _select(nodes: list[graph.Node], start: int, stop: int) -> int:
    return _add(nodes, graph.SELECT, stop - start, runs=np.array([[start, stop, 0, 1]], np.int64))


def _product(nodes: list[graph.Node], source: int, total: int, **more: Any) -> int:
    kind = graph.SPARSE_PRODUCT if nodes[source]["kind"] < graph.DENSIFY else graph.DENSE_PRODUCT
    return _add(nodes, kind, nodes[total]["width"], source, total, **more)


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


class _Learner:
    """The network in training. Its first layer has a product for the ids and one for the rest."""

    def __init__(
        self, inputs: TableInputs, loss: Loss, training: Batch, sizes: Sequence[int], seed: int
    ) -> None:
        targets, n_rows = loss.summarise(training, None), len(training.rows)
        self.loss = loss = loss.scaled(targets, True)
        self.state = NetworkState(
            seed=seed, targets=targets, base=loss.first_intercept(training), scale=loss.score_unit
        )
        self.batch_size = _BATCH if n_rows < 30_000 else 2 * _BATCH
        self.steps_per_pass = math.ceil(n_rows / self.batch_size)
        self.batch_size = math.ceil(n_rows / self.steps_per_pass)  # leaves no tiny last batch
        n_passes = min(max(round(_STEPS / self.steps_per_pass), _FEWEST_PASSES), _MOST_PASSES)
        total = n_passes * n_rows
        self.schedule = Schedule(_WARM_UP * total, _COOL_DOWN * total, total)
        self.generator = np.random.default_rng(seed)
        self.nodes: list[graph.Node] = []
        self.steps: dict[int, Step] = {}
        self.width = inputs.width
        widths = [*sizes, loss.n_outputs]
        n_weights = np.dot([float(inputs.width), *sizes], widths)
        check_memory(28 * int(n_weights), "A network", "Use smaller hidden_layer_sizes.")
        self.layers = [self._first_layer(inputs, training, widths[0])]
        for width in widths[1:]:
            self.layers.append(self._later_layer(width))
        self.network = Network(self.nodes, self.state.weights(), {})
        self.training = Training(
            loss, self.steps, self.batch_size, targets.rows / targets.weight, self.schedule
        )

    def _first_layer(self, inputs: TableInputs, training: Batch, width: int) -> list[int]:
        """Ramps and ids start at zero, so that the network is smooth until the data say more."""
        nodes, (features, counts) = self.nodes, _features(inputs, training)
        n_dense, is_random = len(features), features["factor"] == 1
        for part in inputs.parts:
            if part["kind"] == "number":
                is_random[part["start"] + 1 : part["start"] + part["width"]] = False
        bound = 1 / math.sqrt(max(is_random.sum(), 1))
        if n_dense:
            scales = _add(nodes, graph.BIAS, int(features["field"][-1]) + 1, intercept=True)
            self._start(scales, np.ones((1, nodes[scales]["width"])), _SCALE_RATE, 0)
        layer = [self._bias(width, bound)]
        if n_dense:
            source = _select(nodes, 0, n_dense)
            layer.append(_product(nodes, source, layer[-1], features=features, scales=scales))
            weights = self._uniform(bound, n_dense, width) * is_random[:, None]
            self._start(layer[-1], weights, 1, _DECAY, counts[:n_dense])
        if n_dense < inputs.width:
            source = _select(nodes, n_dense, inputs.width)
            source = _add(
                nodes, graph.DROP_SPARSE, nodes[source]["width"], source, rate=_ID_DROPOUT
            )
            layer.append(_product(nodes, source, layer[-1]))
            weights = np.broadcast_to(0.0, (inputs.width - n_dense, width))
            self._start(layer[-1], weights, _ID_RATE, _ID_DECAY, counts[n_dense:])
        return layer

    def _later_layer(self, width: int) -> list[int]:
        nodes, n_inputs = self.nodes, self.nodes[-1]["width"]
        source = _add(nodes, graph.SILU, n_inputs, len(nodes) - 1)
        if _DROPOUT:
            source = _add(nodes, graph.DROP_DENSE, n_inputs, source, rate=_DROPOUT)
        bound = _INIT / math.sqrt(n_inputs)
        bias = self._bias(width, bound)
        product = _product(nodes, source, bias)
        self._start(product, self._uniform(bound, n_inputs, width), 1, _DECAY)
        return [bias, product]

    def _bias(self, width: int, bound: float) -> int:
        number = _add(self.nodes, graph.BIAS, width, intercept=True)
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

    def train(self, batch: Batch, start: int, stop: int) -> None:
        with self.network.running() as runner:
            runner.train(self.state, batch, start, stop, self.training)
        self.state.steps += stop - start

    def total_loss(self, batch: Batch) -> float:
        with self.network.running() as runner:
            parts = batch.parts(self.network.rows_per_call(1024))
            return sum(runner.total_loss(part, self.loss)[0] for part in parts)

    def saved(self) -> dict[str, Any]:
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
            "scale": float(self.state.scale),
            "row_length": sum(self.network.weights.row_lengths.values()),
        }
