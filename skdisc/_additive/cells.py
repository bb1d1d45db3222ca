"""The cells of a cross: which of them some rows fill, and what a grid adds to each."""

import math
from collections.abc import Sequence

import numpy as np

from skdisc._additive import margins
from skdisc._additive.task import Grid
from skdisc._core.descriptions.blocks import Resolution
from skdisc._core.entries import Entries
from skdisc._core.inputs.ids import join_ranges

_DENSE_CELLS = 1 << 17  # a table of this many totals is quicker than a sort of even a few rows
_PRODUCTS_AT_ONCE = 1 << 20


def groups_at(member: Resolution, positions: np.ndarray) -> np.ndarray:
    """The group of each of a field's positions. -1, for no entry, stays."""
    if member.groups is None:
        return positions.astype(np.int64)
    return np.where(positions < 0, -1, member.groups[positions]).astype(np.int64, copy=False)


def first_positions(member: Resolution) -> np.ndarray:
    """A position in each group, and then -1."""
    if member.groups is None:
        return np.append(np.arange(member.size), -1)
    firsts = np.full(member.size + 1, -1)
    firsts[member.groups[::-1]] = np.arange(len(member.groups))[::-1]
    return firsts


def filled_cells(
    members: Sequence[Resolution], positions: list[np.ndarray], weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Members x cells: the groups, or -1, that occur together. And the weight of each cell."""
    sizes = [member.size + 1 for member in members]
    if (n_cells := math.prod(sizes)) <= max(_DENSE_CELLS, len(positions[0])):
        steps, stride = [], n_cells
        for member, size in zip(members, sizes, strict=True):
            stride //= size
            groups = np.arange(member.size) if member.groups is None else member.groups
            steps.append(np.concatenate([[0], groups + 1], dtype=np.int64) * stride)
        totals = np.zeros(n_cells)
        margins.tally(positions, steps, weights, totals)
        filled = totals.nonzero()[0]
        return np.array(np.unravel_index(filled, sizes)) - 1, totals[filled]
    keys, n_keys = np.zeros(len(positions[0]), np.int64), 1
    for member, size, own in zip(members, sizes, positions, strict=True):
        if n_keys * size >= 2**63:
            keys, n_keys = np.unique(keys, return_inverse=True)[1], len(keys)
        keys *= size
        keys += groups_at(member, own) + 1
        n_keys *= size
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    cells = [groups_at(m, own[order[starts]]) for m, own in zip(members, positions, strict=True)]
    if weights is None:
        return np.array(cells), np.diff(starts, append=len(keys)).astype(np.float64)
    return np.array(cells), np.add.reduceat(weights[order], starts)


def grid_values(grid: Grid, positions: Sequence[np.ndarray]) -> np.ndarray:
    """What a grid adds, by output, where its members have a 1 at these positions."""
    keys, present = np.zeros(1, np.int64), np.ones(1, bool)
    for member, own in zip(grid.members, positions, strict=True):
        keys = keys * member.size + (own if member.groups is None else member.groups[own])
        present = present & (own >= 0)
    if not len(grid.keys):
        return np.zeros((len(positions[0]), grid.weights.shape[1]))
    places = np.minimum(grid.keys.searchsorted(keys), len(grid.keys) - 1)
    values = grid.weights.take(places, axis=0)
    values[~(present & (grid.keys[places] == keys))] = 0
    return values


def grid_total(grid: Grid, entries: Sequence[Entries], weights: np.ndarray | None) -> np.ndarray:
    """The weighted sum of what a grid adds to the rows, whose members may be bags of values."""
    bags = [_as_bags(own, member.centre) for own, member in zip(entries, grid.members, strict=True)]
    ends = np.cumsum(math.prod(np.diff(starts).astype(np.float64) for starts, _, _ in bags))
    most = max(1, _PRODUCTS_AT_ONCE // grid.weights.shape[1])
    total = np.zeros(grid.weights.shape[1])
    for rows in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(ends // most)) + 1):
        products = np.ones(len(rows)) if weights is None else weights[rows]
        positions: list[np.ndarray] = []
        for starts, own, values in bags:
            lengths = starts[rows + 1] - starts[rows]
            at = join_ranges(starts[rows], lengths)
            positions = [*(earlier.repeat(lengths) for earlier in positions), own[at]]
            rows, products = rows.repeat(lengths), products.repeat(lengths) * values[at]
        total += np.einsum("i,ij->j", products, grid_values(grid, positions))
    return total


def _as_bags(entries: Entries, centre: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Starts, positions and values. A field with a centre has an entry in every row."""
    positions, starts, values = entries
    if starts is None or values is None:
        present = positions >= 0
        starts, positions = np.append(0, np.cumsum(present)), positions[present]
        values = np.broadcast_to(1.0, len(positions))
    if not centre:
        return starts, positions, values
    centred = np.full(len(starts) - 1, -centre)
    centred[np.diff(starts) > 0] += values
    return np.arange(len(starts)), np.zeros(len(centred), np.int32), centred
