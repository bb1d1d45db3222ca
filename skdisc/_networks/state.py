"""A network's weights, and the state that training keeps beside them. Keys are nodes' numbers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from skdisc._training.learner import Progress, load_progress
from skdisc._training.optimizers import AVERAGE

UNSEEN, YOUNG, SETTLED = range(3)


class Scaling(NamedTuple):
    """Of a SCALE node that has seen a value other than 1."""

    table: np.ndarray  # each column's factor (0 stands for 1) and centre
    centred: np.ndarray  # the columns that have a centre


@dataclass(frozen=True, slots=True)
class NetworkWeights:
    """All that prediction needs. A score is `base + scale * output` of the last node."""

    arrays: dict[int, np.ndarray]  # float32, inputs x units; they go with the scaled columns
    scalings: dict[int, Scaling]
    base: np.ndarray
    scale: float
    row_lengths: dict[int, float]  # a table's mean entries per row, which tell what a row costs

    def saved(self) -> dict[str, Any]:
        scalings = {number: list(scaling) for number, scaling in self.scalings.items()}
        return {key: getattr(self, key) for key in self.__slots__} | {"scalings": scalings}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        scalings = {number: Scaling(*pair) for number, pair in saved["scalings"].items()}
        return cls(saved["arrays"], scalings, saved["base"], saved["scale"], saved["row_lengths"])


@dataclass(slots=True)
class InputCounts:
    """What a table has seen of its input columns."""

    seen: np.ndarray  # UNSEEN, and so still zero; YOUNG; or SETTLED, with its scale fixed
    moments: np.ndarray  # as in column_moments.pyx
    entries: float = 0.0


@dataclass(slots=True, kw_only=True)
class NetworkState(Progress):
    """`slots` are those of updates.pxd, without SHARE.

    A table has them as inputs x slots x units, so that a step reads one block of memory. Any
    other node has slots x inputs x units, so that BLAS reads one.
    """

    base: np.ndarray
    scale: float = 1.0
    slots: dict[int, np.ndarray] = field(default_factory=dict)
    rules: dict[int, str] = field(default_factory=dict)  # what the slots mean
    counts: dict[int, InputCounts] = field(default_factory=dict)  # of the tables
    scalings: dict[int, Scaling | None] = field(default_factory=dict)  # of every SCALE node

    def by_input(self, number: int) -> np.ndarray:
        """A view of a node's slots as inputs x slots x units."""
        slots = self.slots[number]
        return slots if number in self.counts else slots.transpose(1, 0, 2)

    def weights(self, slot: int = AVERAGE) -> NetworkWeights:
        """Views of the weights in a slot, by default those that predict."""
        n_rows = self.targets.rows if self.targets else 1.0
        return NetworkWeights(
            {number: self.by_input(number)[:, slot] for number in self.slots},
            {number: scaling for number, scaling in self.scalings.items() if scaling},
            self.base,
            self.scale,
            {number: max(1.0, counts.entries / n_rows) for number, counts in self.counts.items()},
        )

    def saved(self) -> dict[str, Any]:
        saved = Progress.saved(self) | {"base": self.base, "scale": self.scale}
        for n, slots in self.slots.items():
            saved[f"{n}/slots"], saved[f"{n}/rule"] = slots, self.rules[n]
        for n, counts in self.counts.items():
            saved |= {f"{n}/{key}": getattr(counts, key) for key in counts.__slots__}
        for n, scaling in self.scalings.items():
            saved[f"{n}/scaling"], saved[f"{n}/centred"] = scaling or (None, np.empty(0, np.int64))
        return saved

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        state = cls(base=saved["base"], scale=saved["scale"], **load_progress(saved))
        for key, value in saved.items():
            n, _, kind = key.partition("/")
            if kind == "slots":
                state.slots[int(n)], state.rules[int(n)] = value, saved[f"{n}/rule"]
            elif kind == "seen":
                counts = InputCounts(value, saved[f"{n}/moments"], saved[f"{n}/entries"])
                state.counts[int(n)] = counts
            elif kind == "scaling":
                scaling = None if value is None else Scaling(value, saved[f"{n}/centred"])
                state.scalings[int(n)] = scaling
        return state
