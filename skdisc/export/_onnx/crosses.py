"""Crosses and terms: the products of the entries of several fields."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain, combinations, combinations_with_replacement, islice, product
from operator import add, mul, xor
from typing import Any

import numpy as np

from skdisc._core.descriptions.blocks import Cross, Resolution, Term, XorCrosses
from skdisc._core.layout import Layout
from skdisc.export._onnx.graph import Tensor, upright
from skdisc.export._onnx.hashing import mix64
from skdisc.export._onnx.rows import MAX_SLOTS, Rows, check_slots, join

Combination = tuple[int, ...]  # a slot for each member


class FieldSlots:
    """The entries of some fields: `rows` has their columns, and `positions` those in the field."""

    def __init__(self, rows: Rows, layout: Layout, fields: Iterable[int]) -> None:
        self.layout, self.widths = layout, {}
        runs = []
        for field in sorted(set(fields)):
            self.widths[field] = 0
            for start, stop in layout.spans(field).tolist():
                runs.append((start, stop, field, self.widths[field] - start))
                self.widths[field] += stop - start
        table = np.array(runs or [(0, 0, -1, 0)], np.int64)
        self.rows, owners = rows.within(table[:, :2])
        self.positions = self.rows.shifted(table[owners, 3])
        self.slots: dict[int, list[int]] = {field: [] for field in self.widths}
        for slot in np.argsort(self.rows.spans[:, 0], kind="stable").tolist():
            self.slots.setdefault(int(table[owners[slot], 2]), []).append(slot)

    def combinations(self, members: Sequence[int]) -> list[Combination]:
        """As `Cross.members` has them."""
        if not members:
            pairs = combinations([self.slots[field] for field in self.widths], 2)
            return _listed(chain.from_iterable(product(*pair) for pair in pairs))
        choices = []
        for field, n in Counter(members).items():
            if n > 1 and self._may_collide(self.slots[field]):
                raise ValueError(
                    f"The field {self.layout.name(field)!r} is crossed with itself after its "
                    "entries were hashed into shared columns, which cannot be exported. Leave "
                    "that cross out."
                )
            choices.append(_listed(combinations_with_replacement(self.slots[field], n)))
        return _listed(sum(parts, ()) for parts in product(*choices))

    def _may_collide(self, slots: list[int]) -> bool:
        spans = self.rows.spans[slots]
        return bool((spans[1:, 0] < spans[:-1, 1]).any())


def _listed(found: Iterable[Combination]) -> list[Combination]:
    listed = list(islice(found, MAX_SLOTS + 1))
    check_slots(len(listed))
    return listed


def _grouped(items: Iterable[tuple[Any, Any, list[Combination]]]) -> list[tuple[Any, ...]]:
    """From (kind, block, combinations), each kind with its slots by member and their blocks.

    All the blocks of a kind then share their nodes, however many they are.
    """
    groups: dict[Any, list[tuple[Any, Combination]]] = defaultdict(list)
    n_slots = 0
    for kind, block, found in items:
        check_slots(n_slots := n_slots + len(found))
        for combination in found:
            groups[kind].append((block, combination))
    return [
        (kind, np.array([slots for _, slots in group], np.int64).T, [block for block, _ in group])
        for kind, group in groups.items()
    ]


def _products(rows: Rows, slots: np.ndarray) -> Tensor | None:
    return rows.values and reduce(mul, map(rows.values.take, slots))


def _spans(blocks: Sequence[Cross | Term | XorCrosses]) -> np.ndarray:
    return np.array([(block.columns.start, block.columns.stop) for block in blocks], np.int64)


def _crossed_fields(layout: Layout, crosses: Sequence[Sequence[int]]) -> Iterable[int]:
    if all(crosses):
        return chain.from_iterable(crosses)
    check_slots(layout.n_fields)
    return range(layout.n_fields)


def crosses(rows: Rows, layout: Layout, blocks: Sequence[Cross]) -> list[Rows]:
    fields = FieldSlots(rows, layout, _crossed_fields(layout, [b.members for b in blocks]))
    parts = []
    for (exact, repeats, is_vast), slots, owners in _grouped(
        ((b.exact, _repeats(b.members), len(b.columns) >= 2**32), b, fields.combinations(b.members))
        for b in blocks
        if b.columns
    ):
        spans = _spans(owners)
        if not exact:
            positions = _hashed(fields.rows.columns, slots, np.diff(spans), is_vast)
        elif repeats:
            positions = _ranked(fields, slots, owners, repeats)
        else:
            positions = _pooled(fields, slots)
        parts.append(Rows(positions + spans[:, :1], _products(fields.rows, slots), spans))
    return parts


def _repeats(members: Sequence[int]) -> tuple[int, ...]:
    """How often each member's field is named from there on."""
    return tuple(members[i:].count(field) for i, field in enumerate(members))


def _hashed(columns: Tensor, slots: np.ndarray, sizes: np.ndarray, is_vast: bool) -> Tensor:
    columns = columns.cast(np.uint64)
    keys = mix64(columns).take(slots[0])
    for member in slots[1:]:
        keys = mix64(keys ^ columns.take(member))
    return (keys % sizes if is_vast else (keys >> 32) * sizes >> 32).cast(np.int64)


