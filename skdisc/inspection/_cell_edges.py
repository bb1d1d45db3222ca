"""The edges of a cross's cells, field by field."""

from typing import Any

import numpy as np

from skdisc._core.descriptions.blocks import Resolution, Term
from skdisc._core.layout import Layout
from skdisc._effects.grid import Axes
from skdisc.inspection._chain import Chain
from skdisc.inspection._lines import Lines


def member_edges(chain: Chain, lines: Lines) -> np.ndarray:
    """Members x 2 x lines: the lower and upper edges. There are at least two members."""
    n_members = max([2, *map(len, chain.crosses.values())])
    edges = np.full((n_members, 2, len(lines.fields)), np.nan)
    left = np.argsort(lines.columns)

    def fill(places: np.ndarray, step: int, inputs: Layout, axes: Axes, cells: Any) -> None:
        """A term may have fewer axes than its cross has members, so they are placed by name."""
        if names := chain.crosses.get(chain.layout.name(lines.fields[places[0]])):
            for axis, groups in zip(axes, cells, strict=True):
                member = names.index(inputs.name(axis.field))
                edges[member][:, places] = _group_bounds(chain, step, inputs, axis)[:, groups]

    if chain.cells is not None:
        for own, at, cells in chain.cells.by_block(lines.columns[left]):
            fill(left[at], 0, chain.cells.source.layout, own.axes, cells)
    for step, description in reversed([*enumerate(chain.steps.crossings)]):
        n_copied = len(description.copied.columns) if description.copied else 0
        made, left = np.split(left, [lines.columns[left].searchsorted(n_copied)])[::-1]
        if description.factors is not None:
            for member, columns in enumerate(description.factors(lines.columns[made]).T):
                if (columns >= 0).any():
                    edges[member][:, made] = _input_bounds(chain, step, columns)
            continue
        for block, places, positions in description.by_block(lines.columns[made]):
            if isinstance(block, Term) and description.inputs is not None:
                keys = positions if block.keys is None else block.keys[positions]
                groups = np.unravel_index(keys, [member.size for member in block.members])
                fill(made[places], step, description.inputs, block.members, groups)
    return edges


def _group_bounds(chain: Chain, step: int, inputs: Layout, member: Resolution) -> np.ndarray:
    """2 x groups, and then NaN for no entry."""
    groups = np.arange(member.size) if member.groups is None else member.groups
    columns = inputs.columns(member.field)
    lower, upper = _input_bounds(chain, step, columns)
    spans = np.full((2, member.size + 1), np.nan)
    np.fmin.at(spans[0], groups, lower)
    np.fmax.at(spans[1], groups, upper)
    return spans


def _input_bounds(chain: Chain, step: int, columns: np.ndarray) -> np.ndarray:
    """2 x columns, for the input of one of the crossers, which begins with the source's output."""
    spans = np.full((2, len(columns)), np.nan)
    if chain.source is not None and all(earlier.copied for earlier in chain.steps.crossings[:step]):
        own = (columns >= 0) & (columns < chain.source.layout.n_columns)
        distinct, inverse = np.unique(columns[own], return_inverse=True)
        spans[:, own] = np.array(chain.source.bounds(distinct))[:, inverse]
    return spans
