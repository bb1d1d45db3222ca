"""The edges of a cross's cells, field by field."""

import numpy as np

from skdisc._core.descriptions.blocks import Resolution, Term
from skdisc._core.layout import Layout
from skdisc.inspection._chain import Chain
from skdisc.inspection._lines import Listing


def member_edges(listing: Listing) -> np.ndarray:
    """Members x 2 x lines: the lower and upper edges. There are at least two members."""
    chain, lines = listing.chain, listing.lines
    n_members = max([2, *map(len, chain.crosses.values())])
    edges = np.full((n_members, 2, len(lines.fields)), np.nan)
    for field, cells in listing.cells.items():
        places = np.flatnonzero(lines.fields == field)
        _fill_groups(edges, places, chain, 0, field, tuple(listing.crosses.members[field]), cells)
    left = np.flatnonzero(lines.columns >= 0)
    left = left[np.argsort(lines.columns[left])]
    for step, description in reversed([*enumerate(chain.crossings)]):
        n_copied = len(description.copied.columns) if description.copied else 0
        made, left = np.split(left, [lines.columns[left].searchsorted(n_copied)])[::-1]
        if description.factors is not None:
            for member, columns in enumerate(description.factors(lines.columns[made]).T):
                if (columns >= 0).any():
                    edges[member][:, made] = _input_bounds(chain, step, columns)
            continue
        for block, places, positions in description.by_block(lines.columns[made]):
            if isinstance(block, Term) and block.members:
                keys = positions if block.keys is None else block.keys[positions]
                cells = np.array(np.unravel_index(keys, [m.size for m in block.members]))
                field = int(lines.fields[made[places][0]])
                _fill_groups(edges, made[places], chain, step, field, block.members, cells)
    return edges


def _fill_groups(
    edges: np.ndarray,
    places: np.ndarray,
    chain: Chain,
    step: int,
    field: int,
    members: tuple[Resolution, ...],
    cells: np.ndarray,
) -> None:
    """A term may have fewer members than its cross, so they are placed by name."""
    names, inputs = chain.crosses.get(chain.layout.name(field)), chain.crossings[step].inputs
    assert inputs is not None
    for member, groups in zip(members, cells, strict=True) if names else ():
        number = list(names or ()).index(inputs.name(member.field))
        edges[number][:, places] = _group_bounds(chain, step, inputs, member)[:, groups]


def _group_bounds(chain: Chain, step: int, inputs: Layout, member: Resolution) -> np.ndarray:
    """2 x groups, and then NaN for no entry."""
    groups = np.arange(member.size) if member.groups is None else member.groups
    columns = inputs.columns_at(member.field, np.arange(len(groups)))
    lower, upper = _input_bounds(chain, step, columns)
    spans = np.full((2, member.size + 1), np.nan)
    np.fmin.at(spans[0], groups, lower)
    np.fmax.at(spans[1], groups, upper)
    return spans


def _input_bounds(chain: Chain, step: int, columns: np.ndarray) -> np.ndarray:
    """2 x columns, for the input of one of the crossers, which begins with the source's output."""
    spans = np.full((2, len(columns)), np.nan)
    if chain.source is not None and all(earlier.copied for earlier in chain.crossings[:step]):
        own = (columns >= 0) & (columns < chain.source.layout.n_columns)
        distinct, inverse = np.unique(columns[own], return_inverse=True)
        spans[:, own] = np.array(chain.source.bounds(distinct))[:, inverse]
    return spans
