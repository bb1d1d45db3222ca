"""A fitted step's account of its output, for code that knows no particular encoder."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from skdisc._core.descriptions.blocks import Bins, Block, Buckets, CalendarPart, Copied
from skdisc._core.layout import Layout


@dataclass(frozen=True, eq=False)
class Description:
    """The output is the sum of some blocks. This is built on demand, and never saved.

    layout : the output's fields.
    field_block : builds the block that is one whole field, given its number; None if there is no
        such block. It is a function because there may be millions of fields.
    blocks : those that are not one whole field, but part of one, or many, or in none; in the order
        of their columns.
    hashed_fields : the numbers of the fields whose block is `Hashed`.
    inputs : the input's fields, to which the members of crosses and terms refer.
    crosses : the names of the members of each field that is a cross. None unless all that the
        step does is to copy its input's fields and to add crosses and terms as fields.
    factors : for columns of `Cross` blocks, a row each with the input columns multiplied there,
        padded with -1; a hashed one has none. It serves thousands of crosses in one call.
    """

    layout: Layout
    field_block: Callable[[int], Block | None] = lambda field: None
    blocks: tuple[Block, ...] = ()
    hashed_fields: tuple[int, ...] = ()
    inputs: Layout | None = None
    crosses: Mapping[str, tuple[str, ...]] | None = None
    factors: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def copied(self) -> Copied | None:
        """The block that keeps the input's columns."""
        return next((block for block in self.blocks if isinstance(block, Copied)), None)

    def by_block(
        self, columns: np.ndarray
    ) -> Iterator[tuple[Block, slice | np.ndarray, np.ndarray]]:
        """Each block among sorted `columns`, its places in them, and their positions in it.

        A column of several blocks goes to the first, and one of none is left out.
        """
        assert (columns[1:] >= columns[:-1]).all()
        free, last = np.ones(len(columns), bool), 0
        for block in self.blocks:
            own = block.columns
            assert isinstance(own, range)
            first, last = np.maximum(columns.searchsorted([own.start, own.stop]), last).tolist()
            free[first:last] = False
            if first < last:
                yield block, slice(first, last), columns[first:last] - own.start
        rest = np.flatnonzero(free)
        for field, members in self.layout.by_field(columns[rest]):
            if field >= 0 and (whole := self.field_block(field)) is not None:
                places = rest[members]
                yield whole, places, _positions(whole.columns, columns[places])

    def bounds(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper edges of sorted output columns; NaN unless a bin."""
        lower, upper = np.full((2, len(columns)), np.nan)
        for block, places, positions in self.by_block(columns):
            if isinstance(block, Bins | Buckets):
                at = np.minimum(positions, len(block.edges) + 1)
                lower[places] = np.concatenate([[-np.inf], block.edges, [np.nan]])[at]
                upper[places] = np.concatenate([block.edges, [np.inf, np.nan]])[at]
            elif isinstance(block, CalendarPart):
                lower[places] = positions + (block.part == "month")
                upper[places] = lower[places] + 1
        return lower, upper

    def unused_bins(self, columns: np.ndarray) -> np.ndarray:
        """Which of these sorted output columns are bins that no number can reach."""
        unused = np.zeros(len(columns), bool)
        for block, places, positions in self.by_block(columns):
            if isinstance(block, Bins):
                unused[places] = (positions > len(block.edges)) & (positions < block.n_bins)
            elif isinstance(block, Buckets):
                unused[places] = np.array(empty_buckets(block))[positions]
        return unused


def empty_buckets(block: Buckets) -> list[bool]:
    """A bucket between equal edges is empty, unless it includes both."""
    bounds = [-np.inf, *block.edges.tolist(), np.inf]
    goes_up = [True, *block.goes_up.tolist(), False]
    return [
        bounds[i] == bounds[i + 1] and (goes_up[i + 1] or not goes_up[i])
        for i in range(len(bounds) - 1)
    ]


def _positions(own: range | np.ndarray, columns: np.ndarray) -> np.ndarray:
    if isinstance(own, range):
        return columns - own.start
    distinct, first = np.unique(own, return_index=True)
    return first[np.searchsorted(distinct, columns)]
