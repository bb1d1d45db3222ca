"""A sparse matrix in a graph: a fixed number of slots, each with at most one entry of a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdisc.export._onnx.graph import Chunk, Tensor, concatenate, upright

MAX_SLOTS = 2**18  # beyond this a row would take milliseconds
_MAX_MERGED = 1024  # slots that may share a column; every two are compared


@dataclass(frozen=True)
class Rows:
    """Entries at one column add up. An empty slot holds a 0 at any column of its span."""

    columns: Tensor  # slots x rows, int64
    values: Tensor | None  # float64; None if all are 1
    spans: np.ndarray  # the first column that each slot can hold, and one past its last
    dense: bool = False  # whether `transform` would give an array, whose zeros are stored
    float32: bool = False  # whether it would give that type

    def __post_init__(self) -> None:
        check_slots(len(self))
        self.graph.will_hold(len(self))

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def graph(self) -> Chunk:
        assert isinstance(self.columns.graph, Chunk)
        return self.columns.graph

    @classmethod
    def at(cls, graph: Chunk, columns: Any, values: Tensor | None, dense: bool = False) -> "Rows":
        """Slots whose columns are the same in every row."""
        first = upright(columns, np.int64)
        return cls(graph.repeated(first, np.int64), values, np.hstack([first, first + 1]), dense)

    @classmethod
    def empty(cls, graph: Chunk) -> "Rows":
        return cls.at(graph, [0], graph.repeated([0], np.float64))

    @classmethod
    def one_hot(cls, positions: Tensor, blocks: Sequence[range], gaps: bool) -> "Rows":
        """A 1 at a position of each block. With `gaps`, a negative position gives no entry."""
        spans = np.array([(block.start, block.stop) for block in blocks], np.int64)
        if not gaps:
            return cls(positions + spans[:, :1], None, spans)
        return cls(positions.pair("Max", 0) + spans[:, :1], (positions >= 0).cast("f8"), spans)

    def weights(self) -> Tensor:
        return self.values or self.graph.repeated(np.ones(len(self)), np.float64)

    def take(self, slots: np.ndarray) -> "Rows":
        if np.array_equal(slots, np.arange(len(self))):
            return self
        values = self.values and self.values.take(slots)
        return Rows(self.columns.take(slots), values, self.spans[slots])

    def times(self, factors: Any) -> "Rows":
        """By a tensor, or by a number for each slot."""
        if not isinstance(factors, Tensor):
            if (np.asarray(factors) == 1).all():
                return self
            constant = upright(factors, np.float64)
            factors = constant if self.values else self.graph.repeated(constant, np.float64)
        return Rows(self.columns, self.values * factors if self.values else factors, self.spans)

    def shifted(self, shifts: Any) -> "Rows":
        shifts = upright(shifts, np.int64)
        if not shifts.any():
            return self
        return Rows(self.columns + shifts, self.values, self.spans + shifts)

    def within(self, ranges: Any) -> tuple["Rows", np.ndarray]:
        """The entries in each (start, stop), and which of those each new slot serves.

        If no slot reaches any of them, the one slot is empty and serves the first.
        """
        ranges = np.asarray(ranges, np.int64).reshape(-1, 2)
        lows, highs = self.spans.T
        found = [np.flatnonzero(np.maximum(lows, a) < np.minimum(highs, b)) for a, b in ranges]
        owners = np.repeat(np.arange(len(found)), [len(slots) for slots in found])
        if not len(owners):
            return Rows.empty(self.graph).shifted(ranges[0, 0]), np.zeros(1, np.int64)
        whole = self.take(np.concatenate(found))
        spans = whole.spans.clip(ranges[owners, :1], ranges[owners, 1:])
        if np.array_equal(spans, whole.spans):
            return whole, owners
        columns = whole.columns.clip(spans[:, :1], spans[:, 1:] - 1)
        inside = columns.equals(whole.columns)
        values = whole.values.where(inside, 0) if whole.values else inside.cast(np.float64)
        return Rows(columns, values, spans), owners

    def numbers(self, columns: Sequence[int]) -> Tensor:
        """A line for each of these columns, with its value."""
        found, owners = self.within([(column, column + 1) for column in columns])
        if np.array_equal(owners, np.arange(len(columns))):
            return found.weights()
        zeros = self.graph.repeated(np.zeros(len(columns)), np.float64)
        places = self.graph.repeated(owners, np.int64)
        return zeros.op("ScatterElements", places, found.weights(), reduction="add")

    def overlapping(self) -> np.ndarray:
        """Whether each slot can share a column with another."""
        order = np.argsort(self.spans[:, 0], kind="stable")
        lows, highs = self.spans[order].T
        joins = lows[1:] < np.maximum.accumulate(highs)[:-1]
        return (np.r_[False, joins] | np.r_[joins, False])[np.argsort(order)]

    def merged(self) -> "Rows":
        """Each column's whole value in the first slot that has it."""
        shared = self.overlapping()
        if not shared.any():
            return self
        some = self.take(np.flatnonzero(shared))
        if len(some) > _MAX_MERGED:
            raise ValueError(
                f"{len(some):,} entries of a row may fall into the same columns, and ONNX would "
                "have to compare every two. Use fewer crosses, or give each its own columns."
            )
        self.graph.will_hold(len(some) ** 2)
        same = some.columns.with_axis(0).equals(some.columns.with_axis(1)).cast(np.float64)
        n_earlier = (same * np.tri(len(some), k=-1)[:, :, None]).sum(1)
        totals = (same * some.weights().with_axis(0)).sum(1).where(n_earlier < 1, 0)
        alone = [] if shared.all() else [self.take(np.flatnonzero(~shared))]
        return join([*alone, replace(some, values=totals)])

    def table_rows(self, table: np.ndarray) -> Tensor:
        """Slots x rows x units: each entry's row of the table."""
        self.graph.will_hold(len(self) * table.shape[1])
        return self.graph.constant(table).take(self.columns)

    def product(self, table: np.ndarray, dtype: Any) -> Tensor:
        """By row: the matrix times `table`, summed as `dtype`."""
        if table.shape[1] == 1:
            terms = self.graph.constant(table[:, 0]).take(self.columns).cast(dtype)
            return (terms * self.values.cast(dtype) if self.values else terms).sum(0).with_axis(1)
        if self.values is None:
            return self.table_rows(table).cast(dtype).sum(0)
        self.graph.will_hold(len(self) * table.shape[1])
        terms = self.graph.constant(table).take(self.columns.transpose()).cast(dtype)
        factors = self.values.cast(dtype).transpose().with_axis(1)
        return (factors @ terms).reshape(-1, table.shape[1])


def join(parts: Sequence[Rows]) -> Rows:
    """Their sum."""
    if len(parts) == 1:
        return parts[0]
    values = None
    if any(part.values for part in parts):
        values = concatenate([part.weights() for part in parts])
    columns = concatenate([part.columns for part in parts])
    return Rows(columns, values, np.vstack([part.spans for part in parts]))


def check_slots(n_slots: int) -> None:
    if n_slots > MAX_SLOTS:
        raise ValueError(
            f"A row can have more than {MAX_SLOTS:,} entries, and ONNX would compute them all for "
            "every row. Use fewer columns or crosses."
        )
