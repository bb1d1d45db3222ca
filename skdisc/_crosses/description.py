"""Describes a `CrossLayout`, and finds the combinations that rows put into its hashed columns."""

import numpy as np

from skdisc._core.csr import Csr
from skdisc._core.descriptions.blocks import Block, Copied, Cross, XorCrosses
from skdisc._core.descriptions.description import Description
from skdisc._core.descriptions.labels import HashedContents, Labeller, product_labels
from skdisc._core.inputs.matrix import probe_rows, read_csr
from skdisc._crosses.cross_layout import CrossLayout
from skdisc._crosses.cross_tables import EXACT
from skdisc._crosses.expansion import expand

_FLOAT = np.dtype(np.float64)
_MAX_BITS = 62


def describe(crosses: CrossLayout) -> Description:
    inputs, layout = crosses.fields, crosses.output
    kept: tuple[Block, ...] = (Copied(range(inputs.n_columns)),) if crosses.keep_inputs else ()
    if crosses.combine == "xor":
        xor = XorCrosses(range(layout.n_columns), tuple(map(tuple, crosses.crossed_fields)))
        return Description(layout, blocks=(*kept, xor), inputs=inputs)
    first_cross = layout.n_fields - len(crosses.names)

    def field_block(field: int) -> Cross | None:
        if (number := field - first_cross) < 0:
            return None
        start, size, rule = crosses.tables.crosses[number, :3].tolist()
        members = tuple(crosses.crossed_fields[number])
        return Cross(range(start, start + size), members, rule == EXACT)

    names = (tuple(map(inputs.name, cross)) for cross in crosses.crossed_fields)
    named = dict(zip(crosses.names, names, strict=True))
    return Description(
        layout, field_block, kept, inputs=inputs, crosses=named, factors=crosses.sources
    )


def hashes(crosses: CrossLayout) -> bool:
    return crosses.combine == "xor" or bool((crosses.tables.crosses[:, 2] != EXACT).any())


def hashed_combinations(
    crosses: CrossLayout, csr: Csr, inputs: Labeller, n_jobs: int | None
) -> HashedContents:
    """The same crosses with room for every combination say which ones the rows hold."""
    xor, hashed = crosses.combine == "xor", crosses.tables.crosses[:, 2] != EXACT
    roomy = CrossLayout(crosses.fields, crosses.crosses, _MAX_BITS, "mix", False)
    expanded = expand(roomy, csr, _FLOAT, n_jobs)
    held, counts = np.unique(expanded.indices[: expanded.nnz].astype(np.int64), return_counts=True)
    cross, sources = roomy.locate(held)[0], roomy.sources(held)
    wanted = (sources[:, 0] >= 0) & (xor or hashed[cross])
    cross, sources, counts = cross[wanted], sources[wanted], counts[wanted]
    if xor and crosses.keep_inputs:
        used, used_counts = np.unique(csr.indices, return_counts=True)
        alone = np.full((len(used), sources.shape[1]), -1)
        alone[:, 0] = used
        sources, counts = np.vstack([alone, sources]), np.r_[used_counts, counts]
    if xor:
        reached = np.bitwise_xor.reduce(sources.clip(0), axis=1)
    else:
        reached = _hashed_columns(crosses, cross, sources, n_jobs)
    description = describe(crosses)

    def labels(places: np.ndarray, omit: str | None = None) -> np.ndarray:
        columns = reached[places]
        if omit is not None:  # combinations that share a column keep their fields' names
            _, inverse, n_sharing = np.unique(columns, return_inverse=True, return_counts=True)
            columns = np.where(n_sharing[inverse] > 1, -1, columns)
        return product_labels(description, columns, sources[places], inputs, omit)

    return HashedContents(reached, counts, labels)


def _hashed_columns(
    crosses: CrossLayout, cross: np.ndarray, sources: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """The column that each row of `sources` gets in its cross; -1 if it cannot be told."""
    # A field crossed with itself gives several entries. Unlike values single out the right one.
    order = sources.shape[1]
    marks = 1 + 1 / (np.arange(order) + np.pi)
    first = (sources[:, :, None] == sources[:, None, :]).argmax(axis=2)
    products = np.where(sources >= 0, marks[first], 1).prod(axis=1)
    distinct = np.where(first == np.arange(order), sources, -1)
    probes = read_csr(probe_rows(distinct, crosses.fields.n_columns, marks), n_jobs)[0]
    output = expand(crosses, probes, _FLOAT, n_jobs)
    rows = np.repeat(np.arange(len(sources)), np.diff(output.indptr))
    columns, values = output.indices[: output.nnz], output.data[: output.nnz]
    right = (crosses.locate(columns)[0] == cross[rows]) & np.isclose(values, products[rows], 1e-12)
    reached = np.full(len(sources), -1)
    reached[rows[right]] = columns[right]
    return reached
