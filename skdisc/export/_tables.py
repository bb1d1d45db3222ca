"""Tables of weights, and the folding of those that read the same fields."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from skdisc.export._fields import Code, Number


@dataclass(frozen=True, eq=False)
class Axis:
    """Turns a field's position into one of `size` digits."""

    code: Code
    digits: np.ndarray  # of each position
    size: int


@dataclass(frozen=True)
class Factor:
    """A number's entry, less `centre`."""

    number: Number
    centre: float


@dataclass(frozen=True, eq=False)
class Table:
    """Adds to a row's scores the weights of its cell, times each of its factors.

    A cell that is not listed adds nothing. Without axes, there is one cell.
    """

    axes: tuple[Axis, ...]
    factors: tuple[Factor, ...]
    cells: np.ndarray  # cells x axes: distinct rows of digits
    weights: np.ndarray  # cells x scores

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    def dense(self) -> np.ndarray:
        """The weights with a dimension for each axis, and a last one for the scores."""
        dense = np.zeros((*self.shape, self.weights.shape[1]))
        dense[tuple(self.cells.T)] = self.weights if self.axes else self.weights[0]
        return dense


def fold(tables: Iterable[Table]) -> list[Table]:
    """Sums tables on the same fields, wherever the sum has no more cells than its parts."""
    groups: dict[tuple, list[Table]] = defaultdict(list)
    for table in tables:
        groups[tuple(axis.code for axis in table.axes), table.factors].append(table)
    folded: list[Table] = []
    for group in groups.values():
        kept: list[Table] = []
        for table in sorted(group, key=lambda table: -len(table.cells)):
            for place, other in enumerate(kept):
                if (both := _sum(other, table)) is not None:
                    kept[place] = both
                    break
            else:
                kept.append(table)
        folded += kept
    return [table for table in folded if len(table.cells)]


def _sum(one: Table, other: Table) -> Table | None:
    axes, coarse = [], []
    for first, second in zip(one.axes, other.axes, strict=True):
        pairs, digits = np.unique(first.digits * second.size + second.digits, return_inverse=True)
        axes.append(Axis(first.code, digits, len(pairs)))
        coarse.append(np.divmod(pairs, second.size))
    # Each axis may have one digit that no listed cell has.
    n_cells = math.prod(max(axis.size - 1, 1) for axis in axes)
    if len(axes) > 1 and n_cells > len(one.cells) + len(other.cells):
        return None
    total = sum(
        table.dense()[np.ix_(*(digits[side] for digits in coarse))]
        for side, table in enumerate([one, other])
    )
    listed = np.any(total, axis=-1)
    return Table(tuple(axes), one.factors, np.argwhere(listed), np.asarray(total)[listed])