def _ranked(
    fields: FieldSlots, slots: np.ndarray, owners: list[Cross], repeats: tuple[int, ...]
) -> Tensor:
    """The last position, less the combinations that come later, as cross_tables.py has it."""
    widths = np.array([[fields.widths[field] for field in block.members] for block in owners])
    strides: np.ndarray = np.ones(len(owners), np.int64)
    n_later, terms = strides, []
    for member, n in reversed(list(enumerate(repeats))):
        if n == 1:
            strides = n_later
        n_later = strides * [math.comb(width + n - 1, n) for width in widths[:, member].tolist()]
        after = -fields.positions.columns.take(slots[member]) + upright(widths[:, member] - 1)
        count = after
        for i in range(2, n + 1):
            count = count * (after + (i - 1)) / i
        terms.append(count * upright(-strides))
    return reduce(add, terms) + upright(n_later - 1)


def _pooled(fields: FieldSlots, slots: np.ndarray) -> Tensor:
    """Each column, by field, is paired with all those of the later fields."""
    widths = np.array(list(fields.widths.values()), np.int64)
    ends = widths.cumsum()
    n_later = ends[-1] - ends
    n_before = (widths * n_later).cumsum() - widths * n_later
    field_of = np.empty(len(fields.rows), np.int64)
    for field, own in fields.slots.items():
        field_of[own] = field
    first, second = field_of[slots]
    left, right = map(fields.positions.columns.take, slots)
    origins = n_before[first] + (ends - widths)[second] - ends[first]
    return left * upright(n_later[first]) + right + upright(origins)


def xor_crosses(rows: Rows, layout: Layout, block: XorCrosses) -> list[Rows]:
    fields = FieldSlots(rows, layout, _crossed_fields(layout, block.crosses))
    return [
        Rows(
            reduce(xor, map(fields.rows.columns.take, slots)),
            _products(fields.rows, slots),
            _spans(owners),
        )
        for _, slots, owners in _grouped(
            (len(members) or 2, block, fields.combinations(members)) for members in block.crosses
        )
    ]


def terms(rows: Rows, layout: Layout, blocks: Sequence[Term]) -> list[Rows]:
    blocks = [block for block in blocks if block.columns]
    if not blocks:
        return []
    parts = []
    groups, slots_of = _resolve(rows, layout, [m for block in blocks for m in block.members])
    for (_, listed), slots, owners in _grouped(
        (
            (len(block.members), block.keys is not None),
            block,
            _listed(product(*(slots_of[_identity(member)] for member in block.members))),
        )
        for block in blocks
    ):
        sizes = np.array([[member.size for member in block.members] for block in owners])
        keys, spans = groups.columns.take(slots[0]), _spans(owners)
        for member in range(1, len(slots)):
            keys = keys * upright(sizes[:, member]) + groups.columns.take(slots[member])
        if listed:
            cells = _listed_cells(keys, owners)
            part = cells.times(values) if (values := _products(groups, slots)) else cells
        else:
            part = Rows(keys + spans[:, :1], _products(groups, slots), spans)
        parts.append(part.times([block.scale for block in owners]))
    return parts


def _listed_cells(keys: Tensor, owners: list[Term]) -> Rows:
    """One hash table serves all the terms, whose keys follow one another."""
    positions: list[int] = []
    firsts, listed, n_keys = {}, [], 0
    for block in dict.fromkeys(owners):
        assert block.keys is not None
        firsts[block] = n_keys
        listed += (block.keys + n_keys).tolist()
        positions += range(len(block.keys))
        n_keys += math.prod(member.size for member in block.members)
    found = (keys + upright([firsts[block] for block in owners])).look_up(listed, positions, -1)
    return Rows.one_hot(found, [block.columns for block in owners], gaps=True)


def _identity(member: Resolution) -> tuple[int, bytes]:
    return member.field, b"" if member.groups is None else member.groups.tobytes()


def _resolve(
    rows: Rows, layout: Layout, members: list[Resolution]
) -> tuple[Rows, dict[tuple[int, bytes], range]]:
    """Slots whose columns are groups, and those of each distinct member."""
    distinct = list({_identity(member): member for member in members}.values())
    fields = FieldSlots(rows, layout, (member.field for member in distinct))
    entries = fields.positions
    if centres := {member.field: member.centre for member in distinct if member.centre}:
        values = rows.numbers([int(layout.spans(field)[0, 0]) for field in centres])
        fields.slots |= {field: [len(entries) + i] for i, field in enumerate(centres)}
        centred = values - upright(list(centres.values()))
        entries = join([entries, Rows.at(rows.graph, np.zeros(len(centres)), centred)])
    slots: list[int] = []
    slots_of, firsts, tables, first = {}, [], [], 0
    for member in distinct:
        own, width = fields.slots[member.field], fields.widths[member.field]
        slots_of[_identity(member)] = range(len(slots), len(slots) + len(own))
        slots += own
        firsts += [first] * len(own)
        tables.append(np.arange(width) if member.groups is None else member.groups)
        first += width
    taken = entries.take(np.array(slots or [0])).shifted(firsts or 0)
    groups = rows.graph.constant(np.concatenate(tables).astype(np.int64)).take(taken.columns)
    return Rows(groups, taken.values, taken.spans), slots_of
