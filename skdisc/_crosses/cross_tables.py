"""Compiles crosses into the integer tables that crossing.pxd and complete_pairs.h read.

The tables number only the crossed fields, from 0, and a *position* numbers a field's columns. An
exact cross lists its combinations in lexicographic order of their positions. For distinct fields
that is mixed radix; with 2 columns in a and 3 in b, the strides are 3 and 1:

    a^b       (0,0) (0,1) (0,2) (1,0) (1,1) (1,2)        a^a   (0,0) (0,1) (1,1)
    column      0     1     2     3     4     5                  0     1     2
    key         5     4     3     2     1     0                  2     1     0

A field that is named r times gives multisets of r positions, which the combinatorial number system
ranks (Knuth, The Art of Computer Programming, vol. 4A, section 7.2.1.3). One sum covers both
cases if it counts the combinations that come later:

    key = sum over the members of stride * C(last position - position + repeats - 1, repeats)

and the column is size - 1 - key. A cross with more combinations than columns hashes its input
columns into its block instead (Weinberger et al., 2009, "Feature hashing for large scale multitask
learning", without the signs).
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate, combinations

import numpy as np

from skdisc._core.inputs.ids import join_ranges
from skdisc._core.layout import FIELD, START, STEP, STOP, Layout
from skdisc._core.memory import reserving
from skdisc._crosses.cross_syntax import Crosses

LISTED, PAIRS, POOLED = range(3)
EXACT, HASHED, XOR = range(3)

MAX_FIELDS_PAIRED_APART = 256

_LAST_SPAN = (2**63 - 1, 2**63 - 1, 0, 0, 0)
_BYTES_PER_POOLED_FIELD = 300
_VECTOR_SLACK = 8


@dataclass(frozen=True, slots=True)
class CrossTables:
    """C-ordered int64 tables, which the kernels trust: compile them, never save them.

    spans : (start, stop, field, step, position) of each range of crossed input columns, in
        order, then one that stops any search. With step 1, each column is a field.
    crosses : (start, size, rule, first member, order) of each block of output columns.
    members : (field, last position, repeats, stride) of each field of each cross. `repeats`
        counts the field's places from this one on; `stride`, the later fields' combinations.
    pool : (rank, n_later, origin) of each field, when all pairs share one exact block. With the
        columns ranked by field, a pair is at `origin + position * n_later` plus its second rank.
    complete : for complete_pairs.h, if "pairs" has one span per field, in order. Three rows with
        an item per cross: origin, scale, and -1 if hashed. An exact pair of input columns a and b
        is at `origin + a * scale + b`; a hashed block has `scale` columns from `origin`.
    """

    mode: int
    n_fields: int
    max_order: int
    spans: np.ndarray
    crosses: np.ndarray
    members: np.ndarray
    pool: np.ndarray
    complete: np.ndarray | None = None


def compile_crosses(
    layout: Layout, crosses: Crosses, budget: int | None, first_column: int
) -> tuple[CrossTables, list[list[int]]]:
    """The tables and each cross's fields (none if pooled). `budget=None` combines by XOR."""
    if not isinstance(crosses, str):
        return _compile_blocks(LISTED, layout, crosses, budget, first_column), crosses
    if budget is None or layout.n_fields > MAX_FIELDS_PAIRED_APART:
        return _compile_pool(layout, budget, first_column), [[]]
    pairs = [list(pair) for pair in combinations(range(layout.n_fields), 2)]
    tables = _compile_blocks(PAIRS, layout, pairs, budget, first_column)
    return replace(tables, complete=_complete_pairs_table(tables)), pairs


