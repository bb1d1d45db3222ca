"""A network in training: its state, its "auto" settings, and its calls to the kernels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdisc._core.memory import aligned_array, check_memory, reserving
from skdisc._core.threads import thread_count
from skdisc._networks import runner as kernel
from skdisc._networks.graph import BIAS, LOOKUP, SCALE, SPARSE_PRODUCT, TABLES, Block, Graph
from skdisc._networks.inputs import SETTLED, observe_inputs, touched_inputs
from skdisc._networks.network import Network, cross_layouts
from skdisc._training.batches import Batch
from skdisc._training.columns import Selection, seen_chunks
from skdisc._training.losses import Loss, scaled_loss, starting_intercept, summarise_targets
from skdisc._training.optimizers import AVERAGE, WEIGHT, Rule, make_rule, slot_count

_STEP = 0.3  # the "auto" learning rate of a unit with one input
_STEP_FACTORS = {"adam": 0.1}
_SMALLEST_GRADIENT = 0.1  # lower than a linear model's, as later layers shrink the gradients
_FIRST_SPREAD = 0.3  # of what a table adds to a unit; a rare column's first weights are noise
_DENSE_INPUT = 0.25  # how much one counts toward a unit's inputs

_LARGEST_BATCH = 256
_TEMPERING_ROWS = 300  # on a handful of rows, the "auto" penalty would silence the network
_BYTES_PER_INPUT = 9  # of a table's row, besides its slots
_NARROWER = "Use fewer units, or fewer columns, for example with a smaller out_bits or hash_bits."


@dataclass(frozen=True, slots=True)
class Step:
    """How the kernel steps one node's weights."""

    rule: Rule
    strength: float  # of the penalty in a whole pass; multiplied by `alphas`, if given
    alphas: np.ndarray | None
    raw: bool  # the penalty is on the weights of the raw columns and y, not on those stored
    gain: float
    priors: np.ndarray | None
    moments: np.ndarray | None


