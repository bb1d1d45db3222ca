"""A compiled network with its weights: running it, and reading its layers."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from skdisc._core.csr import Csr
from skdisc._core.layout import suggest
from skdisc._core.memory import TooLargeError, physical_memory
from skdisc._core.threads import instruction_set, max_threads, thread_count
from skdisc._crosses.cross_layout import CrossLayout
from skdisc._networks import runner as kernel
from skdisc._networks.graph import (
    BIAS,
    DENSE_PRODUCT,
    LOOKUP,
    PAIR_TABLE,
    SPARSE_PRODUCT,
    TABLES,
    Node,
)
from skdisc._networks.state import NetworkWeights, Scaling
from skdisc._training.batches import Batch
from skdisc._training.row_losses import IDENTITY

_TERMS_PER_ENTRY = 8  # vectorised terms that take as long as one entry of a sparse matrix
_TERMS_PER_CALL = 1 << 27  # so that Ctrl-C gets through


def cross_layouts(nodes: list[Node]) -> dict[int, CrossLayout]:
    return {
        number: CrossLayout.from_state(node["crosses"])
        for number, node in enumerate(nodes)
        if "crosses" in node
    }


class Network:
    """What the kernels take."""

    def __init__(
        self, nodes: list[Node], weights: NetworkWeights, crosses: dict[int, CrossLayout]
    ) -> None:
        self.nodes, self.weights, self.crosses = nodes, weights, crosses

    def row_length(self, number: int) -> float:
        """The mean number of inputs that a node with weights multiplies in a training row."""
        node = self.nodes[number]
        if node["kind"] in TABLES:
            return self.weights.row_lengths[number]
        return 1.0 if node["kind"] == BIAS else float(self.nodes[node["a"]]["width"])

    def terms_per_row(self) -> float:
        return sum(
            self.row_length(number) * max(node["width"] // node.get("n_bags", 1), _TERMS_PER_ENTRY)
            for number, node in enumerate(self.nodes)
            if node["kind"] in (*TABLES, DENSE_PRODUCT)
        )

    def rows_per_call(self, multiple: int) -> int:
        return multiple * (
            1 + int(min(_TERMS_PER_CALL / self.terms_per_row(), 1 << 16)) // multiple
        )

    def threads_for(self, n_jobs: int | None, n_rows: int, hogwild: bool = False) -> int:
        count = max_threads if hogwild else thread_count
        return count(n_jobs, n_rows * self.terms_per_row() / _TERMS_PER_ENTRY)

    @contextmanager
    def running(self, last: int = -1, n_threads: int = 1) -> Iterator[kernel.Runner]:
        """Run the nodes up to `last`, and raise an error afterwards if they failed."""
        last %= len(self.nodes)
        runner = kernel.Runner(self, last, n_threads, instruction_set(), physical_memory() / 4)
        yield runner
        if (failure := runner.failure()) is not None:
            raise self._error(*failure)

    def _error(self, reason: int, where: int) -> Exception:
        if reason == kernel.NOT_FINITE:
            return ValueError(
                f"The network's output is not finite for row {where} of X. Look for extreme "
                "values in that row, and bin or clip their columns."
            )
        layer = self.nodes[where]["layer"]
        if reason == kernel.NEGATIVE_WEIGHT:
            return ValueError(
                f"{layer}: X holds a negative value, which only reducer='sum' takes as a weight. "
                "Use that reducer, or select only columns of ids."
            )
        return TooLargeError(
            f"{layer}: One batch of rows needs more memory than this process can get. Use "
            "narrower layers, fewer crosses or a smaller batch_size."
        )

    def predict(
        self,
        X: Csr,
        offsets: np.ndarray | None,
        link: int,
        out: np.ndarray,
        n_jobs: int | None,
        last: int = -1,
    ) -> None:
        n_rows, size = X.shape[0], self.rows_per_call(1024)
        with self.running(last, self.threads_for(n_jobs, n_rows)) as runner:
            for start in range(0, n_rows, size):
                rows = np.arange(start, min(start + size, n_rows), dtype=np.int64)
                runner.predict(X, rows, offsets, link, out[start : start + size])

    def scores(self, batch: Batch, n_jobs: int | None) -> np.ndarray:
        """Of the listed rows, with their offsets."""
        out, size = np.empty((len(batch.rows), self.nodes[-1]["width"])), self.rows_per_call(1024)
        with self.running(-1, self.threads_for(n_jobs, len(out))) as runner:
            for start in range(0, len(out), size):
                part = slice(start, start + size)
                runner.predict(batch.X, batch.rows[part], batch.offsets, IDENTITY, out[part])
        return out

    def sparse_output(self, X: Csr, rows: np.ndarray, number: int) -> Csr:
        with self.running(number) as runner:
            arrays = runner.sparse_rows(X, rows)
        data, indices, indptr = arrays
        shape = (len(indptr) - 1, self.nodes[number]["width"])
        return Csr(data, indices, indptr, shape, bool((data == 1).all()))

    def gain(self, number: int) -> float:
        """What the node's output is multiplied by, to be in the units of y."""
        if self.nodes[number].get("root"):  # its weights meet in pairs
            return math.sqrt(self.weights.scale)
        return float(self.weights.scale) if self.nodes[number].get("last") else 1.0

    def scaling(self, number: int) -> Scaling | None:
        """Of a node's inputs."""
        return self.weights.scalings.get(self.nodes[number]["a"])

    def factors(self, number: int, rows: Any) -> np.ndarray | float:
        """From these rows of stored weights to those that go with the raw columns and y."""
        if (scaling := self.scaling(number)) is None:
            return self.gain(number)
        factors = scaling.table[rows, :1]
        return np.where(factors != 0, factors, 1) * self.gain(number)

    def raw_weights(self, number: int, rows: Any = slice(None)) -> np.ndarray:
        return self.weights.arrays[number][rows] * self.factors(number, rows)

    def layer_weights(self, numbers: list[int]) -> np.ndarray:
        """Of a lookup, or of a `Linear` layer's products."""
        node = self.nodes[numbers[0]]
        weights = np.concatenate(
            [self.raw_weights(n) for n in numbers if self.nodes[n]["kind"] != BIAS]
        )
        return weights.reshape(-1, *node["shape"]) if node["kind"] == LOOKUP else weights

    def layer_intercept(self, numbers: list[int]) -> np.ndarray:
        bias = self.nodes[numbers[0]]
        intercept = np.zeros(bias["width"])
        if bias["intercept"]:
            intercept += self.raw_weights(numbers[0])[0] + (
                self.weights.base if bias["last"] else 0
            )
        for number in numbers:
            scaling = self.scaling(number)
            if self.nodes[number]["kind"] == SPARSE_PRODUCT and scaling is not None:
                centred = scaling.centred
                intercept -= scaling.table[centred, 1] @ self.raw_weights(number, centred)
        return intercept


class LayerArrays(Mapping[str, np.ndarray]):
    """A read-only mapping from a layer's name to a copy of its weights, or of its intercept."""

    def __init__(self, network: Network, *, intercepts: bool) -> None:
        self._read = network.layer_intercept if intercepts else network.layer_weights
        self._numbers: dict[str, list[int]] = {}
        for number, node in enumerate(network.nodes):
            if node.get("name") is not None and not (
                intercepts and node["kind"] in (LOOKUP, PAIR_TABLE)
            ):
                self._numbers.setdefault(node["name"], []).append(number)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._numbers:
            raise KeyError(unknown_layer(name, list(self._numbers)))
        return self._read(self._numbers[name])

    def __contains__(self, name: object) -> bool:
        return name in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"<arrays of the layers {list(self)}>"


def unknown_layer(name: object, known: list[str]) -> str:
    hint = suggest(name, known) if known else "Give the layer a name= before fitting."
    return f"There is no such layer named {name!r}. {hint}"
