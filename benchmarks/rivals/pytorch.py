"""PyTorch."""

from collections.abc import Callable
from typing import Any

import joblib
import numpy as np

from benchmarks.harness import Side, require
from benchmarks.tuning import Learner, Splits

Network = tuple[list[Any], Callable[[Any], Any]]  # its parameters, and its scores of rows of ids


def searchsorted(X: np.ndarray, edges: np.ndarray) -> Side:
    """Bin numbers, a row per column of float32 X. The transposition is not timed."""
    torch = require("torch")
    torch.set_num_threads(joblib.cpu_count())
    narrow = edges.astype(np.float32)
    # Rounded up, a float32 edge splits float32 values as the float64 one does.
    narrow = np.where(narrow < edges, np.nextafter(narrow, np.float32(np.inf)), narrow)
    boundaries, values = torch.from_numpy(narrow), torch.from_numpy(np.ascontiguousarray(X.T))
    return Side(
        "transposed float32 input, out_int32=True; bin numbers only",
        lambda: torch.searchsorted(boundaries, values, right=True, out_int32=True).numpy(),
    )


def embedding_bag(table: np.ndarray, X: Any, mode: str) -> Side:
    torch = require("torch")
    torch.set_num_threads(joblib.cpu_count())
    weight = torch.from_numpy(table).clone()  # in PyTorch's own aligned memory
    ids, offsets = torch.from_numpy(X.indices), torch.from_numpy(X.indptr)

    def call() -> np.ndarray:
        with torch.inference_mode():
            return torch.nn.functional.embedding_bag(
                ids, weight, offsets, mode=mode, include_last_offset=True
            ).numpy()

    return Side("int32 ids, aligned table, inference mode", call)


def mlp(splits: Splits, hidden: int) -> Learner:
    """A sparse EmbeddingBag, a ReLU and a linear layer."""
    torch = require("torch")

    def build(n_columns: int) -> Network:
        # The default, a standard normal table, trains far worse in one pass.
        table = torch.empty(n_columns, hidden).uniform_(-0.01, 0.01)
        network = torch.nn.Sequential(
            torch.nn.EmbeddingBag.from_pretrained(table, freeze=False, mode="sum", sparse=True),
            torch.nn.ReLU(),
            torch.nn.Linear(hidden, 1),
        )
        return list(network.parameters()), lambda ids: network(ids)[:, 0]

    return _one_pass(splits, "sparse EmbeddingBag", build)


def factorization_machine(splits: Splits, n_factors: int) -> Learner:
    """The linear weights are the table's first column, as one sparse step is faster than two."""
    torch = require("torch")

    def build(n_columns: int) -> Network:
        table = torch.empty(n_columns, 1 + n_factors).uniform_(-0.01, 0.01).requires_grad_()
        intercept = torch.zeros(1, requires_grad=True)

        def scores(ids: Any) -> Any:
            rows = torch.nn.functional.embedding(ids, table, sparse=True)
            sums, squares = rows.sum(1), rows.square().sum(1)
            return intercept + sums[:, 0] + (sums.square() - squares)[:, 1:].sum(1) / 2

        return [table, intercept], scores

    return _one_pass(splits, "one sparse embedding", build)


def _one_pass(splits: Splits, title: str, build: Callable[[int], Network]) -> Learner:
    """One shuffled pass of AdaGrad. `build` takes the number of columns."""
    torch = require("torch")
    torch.set_num_threads(joblib.cpu_count())
    torch.sparse.check_sparse_tensor_invariants.disable()

    def bags(split: str) -> Any:
        X = getattr(splits, split).X
        return torch.from_numpy(X.indices.reshape(X.shape[0], -1).astype(np.int64))

    ids, labels = bags("train"), torch.from_numpy(splits.train.y.astype(np.float32))

    def train(step: float) -> Any:
        torch.manual_seed(0)
        parameters, network = build(splits.train.X.shape[1])
        optimizer = torch.optim.Adagrad(parameters, lr=step)
        for rows in torch.randperm(len(ids)).split(256):
            optimizer.zero_grad()
            scores = network(ids[rows])
            torch.nn.functional.binary_cross_entropy_with_logits(scores, labels[rows]).backward()
            optimizer.step()
        return network

    def probabilities(network: Any, split: str) -> np.ndarray:
        with torch.inference_mode():
            return torch.sigmoid(network(bags(split)).double()).numpy()

    return Learner(title + ", AdaGrad, batches of 256, lr={}", train, probabilities)
