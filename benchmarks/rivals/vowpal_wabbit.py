"""Vowpal Wabbit, reading its binary cache on one thread while it learns on another."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.harness import require
from benchmarks.tuning import Learner, Splits
from benchmarks.workloads import Labelled


def _write_examples(path: Path, rows: Labelled) -> None:
    """Rows of ones. A number in the unnamed namespace is its own hash."""
    words = np.arange(rows.X.shape[1]).astype(str).astype(object)
    indices, indptr = rows.X.indices, rows.X.indptr
    with path.open("w") as file:
        for label, start, end in zip(2 * rows.y - 1, indptr, indptr[1:], strict=False):
            file.write(f"{label} | {' '.join(words[indices[start:end]])}\n")


def one_pass(splits: Splits, folder: Path, pair_bits: int | None = None) -> Learner:
    """It cannot shuffle, so it is spared that: the rows are already in random order.

    With `pair_bits`, it also crosses every two of a row's entries, in a table of that many bits.
    """
    vowpalwabbit = require("vowpalwabbit")
    bits = pair_bits or (splits.train.X.shape[1] - 1).bit_length()
    settings = ["--loss_function", "logistic", "--adaptive", "-b", str(bits)]
    settings += ["-q", "::"] if pair_bits else []

    def run(*arguments: object) -> Any:
        return vowpalwabbit.Workspace(arg_list=["--quiet", *map(str, arguments)])

    def train(step: float) -> Any:
        return run(*settings, "-l", step, "-d", folder / "train", "--cache_file", folder / "cache")

    def probabilities(workspace: Any, split: str) -> np.ndarray:
        workspace.save(folder / "model")
        run("-t", "-i", folder / "model", "-d", folder / split, "-p", folder / "scores").finish()
        return expit(np.loadtxt(folder / "scores"))

    for split, rows in vars(splits).items():
        _write_examples(folder / split, rows)
    train(0.1).finish()  # writes the cache
    (folder / "train").write_text("")  # from here on, only the cache can supply the rows
    return Learner(" ".join([*settings, "-l {}, from its cache, in order"]), train, probabilities)
