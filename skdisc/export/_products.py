"""Follows a linear model's weights back through its crosses, to grids on the first fields."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skdisc._core.descriptions import blocks
from skdisc._core.descriptions.blocks import Resolution
from skdisc._core.descriptions.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.inputs.ids import join_ranges
from skdisc._core.layout import Layout
from skdisc._effects.grid import Axes, Grid, groups_at, n_cells
from skdisc.export._fields import Code, Field, Number, moved_columns, refusal

_ONE_CROSSING = "Cross the fields in one step."


@dataclass(frozen=True, eq=False)
class Merged:
    """Columns in groups. A group's value is the sum of its entries, less `centre`."""

    columns: np.ndarray  # sorted
    groups: np.ndarray
    centre: float

    @classmethod
    def of_axis(cls, axis: Resolution, layout: Layout) -> "Merged":
        columns = layout.columns(axis.field)
        return cls(columns, groups_at(axis, np.arange(len(columns))), axis.centre)


@dataclass(frozen=True, eq=False)
class Products:
    """The sum over some cells of their weights times the value of each member."""

    members: tuple[Merged | None, ...]
    cells: np.ndarray  # cells x members: a group of the member, or a column where that is None
    weights: np.ndarray  # cells x scores

    def taking(self, chosen: np.ndarray, scales: np.ndarray | float = 1.0) -> "Products":
        weights = self.weights[chosen] * np.reshape(scales, (-1, 1))
        return Products(self.members, self.cells[chosen], weights)

    def replacing(
        self, place: int, members: tuple[Merged | None, ...], cells: np.ndarray
    ) -> "Products":
        return Products(
            self.members[:place] + members + self.members[place + 1 :],
            np.hstack([self.cells[:, :place], cells, self.cells[:, place + 1 :]]),
            self.weights,
        )


class Crossing:
    """A step after the first. `before` turns products of its output into some of its input."""

    def __init__(self, step: Encoder, used: np.ndarray | None) -> None:
        """`used` has the input columns that can hold an entry, if they are known."""
        self.step, self.used = step, used
        self.description: Description = step._description()

    def before(self, products: Products) -> list[Products]:
        parts = [products]
        for place in reversed(range(len(products.members))):
            parts = [part for whole in parts for part in self._member_before(whole, place)]
        return parts

    def _name(self, column: int) -> str:
        layout = self.description.layout
        field = int(layout.locate(np.array([column]))[0][0])
        return layout.name(field) if field >= 0 else f"column {column}"

    def _member_before(self, products: Products, place: int) -> Iterator[Products]:
        if (member := products.members[place]) is not None:
            yield self._merged_before(products, place, member)
            return
        order = np.argsort(products.cells[:, place], kind="stable")
        columns = products.cells[order, place]
        if any(isinstance(block, blocks.XorCrosses) for block in self.description.blocks):
            raise refusal(self._name(columns[-1]), "its crosses are hashed by XOR", _MORE_BITS)
        for block, places, positions in self.description.by_block(columns):
            part = products.taking(order[places])
            match block:
                case blocks.Copied():
                    kept = np.flatnonzero(~np.isin(positions, block.skipped))
                    part = part.taking(kept, block.scales_of(positions[kept]))
                    found = [part.replacing(place, (None,), positions[kept, None])]
                case blocks.Folded():
                    found = [self._unfolded(part, place, block)]
                case blocks.Term():
                    found = [self._term_before(part, place, block, positions)]
                case blocks.Cross(exact=True) if self.description.factors is not None:
                    factors = self.description.factors(columns[places])
                    factors = factors[:, factors[0] >= 0]
                    found = [part.replacing(place, (None,) * factors.shape[1], factors)]
                case blocks.Cross():
                    raise refusal(self._name(block.columns[0]), "it is hashed", _MORE_BITS)
                case _:
                    reason = f"a {type(self.step).__name__} encodes it a second time"
                    fix = "Encode each column once, as TableEncoder does."
                    raise refusal(self._name(block.columns[0]), reason, fix)
            yield from (part for part in found if len(part.cells))

    def _merged_before(self, products: Products, place: int, member: Merged) -> Products:
        copied = self.description.copied
        if self.description.crosses is not None and copied and member.columns[-1] in copied.columns:
            scales = np.unique(copied.scales_of(member.columns))
            if len(scales) == 1:
                scaled = (replace(member, centre=member.centre / scales[0]),)
                products = replace(products, weights=products.weights * scales[0])
                return products.replacing(place, scaled, products.cells[:, [place]])
        raise refusal(self._name(member.columns[-1]), "a search merges a cross", _ONE_CROSSING)

    def _unfolded(self, products: Products, place: int, block: blocks.Folded) -> Products:
        used = np.arange(self.step.n_features_in_) if self.used is None else self.used
        used = np.setdiff1d(used, block.skipped)
        cells, sources = join(products.cells[:, place], moved_columns(block, self.step, used))
        return products.taking(cells).replacing(place, (None,), used[sources, None])

    def _term_before(
        self, products: Products, place: int, term: blocks.Term, positions: np.ndarray
    ) -> Products:
        keys = positions if term.keys is None else term.keys[positions]
        cells = np.column_stack(np.unravel_index(keys, [own.size for own in term.members]))
        members: list[Merged | None] = []
        assert self.description.inputs is not None
        for number, member in enumerate(term.members):
            merged = Merged.of_axis(member, self.description.inputs)
            if member.groups is None and not member.centre:  # an earlier step may have made them
                cells[:, number] = merged.columns[cells[:, number]]
                members.append(None)
            else:
                members.append(merged)
        scaled = replace(products, weights=products.weights * term.scale)
        return scaled.replacing(place, tuple(members), cells)