class NetworkLearner:
    """Implements `Learner`. Its state is one flat dict, in which n is a node's number:

    - n/slots: float32 averages, weights and optimizer state, as in optimizers.pxd but without
      SHARE. Inputs x slots x units for a table, else slots x inputs x units. n/rule names them;
    - n/moments, n/entries: of a table's input columns, as in `LinearLearner`;
    - n/seen: whether each row of a table has been started. Until then it is zero;
    - n/scaling, n/centred: a SCALE node's factors and centres, once it has seen a value other
      than 1. Stored weights go with the scaled columns;
    - base, scale: a score is base + scale * the last node's output;
    - seed, steps, targets: as in `LinearLearner`.
    """

    def __init__(
        self, graph: Graph, loss: Loss, epsilon: float | None, batch_size: int | None
    ) -> None:
        self.graph, self.settings, self.blocks = graph, graph.settings, graph.blocks
        self.loss, self.epsilon, self.given_batch_size = loss, epsilon, batch_size
        self.state: dict[str, Any] = {}
        self.network = Network(graph.nodes, self.state, cross_layouts(graph.nodes))
        self.tables = [number for number in self.blocks if graph.nodes[number]["kind"] in TABLES]
        self.touched: dict[int, Selection] = {}

    def start(self, seed: int) -> None:
        nodes, state = self.graph.nodes, self.state
        sizes = {number: self._n_bytes(number) for number in self.blocks}
        largest = nodes[max(sizes, key=sizes.__getitem__)]["layer"]
        check_memory(sum(sizes.values()), f"{largest}: With it, the network", _NARROWER)
        state.update(seed=seed, steps=0, targets=None, scale=1.0)
        state["base"] = np.zeros(self.loss.n_outputs)
        for number, node in enumerate(nodes):
            if node["kind"] == SCALE:
                state[f"{number}/scaling"], state[f"{number}/centred"] = None, np.empty(0, np.int64)
        for number, block in self.blocks.items():
            self._allocate_slots(number)
            if number in self.tables:
                n_inputs = self._shape(number)[0]
                state[f"{number}/seen"] = self._zeros(number, (n_inputs,), np.uint8)
                state[f"{number}/moments"] = self._zeros(number, (n_inputs, 1), np.float64)
                state[f"{number}/entries"] = 0.0
            if block.first_table is not None:
                self.network.slots(number)[:, :2] = block.first_table[:, None]

    def resume(self, saved: dict[str, Any], *, new_data: bool) -> None:
        """Continue from a saved state: in place where possible, but on a copy for new data."""
        state = self.state
        state.update(saved)
        for key, array in saved.items():
            of_a_node = "/" in key and isinstance(array, np.ndarray)
            if of_a_node and (new_data or not array.flags.writeable):
                state[key] = self._zeros(int(key.split("/")[0]), array.shape, array.dtype)
                state[key][...] = array
        for number, block in self.blocks.items():
            if state[f"{number}/rule"] != _rule_name(block):
                averages = self.network.slots(number)[:, :1]
                self._allocate_slots(number)
                self.network.slots(number)[:, :2] = (
                    np.maximum(averages, 0) if block.positive else averages
                )
        if new_data:
            state["targets"] = None
            for number in self.tables:
                seen = state[f"{number}/seen"]
                seen[seen > 0] = SETTLED
                state[f"{number}/moments"][...] = state[f"{number}/entries"] = 0.0

    def reload(self, state: dict[str, Any]) -> None:
        for key, value in list(state.items()):
            self.state[key] = value
            if "/" in key and isinstance(value, np.ndarray):
                self.state[key] = self._zeros(int(key.split("/")[0]), value.shape, value.dtype)
                self.state[key][...] = value
        self.touched = dict.fromkeys(self.tables, slice(None))
        if state["targets"] is not None:
            self._scale_loss()

    def observe(self, batch: Batch) -> None:
        state, loss, output = self.state, self.loss, self.graph.nodes[-1]
        state["targets"] = summarise_targets(loss.name, batch, state["targets"])
        self._scale_loss()
        if state["steps"] == 0 and self._has_intercept():
            state["base"] = starting_intercept(self.loss, batch)
        if output.get("last"):
            self._follow_scale(self.loss.score_unit)
        new = {}
        for number in self.tables:
            self.touched[number] = touched_inputs(self.network, number, batch)
            new[number] = observe_inputs(self.network, number, batch, self.touched[number])
        for number, block in self.blocks.items():
            if state["steps"] == 0 and block.prior is not None:
                self._add_prior(number, slice(None), 0)
            if number in new:
                self._start_rows(number, new[number])
            elif state["steps"] == 0:
                self._start_rows(number, np.arange(self._shape(number)[0], dtype=np.int64))

    def train(self, batch: Batch, position: int, epoch: int) -> tuple[int, float, float]:
        network, state, size = self.network, self.state, self.batch_size()
        stop = min(position + network.rows_per_call(size), len(batch.rows))
        n_threads = 1
        if self.settings.hogwild:
            n_threads = network.threads_for(self.settings.n_jobs, stop - position)
        n_rows = state["targets"]["rows"]
        with network.running(-1, n_threads) as runner:
            total, weight = runner.train(
                batch,
                position,
                stop,
                size,
                self.loss,
                {number: self._step(number, epoch) for number in self.blocks},
                1 / self.loss.gradient_unit,
                n_rows / state["targets"]["weight"],
                n_rows,
                state["seed"],
                state["steps"],
            )
        return stop, total, weight

    def evaluate(self, batch: Batch) -> tuple[float, float]:
        network = self.network
        n_threads = network.threads_for(self.settings.n_jobs, len(batch.rows))
        with network.running(-1, n_threads) as runner:
            sums = [
                runner.total_loss(part, self.loss)
                for part in batch.parts(network.rows_per_call(1024))
            ]
        return sum(total for total, _ in sums), sum(weight for _, weight in sums)

    def penalty(self) -> float:
        total = 0.0
        for number, block in self.blocks.items():
            alpha = self.alpha(number)
            for rows in self._chunks(number, slice(None)):
                weights = self.network.slots(number)[rows, AVERAGE].astype(np.float64)
                factors = self.network.factors(number, rows)
                moved = weights if block.prior is None else weights - block.prior[rows] / factors
                if block.alpha is not None:
                    weights, moved = weights * factors, moved * factors
                terms = block.l1_ratio * np.abs(weights) + (1 - block.l1_ratio) / 2 * moved * moved
                total += float((terms.sum(1) * (alpha[rows] if np.ndim(alpha) else alpha)).sum())
        return total

    def is_finite(self) -> bool:
        """A bad gradient reaches every unit that it passes, so rows need not be read in full."""
        for number in self.blocks:
            averages = self.network.slots(number)[:, AVERAGE]
            if number in self.tables:
                averages = averages[:, :1]
            for rows in self._chunks(number, self.touched.get(number)):
                if not np.isfinite(averages[rows]).all():
                    return False
        return True

    def snapshot(self) -> list[tuple[int, Any, np.ndarray]]:
        return [
            (number, rows, np.array(self.network.slots(number)[rows, AVERAGE]))
            for number in self.blocks
            for rows in self._chunks(number, slice(None))
        ]

    def restore(self, snapshot: list[tuple[int, Any, np.ndarray]]) -> None:
        for number, rows, averages in snapshot:
            for slot in (AVERAGE, WEIGHT):
                self.network.slots(number)[rows, slot] = averages

    @contextmanager
    def undoing_on_error(self, batch: Batch) -> Iterator[None]:
        backups = []
        for number in self.blocks:
            arrays: list[Any] = [self.network.slots(number)]
            rows: Selection = slice(None)
            if number in self.tables:
                rows = touched_inputs(self.network, number, batch)
                arrays += [self.state[f"{number}/{key}"] for key in ("moments", "seen")]
                arrays.append(self.network.scaling(number))
            backups += [(array, rows, array[rows].copy()) for array in arrays if array is not None]
        try:
            yield
        except BaseException:
            for array, rows, backup in backups:
                array[rows] = backup
            raise

    def batch_size(self) -> int:
        """Small data gets small batches, so that a pass still takes many steps."""
        auto = round(math.sqrt(self.state["targets"]["rows"]) / 2)
        return self.given_batch_size or max(1, min(auto, _LARGEST_BATCH))

    def auto_learning_rate(self, optimizer: str) -> float:
        """A unit's inputs all move at once, so each may move less the more there are."""
        n_inputs = max(
            self.network.row_length(number) * (1 if number in self.tables else _DENSE_INPUT)
            for number in self.blocks
        )
        rate = _STEP / math.sqrt(n_inputs + 1)
        return rate * _STEP_FACTORS.get(optimizer, 1.0)

    def alpha(self, number: int) -> Any:
        given = self.blocks[number].alpha
        return self.auto_alpha(number) if given is None else given

    def auto_alpha(self, number: int) -> float:
        """It applies to the stored weights, which go with the scaled columns and y."""
        node = self.graph.nodes[number]
        length = self.network.row_length(number) / node.get("n_bags", 1)
        strength = length / 6  # as for a linear model
        l1_ratio = self.blocks[number].l1_ratio
        strength = 1 / (l1_ratio / _SMALLEST_GRADIENT + (1 - l1_ratio) / strength)
        return strength * self._loss_unit() / (self.state["targets"]["rows"] + _TEMPERING_ROWS)

    def _has_intercept(self) -> bool:
        output = self.graph.nodes[-1]
        return bool("bias" in output and self.graph.nodes[output["bias"]]["intercept"])

    def _scale_loss(self) -> None:
        name, n_outputs, summary = self.loss.name, self.loss.n_outputs, self.state["targets"]
        self.loss = scaled_loss(name, n_outputs, summary, self.epsilon, self._has_intercept())

    def _loss_unit(self) -> float:
        """The kernel's gradients are those of the loss divided by this."""
        return float(self.loss.gradient_unit * self.state["scale"])

    def _step(self, number: int, epoch: int) -> Step:
        block, alpha, size = self.blocks[number], self.alpha(number), self._size(number)
        rate = block.learning_rate or self.auto_learning_rate(block.optimizer)
        # SGD steps along the batch's mean gradient; the others divide its size out.
        rate *= 1 / self.batch_size() if block.optimizer == "sgd" else size
        rule = make_rule(
            block.optimizer, rate, Loss(self.loss.name), block.l1_ratio, block.positive, epoch
        )
        strength = self.state["targets"]["rows"] / self._loss_unit()
        return Step(
            replace(rule, floor=(_SMALLEST_GRADIENT * size) ** 2),
            strength if np.ndim(alpha) else strength * alpha,
            alpha if np.ndim(alpha) else None,
            block.alpha is not None,
            self.network.gain(number),
            block.prior,
            self.state.get(f"{number}/moments"),
        )

    def _size(self, number: int) -> float:
        """Two factors whose product is the score each take the root of its scale."""
        return math.sqrt(self.loss.score_unit) if self.graph.nodes[number].get("factor") else 1.0

    def _follow_scale(self, unit: float) -> None:
        """Change the scale of the scores, which costs the last layer's size, only if it is off."""
        ratio = self.state["scale"] / unit
        if self.state["steps"] and 0.5 < ratio < 2:
            return
        self.state["scale"] = unit
        for number in self.blocks if self.state["steps"] else ():
            if self.graph.nodes[number].get("last"):
                old = self.state[f"{number}/slots"]  # which a fitted model may still need
                self.state[f"{number}/slots"] = self._zeros(number, old.shape, old.dtype)
                self.state[f"{number}/slots"][...] = old
                self.network.slots(number)[:, :2] *= ratio

    def _start_rows(self, number: int, rows: np.ndarray) -> None:
        node, block, slots = (
            self.graph.nodes[number],
            self.blocks[number],
            self.network.slots(number),
        )
        if node["kind"] == BIAS or block.first_table is not None:
            return
        length = self.network.row_length(number)
        if node["kind"] == LOOKUP:
            spread = _FIRST_SPREAD / math.sqrt(length / node["n_bags"] * math.sqrt(slots.shape[2]))
        elif node["kind"] == SPARSE_PRODUCT:
            spread = 0.0 if node["last"] else _FIRST_SPREAD / math.sqrt(length)
        else:
            spread = math.sqrt((1 if node["last"] else 2) / length)
        bound = math.sqrt(3) * spread * self._size(number)
        if block.positive:  # weights of one sign add up instead of cancelling
            bound /= math.sqrt(length)
        n_threads = thread_count(self.settings.n_jobs, len(rows) * slots.shape[2])
        seed = (self.state["seed"] + (number << 32)) % 2**64
        kernel.randomise(slots, rows, seed, 0 if block.positive else -bound, bound, n_threads)
        if block.prior is not None:
            self._add_prior(number, rows, 0 if node["last"] else slots[rows, AVERAGE])

    def _add_prior(self, number: int, rows: Selection, noise: Any) -> None:
        block = self.blocks[number]
        assert block.prior is not None
        weights = block.prior[rows] / self.network.factors(number, rows) + noise
        weights = np.maximum(weights, 0) if block.positive else weights
        self.network.slots(number)[rows, :2] = weights[:, None]

    def _chunks(self, number: int, touched: Selection) -> Iterator[Any]:
        """The rows of a node's weights that training can have moved."""
        if number in self.tables:
            return seen_chunks(self.state[f"{number}/moments"], touched)
        return iter([slice(None)])

    def _shape(self, number: int) -> tuple[int, int, int]:
        """Inputs x slots x units."""
        node, block = self.graph.nodes[number], self.blocks[number]
        n_inputs = 1 if node["kind"] == BIAS else self.graph.nodes[node["a"]]["width"]
        n_slots = slot_count(block.optimizer, block.bounded) - 1
        return n_inputs, n_slots, node["width"] // node.get("n_bags", 1)

    def _n_bytes(self, number: int) -> int:
        n_inputs, n_slots, n_units = self._shape(number)
        return n_inputs * (4 * n_slots * n_units + _BYTES_PER_INPUT)

    def _allocate_slots(self, number: int) -> None:
        n_inputs, n_slots, n_units = shape = self._shape(number)
        if number not in self.tables:
            shape = (n_slots, n_inputs, n_units)
        self.state[f"{number}/slots"] = self._zeros(number, shape, np.float32)
        self.state[f"{number}/rule"] = _rule_name(self.blocks[number])

    def _zeros(self, number: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        with reserving(n_bytes, f"{self.graph.nodes[number]['layer']}: Its weights", _NARROWER):
            return aligned_array(shape, dtype, zeroed=True)


def _rule_name(block: Block) -> str:
    return block.optimizer + " bounded" * block.bounded + " positive" * block.positive
