"""The categories of two samples, and the rows that hold one that the first sample lacks."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skdisc._columns.category_cells import as_categories
from skdisc._columns.column import Column
from skdisc._columns.spelling import tidy
from skdisc._core.descriptions.blocks import Categories, Hashed
from skdisc._table.table_encoder import TableEncoder
from skdisc._table.transform import conformed
from skdisc.inspection._chain import Chain

MISSING = 0  # the number of the missing value; the model's own categories follow, by position


class Items(NamedTuple):
    """A sample's categories, numbered alike in both samples. A list has an item for each."""

    rows: np.ndarray
    numbers: np.ndarray


def category_items(
    chains: Sequence[Chain], block: Categories | Hashed, positions: Sequence[np.ndarray] | None
) -> list[Items]:
    """`positions` has each row's position in the block, or -1; None for lists.

    What the model does not know, or only hashes, is told apart by reading the table again.
    """
    values = block.values.tolist() if isinstance(block, Categories) else []
    known = [MISSING if v is None or v != v else 1 + at for at, v in enumerate(values)]
    numbering = dict(zip(values, known, strict=True)) | {None: MISSING}
    spellings = cache(block.spellings if isinstance(block, Categories) else dict)

    def category_of(cell: Any) -> Any:
        cell = tidy(cell) if block.source.tidies and isinstance(cell, str) else cell
        return cell if cell in numbering else spellings().get(cell, cell)

    found = []
    for sample, chain in enumerate(chains):
        rows = np.arange(chain.rows.shape[0])
        numbers = np.full(len(rows), -1)
        if positions is not None and values:
            numbers = np.array([*known, -1, -1])[positions[sample]]  # the bucket, and no entry
        if (numbers < 0).any():
            column = _read_column(chain, block)
            if column.starts is not None:
                rows = rows.repeat(np.diff(column.starts))
                numbers = np.full(len(rows), -1)
            cells, places = column.cells.to_list(), np.flatnonzero(numbers < 0)
            cells = [cells[place] for place in places.tolist()]
            distinct = {
                cell: numbering.setdefault(category_of(cell), 1 + len(numbering))
                for cell in dict.fromkeys(cells)
            }
            numbers[places] = [distinct[cell] for cell in cells]
        found.append(Items(rows, numbers))
    return found


def _read_column(chain: Chain, block: Categories | Hashed) -> Column:
    step = len(chain.steps.encoders) - len(chain.steps.crossers) - 1
    encoder: Any = chain.steps.encoders[step]
    table = encoder._read_like_fit(chain.stages[step])
    if isinstance(encoder, TableEncoder):
        table = conformed(table, encoder._field_states)
    column = table.column(block.source.column)
    return as_categories(column, block.values if isinstance(block, Categories) else None)


def unseen_rows(items: Sequence[Items], weights: Sequence[np.ndarray]) -> list[np.ndarray]:
    """In each sample, which rows hold a category that no other row of the first sample has.

    Their share of the first sample is what chance alone gives in the second (Good, 1953).
    """
    size = 1 + max(each.numbers.max(initial=0) for each in items)
    counts = np.bincount(items[0].numbers[weights[0][items[0].rows] > 0], minlength=size)
    counts[MISSING] = 2
    masks = []
    for (rows, numbers), own, limit in zip(items, weights, (1, 0), strict=True):
        masks.append(np.bincount(rows[counts[numbers] <= limit], minlength=len(own)) > 0)
    return masks
