"""An additive model's crosses as a reader wants them: one effect for each cell."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from skdisc._additive.cells import filled_cells, first_positions, grid_values, groups_at
from skdisc._additive.task import Grid
from skdisc._core.descriptions.blocks import CalendarPart, Categories, Resolution, Term
from skdisc._core.descriptions.labels import Labeller, group_labels
from skdisc.inspection._chain import Chain
from skdisc.inspection._labels import source_labeller

_MAX_LISTED_CELLS = 20_000  # beyond this most would be empty, and the terms are the shorter list
_NO_ENTRY = {Categories: "unknown", CalendarPart: "missing"}


class CrossCells:
    """Sums the grids, the shifts and the constant of each purified cross.

    A cross is known by its field's number. Cells are members x cells, and hold groups at the
    resolution of the shifts, or -1 where a row has no entry.
    """

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        owned: dict[int, list[Term]] = defaultdict(list)
        if chain.is_additive:
            terms = [block for block in chain.crossings[0].blocks if isinstance(block, Term)]
            firsts = np.array([term.columns.start for term in terms], np.int64)
            terms_and_owners = zip(terms, chain.layout.locate(firsts)[0].tolist(), strict=True)
            for term, owner in terms_and_owners:
                if term.columns:
                    owned[owner].append(term)
        self.terms = owned
        shifts = {f: [t.members[0] for t in own if len(t.members) == 1] for f, own in owned.items()}
        self.members = {field: members for field, members in shifts.items() if members}
        self._positions = cache(self._read_positions)
        self._names = cache(self._read_names)

    def __contains__(self, field: int) -> bool:
        return field in self.members

    def constants(self) -> list[int]:
        """The columns that every row has, which centre a field or a cross."""
        return [t.columns.start for own in self.terms.values() for t in own if not t.members]

    def every_cell(self, field: int) -> np.ndarray | None:
        """All that a row could fill, in order; None if they are too many."""
        sides = [
            np.r_[: member.size, -1] if self._no_entry(member) else np.arange(member.size)
            for member in self.members[field]
        ]
        if math.prod(map(len, sides)) > _MAX_LISTED_CELLS:
            return None
        return np.array(np.meshgrid(*sides, indexing="ij")).reshape(len(sides), -1)

    def filled(
        self, field: int, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cells of the chain's rows, and how many each has, or their weight."""
        members = self.members[field]
        cells, counts = filled_cells(members, [self._positions(m.field) for m in members], weights)
        return cells, counts.astype(np.int64) if weights is None else counts

    def of_rows(self, field: int) -> np.ndarray:
        """The cell of each of the chain's rows."""
        return np.array([groups_at(m, self._positions(m.field)) for m in self.members[field]])

    def counts(self, field: int, cells: np.ndarray) -> np.ndarray:
        """The chain's rows in each of `every_cell`."""
        table = np.zeros([member.size + 1 for member in self.members[field]], np.int64)
        filled, counts = self.filled(field)
        table[tuple(filled)] = counts
        return table[tuple(cells)]

    def effects(self, field: int, cells: np.ndarray) -> np.ndarray:
        """Cells x scores."""
        groups = zip(self.members[field], cells, strict=True)
        return self.effects_at(field, {m.field: first_positions(m)[own] for m, own in groups})

    def effects_at(self, field: int, positions: dict[int, np.ndarray]) -> np.ndarray:
        """The same for positions among each member's own columns."""
        total = np.zeros((len(next(iter(positions.values()))), self.chain.coef.shape[1]))
        for term in self.terms[field]:
            weights = self.chain.coef[term.columns.start : term.columns.stop]
            grid = Grid(
                term.members, np.arange(len(weights)) if term.keys is None else term.keys, weights
            )
            own = [positions[member.field] for member in term.members]
            total += grid_values(grid, own) if own else weights
        return total

    def labels(self, field: int, cells: np.ndarray, *, short: bool = False) -> np.ndarray:
        """Such as `age in [25, 40) ^ job=cook`, or if `short`, `[25, 40) ^ cook`."""
        assert self.chain.source is not None
        layout, parts = self.chain.source.layout, []
        for member, groups in zip(self.members[field], cells, strict=True):
            name, word = layout.name(member.field), self._no_entry(member)
            part = np.full(len(groups), f"({word})" if short else f"{name} is {word}", object)
            known = groups >= 0
            omit = name if short else None
            part[known] = group_labels(layout, member, groups[known], self._inputs, omit)
            parts.append(part)
        return _joined(parts)

    def _no_entry(self, member: Resolution) -> str | None:
        assert self.chain.source is not None
        return _NO_ENTRY.get(type(self.chain.source.field_block(member.field)))

    def _inputs(self, columns: np.ndarray, omit: str | None = None) -> np.ndarray:
        """Many crosses share a field, whose edges are slow to spell."""
        return self._names(columns.astype(np.int64).tobytes(), omit)

    def _read_names(self, columns: bytes, omit: str | None) -> np.ndarray:
        return self._labeller(np.frombuffer(columns, np.int64), omit)

    @cached_property
    def _labeller(self) -> Labeller:
        return source_labeller(self.chain)

    def _read_positions(self, field: int) -> np.ndarray:
        assert self.chain.source is not None
        own = self.chain.source.layout.block(field)
        entries = self.chain.source_rows[:, own.start : own.stop]
        positions = np.full(entries.shape[0], -1, np.int32)
        positions[np.diff(entries.indptr) > 0] = entries.indices
        return positions


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    labels = parts[0]
    for part in parts[1:]:
        labels = labels + " ^ " + part
    return labels