_MORE_BITS = 'Give the expander combine="mix" and enough bits for every combination.'


def join(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of places at which the two hold equal keys."""
    order = np.argsort(right, kind="stable")
    first, last = (right[order].searchsorted(left, side) for side in ("left", "right"))
    counts = last - first
    return np.repeat(np.arange(len(left)), counts), order[join_ranges(first, counts)]


class Sources:
    """The first encoder's fields. `grids` turns products of its output into grids on them."""

    def __init__(self, fields: list[Field]) -> None:
        self.fields = fields
        own = [f.columns if isinstance(f, Code) else np.array([f.column]) for f in fields]
        columns = np.concatenate([np.empty(0, np.int64), *own])
        owners = np.repeat(np.arange(len(fields)), list(map(len, own)))
        order = np.argsort(columns, kind="stable")[np.count_nonzero(columns < 0) :]
        self.columns, self._owners = columns[order], owners[order]

    def grids(self, products: Products, axes: Axes = ()) -> Iterator[Grid]:
        """The first members have already become `axes`, and their cells are groups of those."""
        place = len(axes)
        if not len(products.cells):
            return
        if place == len(products.members):
            strides = [n_cells(axes[after:]) for after in range(1, place + 1)]
            keys, same = np.unique(products.cells @ np.array(strides, int), return_inverse=True)
            weights = np.zeros((len(keys), products.weights.shape[1]))
            np.add.at(weights, same, products.weights)
            yield Grid(axes, weights, keys)
            return
        member, wanted = products.members[place], products.cells[:, place]
        if member is None:
            member = Merged(distinct := np.unique(wanted), distinct, 0.0)
        owners = np.unique(self._owners[join(member.columns, self.columns)[1]])
        centre = member.centre
        for owner in owners.tolist():
            if isinstance(field := self.fields[owner], Number):
                group = member.groups[member.columns.searchsorted(field.column)]
                own = products.taking(np.flatnonzero(wanted == group))
                own = own.replacing(place, (None,), np.zeros((len(own.cells), 1), np.int64))
                yield from self.grids(own, (*axes, Resolution(owner, 1, None, centre)))
                centre = 0.0
            else:
                groups, coded = _coded(products, place, member, field)
                axis = Resolution(owner, int(groups.max()) + 1, groups)
                yield from self.grids(coded, (*axes, axis))
        if centre:
            rest = replace(products, weights=-centre * products.weights)
            yield from self.grids(rest.replacing(place, (), rest.cells[:, :0]), axes)


def _coded(
    products: Products, place: int, member: Merged, code: Code
) -> tuple[np.ndarray, Products]:
    """Numbers the code's positions by the pairs of a group and a value that some cell needs."""
    at = member.columns.searchsorted(code.columns).clip(max=len(member.columns) - 1)
    groups, wanted = member.groups[at], products.cells[:, place]
    needed = (member.columns[at] == code.columns) & np.isin(groups, wanted)
    values = np.ones(len(at)) if code.values is None else code.values
    levels, level = np.unique(values[needed], return_inverse=True)
    pairs, own = np.unique(groups[needed] * len(levels) + level, return_inverse=True)
    digits = np.full(len(at), -1)
    digits[needed] = own
    group_of, level_of = np.divmod(pairs, max(len(levels), 1))
    cells, found = join(wanted, group_of)
    coded = products.taking(cells, levels[level_of[found]])
    return digits, coded.replacing(place, (None,), found[:, None])