def share_columns(counts: list[int], budget: int) -> list[int]:
    """Smallest first, each cross takes its combinations or an even share of what is left."""
    if len(counts) > budget:
        raise ValueError(
            f"There are {len(counts):,} crosses but only 2**out_bits = {budget:,} columns for "
            f"them. Raise out_bits to {(len(counts) - 1).bit_length()} or more, or list fewer."
        )
    sizes = [0] * len(counts)
    for n_served, cross in enumerate(sorted(range(len(counts)), key=counts.__getitem__)):
        sizes[cross] = min(counts[cross], budget // (len(counts) - n_served))
        budget -= sizes[cross]
    return sizes


def _table(rows: object, width: int) -> np.ndarray:
    return np.array(rows, dtype=np.int64, order="C").reshape(-1, width)


def _check_width(width: int) -> None:
    if width >= 2**63:
        raise ValueError("The result would have 2**63 columns or more; lower out_bits.")


def _fields_per_run(layout: Layout) -> np.ndarray:
    runs = layout.runs
    return 1 + runs[:, STEP] * (runs[:, STOP] - runs[:, START] - 1)


def _spans_of(layout: Layout, crossed: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The spans and the widths of the fields that have these sorted numbers in the layout."""
    first = np.searchsorted(crossed, layout.runs[:, FIELD])
    n_crossed = np.searchsorted(crossed, layout.runs[:, FIELD] + _fields_per_run(layout)) - first
    runs, field = np.repeat(layout.runs, n_crossed, axis=0), join_ranges(first, n_crossed)
    start = runs[:, START] + (crossed[field] - runs[:, FIELD])
    length = np.where(runs[:, STEP] == 1, 1, runs[:, STOP] - start)
    widths = np.zeros(len(crossed), np.int64)
    np.add.at(widths, field, length)
    by_field, rank = np.argsort(field, kind="stable"), np.empty_like(field)
    rank[by_field] = np.cumsum(length[by_field]) - length[by_field]
    position = rank - (np.cumsum(widths) - widths)[field]
    spans = np.column_stack([start, start + length, field, np.zeros_like(field), position])
    return _table(np.vstack([spans, _LAST_SPAN]), 5), widths.tolist()


def _compile_blocks(
    mode: int, layout: Layout, crosses: list[list[int]], budget: int | None, first_column: int
) -> CrossTables:
    crossed = sorted({number for cross in crosses for number in cross})
    spans, widths = _spans_of(layout, np.array(crossed, dtype=np.int64))
    field_of = {number: field for field, number in enumerate(crossed)}
    described = [_members([field_of[number] for number in cross], widths) for cross in crosses]
    counts = [count for _, count in described]
    sizes = [0] * len(counts) if budget is None else share_columns(counts, budget)
    _check_width(first_column + sum(sizes))
    blocks: list[tuple[int, ...]] = []
    members: list[tuple[int, ...]] = []
    starts = accumulate(sizes, initial=first_column)
    for (cross_members, count), start, size in zip(described, starts, sizes, strict=False):
        rule = XOR if budget is None else HASHED if size < count else EXACT
        blocks.append((start, size, rule, len(members), len(cross_members)))
        # Strides that are never read may not fit in 64 bits.
        members += [m if rule == EXACT and size else (*m[:3], 0) for m in cross_members]
    max_order = max(map(len, crosses), default=0)
    return CrossTables(
        mode, len(crossed), max_order, spans, _table(blocks, 5), _table(members, 4), _table([], 3)
    )


def _members(fields: list[int], widths: list[int]) -> tuple[list[tuple[int, ...]], int]:
    """The members of a cross of sorted fields, and its number of combinations."""
    members: list[tuple[int, ...]] = []
    count = 1
    for field, n in Counter(reversed(fields)).items():
        members += [(field, widths[field] - 1, repeats, count) for repeats in range(1, n + 1)]
        count *= math.comb(widths[field] + n - 1, n)
    return members[::-1], count


def _complete_pairs_table(tables: CrossTables) -> np.ndarray | None:
    spans = tables.spans[:-1]
    if not tables.n_fields or not np.array_equal(spans[:, 2], np.arange(tables.n_fields)):
        return None
    start, size, rule, first_member, _ = tables.crosses.T
    first, second = tables.members[first_member], tables.members[first_member + 1]
    origin = start - spans[first[:, 0], 0] * first[:, 3] - spans[second[:, 0], 0]
    hashed = rule == HASHED
    table = np.zeros((3, len(start) + _VECTOR_SLACK), np.int64)
    table[0, : len(start)] = np.where(hashed, start, origin)
    table[1, : len(start)] = np.where(hashed, size, first[:, 3])
    table[2, : len(start)] = np.where(hashed, -1, 0)
    return table


def _compile_pool(layout: Layout, budget: int | None, first_column: int) -> CrossTables:
    def tables(spans: np.ndarray, size: int, rule: int, pool: object) -> CrossTables:
        _check_width(first_column + size)
        block = _table([first_column, size, rule, 0, 2], 5)
        return CrossTables(POOLED, 0, 2, spans, block, _table([], 4), _table(pool, 3))

    n_fields = _fields_per_run(layout)
    if budget is not None and math.comb(int(n_fields.max(initial=0)), 2) <= budget:
        n_bytes = int(n_fields.sum()) * _BYTES_PER_POOLED_FIELD
        with reserving(n_bytes, "Numbering every pair", "Lower out_bits, to hash them."):
            spans, widths = _spans_of(
                layout, np.unique(join_ranges(layout.runs[:, FIELD], n_fields))
            )
            pool, rank, count, total = [], 0, 0, sum(widths)
            for width in widths:
                n_later = total - rank - width
                pool.append((rank, n_later, count - rank - width))
                rank, count = rank + width, count + width * n_later
            if count <= budget:
                return tables(spans, count, EXACT, pool)
    # Hashes and XOR need no positions, so the runs stay as they are, however many fields they hold.
    spans = _table(np.vstack([layout.runs, _LAST_SPAN]), 5)
    spans[:, 4] = 0
    return tables(spans, 0, XOR, []) if budget is None else tables(spans, budget, HASHED, [])
